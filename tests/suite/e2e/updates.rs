//! When cache pods are replaced, and when they are not.

use crate::{
    go_operator,
    support::{items, kube::Kube, pods::is_ready, text},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use std::time::Duration;

async fn annotated(kube: &Kube, ordinal: u8) -> Value {
    eventually!(kube.get("Pod", &format!("cache-varnish-{ordinal}")).await, |pod| is_ready(pod)
        && pod["metadata"]["annotations"]["edit"] == "1")
}

#[tokio::test]
async fn on_delete_waits_for_the_user_and_rolling_update_also_follows_rollout_restart() {
    let kube = Kube::shared().await;
    kube.create_cluster(json!({})).await;
    kube.expect("Ready", "PodsReady").await;
    let before = kube.pod_uids().await;
    kube.change_cluster(json!({"podAnnotations": {"edit": "1"}})).await;
    assert!(kube.expect("PodsUpToDate", "WaitingForDeletion").await.ends_with("cache-varnish-0"));
    assert_eq!(kube.pod_uids().await, before);

    kube.change_cluster(json!({"updateStrategy": {"type": "RollingUpdate"}})).await;
    annotated(&kube, 0).await;
    kube.kubectl(&["rollout", "restart", "statefulset/cache-varnish"]).await;
    let restarted =
        |pod: &Value| is_ready(pod) && pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string();
    eventually!(kube.get("Pod", "cache-varnish-0").await, |pod| restarted(pod));
    kube.expect("PodsUpToDate", "UpToDate").await;
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn delayed_rolling_update_replaces_broken_pods_and_keeps_its_delay_across_a_failover() {
    const DELAY: i64 = 15;
    let kube = Kube::alone().await;
    let strategy = json!({"type": "DelayedRollingUpdate", "delayedRollingUpdate": {"delaySeconds": DELAY}});
    kube.create_cluster(json!({"replicas": 2, "updateStrategy": strategy, "varnish": {"image": "localhost/absent:1", "imagePullPolicy": "Never"}})).await;
    eventually!(kube.expect("Ready", "PodsNotReady").await, |message| message.contains("ErrImageNeverPull"));
    kube.change_cluster(json!({"varnish": {"image": null}})).await;
    kube.expect("Ready", "PodsReady").await;

    let old = kube.get("Pod", "cache-varnish-0").await;
    kube.change_cluster(json!({"podAnnotations": {"edit": "1"}})).await;
    let first = annotated(&kube, 1).await;
    kube.operator().delete("Pod", &kube.leader().await).await;
    let leaving = eventually!(kube.get("Pod", "cache-varnish-0").await, |pod| !is_ready(pod));
    let seconds = |time: &Value| text(time).parse::<Timestamp>().unwrap().as_second();
    let deleted = seconds(&leaving["metadata"]["deletionTimestamp"])
        - leaving["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap();
    assert!(
        leaving["metadata"]["uid"] == old["metadata"]["uid"]
            && deleted >= seconds(&first["metadata"]["creationTimestamp"]) + DELAY
    );
    annotated(&kube, 0).await;
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn a_takeover_keeps_pods_caches_and_traffic_and_ends_when_the_user_asks_for_new_pods() {
    let kube = Kube::alone().await;
    kube.scale_operator(0).await;
    kube.start_backend("a", json!({})).await;
    let backend = format!("{}:8080", text(&kube.get("Pod", "a").await["status"]["podIP"]));
    go_operator::leave_cluster(&kube, "RollingUpdate", &backend).await;
    let pod = kube.pod_site("cache-varnish-0", 6081).await;
    kube.ready_pod("cache-varnish-1").await;
    let service = crate::support::http::Site::new(format!("cache.{}.svc.cluster.local", kube.namespace));
    eventually!(service.pass().await.status, 200);
    pod.get("/").await;
    let (before, load) = (kube.pod_uids().await, service.load_on_new_connections(Duration::from_millis(20)));

    kube.scale_operator(2).await;
    kube.expect("PodsUpToDate", "RestartNotRequested").await;
    kube.patch("VarnishCluster", "cache", json!({"metadata": {"labels": {"chart": "2"}}})).await;
    eventually!(kube.get("Service", "cache").await["metadata"]["labels"]["chart"], "2");
    kube.expect("Ready", "PodsReady").await;
    let set = eventually!(kube.get("StatefulSet", "cache-varnish").await, |set| set["metadata"]["labels"]["chart"]
        == "2"
        && set["status"]["observedGeneration"] == set["metadata"]["generation"]);
    assert_eq!((&set["status"]["updateRevision"], kube.pod_uids().await), (&set["status"]["currentRevision"], before));
    assert!(pod.get("/").await.is_hit());

    kube.kubectl(&["annotate", "vc", "cache", "caching.ibm.com/restart=1"]).await;
    eventually!(kube.get("VarnishCluster", "cache").await["metadata"]["finalizers"], Value::Null);
    kube.expect("VCLReady", "Loaded").await;
    for name in ["cache-varnish-0", "cache-varnish-1"] {
        let containers = kube.ready_pod(name).await["spec"]["containers"].take();
        assert_eq!((items(&containers).len(), text(&containers[0]["image"])), (1, go_operator::VARNISH_IMAGE));
    }
    load.assert_no_failure().await;
    kube.delete("VarnishCluster", "cache").await;
}
