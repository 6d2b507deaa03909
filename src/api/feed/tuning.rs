//! How a group's members are chosen and spoken to. It passes from the spec to the vmod as it is, so the doc
//! comments are what `kubectl explain` shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    /// How a member is chosen; RoundRobin if absent. Fallback takes the first healthy one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Balancing>,
    /// For the policy Hash: the request header that holds the key. Without it, the key is the URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Za-z0-9_-]{1,64}$"))]
    pub hash_header: Option<String>,
    /// The time over which a new member goes from a tenth of its share to all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_start: Option<Span>,
    /// How often an idempotent fetch that got no reply is tried again, on another member; 2 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3))]
    pub retries: Option<i32>,
    #[serde(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Balancing {
    #[default]
    RoundRobin,
    Random,
    Hash,
    LeastRequests,
    Fallback,
}

// What goes into a native backend, so a change makes new ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// Replaces the Host header of every request to the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Za-z0-9._-]{1,253}(:[0-9]{1,5})?$"))]
    pub host_header: Option<String>,
    /// In place of varnishd's connect_timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_timeout: Option<Span>,
    /// In place of varnishd's first_byte_timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_byte_timeout: Option<Span>,
    /// In place of varnishd's between_bytes_timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub between_bytes_timeout: Option<Span>,
    /// From one cache pod to one member. A member at the limit is passed over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_connections: Option<i32>,
    /// A health check by each cache pod, in place of the VCL's `probe default`. Two of the last three decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// Speaks TLS to the members. It needs Varnish 9.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// The path to GET; / if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern("^/[!-~]*$"))]
    pub path: Option<String>,
    /// 200 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 999))]
    pub expected_status: Option<i32>,
    /// 5s if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    /// 2s if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The name that the certificate must have. Without it: hostHeader, or else the member's or Service's DNS name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Za-z0-9._-]{1,253}$"))]
    pub server_name: Option<String>,
    /// Accepts any certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure_skip_verify: Option<bool>,
}

/// A whole number with a unit, such as 500ms, 10s, 5m or 1h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span(#[schemars(pattern("^[1-9][0-9]{0,5}(ms|s|m|h)$"))] pub String);

impl Span {
    pub fn duration(span: &Option<Self>) -> Option<Duration> {
        humantime::parse_duration(&span.as_ref()?.0).ok()
    }
}
