//! What the Go operator leaves behind: its claim on the user's ConfigMap, its pods' cluster-wide rights, and the
//! finalizers that guard those. Its other objects have our names and labels, and are adopted as they are.

use crate::{
    api::{Key, Kind, Pod, names, status::Problem},
    manifests::workload,
    reconcile::{Context, refusal},
    watch::{ClusterRecord, Entry},
    write,
};
use serde_json::{Value, json};
use std::sync::Arc;

const FINALIZER_SUFFIX: &str = ".finalizers.varnishcluster.ibm.com";

fn has_finalizers(cluster: &ClusterRecord) -> bool {
    cluster.finalizers.iter().any(|finalizer| finalizer.ends_with(FINALIZER_SUFFIX))
}

/// Whether one of its pods runs, or may yet be created.
pub fn is_under_way(cluster: &ClusterRecord, stateful_set: &Value, pods: &[Arc<Entry<Pod>>], desired: usize) -> bool {
    // Below a partition, a missing pod comes back in its old shape.
    let may_return = has_finalizers(cluster) && pods.len() < desired;
    workload::is_legacy(stateful_set) || pods.iter().any(|pod| pod.is_legacy()) || may_return
}

/// Or deleting the cluster would delete the user's VCL.
pub async fn release_config_maps(context: &Context, uid: &str) -> write::Result {
    let claimed: Vec<_> =
        context.cache.owned_by(uid).filter(|owned| &*owned.component == names::component::USER_VCL).collect();
    for config_map in claimed {
        let mut owners = config_map.object()["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        owners.retain(|owner| owner["uid"] != uid);
        let labels = json!({names::OWNER: null, names::COMPONENT: null, names::UID: null});
        let patch = json!({"metadata": {"ownerReferences": owners, "labels": labels}});
        context.writer.patch(Kind::ConfigMap, &config_map.key, config_map.version, patch).await?;
        tracing::info!(config_map = config_map.key.name(), "released from the Go operator's ownership");
    }
    Ok(())
}

/// Removes the cluster-wide rights, then the finalizers. If we may not remove the rights, a cluster that is being
/// deleted loses its finalizers all the same; any other keeps them, and the reason is returned.
pub async fn finish(context: &Context, cluster: &Entry<ClusterRecord>) -> write::Result<Option<Problem>> {
    if !has_finalizers(cluster) {
        return Ok(None);
    }
    for (kind, infix) in [(Kind::ClusterRoleBinding, "clusterrolebinding"), (Kind::ClusterRole, "clusterrole")] {
        let key = Key::new("", &format!("{}-varnish-{infix}-{}", cluster.key.name(), cluster.key.namespace()));
        match refusal(delete_if_owned(context, kind, &key, &cluster.uid).await)? {
            Some(problem) if cluster.deleting => tracing::warn!("left behind: {}", problem.message),
            Some(problem) => return Ok(Some(problem)),
            None => {}
        }
    }
    let others: Vec<_> = cluster.finalizers.iter().filter(|finalizer| !finalizer.ends_with(FINALIZER_SUFFIX)).collect();
    context
        .writer
        .patch(Kind::VarnishCluster, &cluster.key, cluster.version, json!({"metadata": {"finalizers": others}}))
        .await?;
    tracing::info!("the takeover from the Go operator is complete");
    Ok(None)
}

async fn delete_if_owned(context: &Context, kind: Kind, key: &Key, uid: &str) -> write::Result {
    match context.writer.get(kind, key).await? {
        Some((object, version)) if object["metadata"]["labels"][names::UID] == uid => {
            context.writer.delete(kind, key, object["metadata"]["uid"].as_str().unwrap_or_default(), version).await
        }
        _ => Ok(()),
    }
}
