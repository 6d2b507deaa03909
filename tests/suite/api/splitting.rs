//! Two installations side by side, each with a part of the clusters and a Lease of its own.

use super::operator::{Operator, requests_for};
use crate::support::{kube::Kube, merged, text};
use serde_json::{Value, json};

async fn installation(kube: &Kube, name: &str, settings: &[(&str, &str)]) -> Operator {
    kube.offer_lease(name).await;
    let own = [("LEADERELECTION_ENABLED", "true"), ("LEASE_NAME", name), ("CONTAINER_IMAGE", name)];
    let operator = Operator::start(kube, &[&own, settings].concat()).await;
    eventually!(operator.metric("leader ").await, 1.0);
    operator
}

/// Each installation has its name as its image.
async fn managed_by(kube: &Kube) -> String {
    text(&kube.stateful_set().await["spec"]["template"]["spec"]["initContainers"][0]["image"]).to_owned()
}

fn in_shard(shard: &str) -> Value {
    json!({"metadata": {"labels": {"shard": shard}}})
}

#[tokio::test]
async fn namespaces_split_the_clusters() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let _a = installation(&kube, "a", &[]).await;
    let _b = installation(&kube, "b", &[("WATCH_NAMESPACES", &other.namespace)]).await;
    for (kube, expected) in [(&kube, "a"), (&other, "b")] {
        kube.create_cluster(json!({})).await;
        eventually!(managed_by(kube).await, expected);
    }
}

#[tokio::test]
async fn labels_split_the_clusters_and_a_new_label_moves_one_with_all_that_it_has() {
    let kube = Kube::shared().await;
    let abroad = kube.another_namespace().await;
    let both = format!("{},{}", kube.namespace, abroad.namespace);
    let a = installation(&kube, "a", &[("CLUSTER_SELECTOR", "shard=a"), ("WATCH_NAMESPACES", &both)]).await;
    let b = installation(&kube, "b", &[("CLUSTER_SELECTOR", "shard notin (a)"), ("WATCH_NAMESPACES", &both)]).await;
    let dashboard = json!({"enabled": true, "namespace": abroad.namespace, "datasourceName": "a"});
    let cluster = crate::support::kube::cluster(json!({"monitoring": {"grafanaDashboard": dashboard}}));
    kube.create("VarnishCluster", "cache", merged(cluster, in_shard("a"))).await;
    kube.settled().await;
    let identities = async || {
        let objects =
            [kube.list("ConfigMap").await, abroad.list("ConfigMap").await, kube.list("Secret").await].concat();
        objects.iter().map(|object| object["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let before = identities().await;
    b.idle().await;
    assert_eq!((&*managed_by(&kube).await, a.metric("clusters").await, b.metric("clusters").await), ("a", 1.0, 0.0));

    kube.patch("VarnishCluster", "cache", in_shard("b")).await;
    eventually!(managed_by(&kube).await, "b");
    a.idle().await;
    assert_eq!((a.metric("clusters").await, b.metric("clusters").await), (0.0, 1.0));
    assert_eq!(identities().await, before);
    let sent = requests_for(&kube, &b, kube.change_cluster(json!({"replicas": 2}))).await;
    assert_eq!(sent, ["patch statefulsets/cache-varnish", "patch varnishclusters/cache/status"]);
}
