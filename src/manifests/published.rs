//! The ConfigMaps through which operator and pods talk.

use super::Manifest;
use crate::{
    api::{
        Cluster, Key, Kind,
        exchange::{self, Backends, DOCUMENT, FORMAT, Plan, RevisionId},
        names::{self, component},
    },
    vcl::Source,
};
use serde_json::json;

/// On a revision's ConfigMap, whose data has room for nothing but the user's files.
pub const REVISION_ENTRYPOINT: &str = "caching.ibm.com/entrypoint";
pub const REVISION_INPUTS: &str = "caching.ibm.com/vcl-inputs";
pub const REVISION_FORMAT: &str = "caching.ibm.com/format";

pub fn plan(cluster: &Cluster, plan: &Plan) -> Manifest {
    let fields = json!({"data": {DOCUMENT: exchange::encode(plan)}});
    Manifest::new(cluster, Kind::ConfigMap, cluster.child(names::plan), component::PLAN, fields)
}

pub fn revision(cluster: &Cluster, key: Key, id: &RevisionId, source: &Source) -> Manifest {
    let mut fields = source.config_map_fields();
    fields["immutable"] = json!(true);
    fields["metadata"]["annotations"] = json!({
        names::REVISION: id,
        REVISION_ENTRYPOINT: source.entrypoint,
        REVISION_INPUTS: source.inputs.to_json(),
        REVISION_FORMAT: FORMAT.to_string(),
    });
    Manifest::new(cluster, Kind::ConfigMap, key, component::REVISION, fields)
}

/// Its data is the agents'.
pub fn reports(cluster: &Cluster) -> Manifest {
    Manifest::new(cluster, Kind::ConfigMap, cluster.child(names::reports), component::REPORTS, json!({}))
}

pub fn backends(cluster: &Cluster, number: usize, part: &Backends) -> Manifest {
    let name = names::backends_part(cluster.name(), number);
    let fields = json!({"data": {DOCUMENT: exchange::encode(part)}});
    Manifest::new(cluster, Kind::ConfigMap, cluster.key.sibling(&name), component::BACKENDS, fields)
}

/// A start for the user's own ConfigMap. It is theirs: no owner, and none of our labels.
pub fn seed(key: &Key, entrypoint: &str) -> Manifest {
    let mut body = Source::builtin(entrypoint).config_map_fields();
    body["metadata"] = json!({"name": key.name(), "namespace": key.namespace()});
    Manifest { kind: Kind::ConfigMap, key: key.clone(), body }
}
