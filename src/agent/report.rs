//! Keeps this pod's entry in the cluster's reports true, and learns of the other pods from theirs.

use super::{Channels, Health, Identity, dns::Resolved, subscribe};
use crate::api::{
    exchange::{self, AGENT_LEVEL, Presence, Report},
    names,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

pub async fn keep_current(client: &Client, identity: &Identity, channels: &Channels) {
    let (mut state, mut resolved, mut health) =
        (channels.state.subscribe(), channels.resolved.subscribe(), channels.health.subscribe());
    let key = identity.cluster.sibling(&names::reports(identity.cluster.name()));
    // The outer None: not read yet. Watching heals an entry that was pruned too early, or an object made anew.
    let (sender, mut stored) = watch::channel(None::<Option<String>>);
    let (uid, roster) = (identity.pod_uid.clone(), channels.roster.clone());
    let _watch = subscribe::config_map(client, key.clone(), move |mut data| {
        let presence =
            |(uid, text): (&String, &String)| Some((uid.clone(), exchange::decode::<Report>(text).ok()?.presence?));
        roster.send_replace(Some(data.iter().filter_map(presence).collect()));
        _ = sender.send(Some(data.remove(&uid)));
    });
    let started = k8s_openapi::jiff::Timestamp::now().as_millisecond();
    let config_maps: Api<ConfigMap> = Api::namespaced(client.clone(), key.namespace());
    let params = PatchParams { field_manager: Some("varnish-agent".into()), ..PatchParams::default() };
    let (mut last_sent, mut repeats, mut sent_at) = (None, 0, Instant::now());
    loop {
        // A new pod makes itself known while it compiles.
        let is_new = *stored.borrow() == Some(None);
        let report = state
            .borrow_and_update()
            .report
            .clone()
            .or(is_new.then(|| Report { level: AGENT_LEVEL, ..Report::default() }));
        let Health { has_stopped, problems, .. } = health.borrow_and_update().clone();
        let presence = Some(Presence {
            name: identity.pod_name.clone(),
            address: identity.address,
            started,
            stopped: has_stopped,
        });
        let Resolved { follows_dns, lookups } = resolved.borrow_and_update().clone();
        let text =
            report.map(|report| exchange::encode(&Report { follows_dns, lookups, presence, problems, ..report }));
        let differs = text.is_some() && stored.borrow_and_update().as_ref().is_some_and(|stored| *stored != text);
        // The same again means that the write failed or was undone, which must not become a tight loop.
        let due = if text == last_sent { sent_at + subscribe::BACKOFF.delay(repeats + 1) } else { sent_at };
        tokio::select! {
                    _ = state.changed() => {}
                    _ = resolved.changed() => {}
        _ = health.changed() => {}
                    _ = stored.changed() => {}
                    () = sleep_until(due), if differs => {
                        let patch = Patch::Merge(json!({"data": {&identity.pod_uid: text}}));
                        let sent = timeout(Duration::from_secs(15), config_maps.patch_metadata(key.name(), &params, &patch)).await;
                        if let Err(error) = sent.map_err(anyhow::Error::from).and_then(|sent| Ok(sent?)) {
                            tracing::warn!("cannot report: {error:#}");
                        }
                        repeats = if text == last_sent { repeats + 1 } else { 0 };
                        (last_sent, sent_at) = (text, Instant::now());
                    }
                }
    }
}
