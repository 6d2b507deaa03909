//! Owns the workload: the StatefulSet, and everything around it that is not VCL or backends.

mod findings;
mod pod_check;
mod secret;
mod takeover;
mod updates;
mod wanted;

pub use updates::is_outdated;
pub use wanted::Wanted;

use super::{Context, Fields, Findings, RECHECK, WorkloadFields, refusal, selector_text};
use crate::{
    api::{
        Cluster, Key, Kind, Pod, advice,
        names::{self, component},
        status::{PODS_UP_TO_DATE, Problem, READY, Verdict},
    },
    manifests::{Manifest, access, arguments, pod_selector},
    telemetry::clock,
    watch::{ClusterRecord, Entry},
    write,
};
use futures::future::join_all;
use serde_json::{Value, json};
use std::{collections::HashSet, sync::Arc};

/// What we delete when it is no longer wanted. Old pods may still mount a Secret, so those go with the cluster.
pub const PRUNED: [&str; 8] = [
    component::NETWORK_POLICY,
    component::NO_CACHE_SERVICE,
    component::DISRUPTION_BUDGET,
    component::SERVICE_MONITOR,
    component::DASHBOARD,
    component::BACKENDS_SERVICE,
    component::ROLE,
    component::ROLE_BINDING,
];

pub async fn reconcile(context: &Context, record: &Entry<ClusterRecord>, cluster: &Cluster) -> write::Result<Findings> {
    let (cache, writer) = (&context.cache, &context.writer);
    takeover::release_config_maps(context, &cluster.uid).await?;
    prune_abroad(context, &cluster.key, Some(&cluster.uid)).await?;

    let wanted = |is_refused| Wanted::of(cache, &context.platform, record, cluster, is_refused);
    let Wanted { mut workload, needed, optional, mut warnings, replicas: desired, is_taking_over, mut live, pods } =
        wanted(false);
    let selector = workload.stateful_set.body["spec"]["selector"]["matchLabels"].clone();
    let mut kept: HashSet<_> =
        needed.iter().chain(&optional).map(|manifest| (manifest.kind, manifest.key.clone())).collect();
    kept.extend([(Kind::Role, cluster.child(names::role)), (Kind::RoleBinding, cluster.child(names::role_binding))]);
    let (problems, optional_problems, secret, token) = tokio::join!(
        apply_all(context, needed),
        apply_all(context, optional),
        secret::ensure(context, cluster, &record.status),
        secret::ensure_own(context, cluster, access::invalidation_token(cluster), names::TOKEN_KEY)
    );
    let (mut problems, mut lesser_problems) = (problems?, Vec::from_iter(refusal(token)?));
    let adm_auth_checked = secret.as_ref().cloned().unwrap_or_default();
    problems.extend(refusal(secret.map(drop))?);
    // New pods would start under someone else's service account or Secret, or not at all.
    let sound = problems.is_empty();
    let refused = pod_check::check(context, cluster, &workload, live.is_some()).await?;
    if refused.is_some() {
        Wanted { workload, live, .. } = wanted(true);
        problems.extend(refused.clone().filter(|_| live.is_none()));
    }
    if problems.is_empty() || live.is_some() {
        problems.extend(refusal(writer.apply_over(workload.stateful_set, live.as_deref(), Value::Null).await)?);
    }
    if sound {
        let owned: Vec<_> = cache.owned_by(&cluster.uid).collect();
        let unwanted = owned
            .into_iter()
            .filter(|owned| PRUNED.contains(&&*owned.component) && !kept.contains(&(owned.kind, owned.key.clone())));
        writer.prune(unwanted.collect::<Vec<_>>()).await?;
        if !is_taking_over {
            lesser_problems.extend(takeover::finish(context, record).await?);
        }
    }
    pass_labels_on(context, cluster, &pods, &selector).await?;

    // A write just now makes the revision unknown until the StatefulSet's controller has caught up.
    let stored = cache.owned(Kind::StatefulSet, &cluster.child(names::stateful_set));
    let update_revision = stored
        .as_ref()
        .filter(|stored| stored.belongs_to(&cluster.uid))
        .and_then(|stored| stored.update_revision.as_deref());
    let views: Vec<&Pod> = pods.iter().map(|pod| &pod.value).collect();
    let step =
        updates::next_step(&cluster.spec.update_strategy, &views, update_revision, desired, clock::now().as_second());
    if let updates::Step::Replace(at) = step {
        let pod = &pods[at];
        writer.delete(Kind::Pod, &pod.key, pod.cache.as_ref().map_or("", |cache| &cache.uid), pod.version).await?;
    }

    // Only now, so that a fault around a dashboard holds no pod up.
    lesser_problems.extend(optional_problems?);
    let waits_for_user = !problems.is_empty() || !lesser_problems.is_empty() || refused.is_some();
    warnings
        .extend(lesser_problems.into_iter().chain(advice::warnings(cluster)).chain(secret::missing(context, cluster)));
    let fields = WorkloadFields {
        replicas: views.len() as i32,
        ready_replicas: findings::serving(&views) as i32,
        pods_selector: selector_text(&pod_selector(cluster)),
        varnish_args: arguments::varnish_args(cluster)
            .iter()
            .map(|arg| if arg.is_empty() { "''" } else { arg })
            .collect::<Vec<_>>()
            .join(" "),
        default_image: workload.default_image,
        adm_auth_checked,
    };
    Ok(Findings {
        conditions: vec![
            (READY, findings::ready(&problems, &views, desired)),
            (
                PODS_UP_TO_DATE,
                refused.map_or_else(
                    || findings::up_to_date(cluster, workload.held, &views, update_revision),
                    Verdict::Failed,
                ),
            ),
        ],
        warnings,
        fields: Fields::Workload(fields),
        recheck: step.wait().into_iter().chain(waits_for_user.then_some(RECHECK)).min(),
    })
}

