//! Two replicas under Prometheus' eye, and life with none.

use crate::support::{free_port, http::Site, items, kube::Kube, setting, text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::{process::Stdio, time::Duration};

#[tokio::test]
async fn prometheus_finds_both_replicas_and_the_cache_pod_and_every_dashboard_query_has_data() {
    let kube = Kube::shared().await;
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    // Prometheus runs beside the cluster here, and not in it.
    let scrape = include_str!("../../../metrics/scrape.yaml");
    let scrape = scrape.replace(
        "      - role: pod\n",
        &format!("      - role: pod\n        kubeconfig_file: {}\n", setting("TEST_KUBECONFIG")),
    );
    std::fs::write(dir.path().join("prometheus.yml"), format!("global: {{scrape_interval: 2s}}\n{scrape}")).unwrap();
    let mut command = tokio::process::Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ]);
    let _process = command.current_dir(&dir).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let prometheus = Site::new(format!("127.0.0.1:{port}"));
    let query = async |expression: &str| {
        let reply =
            prometheus.get(&format!("/api/v1/query?query={}", utf8_percent_encode(expression, NON_ALPHANUMERIC))).await;
        let result = serde_json::from_str::<Value>(&reply.body).unwrap_or_default()["data"]["result"].take();
        items(&result).iter().map(|sample| text(&sample["value"][1]).parse().unwrap()).collect::<Vec<f64>>()
    };

    kube.create_cluster(json!({})).await;
    kube.start_backend("a", json!({})).await;
    kube.serving().await.get("/").await;
    eventually!(query("sum(up{job='varnish-operator'})").await, [2.0]);
    eventually!(query("sort(varnish_operator_leader)").await, [0.0, 1.0]);
    let p99 = "histogram_quantile(0.99, sum by (le, reconciler) (varnish_operator_reconcile_duration_seconds_bucket))";
    eventually!(query(p99).await, |seconds| seconds.len() == 4 && seconds.iter().all(|seconds| *seconds > 0.0));
    eventually!(query(&format!("varnish_up{{namespace='{}'}}", kube.namespace)).await, [1.0]);

    for dashboard in [
        include_str!("../../../metrics/dashboards/cache.json"),
        include_str!("../../../metrics/dashboards/operator.json"),
    ] {
        let dashboard: Value = serde_json::from_str(dashboard).unwrap();
        for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
            let expression = text(&target["expr"])
                .replace("$namespace", &kube.namespace)
                .replace("$cluster", "cache")
                .replace("$__rate_interval", "1m");
            eventually!((&expression, query(&expression).await), |answer| !answer.1.is_empty());
        }
    }
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn with_no_operator_pods_come_back_and_follow_their_backends_and_a_cluster_can_be_applied() {
    let kube = Kube::alone().await;
    let late = kube.another_namespace().await;
    kube.create_cluster(json!({})).await;
    kube.start_backend("old", json!({})).await;
    kube.serving().await;
    kube.scale_operator(0).await;
    late.create_cluster(json!({"replicas": 0})).await;

    let before = kube.pod_uids().await;
    kube.delete("Pod", "cache-varnish-0").await;
    eventually!(kube.pod_uids().await, |now| now.len() == 1 && *now != before);
    let site = kube.pod_site("cache-varnish-0", 6081).await;
    assert_eq!(site.answering().await, ["old"]);

    let load = site.load(Duration::from_millis(50));
    kube.start_backend("fresh", json!({})).await;
    eventually!(site.answering().await, ["fresh", "old"]);
    kube.delete("Pod", "old").await;
    let members =
        async || kube.in_varnish("cache-varnish-0", "cat /run/varnish-operator/members/default").await.unwrap();
    eventually!(members().await, |members| members.starts_with("dns__") && members.lines().count() == 1);

    kube.scale_operator(2).await;
    eventually!(members().await, |members| members.starts_with("fresh ") && members.lines().count() == 1);
    load.assert_no_failure().await;
    late.expect("Ready", "ScaledToZero").await;
    kube.delete("VarnishCluster", "cache").await;
}
