//! The vmod under load, with changes of members and settings, reloads and discards all at once.

use super::{
    origin::Origin,
    pod::{CachePod, group, groups, live_vcl},
};
use crate::support::http::Load;
use serde_json::json;
use std::time::{Duration, Instant};
use varnish_operator::api::exchange::{Backends, Member};

/// Returns the child's memory in bytes, at each reload.
async fn churn(duration: Duration) -> Vec<f64> {
    let mut origins = futures::future::join_all(["a", "b", "c", "dead"].map(Origin::start)).await;
    origins[3].kill().await;
    // Every other request misses, and so hops. The pod is its own peer under a second name.
    let routes = r#"sub vcl_recv {
        set req.url = "/" + req.xid;
        if (req.url ~ "[01234]$") { set req.backend_hint = group_api.backend(); return (hash); }
    }
    sub vcl_backend_response { set beresp.ttl = 1s; set beresp.grace = 0s; }"#;
    // The default hash table frees what has expired only minutes later, so its size would follow the rate of requests.
    let pod = CachePod::start(&["-p", "cli_timeout=300", "-h", "classic"]);
    let publish = |change: usize| {
        let policy = ["RoundRobin", "Random", "Hash", "LeastRequests", "Fallback"][change / 7 % 5];
        // Seldom, since Varnish keeps a discarded VCL probing for up to a minute.
        let probe = (change / 50 % 2 == 1).then(|| json!({"interval": "20s", "timeout": "10s"}));
        let mut busy = group(
            &[],
            json!({"policy": policy, "slowStart": "1s", "hostHeader": format!("h{}", change / 20), "probe": probe}),
        );
        busy.members =
            (change..change + 3).map(|n| Member { name: format!("m{n}"), ..origins[n % 4].member.clone() }).collect();
        let peers = vec![pod.member.clone(), Member { name: format!("twin-{}", change / 200), ..pod.member.clone() }];
        pod.publish(Backends { sharding: true, peers, ..groups([("default", busy.clone()), ("api", busy)]) });
    };
    publish(0);
    pod.run(&live_vcl(routes)).await;
    let (child, start, mut memory) = (pod.child().await, Instant::now(), Vec::new());
    let load = Load::join([(); 4].map(|()| pod.site.load_for(Duration::from_millis(1), duration)));
    let mut change = 0;
    while start.elapsed() < duration {
        change += 1;
        publish(change);
        if change % 200 == 0 {
            pod.want(&[&live_vcl(&format!("{routes} # {change}"))]);
            memory.push(
                procfs::process::Process::new(child.parse().unwrap()).unwrap().status().unwrap().rssanon.unwrap()
                    as f64
                    * 1024.0,
            );
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    pod.run(&live_vcl(routes)).await;
    load.assert_no_failure().await;
    eventually!(pod.loaded().await, 1);
    let is_member = |name: &&String| name.starts_with('m');
    eventually!(pod.admin().await.probed_health(&pod.active_vcl()).await.unwrap().keys().filter(is_member).count(), 3);
    println!(
        "{change} changes\n{}",
        pod.log().lines().filter(|line| line.contains("==")).collect::<Vec<_>>().join("\n")
    );
    // The last two are valgrind's words.
    assert!(
        pod.child().await == child
            && !["panic", "Invalid ", "uninitialised"].iter().any(|word| pod.log().contains(word))
    );
    memory
}

#[tokio::test]
async fn changes_reloads_and_discards_under_load_fail_no_request_and_leave_nothing_behind() {
    churn(Duration::from_secs(8)).await;
}

#[tokio::test]
#[ignore = "ten minutes: make soak-vmod"]
async fn memory_stays_flat() {
    let minutes: u64 = std::env::var("SOAK_MINUTES").map_or(10, |minutes| minutes.parse().unwrap());
    let memory = churn(Duration::from_secs(60 * minutes)).await;
    let mean = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
    let quarters: Vec<_> = memory.chunks_exact(memory.len() / 4).take(4).map(mean).collect();
    println!("the child's memory by quarter: {quarters:.0?}");
    // Under valgrind, the memory is mostly its own.
    assert!(quarters[3] < quarters[1] * 1.1 || std::env::var("VARNISH_RUNNER").is_ok_and(|it| it.contains("valgrind")));
}
