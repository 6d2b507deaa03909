//! How fast the API server takes an operator's writes when no operator has to decide on them: a few
//! clusters' writes are recorded in the audit log, and sent again under the names of a whole fleet.

use crate::{
    fleet::Fleet,
    report::CEILING,
    rig::{RECORDED, Rig},
    support::{audit::Request, kube::Kube, text},
};
use futures::{StreamExt, future::LocalBoxFuture, stream};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const SAMPLES: usize = 20;
/// Clusters under way at once.
const CONCURRENCY: usize = 32;

struct Sample {
    name: String,
    uid: String,
    creation: Vec<Request>,
    change: Vec<Request>,
}

/// Adds a row for creating, and one for changing if that has a name.
pub async fn measure(rig: &mut Rig<'_>, size: usize, create: &str, change: Option<&str>) {
    let fleet = rig.with_fleet(size).await;
    let mut samples = Vec::new();
    for ordinal in 1..=SAMPLES {
        samples.push(record(rig, &fleet, ordinal).await);
    }
    rig.stop_operator().await;
    rig.settle().await;

    let operator = Kube::connect(&rig.operator_kubeconfig).await;
    for name in [create].into_iter().chain(change) {
        let progress = rig.progress(name, size);
        let replays = fleet.clusters.iter().zip(samples.iter().cycle()).map(async |(cluster, sample)| {
            let start = Instant::now();
            if name == create {
                replay(&operator, cluster.submit(json!({})).await, sample, &sample.creation).await;
            } else {
                replay(&operator, cluster.scale().await, sample, &sample.change).await;
            }
            progress.inc(1);
            start.elapsed()
        });
        let row = rig.measure(name, size, stream::iter(replays).buffer_unordered(CONCURRENCY).collect()).await;
        (row.operator, row.p50_ms, row.p99_ms) = (CEILING, None, None);
    }
}

async fn record(rig: &mut Rig<'_>, fleet: &Fleet, ordinal: usize) -> Sample {
    let cluster = rig.outsider(fleet, ordinal).await;
    let mut writes_of = async |action: LocalBoxFuture<'_, Duration>| {
        rig.supervise(action).await;
        // The audit log has a write a moment after a watch has.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let mut writes = rig.audit.news();
        writes.retain(|write| write.is_write() && write.succeeded() && write.object_ref.name.contains(&cluster.name));
        writes
    };
    let creation = writes_of(Box::pin(fleet.create(&cluster))).await;
    let change = writes_of(Box::pin(fleet.change(&cluster))).await;
    let uid = text(&cluster.kube.get("VarnishCluster", &cluster.name).await["metadata"]["uid"]).to_owned();
    Sample { name: cluster.name, uid, creation, change }
}

/// Sends what followed a write of `sample` as if it followed that of `cluster`.
async fn replay(operator: &Kube, cluster: Value, sample: &Sample, writes: &[Request]) {
    let [name, namespace, uid] = ["name", "namespace", "uid"].map(|field| text(&cluster["metadata"][field]));
    let rename = |text: &str| text.replace(&sample.name, name).replace(&sample.uid, uid).replace(RECORDED, namespace);
    for write in writes {
        let mut body = write.request_object.clone();
        let (method, content_type) = match (&*write.verb, &body) {
            ("create", _) => ("POST", "application/json"),
            ("update", _) => ("PUT", "application/json"),
            (_, Value::Array(_)) => ("PATCH", "application/json-patch+json"),
            _ if write.uri.contains("force=true") => ("PATCH", "application/apply-patch+yaml"),
            _ => ("PATCH", "application/merge-patch+json"),
        };
        if let Some(version) = precondition(&mut body) {
            // Custom resources need one; for other kinds an empty one means none.
            let is_cluster = write.object_ref.resource == "varnishclusters";
            *version = if is_cluster { cluster["metadata"]["resourceVersion"].clone() } else { json!("") };
        }
        let request = http::Request::builder().method(method).uri(rename(&write.uri));
        let request = request.header("content-type", content_type).body(rename(&body.to_string()).into_bytes());
        let reply = operator.client.request_text(request.unwrap()).await;
        reply.unwrap_or_else(|error| panic!("cannot replay {method} {}: {error}", write.uri));
    }
}

fn precondition(body: &mut Value) -> Option<&mut Value> {
    const PATH: &str = "/metadata/resourceVersion";
    match body {
        Value::Array(patch) => patch.iter_mut().find(|step| step["path"] == PATH).map(|step| &mut step["value"]),
        object => object.pointer_mut(PATH),
    }
}
