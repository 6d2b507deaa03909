//! A cluster with two running backends: `steady`, and `subject`, which a label takes in and out of the selector.

use crate::support::{DEADLINE, http::Site, kube::Kube, pods::fast_backend};
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use kube_runtime::{WatchStreamExt, watcher};
use serde_json::json;
use std::time::{Duration, Instant};

/// Where the fillers are.
pub const NODE: &str = "no-kubelet";
const SUBJECT: &str = "subject";

pub struct Stage {
    pub kube: Kube,
    pub site: Site,
    events: BoxStream<'static, watcher::Result<Pod>>,
}

pub fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

impl Stage {
    pub async fn new(kube: Kube) -> Self {
        let start = |name| kube.start_backend(name, json!({"spec": {"containers": [fast_backend()]}}));
        tokio::join!(start("steady"), start(SUBJECT));
        let pods = Api::namespaced(kube.client.clone(), &kube.namespace);
        let events = watcher(pods, watcher::Config::default().fields(&format!("metadata.name={SUBJECT}")))
            .applied_objects()
            .boxed();
        Self { site: kube.pod_site("cache-varnish-0", 6081).await, kube, events }
    }

    /// Returns when its pods are gone, and so cost the next measurement nothing.
    pub async fn remove(self) {
        self.kube.delete("VarnishCluster", "cache").await;
        self.kube.send("DELETE", "Pod", "", &json!({"gracePeriodSeconds": 0})).await.unwrap();
        self.kube.delete("Namespace", &self.kube.namespace).await;
        eventually!(self.kube.list("Pod").await.len(), 0);
    }

    /// Milliseconds until the write is answered and our own watch has shown the label.
    pub async fn label(&mut self, label: &str, value: &str) -> f64 {
        let start = Instant::now();
        let write = self.kube.patch("Pod", SUBJECT, json!({"metadata": {"labels": {label: value}}}));
        let seen = async {
            while self.events.next().await.unwrap().unwrap().labels().get(label).is_none_or(|seen| seen != value) {}
        };
        tokio::join!(write, tokio::time::timeout(DEADLINE, seen)).1.expect("the watch shows the label");
        milliseconds(start)
    }

    pub async fn remove_subject(&mut self) {
        self.kube.patch("Pod", SUBJECT, json!({"metadata": {"labels": {"app": "out"}}})).await;
        eventually!(self.site.answering().await, ["steady"]);
        // Endpoints, kube-proxy and the status follow each change, and must be done before the next.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1100..1300))).await;
    }

    /// Milliseconds until the watch event, and until the first response. `pause` is the time between requests.
    pub async fn add_subject(&mut self, pause: Duration) -> (f64, f64) {
        let start = Instant::now();
        let event = self.label("app", "web").await;
        while self.site.pass().await.body != SUBJECT {
            assert!(start.elapsed() < DEADLINE, "the new backend never answered");
            std::thread::sleep(pause);
        }
        (event, milliseconds(start))
    }
}

/// Pods that nothing runs, with the address of `steady`. One node has room for only a hundred real ones. Those on
/// [`NODE`] turn unready after a minute; those on no node stay ready.
pub async fn add_fillers(kube: &Kube, numbers: std::ops::Range<usize>, node: &str) {
    let steady = kube.get("Pod", "steady").await;
    let spec = json!({"nodeName": node, "schedulerName": "none", "containers": steady["spec"]["containers"], "volumes": steady["spec"]["volumes"], "tolerations": [{"operator": "Exists"}]});
    let status = json!({"podIP": steady["status"]["podIP"], "conditions": [{"type": "Ready", "status": "True"}]});
    let add = async |number| {
        let name = format!("filler-{number}");
        kube.create("Pod", &name, json!({"metadata": {"labels": {"app": "web"}}, "spec": spec})).await;
        kube.patch("Pod", &format!("{name}/status"), json!({"status": status})).await;
    };
    futures::stream::iter(numbers).for_each_concurrent(8, add).await;
}
