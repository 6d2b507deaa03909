//! How long a new cache pod takes to become Ready, and a scrape of each metrics port, at several sizes.

use crate::{
    row,
    stage::{Stage, add_fillers, milliseconds},
    support::{http::Site, kube::Kube, metric, pods::is_ready, text},
};
use serde_json::json;
use std::time::Instant;

const SCRAPES: usize = 21;

pub async fn run(kube: Kube, sizes: &[usize], trials: usize) {
    kube.create_cluster(json!({"replicas": 0})).await;
    let plain = async || {
        let start = Instant::now();
        kube.start_backend("plain", json!({"metadata": {"labels": {"app": "other"}}})).await;
        let time = milliseconds(start);
        kube.delete("Pod", "plain").await;
        eventually!(kube.get("Pod", "plain").await.is_null(), true);
        time
    };
    row("a BusyBox pod with a probe, to Ready", repeat(trials, plain).await);

    kube.change_cluster(json!({"replicas": 1})).await;
    let stage = Stage::new(kube.clone()).await;
    let mut size_so_far = 2;
    for size in sizes {
        add_fillers(&kube, size_so_far..*size, "").await;
        size_so_far = size_so_far.max(*size);
        row(
            &format!("a new cache pod, {size} backends, to Ready"),
            repeat(trials, async || add_pod(&kube).await).await,
        );
        let varnish = kube.pod_site("cache-varnish-0", 9131).await;
        eventually!(metric(&varnish.get("/metrics").await.body, "varnish_main_n_backend ") >= size_so_far as f64, true);
        row(&format!("a scrape of port 9131, {size} backends"), scrapes(&varnish).await);
    }
    row("a scrape of port 8235", scrapes(&kube.pod_site("cache-varnish-0", 8235).await).await);
    let operator = kube.in_namespace("varnish-operator");
    let replica = text(&operator.list("Pod").await[0]["metadata"]["name"]).to_owned();
    row("a scrape of the operator", scrapes(&operator.pod_site(&replica, 8329).await).await);
    stage.remove().await;
}

async fn repeat(trials: usize, trial: impl AsyncFn() -> f64) -> Vec<f64> {
    let mut times = Vec::new();
    for _ in 0..trials {
        times.push(trial().await);
    }
    times
}

/// From the change of `replicas`.
async fn add_pod(kube: &Kube) -> f64 {
    let start = Instant::now();
    kube.patch("VarnishCluster", "cache", json!({"spec": {"replicas": 2}})).await;
    eventually!(is_ready(&kube.get("Pod", "cache-varnish-1").await), true);
    let time = milliseconds(start);
    kube.change_cluster(json!({"replicas": 1})).await;
    _ = kube.send("DELETE", "Pod", "cache-varnish-1", &json!({"gracePeriodSeconds": 1})).await;
    eventually!(kube.get("Pod", "cache-varnish-1").await.is_null(), true);
    time
}

async fn scrapes(site: &Site) -> Vec<f64> {
    let scrape = async || {
        let start = Instant::now();
        assert_eq!(site.get("/metrics").await.status, 200);
        milliseconds(start)
    };
    repeat(SCRAPES, scrape).await
}
