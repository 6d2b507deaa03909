//! The file in which the agent hands one group to the vmod. Both come from one image, so it needs no version.
//! The vmod compiles this folder too: nothing here may refer to the rest of the crate.

mod tuning;

pub use tuning::{Balancing, Connection, Probe, Span, Tls, Tuning};

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// Of a group, and of all of a cluster's groups together: more would not fit the published objects.
pub const MAX_MEMBERS: usize = 50_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    pub tuning: Tuning,
    /// The members are the cache pods.
    pub peers: Option<Peers>,
    /// Only those that may get requests, and the preferred ones first.
    pub members: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peers {
    /// The name of this pod's own member.
    pub own: String,
    /// What tells a peer from a client.
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub address: SocketAddr,
    pub weight: f64,
    /// It is used only when no other member is left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draining: bool,
    /// The DNS name that gave the address.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub host: String,
}
