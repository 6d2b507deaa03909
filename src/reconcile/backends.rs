//! Turns pods and nodes into member lists, and publishes them with the peers.

use super::{Context, Fields, Findings, selector_text, some_of};
use crate::{
    api::{
        Cluster, Key, Kind,
        exchange::{Backends, DEFAULT_GROUP, Group, MAX_PARTS, Policy},
        names,
        spec::{Port, ZoneBalancingType},
        status::{BACKENDS_READY, GroupStatus, Problem, Verdict},
    },
    backends::{Selection, parts, select},
    manifests::{published, services},
    watch::Cache,
    write::{self, Error},
};

/// More would not fit the published objects.
const MAX_MEMBERS: usize = 50_000;
/// A longer answer may be cut.
const MAX_MEMBERS_IN_DNS: usize = 1000;

pub async fn reconcile(context: &Context, cluster: &Cluster) -> write::Result<Findings> {
    let cache = &context.cache;
    let namespaces = cluster.backend_namespaces();
    let pods: Vec<_> =
        namespaces.iter().flat_map(|namespace| cache.select_pods(namespace, &cluster.spec.backend.selector)).collect();
    // The cluster's labels pass on to its pods, so a selector can match those too.
    let (own, pods): (Vec<_>, Vec<_>) =
        pods.iter().map(|pod| &pod.value).partition(|pod| pod.labels.get(names::UID) == Some(&cluster.uid));
    let selection = select(pods, &cluster.spec.backend.port);
    if selection.members.len() > MAX_MEMBERS {
        let message = format!("the selector matches more than {MAX_MEMBERS} pods; the earlier members stay");
        return Err(Error::Refused(Problem::new("TooManyBackends", message)));
    }
    let unwatched: Vec<_> = namespaces.into_iter().filter(|namespace| !cache.watches_namespace(namespace)).collect();
    let mut findings = findings(cluster, &selection, &unwatched);
    if cache.scope.without_nodes && cluster.spec.backend.zone_balancing.r#type != ZoneBalancingType::Disabled {
        let message = "the operator may not read nodes, so zoneBalancing has no effect";
        findings.warnings.push(Problem::new("NodesNotWatched", message));
    }
    // Not being able to look is no reason to empty the list.
    if !unwatched.is_empty()
        && selection.members.is_empty()
        && context.published(cluster, &cluster.child(names::backends)).is_some()
    {
        return Ok(findings);
    }

    // DNS would also name the pods that we leave out.
    let same_in_dns = own.is_empty() && selection.ignored.is_empty() && selection.members.len() <= MAX_MEMBERS_IN_DNS;
    let dns = if same_in_dns { dns_names(cache, cluster) } else { Vec::new() };
    let current = context.document::<Backends>(cluster, names::backends).map_or(0, |root| root.parts.min(MAX_PARTS));
    let pieces = parts::split(whole(cache, cluster, selection, dns), current);
    // From the back: a member's node is there before the member, and the parts before the root that counts them.
    for (number, piece) in pieces.iter().enumerate().rev() {
        context.writer.apply(published::backends(cluster, number, piece)).await?;
    }
    let part =
        |number| cache.owned(Kind::ConfigMap, &cluster.key.sibling(&names::backends_part(cluster.name(), number)));
    context
        .writer
        .prune((pieces.len()..=MAX_PARTS).filter_map(part).filter(|part| part.owner_uid == cluster.uid))
        .await?;
    Ok(findings)
}

/// None while one of several Services is missing: the others' answer would pass for the whole group.
fn dns_names(cache: &Cache, cluster: &Cluster) -> Vec<String> {
    let keys = services::backends_keys(cluster);
    let exists = |key: &Key| cache.owned(Kind::Service, key).is_some_and(|service| service.owner_uid == cluster.uid);
    let complete = keys.len() == 1 || keys.iter().all(exists);
    keys.iter().filter(|_| complete).map(|key| format!("{}.{}.svc", key.name(), key.namespace())).collect()
}

fn whole(cache: &Cache, cluster: &Cluster, selection: Selection, dns: Vec<String>) -> Backends {
    let backend = &cluster.spec.backend;
    let cache_pods = cache.cache_pods(cluster);
    let peers = select(cache_pods.iter().map(|pod| &pod.value), &Port::Number(names::VARNISH_PORT)).members;
    // A cache pod needs its own node's zone before it has an address.
    let nodes = selection.members.iter().map(|member| &*member.node).chain(cache_pods.iter().map(|pod| &*pod.node));
    let nodes = nodes.collect::<std::collections::BTreeSet<_>>().into_iter();
    let nodes = nodes
        .filter_map(|name| Some((name.to_owned(), cache.nodes.get(&Key::new("", name))?.labels.clone())))
        .collect();
    let policy = Policy {
        only_ready: backend.only_ready,
        zone_balancing: backend.zone_balancing.clone(),
        dns,
        port: if let Port::Number(number) = backend.port { Some(number) } else { None },
    };
    let group = Group { members: selection.members, policy: Some(policy) };
    Backends { parts: 0, groups: [(DEFAULT_GROUP.to_owned(), group)].into(), peers, nodes }
}

fn findings(cluster: &Cluster, selection: &Selection, unwatched: &[&str]) -> Findings {
    let total = selection.members.len();
    let ready = selection.members.iter().filter(|member| member.ready).count();
    let ignored = match &cluster.spec.backend.port {
        Port::Name(name) if !selection.ignored.is_empty() => Some(Problem::new(
            "BackendIgnored",
            format!("no container port is named {name:?} in {}", some_of(&selection.ignored)),
        )),
        _ => None,
    };
    let verdict = match &ignored {
        _ if !unwatched.is_empty() => Verdict::Failed(Problem::new(
            "NamespaceNotWatched",
            format!("{} is outside the operator's WATCH_NAMESPACES or rights", some_of(unwatched)),
        )),
        _ if ready > 0 => Verdict::Holds("BackendsAvailable", format!("{ready} of {total} backends are ready")),
        _ if total > 0 => Verdict::Waiting("NoReadyBackends", format!("none of the {total} backends is ready")),
        Some(ignored) => Verdict::Waiting("NoBackends", ignored.message.clone()),
        None => {
            let (namespaces, selector) =
                (some_of(&cluster.backend_namespaces()), selector_text(&cluster.spec.backend.selector));
            Verdict::Waiting("NoBackends", format!("no running pod in {namespaces} matches {selector}"))
        }
    };
    Findings {
        conditions: vec![(BACKENDS_READY, verdict)],
        warnings: ignored.into_iter().collect(),
        fields: Fields::Backends(vec![GroupStatus {
            name: DEFAULT_GROUP.into(),
            ready: ready as i32,
            total: total as i32,
        }]),
        recheck: None,
    }
}
