//! One pure builder per object that a cluster owns. No I/O.

pub mod access;
pub mod arguments;
pub mod monitoring;
pub mod network;
pub mod overlay;
pub mod pod;
pub mod published;
pub mod services;
pub mod workload;

use crate::api::{Cluster, Key, Kind, Labels, names};
use serde_json::{Value, json};

/// The fields that we want an object to have.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub kind: Kind,
    pub key: Key,
    pub body: Value,
}

impl Manifest {
    /// `fields` is all but the type and the metadata that every owned object has. A null in it means "not set".
    pub fn new(cluster: &Cluster, kind: Kind, key: Key, component: &str, fields: Value) -> Self {
        let mut body = fields;
        body["apiVersion"] = json!(kind.api_version());
        body["kind"] = json!(kind.to_string());
        let metadata = &mut body["metadata"];
        metadata["name"] = json!(key.name());
        metadata["namespace"] = json!(key.namespace());
        for (label, value) in &cluster.labels {
            if metadata["labels"].get(label).is_none() {
                metadata["labels"][label] = json!(value);
            }
        }
        for (label, value) in selector(cluster, component) {
            metadata["labels"][label] = json!(value);
        }
        // It is the writer's, and a copy from another object would look like drift for ever.
        metadata["annotations"].as_object_mut().map(|annotations| annotations.remove(names::APPLIED));
        if key.namespace() == cluster.namespace() {
            metadata["ownerReferences"] = json!([{
                "apiVersion": Kind::VarnishCluster.api_version(),
                "kind": Kind::VarnishCluster.to_string(),
                "name": cluster.name(),
                "uid": cluster.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }]);
        } else {
            metadata["annotations"][names::OWNER_NAMESPACE] = json!(cluster.namespace());
        }
        remove_nulls(&mut body);
        Self { kind, key, body }
    }
}

/// The three fixed labels. Selectors have no others, so that a change of the cluster's labels cannot empty one.
pub fn selector(cluster: &Cluster, component: &str) -> Labels {
    [(names::OWNER, cluster.name()), (names::COMPONENT, component), (names::UID, &cluster.uid)]
        .map(|(label, value)| (label.to_owned(), value.to_owned()))
        .into()
}

pub fn pod_selector(cluster: &Cluster) -> Labels {
    selector(cluster, names::component::VARNISH)
}

pub fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            remove_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.retain_mut(|item| {
            remove_nulls(item);
            !item.is_null()
        }),
        _ => {}
    }
}

/// Null for an empty or zero value.
fn if_set<T: Default + PartialEq + serde::Serialize>(value: &T) -> Value {
    if *value == T::default() { Value::Null } else { json!(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clusters_labels_pass_on_but_cannot_replace_the_fixed_ones() {
        let mut cluster = Cluster::example(json!({}));
        cluster.labels = [("team".into(), "a".into()), (names::OWNER.into(), "other".into())].into();
        let manifest = Manifest::new(&cluster, Kind::Secret, cluster.child(names::secret), "secret", json!({}));
        let expected =
            json!({"team": "a", "varnish-owner": "cache", "varnish-component": "secret", "varnish-uid": cluster.uid});
        assert_eq!(manifest.body["metadata"]["labels"], expected);
    }

    #[test]
    fn an_object_in_another_namespace_has_no_owner_reference() {
        let manifest =
            Manifest::new(&Cluster::example(json!({})), Kind::ConfigMap, Key::new("grafana", "a"), "a", json!({}));
        assert_eq!(manifest.body["metadata"].get("ownerReferences"), None);
        assert_eq!(manifest.body["metadata"]["annotations"][names::OWNER_NAMESPACE], "shop");
    }
}
