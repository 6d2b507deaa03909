//! What one pod's vmod gets to know of each group, and of the peers.

use super::weights;
use crate::api::{
    exchange::{Backends, Group, Member},
    feed::{Balancing, Connection, Feed, Peers, Probe, Span, Target, Tuning},
};

/// varnishd's default for the first byte, and between bytes.
const USUAL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
/// No group's name begins with an underscore.
pub const PEERS_FILE: &str = "_peers.json";
/// Where a pod says that it runs sharding.vcl.tmpl, with a status that no origin would give.
pub const PEER_PROBE: (&str, i32) = ("/.varnish-operator/probe", 299);

/// Where the agent tells the vmod that every pod has applied an invalidation once.
pub const FENCE_PATH: &str = "/.varnish-operator/fence";

/// None for a name that the CRD would not have taken.
pub fn file_name(group: &str) -> Option<String> {
    let is_valid = group.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_valid.then(|| format!("{group}.json"))
}

/// By file name.
pub fn of(backends: &Backends, own_node: &str, own_name: &str, token: String) -> Vec<(String, Feed)> {
    let groups =
        backends.groups.iter().filter_map(|(name, it)| Some((file_name(name)?, group(backends, it, own_node))));
    groups.chain([(PEERS_FILE.to_owned(), peers(backends, own_name, token))]).collect()
}

fn target(member: &Member, weight: f64) -> Target {
    let (name, host) = (member.name.clone(), member.host.clone());
    Target { name, address: member.address(), weight, draining: member.draining, host }
}

fn group(backends: &Backends, group: &Group, own_node: &str) -> Feed {
    let policy = group.policy.clone().unwrap_or_default();
    let weigh = |test: fn(&&Member) -> bool| {
        let members: Vec<_> = group.members.iter().filter(test).collect();
        weights(backends, group, &members, own_node).into_iter().zip(members).map(|(weight, it)| target(it, weight))
    };
    let mut members: Vec<_> = weigh(|member| member.ready).chain(weigh(|member| member.draining)).collect();
    // Addresses have the user's order. Of pods the heaviest come first, and then web-2 before web-10.
    if policy.tuning.policy == Some(Balancing::Fallback) && policy.hosts.is_empty() {
        members
            .sort_by(|a, b| b.weight.total_cmp(&a.weight).then((a.name.len(), &a.name).cmp(&(b.name.len(), &b.name))));
    }
    Feed { tuning: policy.tuning, peers: None, members }
}

fn peers(backends: &Backends, own_name: &str, token: String) -> Feed {
    if !backends.sharding {
        return Feed::default();
    }
    let (span, named) = (|text: &str| Some(Span(text.into())), |name: &str| format!("peer___{name}"));
    let (path, expected_status) = (Some(PEER_PROBE.0.into()), Some(PEER_PROBE.1));
    let probe = Some(Probe { path, expected_status, interval: span("1s"), timeout: span("1s") });
    // A hop waits as long as the owner may.
    let longest = |timeout: fn(&Connection) -> &Option<Span>| {
        let given =
            backends.groups.values().filter_map(|group| Some(timeout(&group.policy.as_ref()?.tuning.connection)));
        given.max_by_key(|span| Span::duration(span)).filter(|span| Span::duration(span) > Some(USUAL_TIMEOUT))?.clone()
    };
    let connection = Connection {
        probe,
        connect_timeout: span("500ms"),
        first_byte_timeout: longest(|it| &it.first_byte_timeout),
        between_bytes_timeout: longest(|it| &it.between_bytes_timeout),
        ..Connection::default()
    };
    let (policy, hash_header) = (Some(Balancing::Hash), Some("X-Shard-Hash".into()));
    let ready = backends.peers.iter().filter(|peer| peer.ready);
    Feed {
        tuning: Tuning { policy, hash_header, connection, ..Tuning::default() },
        peers: Some(Peers { own: named(own_name), token }),
        members: ready.map(|peer| Target { name: named(&peer.name), ..target(peer, 1.0) }).collect(),
    }
}
