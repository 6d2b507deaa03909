//! Groups from real Services and DNS, rollouts, and sharding.

use crate::support::{
    kube::{Kube, own_vcl},
    merged,
};
use serde_json::json;
use std::collections::BTreeSet;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_request_fails_while_a_deployment_rolls_or_a_backend_is_killed() {
    let kube = Kube::alone().await;
    kube.roll_and_kill_backends_under_load().await;
    kube.delete("Namespace", &kube.namespace).await;
}

#[tokio::test]
async fn an_external_name_is_followed_and_a_cluster_ip_serves_beside_an_empty_group() {
    let kube = Kube::shared().await;
    let main = r#"vcl 4.1; include "backends.vcl";
        sub vcl_recv { if (req.http.mesh) { set req.backend_hint = group_mesh.backend(); } return (pass); }"#;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    let backends = json!([
        {"name": "mesh", "service": {"name": "mesh", "useClusterIP": true}},
        {"name": "typo", "selector": {"app": "wbe"}, "port": 80},
    ]);
    let backend = json!({"selector": null, "port": 8080, "service": {"name": "far"}});
    kube.create_cluster(merged(own_vcl(), json!({"backend": backend, "backends": backends}))).await;
    let external = format!("records.{}.svc.cluster.local", kube.namespace);
    kube.create("Service", "far", json!({"spec": {"type": "ExternalName", "externalName": external}})).await;
    let (selector, ports) = (json!({"app": "web"}), json!([{"port": 80, "targetPort": "http"}]));
    kube.create("Service", "mesh", json!({"spec": {"selector": selector, "ports": ports}})).await;
    assert!(kube.expect("BackendsReady", "LookupFailed").await.starts_with(&format!("default: {external}: ")));

    kube.create("Service", "records", json!({"spec": {"clusterIP": "None", "selector": selector}})).await;
    tokio::join!(kube.start_backend("a", json!({})), kube.start_backend("b", json!({})));
    let site = kube.pod_site("cache-varnish-0", 6081).await;
    eventually!(site.answering().await, ["a", "b"]);
    eventually!(site.send("GET", "/", &[("mesh", "yes")], "").await.status, 200);
    assert!(kube.expect("BackendsReady", "NoBackends").await.starts_with("typo: no running pod"));
    eventually!(kube.settled().await["backends"][0]["ready"], 2);

    kube.patch("Pod", "a", json!({"metadata": {"labels": {"app": "wbe"}}})).await;
    eventually!(site.answering().await, ["b"]);
    kube.delete("Service", "records").await;
    kube.expect_warning("LookupFailed").await;
    assert_eq!(site.answering().await, ["b"]);
    kube.expect("BackendsReady", "BackendsAvailable").await;
    kube.delete("Namespace", &kube.namespace).await;
}

#[tokio::test]
async fn sharded_pods_start_from_none_and_fetch_each_object_once() {
    let kube = Kube::shared().await;
    kube.create_cluster(json!({"replicas": 3, "sharding": {"enabled": true}})).await;
    kube.start_deployment(json!({})).await;
    kube.serving().await;
    let names = [0, 1, 2].map(|ordinal| format!("cache-varnish-{ordinal}"));
    let sites = futures::future::join_all(names.iter().map(|name| kube.pod_site(name, 6081))).await;
    let fetches = async |urls: usize| {
        let (mut fetches, round) = (BTreeSet::new(), fastrand::u32(..));
        for (url, site) in (0..urls).flat_map(|url| sites.iter().map(move |site| (url, site))) {
            let reply = site.send("GET", &format!("/{round}/{url}"), &[("host", "site")], "").await;
            assert_eq!(reply.status, 200);
            fetches.insert(format!("{} {}", reply.body, reply.header("serial")));
        }
        fetches.len()
    };
    eventually!(fetches(30).await, 30);
    assert!((1000..1050).contains(&fetches(1000).await));
    kube.delete("Namespace", &kube.namespace).await;
}
