//! Turns the user's ConfigMap into a revision, rolls it out, and remembers the last good one.

mod findings;
mod plan;

use super::{Context, Findings, report_of};
use crate::{
    api::{
        Cluster, Key, Kind, Pod,
        exchange::{self, Plan, REVISION_SLOTS, Report, Revision},
        names,
        spec::Vcl,
        status::{Problem, Status},
    },
    manifests::published,
    vcl::{BUILTIN_ENTRYPOINT, INVALID_CONFIG_MAP, Source},
    watch::{Entry, Owned},
    write::{self, Error},
};
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};

const MISSING: &str = "ConfigMapMissing";

static BUILTIN: LazyLock<(Source, exchange::RevisionId)> = LazyLock::new(|| {
    let source = Source::builtin(BUILTIN_ENTRYPOINT);
    let id = source.id();
    (source, id)
});

/// A cache pod that is not leaving, with its agent's report.
struct Reporter<'a> {
    pod: &'a Entry<Pod>,
    report: Option<Report>,
}

pub async fn reconcile(context: &Context, cluster: &Cluster, status: &Status) -> write::Result<Findings> {
    let writer = &context.writer;
    let slots = slots(context, cluster);
    let mut plan =
        context.document(cluster, names::plan).or_else(|| recovered_plan(&slots, status)).unwrap_or_default();
    let lost_newest = plan::forget_lost(&mut plan, |revision| {
        holder(&slots, &revision.id).is_some_and(|slot| slot.key.name() == revision.object)
    });
    match &cluster.spec.vcl {
        Some(vcl) => follow_config_map(context, cluster, vcl, status, &mut plan, lost_newest).await?,
        None => {
            plan.source = None;
            publish(context, cluster, &mut plan, &BUILTIN.0, BUILTIN.1.clone()).await?;
        }
    }

    let pods = context.cache.cache_pods(cluster);
    let reports = context.published(cluster, &cluster.child(names::reports));
    let report = |pod: &Pod| report_of(&reports.as_ref()?.1, pod);
    let reporters: Vec<_> =
        pods.iter().filter(|pod| !pod.leaving).map(|pod| Reporter { pod, report: report(pod) }).collect();
    plan::promote(&mut plan, reporters.iter().filter_map(|reporter| reporter.report.as_ref()));

    let (planned, reported) =
        tokio::join!(writer.apply(published::plan(cluster, &plan)), writer.apply(published::reports(cluster)));
    planned.and(reported)?;
    // Only now that the plan names them no more.
    prune_slots(context, cluster, &plan).await?;
    for reporter in &reporters {
        annotate(context, &plan, reporter).await?;
    }
    if let Some((version, reports)) = &reports {
        let is_live = |uid: &str| pods.iter().filter_map(|pod| pod.cache.as_ref()).any(|pod| pod.uid == uid);
        let entries = reports["data"].as_object().into_iter().flatten();
        let stale: serde_json::Map<_, _> =
            entries.filter(|(uid, _)| !is_live(uid)).map(|(uid, _)| (uid.clone(), Value::Null)).collect();
        if !stale.is_empty() {
            writer.patch(Kind::ConfigMap, &cluster.child(names::reports), *version, json!({"data": stale})).await?;
        }
    }
    Ok(findings::findings(cluster, &plan, &reporters))
}

fn slot_keys(cluster: &Cluster) -> impl Iterator<Item = Key> {
    (0..REVISION_SLOTS).map(|slot| cluster.key.sibling(&names::revision(cluster.name(), slot)))
}

/// By name: anyone can give an object of their own a cluster's labels.
fn slots(context: &Context, cluster: &Cluster) -> Vec<Arc<Entry<Owned>>> {
    let slots = slot_keys(cluster).filter_map(|key| context.cache.owned(Kind::ConfigMap, &key));
    slots.filter(|slot| slot.owner_uid == cluster.uid).collect()
}

async fn prune_slots(context: &Context, cluster: &Cluster, plan: &Plan) -> write::Result {
    let mut slots = slots(context, cluster);
    slots.retain(|slot| plan.revisions.iter().all(|revision| revision.object != slot.key.name()));
    context.writer.prune(slots).await
}

fn holder<'a>(slots: &'a [Arc<Entry<Owned>>], id: &exchange::RevisionId) -> Option<&'a Arc<Entry<Owned>>> {
    slots
        .iter()
        .find(|slot| !slot.terminating && slot.object()["metadata"]["annotations"][published::REVISION_ID] == *id.0)
}

/// The last good revision outlives a plan that was deleted or damaged.
fn recovered_plan(slots: &[Arc<Entry<Owned>>], status: &Status) -> Option<Plan> {
    let id = exchange::RevisionId(status.vcl.revision.clone());
    let slot = holder(slots, &id)?;
    let entrypoint = slot.object()["metadata"]["annotations"][published::REVISION_ENTRYPOINT].as_str()?.to_owned();
    let revision = Revision {
        id: id.clone(),
        object: slot.key.name().to_owned(),
        entrypoint,
        config_map_version: None,
        vcl_version: None,
    };
    Some(Plan { revisions: vec![revision], stable: Some(id), ..Plan::default() })
}

