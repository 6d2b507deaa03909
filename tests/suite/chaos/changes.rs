//! A steady stream of changes to clusters, VCL and backends. Some fail, while the API server is down; what counts
//! in the end is what it has stored.

use super::world::chaos_cluster;
use crate::support::{kube::Kube, merged, pods::BUSYBOX};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

pub const CLUSTERS: [&str; 3] = ["one", "two", "three"];
/// A real backend that goes in and out of the selector.
pub const SUBJECT: &str = "subject";
const PAUSE: Duration = Duration::from_millis(100);

pub struct Changes {
    until: watch::Sender<Option<Instant>>,
    _task: AbortOnDropHandle<()>,
}

pub fn config_map(cluster: &str) -> String {
    format!("{cluster}-vcl")
}

/// It shows in a reply's header `edit`.
pub fn vcl(edit: u64) -> Value {
    let main = format!("vcl 4.1; include \"backends.vcl\"; sub vcl_deliver {{ set resp.http.edit = \"{edit}\"; }}");
    let main = main + " sub vcl_recv { if (req.method == \"PURGE\") { return (purge); } }";
    json!({"data": {"main.vcl": main}})
}

pub fn with_own_vcl(name: &str, spec: Value) -> Value {
    merged(spec, json!({"vcl": {"configMapName": config_map(name), "entrypointFileName": "main.vcl"}}))
}

pub async fn create(kube: &Kube, name: &str, spec: Value) {
    kube.create("ConfigMap", &config_map(name), vcl(0)).await;
    kube.create("VarnishCluster", name, chaos_cluster(with_own_vcl(name, spec))).await;
}

pub fn dashboard_in(namespace: &str) -> Value {
    json!({"monitoring": {"grafanaDashboard": {"enabled": true, "namespace": namespace, "datasourceName": "a"}}})
}

/// A pod with an address, which no controller touches.
pub async fn put_unscheduled_pod(kube: &Kube, name: &str, app: &str) -> kube::Result<()> {
    let container = json!({"name": "web", "image": BUSYBOX, "ports": [{"name": "http", "containerPort": 8080}]});
    let pod = json!({"metadata": {"name": name, "labels": {"app": app}}, "spec": {"schedulerName": "none", "containers": [container]}});
    kube.attempt("POST", "Pod", "", &pod).await?;
    let status = json!({"podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]});
    kube.attempt("PATCH", "Pod", &format!("{name}/status"), &json!({"status": status})).await.map(drop)
}

impl Changes {
    /// None are made yet.
    pub fn start(busy: &Kube, abroad: &Kube, real: &Kube, mut random: fastrand::Rng) -> Self {
        let until = watch::Sender::new(Some(Instant::now()));
        let (busy, abroad, real, mut deadline) =
            (busy.clone(), abroad.namespace.clone(), real.clone(), until.subscribe());
        let task = tokio::spawn(async move {
            for number in 1.. {
                _ = deadline.wait_for(|until| until.is_none_or(|until| Instant::now() < until)).await;
                tokio::join!(change(&busy, &abroad, &mut random, number), change_real(&real, number), sleep(PAUSE));
            }
        });
        Self { until, _task: AbortOnDropHandle::new(task) }
    }

    /// With no limit, they go on until further notice.
    pub fn run_for(&self, limit: Option<Duration>) {
        self.until.send_replace(limit.map(|limit| Instant::now() + limit));
    }
}

async fn change(kube: &Kube, abroad: &str, random: &mut fastrand::Rng, number: u64) {
    let name = random.choice(CLUSTERS).unwrap();
    let spec = match random.u8(0..8) {
        0 => json!({"service": {"port": random.u16(80..8000)}}),
        1 => json!({"podAnnotations": {"change": number.to_string()}}),
        2 => json!({"podDisruptionBudget": random.bool().then(|| json!({"maxUnavailable": number}))}),
        3 => random.choice([json!({"monitoring": null}), dashboard_in(""), dashboard_in(abroad)]).unwrap(),
        7 => {
            json!({"networkPolicy": {"enabled": random.bool()}, "podTemplate": {"spec": {"hostname": format!("a{number}")}}})
        }
        4 | 5 => return drop(kube.attempt("PATCH", "ConfigMap", &config_map(name), &vcl(number)).await),
        _ => {
            let pod = format!("member-{}", random.u8(0..4));
            if kube.attempt("DELETE", "Pod", &pod, &Value::Null).await.is_err() {
                _ = put_unscheduled_pod(kube, &pod, "web").await;
            }
            return;
        }
    };
    _ = kube.attempt("PATCH", "VarnishCluster", name, &json!({"spec": spec})).await;
}

/// Its backends change every second, and its VCL every ten: first to a typo, and then to an edit that goes in steps.
pub async fn change_real(kube: &Kube, number: u64) {
    if number % 100 == 5 {
        let edit = async |data: Value| kube.attempt("PATCH", "ConfigMap", &config_map("cache"), &data).await.is_ok();
        edit(json!({"data": {"main.vcl": format!("vcl 4.1; typo{number}")}})).await;
        sleep(PAUSE).await;
        eventually!(edit(vcl(number)).await, true);
    } else if number.is_multiple_of(10) {
        let app = if number.is_multiple_of(20) { "web" } else { "out" };
        _ = kube.attempt("PATCH", "Pod", SUBJECT, &json!({"metadata": {"labels": {"app": app}}})).await;
    }
}
