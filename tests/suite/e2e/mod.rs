//! Scenarios on the embedded cluster: real pods, and the operator as the chart installs it.

mod availability;
mod groups;
mod production;
mod rollouts;
mod serving;
mod tools;
mod updates;

use crate::support::{http::Site, kube::Kube, text};
use serde_json::json;
use varnish_operator::leader::LEASE_NAME;

impl Kube {
    /// Runs a script in the Varnish container.
    async fn in_varnish(&self, pod: &str, script: &str) -> Result<String, String> {
        self.try_kubectl(&["exec", pod, "-c", "varnish", "--", "sh", "-c", script]).await
    }

    async fn active_vcl(&self, pod: &str) -> String {
        let list =
            self.in_varnish(pod, "varnishadm -T 127.0.0.1:6082 -S /etc/varnish-secret/secret vcl.list").await.unwrap();
        list.lines().find(|line| line.starts_with("active")).unwrap().split_whitespace().last().unwrap().to_owned()
    }

    /// The Service of `cache`, once the cluster is ready and the Service has heard of it.
    async fn serving(&self) -> Site {
        self.expect("Ready", "PodsReady").await;
        let site = Site::new(format!("cache.{}.svc.cluster.local", self.namespace));
        eventually!(site.pass().await.status, 200);
        site
    }

    async fn pod_uids(&self) -> Vec<String> {
        let pods =
            self.list("Pod").await.into_iter().filter(|pod| pod["metadata"]["labels"]["varnish-owner"] == "cache");
        pods.map(|pod| text(&pod["metadata"]["uid"]).to_owned()).collect()
    }

    fn operator(&self) -> Self {
        self.in_namespace("varnish-operator")
    }

    async fn leader(&self) -> String {
        let holder =
            async || text(&self.operator().get("Lease", LEASE_NAME).await["spec"]["holderIdentity"]).to_owned();
        eventually!(holder().await, |holder| !holder.is_empty()).split('_').next().unwrap().to_owned()
    }

    async fn scale_operator(&self, replicas: usize) {
        self.operator().patch("Deployment", "varnish-operator", json!({"spec": {"replicas": replicas}})).await;
        eventually!(self.operator().list("Pod").await, |pods| pods.len() == replicas
            && pods.iter().all(crate::support::pods::is_ready));
    }
}
