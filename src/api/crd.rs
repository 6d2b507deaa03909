//! The CustomResourceDefinition, from the Rust types.

use super::spec::VarnishCluster;
use kube::CustomResourceExt;
use serde_json::{Value, json};

pub const NAME: &str = "varnishclusters.caching.ibm.com";
pub const OPENAPI_PATH: &str = "/openapi/v3/apis/caching.ibm.com/v1alpha1";
pub const UPGRADE: &str = "varnish-operator crds | kubectl apply --server-side --force-conflicts -f -";
const PUBLISHED_NAME: &str = "com.ibm.caching.v1alpha1.VarnishCluster";
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn definition() -> Value {
    let mut crd = json!(VarnishCluster::crd());
    let condition = |name: &str, field: &str| format!(".status.conditions[?(@.type==\"{name}\")].{field}");
    // As the API server stores it, with no 0; or each tool that applies the CRD conflicts with the one before.
    let column = |name: &str, kind: &str, path: &str, priority: u8| match priority {
        0 => json!({"name": name, "type": kind, "jsonPath": path}),
        _ => json!({"name": name, "type": kind, "jsonPath": path, "priority": priority}),
    };
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!([
        column("Ready", "string", &condition("Ready", "status"), 0),
        column("Desired", "integer", ".spec.replicas", 0),
        column("Serving", "integer", ".status.readyReplicas", 0),
        column("Backends", "integer", ".status.backends[0].ready", 0),
        column("VCL", "string", &condition("VCLReady", "reason"), 0),
        column("Up-to-date", "string", &condition("PodsUpToDate", "status"), 0),
        column("Age", "date", ".metadata.creationTimestamp", 0),
        column("Revision", "string", ".status.vcl.revision", 1),
        column("Message", "string", &condition("Ready", "message"), 1),
    ]);
    // A pod's label controller-revision-hash is NAME-varnish- and ten characters, of 63. Only new objects are
    // checked: a stored one with a bad name must still take a status and give up its finalizers.
    version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{
        "rule": "oldSelf.hasValue() || self.metadata.name.matches('^[a-z]([-a-z0-9]{0,42}[a-z0-9])?$')",
        "optionalOldSelf": true,
        "message": "the name becomes part of Service and pod names: use at most 44 lowercase letters, digits and dashes, and start with a letter"
    }]);
    // A better message than the schema's. In the list of groups it would be over Kubernetes' budget for rules.
    let backend = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["backend"];
    backend["properties"]["port"]["x-kubernetes-validations"] = json!([{
        "rule": "type(self) == int ? self >= 1 && self <= 65535 : self.matches('[a-z]')",
        "message": "give a number from 1 to 65535, without quotes, or the name of a port"
    }]);
    crd
}

/// A field of ours that the API server would prune, given the document at [`OPENAPI_PATH`].
pub fn first_missing_field(published: &Value) -> Option<String> {
    first_missing_in(&published["components"]["schemas"][PUBLISHED_NAME])
}

pub fn schema() -> Value {
    definition().pointer_mut(SCHEMA).map(Value::take).unwrap_or_default()
}

pub fn first_missing_in(installed: &Value) -> Option<String> {
    fn missing(ours: &Value, theirs: &Value) -> Option<String> {
        ours["properties"].as_object()?.iter().find_map(|(name, ours)| match theirs["properties"].get(name) {
            None => Some(name.clone()),
            Some(theirs) => missing(ours, theirs).map(|inner| format!("{name}.{inner}")),
        })
    }
    missing(&schema(), installed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_fits_the_annotation_of_a_client_side_apply() {
        assert!(definition().to_string().len() < 200_000);
    }

    #[test]
    fn an_older_crd_is_told_by_what_it_would_prune() {
        let mut installed = json!({"components": {"schemas": {PUBLISHED_NAME: definition().pointer(SCHEMA)}}});
        assert_eq!(first_missing_field(&installed), None);
        let status = &mut installed["components"]["schemas"][PUBLISHED_NAME]["properties"]["status"]["properties"];
        status.as_object_mut().unwrap().remove("conditions");
        assert_eq!(first_missing_field(&installed).as_deref(), Some("status.conditions"));
    }
}
