//! Turns the user's ConfigMap into a revision, rolls it out, and remembers the last good one.

mod findings;
mod plan;
mod pods;
mod progress;
mod rollout;
mod slots;
mod source;
#[cfg(test)]
mod tests;

use super::{Context, Findings, report_of};
use crate::{
    api::{
        Cluster, Kind, Pod,
        exchange::{Plan, Report, Settings},
        names,
        status::Problem,
        vcl::{Request, Rollout},
    },
    manifests::published,
    telemetry::clock,
    watch::{ClusterRecord, Entry},
    write,
};
use serde_json::{Map, Value, json};

pub use plan::grant;

/// A cache pod that is not leaving, with its agent's report.
struct Reporter<'a> {
    pod: &'a Entry<Pod>,
    report: Option<Report>,
}

impl Reporter<'_> {
    fn name(&self) -> &str {
        self.pod.key.name()
    }
}

pub async fn reconcile(context: &Context, record: &Entry<ClusterRecord>, cluster: &Cluster) -> write::Result<Findings> {
    let (writer, status) = (&context.writer, &record.status);
    let slots = slots::slots(context, cluster);
    let mut plan = context
        .cache
        .document(cluster, names::plan)
        .or_else(|| slots::recovered_plan(&slots, status))
        .unwrap_or_default();
    let lost_latest = plan::forget_lost(&mut plan, |revision| {
        slots.iter().any(|slot| slot.key.name() == revision.object && slots::holds(slot, &revision.id))
    });
    // A rollout under way goes on, and can be taken back, even if Kubernetes refuses the next revision.
    let mut followed = plan.clone();
    let refused = super::refusal(source::follow(context, cluster, status, &mut followed, lost_latest).await)?;
    if refused.is_none() {
        plan = followed;
    }
    plan.settings = Settings::of(cluster);
    let (granted, ignored) = grant_requests(cluster, &mut plan);

    let pods = context.cache.cache_pods(cluster);
    let reports = context.cache.published(cluster, &cluster.child(names::reports));
    let report = |pod: &Pod| report_of(&reports.as_ref()?.1, pod);
    let reporters: Vec<_> =
        pods.iter().filter(|pod| !pod.leaving).map(|pod| Reporter { pod, report: report(pod) }).collect();
    let usual = Rollout::default();
    let settings = cluster.spec.vcl.as_ref().map_or(&usual, |vcl| &vcl.rollout);
    let recheck = rollout::advance(&mut plan, settings, &reporters, clock::now().as_millisecond());

    let (planned, reported) =
        tokio::join!(writer.apply(published::plan(cluster, &plan)), writer.apply(published::reports(cluster)));
    planned.and(reported)?;
    // Only now that the plan names them no more.
    slots::prune_slots(context, cluster, &plan).await?;
    if !granted.is_empty() {
        writer
            .patch(Kind::VarnishCluster, &cluster.key, record.version, json!({"metadata": {"annotations": granted}}))
            .await?;
    }
    for reporter in &reporters {
        annotate(context, &plan, reporter).await?;
    }
    if let Some((version, reports)) = &reports {
        let is_live = |uid: &str| pods.iter().filter_map(|pod| pod.cache.as_ref()).any(|pod| pod.uid == uid);
        let entries = reports["data"].as_object().into_iter().flatten();
        let stale: Map<_, _> =
            entries.filter(|(uid, _)| !is_live(uid)).map(|(uid, _)| (uid.clone(), Value::Null)).collect();
        if !stale.is_empty() {
            writer.patch(Kind::ConfigMap, &cluster.child(names::reports), *version, json!({"data": stale})).await?;
        }
    }
    let retry = if refused.is_some() { Some(super::RECHECK) } else { plan.seeds_at.map(|_| source::SEED_DELAY / 4) };
    let recheck = recheck.into_iter().chain(retry).min();
    let mut findings = findings::findings(cluster, &plan, settings, &reporters, refused.as_ref());
    findings.warnings.extend(ignored.into_iter().chain(pods::warnings(cluster, &reporters)));
    findings.conditions.extend(pods::listeners(cluster, &reporters));
    Ok(Findings { recheck, ..findings })
}

/// Returns the patch that takes the granted annotations off, and why the others stay.
fn grant_requests(cluster: &Cluster, plan: &mut Plan) -> (Map<String, Value>, Vec<Problem>) {
    let (mut granted, mut ignored) = (Map::new(), Vec::new());
    for (request, id) in &cluster.requests {
        let name = request.annotation();
        let outcome = plan::grant(plan, *request, id);
        // An abort that came too late must not lie in wait for the day that the revision comes back.
        if outcome.is_ok() || *request == Request::Abort {
            granted.insert(name.into(), Value::Null);
        }
        match outcome {
            Ok(()) => tracing::info!(%id, "granted {name}"),
            Err(why) => {
                ignored.push(Problem::new("RequestIgnored", format!("the annotation {name}={id} has no effect: {why}")))
            }
        }
    }
    (granted, ignored)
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
