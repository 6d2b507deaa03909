//! Turns pods, Services and nodes into member lists, and publishes them with the peers.

mod findings;
mod sources;

use super::{Context, Findings, report_of};
use crate::{
    api::{
        Cluster, Key, Kind, Pod,
        exchange::{Backends, DEFAULT_GROUP, Group, MAX_PARTS, Report},
        feed::MAX_MEMBERS,
        group::Port,
        names,
        status::Problem,
    },
    backends::{parts, select},
    manifests::published,
    watch::{Cache, Entry},
    write::{self, Error},
};
use sources::Found;
use std::{collections::BTreeSet, sync::Arc};

pub async fn reconcile(context: &Context, cluster: &Cluster) -> write::Result<Findings> {
    let cache = &context.cache;
    let mut found: Vec<_> = cluster.groups().map(|(name, group)| sources::find(cache, cluster, name, group)).collect();
    if found.iter().map(|found| found.members.len()).sum::<usize>() > MAX_MEMBERS {
        let message = format!("the groups have more than {MAX_MEMBERS} members; the earlier ones stay");
        return Err(Error::Refused(Problem::new("TooManyBackends", message)));
    }
    let cache_pods = cache.cache_pods(cluster);
    let findings = findings::findings(&found, &reports(context, cluster, &found, &cache_pods));

    let root = context.cache.document::<Backends>(cluster, names::backends);
    // Not being able to look is no reason to empty a list, or to shorten it.
    for blind in found.iter_mut().filter(|found| !found.unwatched.is_empty()) {
        if let Some(earlier) = root.as_ref().and_then(|root| earlier_group(context, cluster, root, blind.name)) {
            let sees_none = blind.members.is_empty();
            if sees_none {
                blind.policy = earlier.policy.unwrap_or_default();
            }
            let unseen =
                earlier.members.into_iter().filter(|member| sees_none || blind.unwatched.contains(&member.namespace));
            blind.members.extend(unseen);
            blind.members.sort_by(|a, b| a.name.cmp(&b.name));
            blind.members.dedup_by(|later, first| later.name == first.name);
        }
    }
    let pieces =
        parts::split(whole(cache, cluster, found, &cache_pods), root.map_or(0, |root| root.parts.min(MAX_PARTS)));
    // From the back: a member's node is there before the member, and the parts before the root that counts them.
    for (number, piece) in pieces.iter().enumerate().rev() {
        context.writer.apply(published::backends(cluster, number, piece)).await?;
    }
    let part = |number| cache.owned(Kind::ConfigMap, &cluster.child(|name| names::backends_part(name, number)));
    context
        .writer
        .prune((pieces.len()..=MAX_PARTS).filter_map(part).filter(|part| part.belongs_to(&cluster.uid)))
        .await?;
    Ok(findings)
}

fn earlier_group(context: &Context, cluster: &Cluster, root: &Backends, name: &str) -> Option<Group> {
    let part = |number| context.cache.document::<Backends>(cluster, |name| names::backends_part(name, number));
    let pieces: Vec<_> = (1..=root.parts.min(MAX_PARTS)).map(part).collect();
    parts::join(root, |number| pieces.get(number - 1)?.as_ref())?.groups.remove(name)
}

/// Those of ready pods first. Only a pod knows what a DNS name gives, and whether its Varnish has TLS.
fn reports(context: &Context, cluster: &Cluster, found: &[Found<'_>], pods: &[Arc<Entry<Pod>>]) -> Vec<Report> {
    let needs_them = |found: &Found<'_>| !found.policy.hosts.is_empty() || found.policy.tuning.connection.tls.is_some();
    let stored = found.iter().any(needs_them).then(|| context.cache.published(cluster, &cluster.child(names::reports)));
    let Some((_, stored)) = stored.flatten() else { return Vec::new() };
    let (ready, others): (Vec<_>, Vec<_>) = pods.iter().filter(|pod| !pod.leaving).partition(|pod| pod.ready);
    ready.into_iter().chain(others).filter_map(|pod| report_of(&stored, pod)).collect()
}

fn whole(cache: &Cache, cluster: &Cluster, found: Vec<Found<'_>>, cache_pods: &[Arc<Entry<Pod>>]) -> Backends {
    let staying = cache_pods.iter().map(|pod| &pod.value).filter(|pod| !pod.leaving);
    let peers = select(DEFAULT_GROUP, staying, &Port::Number(names::VARNISH_PORT)).members;
    // A cache pod needs its own node's zone before it has an address.
    let members = found.iter().flat_map(|found| &found.members);
    let nodes: BTreeSet<_> =
        members.map(|member| &*member.node).chain(cache_pods.iter().map(|pod| &*pod.node)).collect();
    let labels = |name: &str| Some((name.to_owned(), cache.nodes.get(&Key::new("", name))?.labels.clone()));
    let nodes = nodes.into_iter().filter_map(labels).collect();
    let group =
        |found: Found<'_>| (found.name.to_owned(), Group { members: found.members, policy: Some(found.policy) });
    let groups = found.into_iter().map(group).collect();
    let callers = cluster.caller_selectors().flat_map(|selector| cache.select_pods(cluster.namespace(), selector));
    // A finished pod's address may be another's by now.
    let mut callers: BTreeSet<_> = callers.filter(|pod| pod.ready || !pod.leaving).filter_map(|pod| pod.ip).collect();
    let behind_one_address =
        cluster.groups().filter(|(_, group)| group.service.as_ref().is_some_and(|it| it.use_cluster_ip));
    for slice in behind_one_address
        .filter_map(|(_, group)| group.service_key(cluster.namespace()))
        .flat_map(|key| cache.slices_of(&key))
    {
        callers.extend(slice.endpoints.iter().filter(|endpoint| endpoint.pod.is_some()).map(|endpoint| endpoint.ip));
    }
    Backends {
        parts: 0,
        groups,
        peers,
        nodes,
        sharding: cluster.spec.sharding.enabled,
        callers: Vec::from_iter(callers),
    }
}
