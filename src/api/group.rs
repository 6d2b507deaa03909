//! `spec.backend` and `spec.backends`: where a group's members come from.

use super::{Key, Labels, feed::Tuning, spec::is_default};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct NamedBackend {
    /// VCL knows the group as group_NAME.backend(), and templates as .Groups.NAME.
    #[schemars(length(max = 20), schema_with = "name_schema")]
    pub name: String,
    #[serde(flatten)]
    pub backend: Backend,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct Backend {
    /// The members are the pods with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Labels>,
    /// The members are those of a Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSource>,
    /// The members are these addresses, and all those of these DNS names.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 64))]
    pub addresses: Vec<Address>,
    /// A port number, or the name of a container's or the Service's port. A Service with one port needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "port_schema")]
    pub port: Option<Port>,
    /// Namespaces of the selector's pods; the cluster's own if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// Leaves pods that are not ready out of .Backends in templates. They never get traffic without a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_ready: bool,
    /// Gives members in the cache pod's own zone more weight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone_balancing: ZoneBalancing,
    #[serde(flatten)]
    pub tuning: Tuning,
}

fn rules() -> Value {
    json!([
        {
            "rule": "[has(self.selector), has(self.service), has(self.addresses)].exists_one(given, given)",
            "message": "give exactly one of selector, service and addresses"
        },
        {
            "rule": "has(self.selector) ? has(self.port) : !has(self.namespaces)",
            "message": "a selector needs a port, and namespaces need a selector"
        },
        {
            "rule": "!has(self.addresses) || has(self.port) && type(self.port) == int || self.addresses.all(a, has(a.port))",
            "message": "give each address a port, or the group a port number"
        },
        {
            "rule": "!has(self.hashHeader) || has(self.policy) && self.policy == 'Hash'",
            "message": "hashHeader needs the policy Hash"
        },
        {
            "rule": "!has(self.tls) || !has(self.selector) || has(self.tls.serverName) || has(self.hostHeader) || \
                     has(self.tls.insecureSkipVerify) && self.tls.insecureSkipVerify",
            "message": "pods have no name that a certificate could be checked for: give tls.serverName"
        }
    ])
}

fn name_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "x-kubernetes-validations": [{
            "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && self != 'default'",
            "message": "use lowercase letters, digits and dashes, and start with a letter; default is spec.backend"
        }]
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceSource {
    /// Name of the Service. Of an ExternalName, the members are the addresses of that name.
    #[schemars(length(max = 63), pattern("^[a-z0-9-]+$"))]
    pub name: String,
    /// The cluster's own if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern("^[a-z0-9-]+$"))]
    pub namespace: Option<String>,
    /// The only member is the Service's own address, as a service mesh needs it.
    #[serde(rename = "useClusterIP", default, skip_serializing_if = "is_default")]
    pub use_cluster_ip: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    /// A DNS name, or an IPv4 or IPv6 address.
    #[schemars(length(max = 254), pattern("^([A-Za-z0-9._-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$"))]
    pub host: String,
    /// The group's if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// Of each of its addresses; 1 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a port number or name")]
pub enum Port {
    Number(u16),
    Name(String),
}

fn port_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 65535, "pattern": "^[0-9]*[a-z-][a-z0-9-]*$"})
}

impl Port {
    pub fn number(&self) -> Option<u16> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ZoneBalancing {
    /// With ratio = local backends / mean backends per other zone, auto gives local ones 10 x ratio and others 1.
    pub r#type: ZoneBalancingType,
    /// For type thresholds: the entry with the lowest threshold at or above ratio x 100 applies, or else the highest.
    #[serde(skip_serializing_if = "is_default")]
    pub thresholds: Vec<Threshold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ZoneBalancingType {
    Auto,
    Thresholds,
    #[default]
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Threshold {
    /// A ratio, in percent.
    #[schemars(range(min = 1, max = 100))]
    pub threshold: i64,
    /// Weight of backends in the cache pod's zone.
    #[schemars(range(min = 1))]
    pub local: i64,
    /// Weight of the others.
    #[schemars(range(min = 1))]
    pub remote: i64,
}

impl Backend {
    /// The selector with each of its namespaces, sorted and once. As in the Go operator, an empty name stands for all.
    pub fn pods<'a>(&'a self, home: &'a str) -> Vec<(&'a str, &'a Labels)> {
        let Some(selector) = &self.selector else { return Vec::new() };
        let mut namespaces: Vec<_> = self.namespaces.iter().map(String::as_str).collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        match namespaces[..] {
            [] => vec![(home, selector)],
            ["", ..] => vec![("", selector)],
            _ => namespaces.into_iter().map(|namespace| (namespace, selector)).collect(),
        }
    }

    pub fn service_key(&self, home: &str) -> Option<Key> {
        self.service.as_ref().map(|service| Key::new(service.namespace.as_deref().unwrap_or(home), &service.name))
    }
}
