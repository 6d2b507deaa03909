//! Passes the published backends on: with the members of DNS names added, and corrected by DNS where no operator
//! has done so.

use super::{CurrentBackends, Layout, lookups::Lookups};
use crate::{
    api::exchange::{Backends, Group, Lookup, Policy},
    backends::{fallback::Fallback, hosts},
};
use futures::{FutureExt, future::FusedFuture, future::join_all};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, timeout},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Connections tried at once.
const MAX_DOUBTS: usize = 256;

/// This stage's part of the report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    pub follows_dns: bool,
    pub lookups: BTreeMap<String, Lookup>,
}

pub async fn complete(
    layout: &Layout,
    pod_name: &str,
    mut published: watch::Receiver<CurrentBackends>,
    current: &watch::Sender<CurrentBackends>,
    resolved: &watch::Sender<Resolved>,
) {
    // Beside the loop below, so that a slow resolver never holds a change of pods up.
    let mut lookups = Lookups::new(layout.run_dir.join("answers.json"));
    let mut check = Box::pin(take_no_connection(Vec::new()).fuse());
    let (mut fallbacks, mut dead) = (HashMap::<String, Fallback>::new(), HashSet::new());
    let mut last_look = Instant::now();
    loop {
        let mut has_looked = false;
        tokio::select! {
            Ok(()) = published.changed() => {}
            is_new = lookups.next() => {
                // With no news, only time can have changed anything, and many names must not mean many rounds.
                if !is_new && last_look.elapsed() < Duration::from_secs(1) {
                    continue;
                }
                (has_looked, last_look) = (true, Instant::now());
            }
            found = &mut check, if !check.is_terminated() => dead = found,
        }
        let Some(mut backends) = published.borrow_and_update().clone() else { continue };
        let policies = || backends.groups.values().filter_map(|group| group.policy.as_ref());
        lookups.follow(policies().flat_map(|policy| host_names(policy).chain(&policy.dns)).cloned().collect());
        // A group must not be empty only because we have not looked yet.
        let is_pending =
            |group: &Group| group.policy.iter().flat_map(host_names).any(|it| lookups.answer(it).is_none());
        let pending: Vec<_> =
            backends.groups.iter().filter(|(_, it)| is_pending(it)).map(|(name, _)| name.clone()).collect();
        let Some(before) = current.borrow().clone().or_else(|| pending.is_empty().then(Arc::default)) else { continue };

        let (now, mut doubts) = (Instant::now(), Vec::new());
        fallbacks.retain(|name, _| backends.groups.get(name).is_some_and(|group| !twin_names(group).is_empty()));
        for (name, group) in backends.groups.iter().filter(|(_, group)| !twin_names(group).is_empty()) {
            // A Service with no ready pod has no name either, so a failure is an empty answer.
            let answering = twin_names(group).iter().filter(|name| lookups.error(name).is_none());
            let answer = answering.filter_map(|name| lookups.answer(name)).flatten().copied().collect();
            let fallback = fallbacks.entry(name.clone()).or_default();
            fallback.observe(group, &answer, &dead, now);
            doubts.extend(has_looked.then(|| fallback.doubts(group, now)).into_iter().flatten());
        }
        if has_looked && check.is_terminated() && !(doubts.is_empty() && dead.is_empty()) {
            check = Box::pin(take_no_connection(doubts).fuse());
        }

        let follows_dns = fallbacks.values().any(Fallback::is_overruling);
        // One pod is enough, and a write per pod for each change is too much.
        let reports = backends.peers.iter().find(|peer| peer.ready).is_none_or(|first| first.name == pod_name);
        let mut found = Resolved { follows_dns, lookups: BTreeMap::new() };
        if follows_dns || policies().any(|policy| !policy.hosts.is_empty()) {
            found.lookups = amend(Arc::make_mut(&mut backends), &fallbacks, &lookups);
            found.lookups.retain(|name, _| reports && !pending.contains(name));
            let groups = &mut Arc::make_mut(&mut backends).groups;
            for name in &pending {
                groups.remove(name);
                groups.extend(before.groups.get(name).map(|group| (name.clone(), group.clone())));
            }
        }
        if resolved.borrow().follows_dns != follows_dns {
            let source = if follows_dns {
                "DNS: the published backends are out of date"
            } else {
                "the published backends again"
            };
            tracing::warn!("following {source}");
        }
        resolved.send_if_modified(|old| std::mem::replace(old, found.clone()) != found);
        if current.borrow().as_ref().is_none_or(|old| !Arc::ptr_eq(old, &backends) && *old != backends) {
            current.send_replace(Some(backends));
        }
    }
}

fn host_names(policy: &Policy) -> impl Iterator<Item = &String> {
    policy.hosts.iter().filter(|host| host.needs_lookup()).map(|host| &host.name)
}

fn twin_names(group: &Group) -> &[String] {
    group.policy.as_ref().map_or(&[], |policy| &policy.dns)
}

/// Returns what was found for the groups with DNS names.
fn amend(
    backends: &mut Backends,
    fallbacks: &HashMap<String, Fallback>,
    lookups: &Lookups,
) -> BTreeMap<String, Lookup> {
    let mut found = BTreeMap::new();
    for (name, group) in &mut backends.groups {
        fallbacks.get(name).inspect(|fallback| fallback.apply(name, group));
        let Some(policy) = &group.policy else { continue };
        group.members.extend(hosts::members(name, &policy.hosts, |host| lookups.answer(host).unwrap_or_default()));
        if host_names(policy).next().is_some() {
            let error = host_names(policy).find_map(|host| Some(format!("{host}: {}", lookups.error(host)?)));
            found.insert(name.clone(), Lookup { members: group.members.len(), error });
        }
    }
    found
}

async fn take_no_connection(addresses: Vec<SocketAddr>) -> HashSet<SocketAddr> {
    let is_dead = async |address| !matches!(timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await, Ok(Ok(_)));
    let checks = addresses.into_iter().take(MAX_DOUBTS).map(async |address| is_dead(address).await.then_some(address));
    join_all(checks).await.into_iter().flatten().collect()
}