/// Reads the ConfigMap if it has changed since the plan was written.
async fn follow_config_map(
    context: &Context,
    cluster: &Cluster,
    vcl: &Vcl,
    status: &Status,
    plan: &mut Plan,
    lost_newest: bool,
) -> write::Result {
    let (name, entrypoint) = (&vcl.config_map_name, &vcl.entrypoint_file_name);
    let key = cluster.key.sibling(name);
    let version = context.cache.config_maps.get(&key).map_or(0, |config_map| config_map.version);
    let known = |read: &exchange::Source| {
        (&read.config_map, read.resource_version, &read.entrypoint) == (name, version, entrypoint)
    };
    if !lost_newest && plan.source.as_ref().is_some_and(known) {
        return Ok(());
    }
    // Seeding once a ConfigMap has been read would replace the user's VCL after a deletion or a mistyped name.
    if version == 0 && plan.source.is_none() && status.vcl.config_map_version.is_empty() && !was_missing(status) {
        match context.writer.create(Kind::ConfigMap, &key, &published::seed(&key, entrypoint).body).await {
            Ok(()) => tracing::info!(config_map = name, "seeded with the built-in VCL"),
            Err(Error::Conflict) => {}
            Err(other) => return Err(other),
        }
    }

    let mut read = exchange::Source {
        config_map: name.clone(),
        resource_version: 0,
        entrypoint: entrypoint.clone(),
        vcl_version: None,
        problem: None,
    };
    let source = match context.writer.get(Kind::ConfigMap, &key).await? {
        None => Err(Problem::new(MISSING, format!("ConfigMap {name} does not exist"))),
        Some((config_map, version)) => {
            read.resource_version = version;
            read.vcl_version = config_map["metadata"]["annotations"][names::VCL_VERSION]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(Into::into);
            let config_map = serde_json::from_value(config_map)
                .map_err(|error| Error::Transient(format!("ConfigMap {key}: {error}")))?;
            let source = Source::of_config_map(entrypoint, config_map);
            let explain =
                |problem: Problem| Problem::new(INVALID_CONFIG_MAP, format!("ConfigMap {name}: {}", problem.message));
            source.check().map_err(explain).map(|()| source)
        }
    };
    read.problem = source.as_ref().err().cloned();
    plan.source = Some(read);
    match source {
        Ok(source) => publish(context, cluster, plan, &source, source.id()).await,
        Err(_) => Ok(()),
    }
}

fn was_missing(status: &Status) -> bool {
    status.conditions.iter().any(|condition| condition.reason == MISSING)
}

/// Stores the revision, unless it is stored already, and makes it the plan's newest.
async fn publish(
    context: &Context,
    cluster: &Cluster,
    plan: &mut Plan,
    source: &Source,
    id: exchange::RevisionId,
) -> write::Result {
    let object = match holder(&slots(context, cluster), &id) {
        Some(slot) => slot.key.clone(),
        None => {
            let free = slot_keys(cluster).find(|key| context.cache.owned(Kind::ConfigMap, key).is_none());
            let Some(key) = free else {
                // Only writes of the plan that failed again and again leave so many behind.
                prune_slots(context, cluster, plan).await?;
                return Err(Error::Transient("no ConfigMap is free for another revision".into()));
            };
            context
                .writer
                .apply_over(published::revision(cluster, key.clone(), &id, source), None, Value::Null)
                .await?;
            tracing::info!(revision = %id, "published");
            key
        }
    };
    let read = plan.source.as_ref();
    let revision = Revision {
        id,
        object: object.name().to_owned(),
        entrypoint: source.entrypoint.clone(),
        config_map_version: read.map(|read| read.resource_version.to_string()),
        vcl_version: read.and_then(|read| read.vcl_version.clone()),
    };
    plan::propose(plan, revision);
    Ok(())
}

/// Agents may not write to pods, so we do it for them. The Go operator's sidecars do it themselves.
async fn annotate(context: &Context, plan: &Plan, Reporter { pod, report }: &Reporter<'_>) -> write::Result {
    let Some(revision) = report.as_ref().and_then(|report| plan.revision(report.revision.as_ref()?)) else {
        return Ok(());
    };
    let wanted = [
        (names::CONFIG_MAP_VERSION, revision.config_map_version.clone()),
        (names::VCL_VERSION, revision.vcl_version.clone()),
        (names::ACTIVE_VCL, Some(revision.id.vcl_prefix())),
    ];
    let current = pod.cache.as_ref().map(|cache| &cache.annotations);
    if wanted.iter().any(|(name, value)| current.and_then(|current| current.get(*name)) != value.as_ref()) {
        let annotations = std::collections::BTreeMap::from(wanted);
        context
            .writer
            .patch(Kind::Pod, &pod.key, pod.version, json!({"metadata": {"annotations": annotations}}))
            .await?;
    }
    Ok(())
}
