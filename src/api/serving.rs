//! The parts of the spec about how cache pods meet clients: listeners, invalidation, warming, logs and the network.

use super::{Labels, embedded::Embedded, feed::Span, spec::is_default};
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "(self.protocol == 'HTTPS') == has(self.secretNames)", "message": "give secretNames for HTTPS, and only then"},
    {
        "rule": "!(self.name in ['varnish', 'metrics', 'ctrl-metrics', 'invalidate', 'a0'])",
        "message": "that name is taken: varnish, metrics, ctrl-metrics, invalidate and a0 are the operator's"
    }
]))]
pub struct Listener {
    /// The name of its port, and local.socket in VCL.
    #[schemars(length(max = 15), pattern("^[a-z](-?[a-z0-9])*$"))]
    pub name: String,
    /// Its port in the Service.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Kubernetes picks one if this is absent.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,
    /// HTTP2 and HTTPS turn HTTP/2 on, for every listener. HTTPS needs Varnish 9.
    #[serde(default)]
    pub protocol: Protocol,
    /// Secrets of type kubernetes.io/tls. The first also serves clients that name no host.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 16), inner(length(max = 253), pattern("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")))]
    pub secret_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Http,
    Http2,
    Proxy,
    Https,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Invalidation {
    /// Methods to deliver beside PURGE and BAN.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "methods_schema")]
    pub methods: Vec<String>,
    /// Who may invalidate without the token, beside the cluster's backend pods.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub allow_from: Vec<Caller>,
}

fn methods_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 16,
        "items": {"type": "string", "maxLength": 32, "pattern": "^[A-Z][A-Z_-]*$"},
        "x-kubernetes-validations": [{
            "rule": "!self.exists(m, m in ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT', 'PRI'])",
            "message": "HTTP's own methods would reach your backends; use one such as URIBAN"
        }]
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "has(self.selector) != has(self.cidr)", "message": "give selector or cidr"}]))]
pub struct Caller {
    /// Labels of pods in the cluster's namespace.
    pub selector: Option<Labels>,
    /// Such as 10.1.0.0/16.
    #[schemars(length(max = 64), extend("format" = "cidr"))]
    pub cidr: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warming {
    /// Such as http://shop.example/cart. The pod asks itself for the path, with that Host.
    #[schemars(length(max = 1000), inner(length(max = 512), pattern("^https?://[^/ ]+(/[!-~]*)?$")))]
    pub urls: Vec<String>,
    /// Then the pod turns Ready all the same; 1m if absent.
    pub deadline: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AccessLog {
    pub format: AccessLogFormat,
    /// A VSL query, such as RespStatus >= 500.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024), pattern("^[^\\n\\r]*$"))]
    pub filter: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum AccessLogFormat {
    #[default]
    Json,
    Ncsa,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NetworkPolicy {
    pub enabled: bool,
    /// Who may scrape; the pods of the cluster's namespace if absent.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics_from: Vec<Embedded<NetworkPolicyPeer>>,
    /// Who may reach the admin port, beside the cache pods.
    #[serde(skip_serializing_if = "is_default")]
    pub admin_from: Vec<Embedded<NetworkPolicyPeer>>,
}
