//! What the operator would make of a change: the cluster's objects, its pods and its VCL.

use super::{
    Outcome,
    change::Change,
    dry_run::{DryRun, Obstacle},
};
use crate::{
    api::{Cluster, Key, Kind, exchange::Backends, names, spec::UpdateType},
    backends::parts,
    cli::shared::remote::Remote,
    manifests::{
        Manifest,
        pod::{self, Platform},
        workload::Held,
    },
    reconcile::{PRUNED, Wanted, selector_text},
    vcl::{Source, samples},
    watch::{Cache, ClusterRecord},
};
use futures::future::{OptionFuture, join_all};
use serde_json::Value;
use std::collections::BTreeSet;

pub type State = (ClusterRecord, Cluster);

/// What the operator would have in its stores for this cluster, as far as the caller may read it; and its settings.
pub async fn surroundings(remote: &Remote, clusters: &[&Cluster], usual: Platform) -> (Cache, Platform) {
    let cluster = clusters[0];
    let services =
        clusters.iter().flat_map(|it| it.groups()).filter_map(|(_, group)| group.service_key(cluster.namespace()));
    let own = [
        (Kind::StatefulSet, names::stateful_set as fn(&str) -> String),
        (Kind::Role, names::role),
        (Kind::ConfigMap, names::plan),
    ];
    let keys: Vec<_> = own
        .into_iter()
        .map(|(kind, name)| (kind, cluster.child(name)))
        .chain(services.map(|key| (Kind::Service, key)))
        .collect();
    let selector = selector_text(&crate::manifests::pod_selector(cluster));
    let has_monitor = clusters.iter().any(|it| it.spec.monitoring.prometheus_service_monitor.is_some());
    let (objects, pods, monitors) = tokio::join!(
        join_all(keys.iter().map(|(kind, key)| remote.get(*kind, key))),
        remote.list(Kind::Pod, cluster.namespace(), &selector),
        OptionFuture::from(has_monitor.then(|| remote.at("/apis/monitoring.coreos.com/v1"))),
    );
    let (cache, objects) = (
        Cache::detached(matches!(monitors, Some(Ok(Some(_))))),
        objects.into_iter().map(|it| it.ok().flatten()).collect::<Vec<_>>(),
    );
    keys.iter()
        .zip(&objects)
        .for_each(|((kind, _), object)| object.iter().for_each(|object| cache.load(*kind, object)));
    pods.iter().flatten().for_each(|pod| cache.load(Kind::Pod, pod));
    (cache, objects[0].as_ref().and_then(|set| pod::platform_of(&set["spec"]["template"], &usual)).unwrap_or(usual))
}

pub async fn objects(
    dry_run: &DryRun<'_>,
    usual: Platform,
    before: Option<&State>,
    after: &State,
    local: Option<&Obstacle>,
) -> Outcome {
    let clusters: Vec<_> = [after].into_iter().chain(before).map(|(_, cluster)| cluster).collect();
    let (cache, platform) = surroundings(dry_run.remote, &clusters, usual).await;
    let wanted = |(record, cluster): &State| Wanted::of(&cache, &platform, record, cluster, false);
    let (was, will_be) = (before.map(|before| wanted(before).manifests(&before.1)).unwrap_or_default(), wanted(after));
    let manifests = will_be.manifests(&after.1);
    let find =
        |all: &'_ [Manifest], like: &Manifest| all.iter().position(|it| (it.kind, &it.key) == (like.kind, &like.key));
    let changed =
        manifests.iter().map(|new| (find(&was, new).map(|at| &was[at]), new)).filter(|(old, new)| *old != Some(new));

    let mut outcome = Outcome::default();
    join_all(changed.map(|(old, new)| child(dry_run, old, new, local)))
        .await
        .into_iter()
        .for_each(|it| outcome.add(it));
    let is_pruned = |old: &&Manifest| PRUNED.iter().any(|it| old.body["metadata"]["labels"][names::COMPONENT] == *it);
    let gone = was.iter().filter(|old| find(&manifests, old).is_none()).filter(is_pruned);
    outcome.changes.extend(gone.filter_map(|old| Change::of_object(old.kind, &old.key, Some(&old.body), None)));
    outcome.effects.extend(before.and_then(|(_, before)| effect_on_pods(before, &after.1, &will_be)));
    outcome
}

async fn child(
    dry_run: &DryRun<'_>,
    old: Option<&Manifest>,
    Manifest { kind, key, body }: &Manifest,
    local: Option<&Obstacle>,
) -> Outcome {
    let by_server = async {
        local.cloned().map_or(Ok(()), Err)?;
        let live = dry_run.remote.get(*kind, key).await.map_err(|error| match error.code() {
            403 => Obstacle::Denied(format!("get {} in {}", kind.plural(), key.namespace())),
            _ => Obstacle::Refused(error.to_string()),
        })?;
        if live
            .as_ref()
            .is_some_and(|live| live["metadata"]["labels"][names::UID] != body["metadata"]["labels"][names::UID])
        {
            return Err(Obstacle::Refused("it exists, and is not this cluster's".into()));
        }

        let applied = live.as_ref().and_then(|live| live["metadata"]["annotations"][names::APPLIED].as_str());
        let keeps_fields = applied.is_some_and(|applied| applied.starts_with(&crate::write::shape(body)));
        let mut body = body.clone();
        // The operator never touches a Secret's value.
        body["data"] = if *kind == Kind::Secret {
            live.as_ref().map(|live| live["data"].clone()).unwrap_or_default()
        } else {
            body["data"].take()
        };
        crate::manifests::remove_nulls(&mut body);
        let after = dry_run.write_child(*kind, key, &body, live.as_ref(), keeps_fields).await?;
        Ok(Change::of_object(*kind, key, live.as_ref(), Some(&after)))
    };
    match by_server.await {
        Ok(change) => Outcome { changes: Vec::from_iter(change), ..Outcome::default() },
        Err(Obstacle::Refused(why)) => Outcome::error(format!("{kind} {key}: {why}")),
        Err(obstacle) => {
            let change = Change::of_object(*kind, key, old.map(|old| &old.body), Some(body));
            Outcome {
                changes: Vec::from_iter(change.map(|it| Change { local: Some(obstacle.to_string()), ..it })),
                ..Outcome::default()
            }
        }
    }
}

