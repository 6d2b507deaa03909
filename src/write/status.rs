//! A cluster's status, and its Events.

use super::{Call, Result, Writer};
use crate::{
    api::{
        Kind, names, shorten,
        status::{Problem, Status},
    },
    watch::{ClusterRecord, Entry},
};
use http::Method;
use serde_json::json;

/// Kubernetes' own limit on an Event's note.
const MAX_EVENT_MESSAGE: usize = 1024;

impl Writer {
    /// A patch and not a PUT, which would need a spec that parses.
    pub async fn set_status(&self, cluster: &Entry<ClusterRecord>, status: &Status) -> Result {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": cluster.version.to_string()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let mut call = Call::new(Method::PATCH, Kind::VarnishCluster, &cluster.key, Some(&patch));
        call.path.push_str("/status");
        call.content_type = "application/json-patch+json";
        self.write(&call, cluster.version).await.map(drop)
    }

    /// A lost Event is only logged: the status says the same.
    pub async fn warn(&self, cluster: &Entry<ClusterRecord>, problem: &Problem, now: &str) {
        tracing::warn!(reason = problem.reason, "{}", problem.message);
        let key = &cluster.key;
        let event = json!({
            "metadata": {"generateName": format!("{}.", key.name())},
            "involvedObject": {
                "apiVersion": Kind::VarnishCluster.api_version(),
                "kind": Kind::VarnishCluster.to_string(),
                "namespace": key.namespace(),
                "name": key.name(),
                "uid": cluster.uid,
            },
            "type": "Warning",
            "reason": problem.reason,
            "message": shorten(&problem.message, MAX_EVENT_MESSAGE),
            "source": {"component": names::FIELD_MANAGER},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        if let Err(error) = self.send(&Call::new(Method::POST, Kind::Event, key, Some(&event))).await {
            tracing::warn!(%error, "cannot record an Event");
        }
    }
}
