//! The operator's binary, with the chart's RBAC, against a real etcd and API server. Nothing runs pods here, so
//! tests write pods' status and agents' reports themselves.

mod backends;
mod commands;
mod crd;
mod groups;
mod leadership;
mod monitoring;
pub mod operator;
mod pods;
mod splitting;
mod takeover;
mod tenancy;
mod vcl;
mod workload;

use crate::support::{kube::Kube, text};
use serde_json::{Value, json};
use varnish_operator::leader::LEASE_NAME;

impl Kube {
    /// A free Lease, with the rights on it that the chart gives in its own namespace.
    async fn offer_lease(&self, name: &str) {
        for kind in ["Role", "RoleBinding"] {
            let mut original = self.in_namespace("varnish-operator").get(kind, "varnish-operator.election").await;
            original["metadata"] = json!({});
            let copy = original.to_string().replace("varnish-operator.election", name).replace(LEASE_NAME, name);
            self.create(kind, name, serde_json::from_str(&copy).unwrap()).await;
        }
        self.create("Lease", name, json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})).await;
    }

    /// The pod that the StatefulSet's controller would make.
    async fn put_cache_pod(&self, ordinal: u8) -> Value {
        let mut changes = eventually!(self.stateful_set().await["spec"]["template"].take(), |it| it.is_object());
        changes["metadata"]["labels"]["app"] = Value::Null;
        self.put_pod(&format!("cache-varnish-{ordinal}"), &format!("10.0.9.{ordinal}"), changes).await
    }

    async fn stateful_set(&self) -> Value {
        self.get("StatefulSet", "cache-varnish").await
    }

    /// The published `plan` or `backends` of the cluster `cache`.
    async fn published(&self, name: &str) -> Value {
        let config_map = self.get("ConfigMap", &format!("cache.varnish-operator.{name}")).await;
        serde_json::from_str(text(&config_map["data"]["document.json"])).unwrap_or_default()
    }
}