async fn apply_all(context: &Context, manifests: Vec<Manifest>) -> write::Result<Vec<Problem>> {
    // Kubernetes lets us bind only a Role that exists.
    let (bindings, others): (Vec<_>, Vec<_>) =
        manifests.into_iter().partition(|manifest| manifest.kind == Kind::RoleBinding);
    let mut problems = Vec::new();
    for round in [others, bindings] {
        for result in join_all(round.into_iter().map(|manifest| context.writer.apply(manifest))).await {
            problems.extend(refusal(result)?);
        }
    }
    Ok(problems)
}

/// Labels the running pods directly, since a new template would restart them.
async fn pass_labels_on(
    context: &Context,
    cluster: &Cluster,
    pods: &[Arc<Entry<Pod>>],
    selector: &Value,
) -> write::Result {
    let overlaid = cluster.spec.pod_template.get("metadata").map_or(&Value::Null, |metadata| &metadata["labels"]);
    let reserved = |label: &str| {
        selector.get(label).or(overlaid.get(label)).is_some() || updates::STATEFUL_SET_LABELS.contains(&label)
    };
    for pod in pods.iter().filter(|pod| !pod.leaving) {
        let missing =
            cluster.labels.iter().filter(|(label, value)| !reserved(label) && pod.labels.get(label) != Some(value));
        let missing: std::collections::BTreeMap<_, _> = missing.collect();
        if !missing.is_empty() {
            context.writer.patch(Kind::Pod, &pod.key, pod.version, json!({"metadata": {"labels": missing}})).await?;
        }
    }
    Ok(())
}

/// For a cluster that is gone or going. We set no finalizer, so its deletion waits for nothing of ours.
pub async fn clean_up(context: &Context, key: &Key, deleting: Option<&Entry<ClusterRecord>>) -> write::Result {
    prune_abroad(context, key, None).await?;
    if let Some(record) = deleting {
        takeover::release_config_maps(context, &record.uid).await?;
        // The Go operator's objects in other namespaces have only its labels to say whose they are.
        let owned: Vec<_> = context
            .cache
            .owned_by(&record.uid)
            .filter(|owned| [component::SERVICE_MONITOR, component::DASHBOARD].contains(&&*owned.component))
            .collect();
        refusal(context.writer.prune(owned).await)?;
        takeover::finish(context, record).await?;
    }
    Ok(())
}

/// Deletes what clusters of this key have left in other namespaces, but for that of the `current` one.
async fn prune_abroad(context: &Context, key: &Key, current: Option<&str>) -> write::Result {
    let mut orphans: Vec<_> = context.cache.abroad(key).filter(|owned| Some(&*owned.owner_uid) != current).collect();
    if orphans.is_empty() {
        return Ok(());
    }
    // The watch of clusters may be behind that of their objects.
    if let Some((cluster, _)) = context.writer.get(Kind::VarnishCluster, key).await? {
        let metadata = &cluster["metadata"];
        orphans.retain(|owned| metadata["uid"] != *owned.owner_uid || !metadata["deletionTimestamp"].is_null());
    }
    refusal(context.writer.prune(orphans).await)?.inspect(|problem| tracing::warn!("{}", problem.message));
    Ok(())
}
