//! The chart's operator and a real agent under steady change, for long. `make chaos` runs it beside the faults, so
//! the API server's troubles reach these two as well.

use super::{changes, number};
use crate::support::{
    kube::{Kube, cluster},
    metric, text,
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// Each with how much its median may grow from the second quarter to the last, as a factor and a constant.
const GAUGES: [(&str, f64, f64); 4] = [
    ("process_resident_memory_bytes ", 1.1, 0.0),
    ("process_open_fds ", 1.0, 5.0),
    ("process_threads ", 1.0, 2.0),
    ("process_tasks ", 1.0, 5.0),
];

/// Clusters and pods come and go under ever new names, which is what a leak would keep.
async fn churn(kube: &Kube, real: &Kube, number: u64) {
    let name = |number: u64| format!("passing-{number}");
    if number.is_multiple_of(20) {
        let header = json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": name(number)}});
        _ = kube
            .attempt("POST", "VarnishCluster", "", &crate::support::merged(cluster(json!({"replicas": 0})), header))
            .await;
        _ = kube.attempt("DELETE", "VarnishCluster", &name(number.saturating_sub(60)), &Value::Null).await;
    } else if number % 10 == 3 {
        _ = changes::put_unscheduled_pod(kube, &name(number), "web").await;
        _ = kube.attempt("DELETE", "Pod", &name(number.saturating_sub(50)), &Value::Null).await;
    }
    changes::change_real(real, number).await;
}

#[tokio::test]
#[ignore = "half an hour: make chaos"]
async fn memory_tasks_and_file_descriptors_stay_flat() {
    let duration = Duration::from_secs(60 * number("SOAK_MINUTES").unwrap_or(30));
    let kube = Kube::shared().await;
    let (real, chart) = (kube.another_namespace().await, kube.in_namespace("varnish-operator"));
    real.create("ConfigMap", &changes::config_map("cache"), changes::vcl(0)).await;
    real.create_cluster(changes::with_own_vcl("cache", json!({}))).await;
    tokio::join!(real.start_backend("steady", json!({})), real.start_backend(changes::SUBJECT, json!({})));
    // The replicas count together, since the lead may pass from one to the other.
    let mut processes = [("agent", vec![real.pod_site("cache-varnish-0", 8235).await]), ("both replicas", Vec::new())];
    for pod in chart.list("Pod").await {
        processes[1].1.push(chart.pod_site(text(&pod["metadata"]["name"]), 8329).await);
    }
    let counters = real.pod_site("cache-varnish-0", 9131).await;
    let load = real.pod_site("cache-varnish-0", 6081).await.load_for(Duration::from_millis(50), duration);

    let (start, mut scrapes) = (Instant::now(), vec![Vec::new(); processes.len()]);
    for number in (1..).take_while(|_| start.elapsed() < duration) {
        tokio::join!(churn(&kube, &real, number), tokio::time::sleep(Duration::from_millis(100)));
        if number.is_multiple_of(50) {
            counters.get("/metrics").await;
            for ((_, sites), scrapes) in processes.iter().zip(&mut scrapes) {
                let bodies = futures::future::join_all(sites.iter().map(async |site| site.get("/metrics").await.body));
                scrapes.push(bodies.await.join("\n"));
            }
        }
    }

    let mut grown = Vec::new();
    for ((name, _), scrapes) in processes.iter().zip(&scrapes) {
        let started = |scrape: &String| metric(scrape, "process_start_time_seconds ");
        assert_eq!(started(&scrapes[0]), started(&scrapes[scrapes.len() - 1]), "{name} has restarted");
        for (gauge, factor, constant) in GAUGES {
            let median = |scrapes: &[String]| {
                let mut values: Vec<_> = scrapes.iter().map(|scrape| metric(scrape, gauge)).collect();
                values.sort_by(f64::total_cmp);
                values[values.len() / 2]
            };
            let quarters: Vec<_> = scrapes.chunks_exact(scrapes.len() / 4).take(4).map(median).collect();
            println!("soak: {name}: {gauge}by quarter: {quarters:?}");
            grown.extend(
                (quarters[1] == 0.0 || quarters[3] > quarters[1] * factor + constant)
                    .then(|| format!("{name}: {gauge}")),
            );
        }
    }
    assert_eq!(grown, [""; 0]);
    load.assert_no_failure().await;
    for kube in [&kube, &real] {
        kube.delete("Namespace", &kube.namespace).await;
    }
}
