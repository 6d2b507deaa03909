//! What the plan and the pods' reports mean for the status.

use super::Reporter;
use crate::{
    api::{
        Cluster,
        exchange::{Mode, Plan, Report},
        names,
        status::{Problem, VCL_READY, VclStatus, Verdict},
    },
    reconcile::{Fields, Findings},
};

pub fn findings(cluster: &Cluster, plan: &Plan, pods: &[Reporter<'_>]) -> Findings {
    let source = plan.source.as_ref();
    let source_problem = source.and_then(|source| source.problem.as_ref());
    let config_map_version = source.map(|source| source.resource_version).filter(|version| *version != 0);
    let config_map_version = config_map_version.map(|version| version.to_string()).unwrap_or_default();

    // Whether each pod that runs any VCL runs what the ConfigMap holds now.
    let is_latest = |Reporter { pod, report }: &Reporter<'_>| match pod.cache.as_ref()? {
        cache if cache.legacy => Some(*cache.annotations.get(names::CONFIG_MAP_VERSION)? == config_map_version),
        _ => Some(Some(report.as_ref()?.revision.as_ref()?) == plan.newest() && source_problem.is_none()),
    };
    let count = |latest| pods.iter().filter(|pod| is_latest(pod) == Some(latest)).count();
    let (latest, outdated) = (count(true), count(false));

    let reports = || pods.iter().filter_map(|pod| pod.report.as_ref());
    let failure =
        reports().filter_map(|report| report.failure.as_ref()).find(|failure| Some(&failure.revision) == plan.newest());
    let verdict = match source_problem.or(failure.map(|failure| &failure.problem)) {
        Some(problem) => {
            let meanwhile = if latest + outdated > 0 { "The last good VCL keeps serving.\n" } else { "" };
            Verdict::Failed(Problem::new(&problem.reason, format!("{meanwhile}{}", problem.message)))
        }
        None if pods.is_empty() => Verdict::Waiting("NoPods", "there is no cache pod to load the VCL".into()),
        None if latest < pods.len() => {
            Verdict::Waiting("Loading", format!("{latest} of {} pods run the latest VCL", pods.len()))
        }
        None => Verdict::Holds("Loaded", "every pod runs the latest VCL".into()),
    };

    let mut warnings = warnings(reports());
    if cluster.spec.sharding.enabled && reports().any(|report| report.revision.is_some() && report.mode != Mode::Live) {
        let message = "sharding has no effect: it needs the vmod, and a VCL that includes the supplied backends.vcl";
        warnings.push(Problem::new("NotSharded", message));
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
