//! The cache pods' identity, their few rights, and the Secret of the admin port.

use super::Manifest;
use crate::api::{
    Cluster, Key, Kind,
    exchange::{MAX_PARTS, REVISION_SLOTS},
    names::{self, component},
};
use serde_json::json;

pub fn service_account(cluster: &Cluster) -> Manifest {
    let key = cluster.child(names::service_account);
    Manifest::new(cluster, Kind::ServiceAccount, key, component::SERVICE_ACCOUNT, json!({}))
}

/// Lists every name that the cluster may ever use, so that no change of VCL or backends waits for RBAC.
/// `former_secrets` are those that the last good revision needs, whether the spec still names them or not.
pub fn role(cluster: &Cluster, key: Key, former_secrets: &[String]) -> Manifest {
    let name = cluster.name();
    let readable: Vec<_> = [names::plan(name), names::reports(name), names::backends(name)]
        .into_iter()
        .chain((0..REVISION_SLOTS).map(|slot| names::revision(name, slot)))
        .chain((1..=MAX_PARTS).map(|part| names::backends_part(name, part)))
        .collect();
    let secrets: std::collections::BTreeSet<_> = cluster.read_secrets().chain(former_secrets).collect();
    let read = ["get", "list", "watch"];
    let rules = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": readable, "verbs": read},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [names::reports(name)], "verbs": ["patch"]},
        // With no name, the rule would be about all Secrets.
        (!secrets.is_empty()).then(|| json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets, "verbs": read})),
    ]);
    Manifest::new(cluster, Kind::Role, key, component::ROLE, json!({"rules": rules}))
}

pub fn role_binding(cluster: &Cluster, key: Key, role: &Key) -> Manifest {
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role.name()},
        "subjects": [{"kind": "ServiceAccount", "name": names::service_account(cluster.name()), "namespace": cluster.namespace()}],
    });
    Manifest::new(cluster, Kind::RoleBinding, key, component::ROLE_BINDING, fields)
}

/// The Secret that varnishd reads, and the key in it.
pub fn admin_secret_location(cluster: &Cluster) -> (Key, &str) {
    match &cluster.spec.varnish.adm_auth {
        Some(own) => (cluster.key.sibling(&own.secret_name), own.key.as_deref().unwrap_or(names::SECRET_KEY)),
        None => (cluster.child(names::secret), names::SECRET_KEY),
    }
}

/// With no value: that is written once, and is not among the fields that we keep in step.
pub fn admin_secret(cluster: &Cluster) -> Manifest {
    Manifest::new(cluster, Kind::Secret, admin_secret_location(cluster).0, component::SECRET, json!({}))
}

/// Likewise.
pub fn invalidation_token(cluster: &Cluster) -> Manifest {
    Manifest::new(cluster, Kind::Secret, cluster.child(names::invalidation), component::INVALIDATION_TOKEN, json!({}))
}
