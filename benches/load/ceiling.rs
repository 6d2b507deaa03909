//! How fast the API server takes the writes of new clusters when no operator has to decide on them: a few
//! clusters' writes are recorded in the audit log, and sent again under the names of a whole fleet.

use crate::{
    fleet::{Cluster, Fleet},
    report::CEILING,
    rig::{RECORDED, Rig},
    support::{audit::Request, kube::Kube, text},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{collections::HashMap, time::Instant};

const SAMPLES: usize = 20;
/// Clusters under way at once. The rate is flat from about 8 on.
const CONCURRENCY: usize = 32;

struct Sample {
    name: String,
    uid: String,
    writes: Vec<Request>,
}

pub async fn measure(rig: &mut Rig<'_>, name: &str, size: usize) {
    let fleet = rig.with_fleet(size).await;
    let mut samples = Vec::new();
    for ordinal in 1..=SAMPLES {
        samples.push(record(rig, &fleet, ordinal).await);
    }
    rig.stop_operator().await;
    rig.settle().await;

    let (operator, progress) = (Kube::connect(&rig.operator_kubeconfig).await, rig.progress(name, size));
    let replays = fleet.clusters.iter().zip(samples.iter().cycle()).map(async |(cluster, sample)| {
        let start = Instant::now();
        replay(&operator, cluster, sample).await;
        progress.inc(1);
        start.elapsed()
    });
    let row = rig.measure(name, size, stream::iter(replays).buffer_unordered(CONCURRENCY).collect()).await;
    (row.operator, row.p50_ms, row.p99_ms) = (CEILING, None, None);
}

async fn record(rig: &mut Rig<'_>, fleet: &Fleet, ordinal: usize) -> Sample {
    let cluster = rig.outsider(fleet, ordinal).await;
    rig.supervise(fleet.create(&cluster)).await;
    // The audit log has a write a moment after a watch has.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    let mut writes = rig.audit.news();
    writes
        .retain(|request| request.is_write() && request.succeeded() && request.object_ref.name.contains(&cluster.name));
    let uid = text(&cluster.kube.get("VarnishCluster", &cluster.name).await["metadata"]["uid"]).to_owned();
    Sample { name: cluster.name, uid, writes }
}

async fn replay(operator: &Kube, cluster: &Cluster, sample: &Sample) {
    let created = cluster.submit(json!({})).await;
    let rename = |text: &str| {
        text.replace(&sample.name, &cluster.name)
            .replace(&sample.uid, created["metadata"]["uid"].as_str().unwrap())
            .replace(RECORDED, &cluster.kube.namespace)
    };
    let object = |write: &Request| (write.object_ref.resource.clone(), rename(&write.object_ref.name));
    let mut versions = HashMap::from([(
        ("varnishclusters".to_owned(), cluster.name.clone()),
        created["metadata"]["resourceVersion"].clone(),
    )]);
    for write in &sample.writes {
        let mut body = write.request_object.clone();
        let (method, content_type) = match (&*write.verb, &body) {
            ("create", _) => ("POST", "application/json"),
            ("update", _) => ("PUT", "application/json"),
            (_, Value::Array(_)) => ("PATCH", "application/json-patch+json"),
            _ if write.uri.contains("force=true") => ("PATCH", "application/apply-patch+yaml"),
            _ => ("PATCH", "application/merge-patch+json"),
        };
        if let Some((precondition, version)) = precondition(&mut body).zip(versions.get(&object(write))) {
            *precondition = version.clone();
        }
        let request = http::Request::builder().method(method).uri(rename(&write.uri));
        let request = request.header("content-type", content_type).body(rename(&body.to_string()).into_bytes());
        let reply = operator.client.request::<varnish_operator::watch::Object>(request.unwrap()).await;
        let reply = reply.unwrap_or_else(|error| panic!("cannot replay {method} {}: {error}", write.uri));
        versions.insert(object(write), json!(reply.metadata.resource_version));
    }
}

fn precondition(body: &mut Value) -> Option<&mut Value> {
    const PATH: &str = "/metadata/resourceVersion";
    match body {
        Value::Array(patch) => patch.iter_mut().find(|step| step["path"] == PATH).map(|step| &mut step["value"]),
        object => object.pointer_mut(PATH),
    }
}
