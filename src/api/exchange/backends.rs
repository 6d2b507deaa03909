use crate::api::{Labels, feed::Tuning, group::ZoneBalancing, spec::is_default};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

/// The group of `spec.backend`.
pub const DEFAULT_GROUP: &str = "default";
/// The pods' Role names this many parts beside the root.
pub const MAX_PARTS: usize = 32;

/// A cluster's backends and peers, or a part of them: the whole is the union of the root and its parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backends {
    /// How many parts there are beside the root. Parts that disagree with the root on it are being rearranged.
    pub parts: usize,
    pub groups: BTreeMap<String, Group>,
    /// The cache pods.
    pub peers: Vec<Member>,
    /// Labels by node name.
    pub nodes: BTreeMap<String, Labels>,
    #[serde(skip_serializing_if = "is_default")]
    pub sharding: bool,
    /// Pods that may invalidate though they are no members.
    #[serde(skip_serializing_if = "is_default")]
    pub callers: Vec<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub members: Vec<Member>,
    /// Only in the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    pub only_ready: bool,
    pub zone_balancing: ZoneBalancing,
    /// Names that resolve to the ready members, kept current by Kubernetes while no operator runs.
    pub dns: Vec<String>,
    /// The port of a member that is known only from DNS, if the spec gives a number.
    pub port: Option<u16>,
    /// The agent makes members of these.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<Host>,
    #[serde(skip_serializing_if = "is_default")]
    pub tuning: Tuning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// A DNS name or an address.
    pub name: String,
    pub port: u16,
    pub weight: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Valid in VCL, and unique in its cluster.
    pub name: String,
    pub ip: IpAddr,
    pub port: u16,
    pub ready: bool,
    pub node: String,
    /// It is terminating, and so not ready, but still serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draining: bool,
    /// 1 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u16>,
    /// Only in a group that has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The DNS name that gave the address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: String,
}

impl Backends {
    /// Whether `backends.vcl` with the vmod is the same for both.
    pub fn has_outline_of(&self, other: &Self) -> bool {
        self.sharding == other.sharding && self.groups.keys().eq(other.groups.keys())
    }
}

impl Member {
    /// Ready, and on no node.
    pub fn new(name: String, address: SocketAddr) -> Self {
        let (ip, port, (node, namespace, host)) = (address.ip(), address.port(), Default::default());
        Self { name, ip, port, ready: true, node, draining: false, weight: None, namespace, host }
    }

    /// For one that is known by its address alone.
    pub fn at(group: &str, address: SocketAddr) -> Self {
        let name = format!("at__{}_{}", address.ip().to_string().replace(['.', ':'], "-"), address.port());
        Self::new(Self::name_in(group, name), address)
    }

    /// A pod can be in several groups.
    pub fn name_in(group: &str, name: String) -> String {
        if group == DEFAULT_GROUP { name } else { format!("{group}__{name}") }
    }

    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }
}

impl Group {
    /// The members that go into a VCL's text: draining ones only if none is ready.
    pub fn listed(&self, only_ready: bool) -> impl Iterator<Item = &Member> {
        let only_ready = only_ready || self.policy.as_ref().is_some_and(|policy| policy.only_ready);
        let none_ready = self.members.iter().all(|member| !member.ready);
        self.members.iter().filter(move |member| if member.draining { none_ready } else { member.ready || !only_ready })
    }
}

/// The port that most members have, and of those the lowest.
pub fn usual_port<'a>(members: impl IntoIterator<Item = &'a Member>) -> Option<u16> {
    let mut counts = BTreeMap::<u16, usize>::new();
    members.into_iter().for_each(|member| *counts.entry(member.port).or_default() += 1);
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(port, _)| port)
}
