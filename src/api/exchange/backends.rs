use crate::api::{Labels, spec::ZoneBalancing};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::IpAddr};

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Valid in VCL, and unique in its group.
    pub name: String,
    pub ip: IpAddr,
    pub port: u16,
    pub ready: bool,
    pub node: String,
}

impl Group {
    /// The port that most members have, and of those the lowest.
    pub fn usual_port(&self) -> Option<u16> {
        let mut counts = BTreeMap::<u16, usize>::new();
        self.members.iter().for_each(|member| *counts.entry(member.port).or_default() += 1);
        counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(port, _)| port)
    }
}
