//! Backends as users run them: a Deployment, which rolls.

use super::{
    http::{Load, Site},
    kube::{Kube, own_vcl},
    merged,
    pods::{fast_backend, is_ready},
    text,
};
use serde_json::{Value, json};
use std::time::Duration;

const REPLICAS: usize = 2;

impl Kube {
    /// The Deployment `web`, and a Service of that name. `container` is laid over its container.
    pub async fn start_deployment(&self, container: Value) {
        let pod = json!({"containers": [merged(fast_backend(), container)], "terminationGracePeriodSeconds": 15});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
        let spec = json!({"replicas": REPLICAS, "selector": {"matchLabels": {"app": "web"}}, "template": template});
        self.create("Deployment", "web", json!({"spec": spec})).await;
        let ports = json!([{"name": "web", "port": 80, "targetPort": "http"}]);
        self.create("Service", "web", json!({"spec": {"selector": {"app": "web"}, "ports": ports}})).await;
        self.deployed(&[]).await;
    }

    /// The names of its pods, once they are all ready and none is among `old`.
    async fn deployed(&self, old: &[String]) -> Vec<String> {
        let pods = async || super::items(&self.get("Pod", "?labelSelector=app=web").await["items"]).to_vec();
        let name = |pod: &Value| text(&pod["metadata"]["name"]).to_owned();
        let is_done = |pods: &[Value]| {
            pods.len() == REPLICAS && pods.iter().all(|pod| is_ready(pod) && !old.contains(&name(pod)))
        };
        eventually!(pods().await, |pods| is_done(pods)).iter().map(name).collect()
    }

    /// Replaces every pod, and returns the names of the new ones.
    pub async fn roll_deployment(&self) -> Vec<String> {
        let (old, metadata) =
            (self.deployed(&[]).await, json!({"annotations": {"roll": fastrand::u32(..).to_string()}}));
        self.patch("Deployment", "web", json!({"spec": {"template": {"metadata": metadata}}})).await;
        self.deployed(&old).await
    }

    /// With a VCL that has nothing but the include, and backends that stop the moment they are told to.
    pub async fn roll_and_kill_backends_under_load(&self) {
        self.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "vcl 4.1; include \"backends.vcl\";"}})).await;
        let backend = json!({"selector": null, "port": null, "service": {"name": "web"}});
        self.create_cluster(merged(own_vcl(), json!({"backend": backend}))).await;
        self.start_deployment(json!({})).await;
        let site = self.pod_site("cache-varnish-0", 6081).await;
        eventually!(site.answering().await, self.deployed(&[]).await);

        let start = |site: &Site| Load::join([(); 4].map(|()| site.load(Duration::ZERO)));
        let (load, mut pods) = (start(&site), Vec::new());
        while load.sent() < 100_000 {
            pods = self.roll_deployment().await;
        }
        load.assert_no_failure().await;

        let load = start(&site);
        let status = async || self.get("Pod", &pods[0]).await["status"]["containerStatuses"][0].take();
        let container = text(&status().await["containerID"]).trim_start_matches("containerd://").to_owned();
        let kill =
            tokio::process::Command::new("ctr").args(["tasks", "kill", "--all", "-s", "KILL", &container]).status();
        assert!(kill.await.unwrap().success());
        eventually!(status().await, |status| status["restartCount"] == 1 && status["ready"] == true);
        load.assert_no_failure().await;
    }
}
