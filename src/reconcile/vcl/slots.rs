//! The ConfigMaps that hold revisions.

use super::plan;
use crate::{
    api::{
        Cluster, Key, Kind,
        exchange::{self, Plan, REVISION_SLOTS, Revision},
        names,
        status::Status,
        vcl::Inputs,
    },
    manifests::published,
    reconcile::Context,
    telemetry::clock,
    vcl::Source,
    watch::{Entry, Owned},
    write::{self, Error},
};
use serde_json::Value;
use std::sync::Arc;

fn slot_keys(cluster: &Cluster) -> impl Iterator<Item = Key> {
    (0..REVISION_SLOTS).map(|slot| cluster.key.sibling(&names::revision(cluster.name(), slot)))
}

/// By name: anyone can give an object of their own a cluster's labels.
pub fn slots(context: &Context, cluster: &Cluster) -> Vec<Arc<Entry<Owned>>> {
    let slots = slot_keys(cluster).filter_map(|key| context.cache.owned(Kind::ConfigMap, &key));
    slots.filter(|slot| slot.belongs_to(&cluster.uid)).collect()
}

pub async fn prune_slots(context: &Context, cluster: &Cluster, plan: &Plan) -> write::Result {
    let mut slots = slots(context, cluster);
    slots.retain(|slot| plan.revisions.iter().all(|revision| revision.object != slot.key.name()));
    context.writer.prune(slots).await
}

pub fn holds(slot: &Owned, id: &exchange::RevisionId) -> bool {
    !slot.terminating && *slot.revision == id.0
}

fn with_needs(inputs: &Inputs) -> Revision {
    let (secrets, level) = (inputs.secrets.values().cloned().collect(), (*inputs != Inputs::default()).into());
    Revision { secrets, level, ..Revision::default() }
}

/// The last good revision outlives a plan that was deleted or damaged.
pub fn recovered_plan(slots: &[Arc<Entry<Owned>>], status: &Status) -> Option<Plan> {
    let id = exchange::RevisionId(status.vcl.revision.clone());
    let slot = slots.iter().find(|slot| holds(slot, &id))?;
    let annotations = slot.object()["metadata"]["annotations"].take();
    let entrypoint = annotations[published::REVISION_ENTRYPOINT].as_str()?.to_owned();
    let inputs = serde_json::from_str(annotations[published::REVISION_INPUTS].as_str().unwrap_or("{}")).ok()?;
    let revision = Revision { id: id.clone(), object: slot.key.name().to_owned(), entrypoint, ..with_needs(&inputs) };
    Some(Plan { revisions: vec![revision], stable: Some(id), ..Plan::default() })
}

/// Stores the revision, unless it is stored already, and makes it the plan's newest.
pub async fn publish(
    context: &Context,
    cluster: &Cluster,
    plan: &mut Plan,
    source: &Source,
    id: exchange::RevisionId,
) -> write::Result {
    let object = match slots(context, cluster).iter().find(|slot| holds(slot, &id)) {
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
        created: format!("{:.0}", clock::now()),
        ..with_needs(&source.inputs)
    };
    plan::propose(plan, revision);
    Ok(())
}
