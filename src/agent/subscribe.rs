//! Follows the cluster's published objects, each by its name. What vanishes or does not parse changes nothing:
//! the pod goes on with what it has.

use super::{Channels, Choice, CurrentBackends, Identity, Wanted, secrets::Followed};
use crate::{
    api::{
        Key, Kind, Labels,
        exchange::{self, Backends, DOCUMENT, FORMAT, MAX_PARTS, Plan, Revision, RevisionId},
        names,
    },
    backends::parts,
    manifests::published::{REVISION_FORMAT, REVISION_INPUTS},
    queue::Backoff,
    vcl::Source,
    watch::{
        parse_or_default,
        stream::{self, Event, Target},
    },
};
use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

pub const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };

/// Calls `deliver` with each event of one object, until the handle is dropped.
pub fn object(
    client: &Client,
    kind: Kind,
    key: &Key,
    deliver: impl FnMut(Event) + Send + 'static,
) -> AbortOnDropHandle<()> {
    let target = Target::new(kind, key.namespace()).named(key.name());
    AbortOnDropHandle::new(tokio::spawn(stream::follow(client.clone(), target, Arc::default(), deliver)))
}

/// The same, with the data of each version.
pub fn config_map(
    client: &Client,
    key: Key,
    mut deliver: impl FnMut(Labels) + Send + 'static,
) -> AbortOnDropHandle<()> {
    object(client, Kind::ConfigMap, &key, move |event| {
        if let Event::Listed(object) | Event::Changed(object) = event {
            deliver(parse_or_default(&object.data));
        }
    })
}

fn document<T: DeserializeOwned>(
    client: &Client,
    key: Key,
    deliver: impl Fn(T) + Send + 'static,
) -> AbortOnDropHandle<()> {
    config_map(client, key.clone(), move |data| match exchange::decode(data.get(DOCUMENT).map_or("", String::as_str)) {
        Ok(document) => deliver(document),
        Err(error) => tracing::error!(config_map = key.name(), "ignoring it: {error}"),
    })
}

pub async fn plan(client: &Client, identity: &Identity, channels: &Channels) {
    let ((sender, mut plans), settings) = (watch::channel(Plan::default()), channels.settings.clone());
    let cluster = &identity.cluster;
    let _watch = document(client, cluster.sibling(&names::plan(cluster.name())), move |plan: Plan| {
        settings
            .send_if_modified(|old| old.replace(Arc::new(plan.settings.clone())).as_deref() != Some(&plan.settings));
        _ = sender.send(plan);
    });
    let config_maps = Api::namespaced(client.clone(), cluster.namespace());
    let (mut failures, mut sources, mut secrets) =
        (0, Vec::<(RevisionId, Arc<Source>)>::new(), Followed::new(channels.secrets.clone()));
    let mut rotations = channels.secrets.subscribe();
    loop {
        let plan = plans.borrow_and_update().clone();
        let known = std::mem::take(&mut sources);
        for revision in plan.wanted_by(&identity.pod_name) {
            match known.iter().find(|(id, _)| *id == revision.id) {
                Some(known) => sources.push(known.clone()),
                None => match fetch(&config_maps, revision).await {
                    Ok(source) => sources.push((revision.id.clone(), Arc::new(source))),
                    Err(error) => tracing::warn!(revision = %revision.id, "cannot read the revision: {error:#}"),
                },
            }
        }
        failures = if sources.len() == plan.wanted_by(&identity.pod_name).count() { 0 } else { failures + 1 };
        if sources.is_empty() {
            sources = known;
        }
        let named = sources.iter().flat_map(|(_, source)| source.inputs.secrets.values());
        secrets.follow(client, cluster, named.chain(plan.settings.certificates.values().flatten()).collect());
        rotations.mark_unchanged();
        let choice = |(id, source): &(RevisionId, Arc<Source>)| {
            Some(Choice {
                id: id.clone(),
                source: source.clone(),
                secrets: secrets.for_templates(&source.inputs.secrets)?,
            })
        };
        if let Some(revisions) = sources.iter().map(choice).collect::<Option<Vec<_>>>() {
            let candidate = plan.candidate.filter(|it| revisions.first().is_some_and(|first| first.id == it.revision));
            let (attempt, guard) = candidate.map(|it| (it.attempt, it.guard)).unwrap_or_default();
            channels.wanted.send_replace(Wanted { revisions, attempt, guard });
        }
        tokio::select! {
            _ = timeout(if failures == 0 { Duration::MAX } else { BACKOFF.delay(failures) }, plans.changed()) => {}
            _ = rotations.changed() => {}
        }
    }
}

async fn fetch(config_maps: &Api<ConfigMap>, revision: &Revision) -> anyhow::Result<Source> {
    let config_map = timeout(Duration::from_secs(15), config_maps.get(&revision.object)).await??;
    ensure!(
        config_map.annotations().get(REVISION_FORMAT) == Some(&FORMAT.to_string()),
        "it does not have format {FORMAT}"
    );
    let inputs = serde_json::from_str(config_map.annotations().get(REVISION_INPUTS).map_or("{}", String::as_str))?;
    let source = Source::of_config_map(&revision.entrypoint, inputs, config_map);
    ensure!(source.id() == revision.id, "{} holds another revision", revision.object);
    Ok(source)
}

pub async fn backends(client: &Client, cluster: &Key, published: &watch::Sender<CurrentBackends>) {
    // The root, then the parts.
    let (sender, mut pieces) = watch::channel::<Vec<Option<Backends>>>(vec![None; 1 + MAX_PARTS]);
    let follow = |number: usize| {
        let sender = sender.clone();
        let key = cluster.sibling(&names::backends_part(cluster.name(), number));
        document(client, key, move |piece| sender.send_modify(|pieces| pieces[number] = Some(piece)))
    };
    let mut watches = vec![follow(0)];
    while pieces.changed().await.is_ok() {
        let Some(count) = pieces.borrow()[0].as_ref().map(|root| 1 + root.parts.min(MAX_PARTS)) else { continue };
        watches.truncate(count);
        watches.extend((watches.len()..count).map(follow));
        sender.send_if_modified(|pieces| {
            pieces[count..].fill(None);
            false
        });
        let pieces = pieces.borrow_and_update();
        if let Some(whole) =
            pieces[0].as_ref().and_then(|root| parts::join(root, |number| pieces.get(number)?.as_ref()))
        {
            published.send_replace(Some(Arc::new(whole)));
        }
    }
}
