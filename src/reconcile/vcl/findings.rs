//! What the plan and the pods' reports mean for the status.

use super::{
    Reporter,
    progress::{self, KEEPS_SERVING},
};
use crate::{
    api::{
        Cluster,
        exchange::{Mode, Plan, Report},
        names,
        status::{Problem, VCL_READY, VclStatus, Verdict},
        vcl::{Request, Rollout},
    },
    reconcile::{Fields, Findings},
};

pub fn findings(
    cluster: &Cluster,
    plan: &Plan,
    settings: &Rollout,
    pods: &[Reporter<'_>],
    refused: Option<&Problem>,
) -> Findings {
    let source = plan.source.as_ref();
    let source_problem = refused.or(source.and_then(|source| source.problem.as_ref()));
    let config_map_version = source.map(|source| source.resource_version).filter(|version| *version != 0);
    let config_map_version = config_map_version.map(|version| version.to_string()).unwrap_or_default();

    // Whether each pod that runs any VCL runs what the ConfigMap holds now.
    let is_latest = |Reporter { pod, report }: &Reporter<'_>| match pod.cache.as_ref()? {
        cache if cache.legacy => Some(*cache.annotations.get(names::CONFIG_MAP_VERSION)? == config_map_version),
        _ => Some(Some(report.as_ref()?.revision.as_ref()?) == plan.latest() && source_problem.is_none()),
    };
    let count = |latest| pods.iter().filter(|pod| is_latest(pod) == Some(latest)).count();
    let (latest, outdated) = (count(true), count(false));

    let reports = || pods.iter().filter_map(|pod| pod.report.as_ref());
    let failure =
        reports().filter_map(|report| report.failure.as_ref()).find(|failure| Some(&failure.revision) == plan.newest());
    let failed = |problem: &Problem| {
        let meanwhile = if latest + outdated > 0 { KEEPS_SERVING } else { "" };
        Verdict::Failed(Problem::new(&problem.reason, format!("{meanwhile}{}", problem.message)))
    };
    let has_our_pods = pods.is_empty() || pods.iter().any(|pod| !pod.pod.is_legacy());
    let verdict = match (source_problem, plan.candidate.as_ref().filter(|it| it.pods.is_some() && has_our_pods)) {
        (Some(problem), _) => failed(problem),
        _ if plan.seeds_at.is_some() => Verdict::Waiting(
            "AwaitingConfigMap",
            "the ConfigMap does not exist; unless it comes, it is created with the built-in VCL".into(),
        ),
        (_, Some(candidate)) => progress::verdict(cluster, plan, candidate, settings, pods),
        _ if let Some(failure) = failure => failed(&failure.problem),
        _ if pods.is_empty() => Verdict::Waiting("NoPods", "there is no cache pod to load the VCL".into()),
        _ if let Some(undone) = &plan.undone => {
            let redo = progress::command(cluster, Request::Undo, undone);
            Verdict::Waiting("Undone", format!("an earlier revision runs until the next edit, or until: {redo}"))
        }
        _ if latest < pods.len() => {
            Verdict::Waiting("Loading", format!("{latest} of {} pods run the latest VCL", pods.len()))
        }
        _ => {
            let note =
                plan.newest().and_then(|id| plan.revision(id)).map(|it| &it.note).filter(|note| !note.is_empty());
            Verdict::Holds(
                "Loaded",
                format!("every pod runs the latest VCL{}", note.map(|it| format!("; {it}")).unwrap_or_default()),
            )
        }
    };

    let mut warnings = warnings(reports());
    let mut failures = reports().filter_map(|report| report.failure.as_ref());
    if let Some(failure) = failures
        .find(|it| Some(&it.revision) == plan.stable.as_ref() && (plan.candidate.is_some() || source_problem.is_some()))
    {
        let message =
            format!("the last good revision no longer loads, so no new pod can start:\n{}", failure.problem.message);
        warnings.push(Problem::new("LastGoodVCLFails", message));
    }
    if cluster.spec.sharding.enabled && reports().any(|report| report.revision.is_some() && report.mode != Mode::Live) {
        let message = "sharding has no effect: it needs the vmod, and a VCL that includes the supplied backends.vcl";
        warnings.push(Problem::new("NotSharded", message));
    }
    let stable = plan.stable.as_ref().and_then(|id| plan.revision(id));
    if reports().any(|report| stable.is_some_and(|stable| report.level < stable.level)) {
        let message = "some pods' agents are too old for values and Secrets, and keep an earlier VCL; see PodsUpToDate";
        warnings.push(Problem::new("AgentTooOld", message));
    }
    if pods.iter().any(|pod| pod.pod.is_legacy()) {
        let need = if cluster.spec.vcl.is_none() { ", and they need spec.vcl" } else { "" };
        let message = format!(
            "pods from the Go operator remain: they read the ConfigMap themselves, so staged rollouts, the last good VCL and \
             live backends do not cover them{need}"
        );
        warnings.push(Problem::new("GoOperatorPods", message));
    }
    let status = VclStatus {
        version: source.and_then(|source| source.vcl_version.clone()),
        config_map_version,
        availability: format!("{latest} latest / {outdated} outdated"),
        revision: plan.stable.as_ref().map(ToString::to_string).unwrap_or_default(),
        revisions: progress::revisions(plan, pods),
    };
    Findings { conditions: vec![(VCL_READY, verdict)], warnings, fields: Fields::Vcl(status), recheck: None }
}

fn warnings<'a>(mut reports: impl Iterator<Item = &'a Report> + Clone) -> Vec<Problem> {
    let no_vmod = reports.clone().find(|report| report.mode == Mode::Generated).map(|report| {
        let message =
            format!("no vmod fits Varnish {}, so each change of backends costs a VCL compile, and the groups' policies and settings \
             have no effect", report.varnish_version);
        Problem::new("GeneratedBackends", message)
    });
    let dns = reports.any(|report| report.follows_dns).then(|| {
        Problem::new(
            "FollowingDNS",
            "the published backends have disagreed with DNS for some time, and pods follow DNS",
        )
    });
    no_vmod.into_iter().chain(dns).collect()
}
