//! What the groups mean for the status.

use super::sources::Found;
use crate::{
    api::{
        exchange::{Host, Mode, Report},
        status::{BACKENDS_READY, GroupStatus, Problem, Verdict},
    },
    backends::hosts,
    reconcile::{Fields, Findings, some_of},
};

pub fn findings(groups: &[Found<'_>], reports: &[Report]) -> Findings {
    let mut warnings: Vec<_> = groups.iter().flat_map(|found| found.warnings.clone()).collect();
    warnings.dedup();
    let judged: Vec<_> = groups.iter().map(|found| judge(found, reports, &mut warnings)).collect();
    // A group that is not ready is the news. The others serve all the same.
    let any_unready = judged.iter().any(|(status, _)| !status.message.is_empty());
    let shown: Vec<_> = judged.iter().filter(|(status, _)| status.message.is_empty() != any_unready).collect();
    let describe = |(status, verdict): &&(GroupStatus, Verdict)| match groups {
        [_] => verdict.describe().2.to_owned(),
        _ => format!("{}: {}", status.name, verdict.describe().2),
    };
    let message = shown.iter().map(describe).collect::<Vec<_>>().join("; ");
    let verdict = match &shown.iter().find(|(_, verdict)| matches!(verdict, Verdict::Failed(_))).unwrap_or(&shown[0]).1
    {
        Verdict::Holds(reason, _) => Verdict::Holds(reason, message),
        Verdict::Waiting(reason, _) => Verdict::Waiting(reason, message),
        Verdict::Failed(problem) => Verdict::Failed(Problem::new(&problem.reason, message)),
    };
    let fields = Fields::Backends(judged.into_iter().map(|(status, _)| status).collect());
    Findings { conditions: vec![(BACKENDS_READY, verdict)], warnings, fields, recheck: None }
}

fn judge(found: &Found<'_>, reports: &[Report], warnings: &mut Vec<Problem>) -> (GroupStatus, Verdict) {
    let (name, policy) = (found.name, &found.policy);
    let needs_lookup = policy.hosts.iter().any(Host::needs_lookup);
    let lookup = reports.iter().find_map(|report| report.lookups.get(name)).filter(|_| needs_lookup);
    let of_hosts = lookup.map_or_else(|| hosts::members(name, &policy.hosts, |_| &[]).len(), |lookup| lookup.members);
    let draining = found.members.iter().filter(|member| member.draining).count();
    let ready = of_hosts + found.members.iter().filter(|member| member.ready).count();
    let total = of_hosts + found.members.len() - draining;
    let error = lookup.and_then(|lookup| lookup.error.as_ref());
    if let Some(error) = error.filter(|_| ready > 0) {
        warnings.push(Problem::new("LookupFailed", format!("the group {name} keeps its last addresses: {error}")));
    }
    let lacks_tls = |report: &&Report| {
        let major = report.varnish_version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        report.mode == Mode::Generated || (report.mode == Mode::Live && major.is_some_and(|major| major < 9))
    };

    let verdict = if !found.unwatched.is_empty() {
        let message = format!("{} is outside the operator's WATCH_NAMESPACES or rights", some_of(&found.unwatched));
        Verdict::Failed(Problem::new("NamespaceNotWatched", message))
    } else if let Some(report) = reports.iter().find(lacks_tls).filter(|_| policy.tuning.connection.tls.is_some()) {
        let message = format!(
            "tls needs Varnish 9 with the vmod, so pods with Varnish {} take no new members",
            report.varnish_version
        );
        Verdict::Failed(Problem::new("TLSNotSupported", message))
    } else if ready > 0 {
        Verdict::Holds("BackendsAvailable", format!("{ready} of {total} backends are ready"))
    } else if draining > 0 {
        Verdict::Waiting(
            "OnlyTerminatingBackends",
            format!("no backend is ready, so {draining} terminating ones serve"),
        )
    } else if total > 0 {
        Verdict::Waiting("NoReadyBackends", format!("none of the {total} backends is ready"))
    } else if let Some(error) = error {
        Verdict::Failed(Problem::new("LookupFailed", error))
    } else if needs_lookup {
        Verdict::Waiting("NotResolved", "no cache pod has looked its names up yet".into())
    } else {
        Verdict::Waiting(found.why_empty.0, found.why_empty.1.clone())
    };
    let message = if let Verdict::Holds(..) = verdict { "" } else { verdict.describe().2 }.to_owned();
    (GroupStatus { name: name.into(), ready: ready as i32, total: total as i32, message }, verdict)
}
