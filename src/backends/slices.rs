//! The members of a Service, from its EndpointSlices.

use super::select::vcl_name;
use crate::api::{
    Key,
    exchange::Member,
    service::{Service, ServicePort, Slice},
};

/// Sorted by name, and each pod once: it is in a slice per address family, and in two while it moves between them.
/// `weight` is that of a pod.
pub fn from_slices<'a>(
    group: &str,
    (service, port): (&Service, &ServicePort),
    slices: impl IntoIterator<Item = &'a Slice>,
    weight: impl Fn(&Key) -> Option<u16>,
) -> Vec<Member> {
    let mut members = Vec::new();
    for slice in slices {
        let Some(port) = slice.ports.iter().find(|known| known.name == port.name && known.port != 0) else { continue };
        for endpoint in slice.endpoints.iter().filter(|endpoint| endpoint.serving || !endpoint.terminating) {
            // Whoever writes a slice by hand may write any name.
            let is_name = |name: &&str| name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
            let pod = endpoint.pod.as_deref().filter(|name| name.starts_with(char::is_alphanumeric)).filter(is_name);
            let (pod, address) = (pod.map(|name| slice.service.sibling(name)), (endpoint.ip, port.port).into());
            let named = pod.as_ref().map(|pod| Member::new(vcl_name(group, pod, false), address));
            members.push(Member {
                ready: endpoint.serving && !endpoint.terminating,
                draining: endpoint.terminating,
                node: endpoint.node.to_string(),
                weight: pod.as_ref().and_then(&weight).filter(|weight| *weight != 1),
                ..named.unwrap_or_else(|| Member::at(group, address))
            });
        }
    }
    let rank = |member: &Member| (member.ip.is_ipv6() != service.is_ipv6, !member.ready, member.address());
    members.sort_unstable_by(|a, b| a.name.cmp(&b.name).then_with(|| rank(a).cmp(&rank(b))));
    members.dedup_by(|later, first| later.name == first.name);
    members
}
