//! The backends reconciler.

use super::operator::{Operator, requests_for};
use crate::support::{items, kube::Kube, text};
use futures::StreamExt;
use serde_json::{Value, json};

pub async fn members_of(kube: &Kube, group: &str) -> Vec<String> {
    let describe = |member: &Value| {
        let state = [("draining", true, " draining"), ("ready", false, " unready")];
        let state = state.iter().find(|(field, value, _)| member[field] == *value).map_or("", |state| state.2);
        format!("{}:{}{state}", text(&member["name"]), member["port"])
    };
    items(&kube.published("backends").await["groups"][group]["members"]).iter().map(describe).collect()
}

async fn members(kube: &Kube) -> Vec<String> {
    members_of(kube, "default").await
}

#[tokio::test]
async fn members_follow_pods_and_the_condition_says_why_there_are_none() {
    let kube = Kube::shared().await;
    let _operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(json!({})).await;
    assert!(kube.expect("BackendsReady", "NoBackends").await.ends_with("matches app=web"));
    for (number, name) in ["a", "b", "c", "d"].into_iter().enumerate() {
        kube.put_pod(name, &format!("10.0.0.{number}"), json!({})).await;
    }
    kube.put_pod("portless", "10.0.0.9", json!({"spec": {"containers": [{"name": "web", "image": "web"}]}})).await;
    eventually!(members(&kube).await, ["a:8080", "b:8080", "c:8080", "d:8080"]);
    assert!(kube.expect_event("BackendIgnored").await[0].contains("/portless"));

    kube.patch("Pod", "a/status", json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})).await;
    kube.patch("Pod", "b/status", json!({"status": {"phase": "Succeeded"}})).await;
    kube.delete("Pod", "c").await;
    kube.patch("Pod", "d", json!({"metadata": {"labels": {"app": "other"}}})).await;
    eventually!(members(&kube).await, ["a:8080 unready", "c:8080 draining"]);
    kube.expect("BackendsReady", "OnlyTerminatingBackends").await;
    kube.patch("Pod", "c/status", json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})).await;
    eventually!(members(&kube).await, ["a:8080 unready"]);
    kube.expect("BackendsReady", "NoReadyBackends").await;

    kube.change_cluster(json!({"backend": {"port": 81}})).await;
    assert_eq!(members(&kube).await, ["a:81 unready", "portless:81"]);
    assert_eq!(kube.expect("BackendsReady", "BackendsAvailable").await, "1 of 2 backends are ready");
}

#[tokio::test]
async fn backends_come_from_other_namespaces_with_their_nodes_labels_and_never_from_the_cache_itself() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let _operator = Operator::start_in_both(&kube, &other).await;
    let node = &kube.namespace;
    kube.create("Node", node, json!({"metadata": {"labels": {"zone": "a"}}})).await;
    other.put_pod("web", "10.0.0.1", json!({"spec": {"nodeName": node}})).await;
    kube.create_cluster(json!({"backend": {"port": 80, "namespaces": [kube.namespace, other.namespace]}})).await;
    eventually!(items(&kube.published("backends").await["groups"]["default"]["policy"]["dns"]).len(), 2);
    kube.settled().await;
    assert_eq!(other.list("Service").await.len(), 1);

    kube.patch("VarnishCluster", "cache", json!({"metadata": {"labels": {"app": "web"}}})).await;
    kube.put_cache_pod(0).await;
    eventually!(kube.get("Pod", "cache-varnish-0").await["metadata"]["labels"]["app"], "web");
    kube.patch("Node", node, json!({"metadata": {"labels": {"zone": "b"}}})).await;
    eventually!(kube.published("backends").await["nodes"][node]["zone"], "b");
    assert_eq!(members(&kube).await, ["web:80"]);
    assert_eq!(kube.published("backends").await["peers"][0]["name"], "cache-varnish-0");

    kube.change_cluster(json!({"backend": {"namespaces": ["elsewhere"]}})).await;
    kube.expect("BackendsReady", "NamespaceNotWatched").await;
    eventually!(other.list("Service").await.len(), 0);
    assert_eq!(members(&kube).await, ["web:80"]);

    other.put_pod("far", "10.0.0.2", json!({})).await;
    kube.change_cluster(json!({"backend": {"namespaces": [""]}})).await;
    other.delete("Pod", "web").await;
    eventually!(members(&kube).await, ["far:80", "web:80 draining"]);
}

#[tokio::test]
async fn members_in_a_namespace_that_can_no_longer_be_seen_stay() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let operator = Operator::start_in_both(&kube, &other).await;
    other.put_pod("far", "10.0.0.1", json!({})).await;
    kube.create_cluster(json!({"backend": {"namespaces": [kube.namespace, other.namespace]}})).await;
    eventually!(members(&kube).await, ["far:8080"]);
    drop(operator);
    kube.put_pod("near", "10.0.0.2", json!({})).await;
    let _operator = Operator::start(&kube, &[]).await;
    kube.expect("BackendsReady", "NamespaceNotWatched").await;
    assert_eq!(members(&kube).await, ["far:8080", "near:8080"]);
}

#[tokio::test]
async fn a_long_list_is_split_and_one_change_rewrites_one_part() {
    let kube = Kube::shared().await;
    let put = async |number: u8| kube.put_pod(&format!("web-{number}"), &format!("10.0.0.{number}"), json!({})).await;
    futures::stream::iter(0..140).map(put).buffer_unordered(8).count().await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(json!({})).await;
    assert_eq!(kube.settled().await["backends"][0]["ready"], 140);
    assert_eq!(kube.published("backends").await["parts"], 4);

    let sent = requests_for(&kube, &operator, kube.delete("Pod", "web-7")).await;
    assert!(sent.len() == 2 && sent[0].starts_with("patch configmaps/cache.varnish-operator.backends-"), "{sent:?}");
    kube.change_cluster(json!({"backend": {"selector": {"app": "none"}}})).await;
    assert_eq!(
        (kube.published("backends").await["parts"].take(), kube.published("backends-1").await),
        (json!(0), Value::Null)
    );
}
