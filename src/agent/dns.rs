//! Passes the published backends on, corrected by DNS where no operator has done so.

use super::CurrentBackends;
use crate::{api::exchange::Backends, backends::fallback::Fallback};
use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};
use tokio::{
    net::lookup_host,
    sync::watch,
    time::{Instant, sleep},
};

const PERIOD: Duration = Duration::from_secs(2);

/// By group.
type Answers = HashMap<String, BTreeSet<IpAddr>>;

pub async fn overrule(
    mut published: watch::Receiver<CurrentBackends>,
    current: &watch::Sender<CurrentBackends>,
    follows_dns: &watch::Sender<bool>,
) {
    // Beside the loop below, so that a slow resolver never holds a published change up.
    let mut lookup = Box::pin(look_up(published.clone()));
    let mut answers = Answers::new();
    let mut fallbacks = HashMap::<String, Fallback>::new();
    loop {
        let is_news = tokio::select! {
            _ = published.changed() => true,
            fresh = &mut lookup => {
                (answers, lookup) = (fresh, Box::pin(look_up(published.clone())));
                false
            }
        };
        let Some(mut backends) = published.borrow().clone() else { continue };
        fallbacks.retain(|name, _| dns_names(&backends, name).next().is_some());
        for (name, group) in backends.groups.iter().filter(|(name, _)| dns_names(&backends, name).next().is_some()) {
            let answer = answers.get(name).cloned().unwrap_or_default();
            fallbacks.entry(name.clone()).or_default().observe(group, &answer, Instant::now());
        }
        let overruling = fallbacks.values().any(Fallback::is_overruling);
        if overruling {
            for (name, group) in &mut Arc::make_mut(&mut backends).groups {
                fallbacks.get(name).inspect(|fallback| fallback.apply(group));
            }
        }
        let switched = follows_dns.send_if_modified(|follows| std::mem::replace(follows, overruling) != overruling);
        if switched {
            tracing::warn!(
                "following {}",
                if overruling { "DNS: the published backends are out of date" } else { "the published backends again" }
            );
        }
        if is_news || switched || (overruling && current.borrow().as_ref() != Some(&backends)) {
            current.send_replace(Some(backends));
        }
    }
}

fn dns_names<'a>(backends: &'a Backends, group: &str) -> impl Iterator<Item = &'a String> {
    backends.groups.get(group).and_then(|group| group.policy.as_ref()).into_iter().flat_map(|policy| &policy.dns)
}

async fn look_up(published: watch::Receiver<CurrentBackends>) -> Answers {
    sleep(PERIOD).await;
    let backends = published.borrow().clone().unwrap_or_default();
    let mut answers = Answers::new();
    for group in backends.groups.keys() {
        for name in dns_names(&backends, group) {
            // A Service with no ready pod has no name either, so a failure is an empty answer.
            let addresses = lookup_host((name.as_str(), 0)).await.into_iter().flatten();
            answers.entry(group.clone()).or_default().extend(addresses.map(|address| address.ip()));
        }
    }
    answers
}