fn effect_on_pods(before: &Cluster, after: &Cluster, wanted: &Wanted) -> Option<String> {
    let (was, will_be) = (before.spec.replicas, after.spec.replicas);
    let strategies = [before, after].map(|cluster| cluster.spec.update_strategy.r#type == UpdateType::OnDelete);
    let revision = wanted.live.as_ref().and_then(|live| live.update_revision.as_deref());
    let are_outdated =
        revision.is_some_and(|revision| wanted.pods.iter().any(|pod| crate::reconcile::is_outdated(pod, revision)));
    // Where the StatefulSet cannot be read, the spec alone tells.
    let is_new =
        if wanted.live.is_some() { wanted.workload.has_new_template } else { pod::has_new_inputs(before, after) };
    let effect = match strategies {
        _ if before == after => return None,
        _ if wanted.workload.held == Some(Held::ClaimsChanged) => {
            "no pod restarts: claim templates cannot change in place, so changes to the pods are held back".into()
        }
        [_, false] if is_new || (are_outdated && strategies[0]) => {
            format!("{} pods WILL RESTART, one by one, and lose their cache", was.min(will_be))
        }
        [_, true] if is_new => {
            "no pod restarts: under OnDelete, each takes the change, and loses its cache, when you delete it".into()
        }
        _ => "no pod restarts".to_owned(),
    };
    let removed =
        if will_be < was { format!("; {} pods are removed, with their cache", was - will_be) } else { String::new() };
    Some(format!("{}: {effect}{removed}", after.key))
}

/// The files that a pod would compile, with the cluster's own backends and made-up Secrets.
pub async fn vcl(remote: &Remote, cluster: &Cluster, before: Option<&Source>, after: &Source) -> Outcome {
    let published =
        async |number| remote.document::<Backends>(&cluster.child(|name| names::backends_part(name, number))).await;
    let mut backends = samples::backends(Some(cluster), 2);
    if let Some(root) = published(0).await.filter(|root| root.groups.keys().eq(backends.groups.keys())) {
        let pieces = join_all((1..=root.parts).map(published)).await;
        backends = parts::join(&root, |number| pieces.get(number - 1)?.as_ref()).unwrap_or(backends);
    }
    let render =
        |source: &Source| samples::render(source, &backends, &samples::secrets(source, |_| None)).map(|it| it.files);
    let (old, new) = match render(after) {
        Ok(new) => (before.and_then(|before| render(before).ok()).unwrap_or_default(), new),
        Err(problem) => return Outcome::error(format!("{}: {}", cluster.key, problem.message)),
    };
    // A file that is no template shows in its ConfigMap already.
    let is_template = |name: &&String| {
        [after].into_iter().chain(before).any(|source| source.files.contains_key(&format!("{name}.tmpl")))
    };
    let change = |name: &String| {
        let [old, new] = [&old, &new].map(|files| files.get(name).map(|bytes| String::from_utf8_lossy(bytes)));
        Change::of_text(format!("VCL {} {name}", cluster.key), old.as_deref(), new.as_deref())
    };
    let changes = old
        .keys()
        .chain(new.keys())
        .filter(is_template)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(change)
        .collect();
    let effect = |before: &Source| {
        format!(
            "{}: the VCL goes from revision {} to {}, one pod first; the cache stays",
            cluster.key,
            before.id(),
            after.id()
        )
    };
    Outcome { changes, effects: Vec::from_iter(before.map(effect)), errors: Vec::new() }
}

impl DryRun<'_> {
    /// An apply merges a Service's ports by number, so the operator first gives those of its own their new ones.
    async fn write_child(
        &self,
        kind: Kind,
        key: &Key,
        body: &Value,
        live: Option<&Value>,
        keeps_fields: bool,
    ) -> Result<Value, Obstacle> {
        match live.and_then(|live| crate::write::renumbered_ports(live, body)).zip(live) {
            Some((ports, live)) => {
                let mut moved = live.clone();
                crate::manifests::overlay::merge(&mut moved, &serde_json::json!({"spec": {"ports": ports}}));
                crate::manifests::overlay::merge(&mut moved, body);
                self.replace(kind, key, live, &moved, names::FIELD_MANAGER).await
            }
            None if keeps_fields => self.apply(kind, key, body, names::FIELD_MANAGER).await,
            None => self.write(kind, key, body, live, names::FIELD_MANAGER).await,
        }
    }
}
