use super::Key;
use kube::core::ApiResource;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::fmt;

/// Every kind of object that we read or write. The variants have Kubernetes' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    ServiceAccount,
    Role,
    RoleBinding,
    Secret,
    ConfigMap,
    Service,
    StatefulSet,
    PodDisruptionBudget,
    NetworkPolicy,
    ServiceMonitor,
    VarnishCluster,
    Pod,
    Node,
    EndpointSlice,
    Event,
    ClusterRole,
    ClusterRoleBinding,
    ValidatingWebhookConfiguration,
}

/// Names come from users, and must stay one segment of the path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

impl Kind {
    /// The kinds that a cluster can own.
    pub const OWNED: [Self; 10] = [
        Self::ServiceAccount,
        Self::Role,
        Self::RoleBinding,
        Self::Secret,
        Self::ConfigMap,
        Self::Service,
        Self::StatefulSet,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
        Self::ServiceMonitor,
    ];

    fn describe(self) -> (&'static str, &'static str) {
        const RBAC: &str = "rbac.authorization.k8s.io/v1";
        match self {
            Self::ServiceAccount => ("v1", "serviceaccounts"),
            Self::Role => (RBAC, "roles"),
            Self::RoleBinding => (RBAC, "rolebindings"),
            Self::Secret => ("v1", "secrets"),
            Self::ConfigMap => ("v1", "configmaps"),
            Self::Service => ("v1", "services"),
            Self::StatefulSet => ("apps/v1", "statefulsets"),
            Self::PodDisruptionBudget => ("policy/v1", "poddisruptionbudgets"),
            Self::NetworkPolicy => ("networking.k8s.io/v1", "networkpolicies"),
            Self::ServiceMonitor => ("monitoring.coreos.com/v1", "servicemonitors"),
            Self::VarnishCluster => ("caching.ibm.com/v1alpha1", "varnishclusters"),
            Self::Pod => ("v1", "pods"),
            Self::Node => ("v1", "nodes"),
            Self::EndpointSlice => ("discovery.k8s.io/v1", "endpointslices"),
            Self::Event => ("v1", "events"),
            Self::ValidatingWebhookConfiguration => {
                ("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")
            }
            Self::ClusterRole => (RBAC, "clusterroles"),
            Self::ClusterRoleBinding => (RBAC, "clusterrolebindings"),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.describe().0
    }

    pub fn plural(self) -> &'static str {
        self.describe().1
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = self.api_version().split_once('/').unwrap_or(("", self.api_version()));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version().into(),
            kind: self.to_string(),
            plural: self.plural().into(),
        }
    }

    pub fn collection_path(self, namespace: &str) -> String {
        let (version, plural) = self.describe();
        let root = if version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{}/{plural}", utf8_percent_encode(namespace, ESCAPED)),
        }
    }

    pub fn path(self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(key.namespace()), utf8_percent_encode(key.name(), ESCAPED))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        assert_eq!(Kind::Secret.path(&Key::new("a/b", "c?d=/e")), "/api/v1/namespaces/a%2Fb/secrets/c%3Fd%3D%2Fe");
    }
}
