//! A rollout in words: where it stands, and what the user can do about it.

use super::{Reporter, rollout};
use crate::{
    api::{
        Cluster,
        exchange::{Candidate, Halt, Judgement, Outcome, Plan, RevisionId},
        names,
        status::{Problem, RevisionStatus, Verdict},
        vcl::{Request, Rollout},
    },
    reconcile::some_of,
};

pub const KEEPS_SERVING: &str = "The last good VCL keeps serving.\n";

pub fn command(cluster: &Cluster, request: Request, id: &RevisionId) -> String {
    format!("kubectl -n {} annotate vc {} {}={id}", cluster.namespace(), cluster.name(), request.annotation())
}

pub fn verdict(
    cluster: &Cluster,
    plan: &Plan,
    candidate: &Candidate,
    settings: &Rollout,
    pods: &[Reporter<'_>],
) -> Verdict {
    let (id, progress) = (&candidate.revision, &candidate.progress);
    let promote = format!("To put it on all pods: {}", command(cluster, Request::Promote, id));
    let failed = |reason: &str, message| Verdict::Failed(Problem::new(reason, format!("{KEEPS_SERVING}{message}")));
    let chosen: Vec<_> = rollout::chosen(candidate, pods).collect();
    let place = format!(
        "revision {id} is at step {} of {}, on {}",
        progress.step + 1,
        settings.steps.len().max(progress.step) + 2,
        some_of(&chosen.iter().map(|pod| pod.name()).collect::<Vec<_>>())
    );
    let mut pending = chosen.iter().filter(|pod| !rollout::has_cleared(candidate, pod));
    let doubt = pending.find_map(|pod| rollout::judgement(candidate, pod)).filter(|it| it.outcome != Outcome::Passed);
    let step =
        progress.step.checked_sub(1).and_then(|at| settings.steps.get(at)).filter(|_| progress.paused_at.is_some());
    match &progress.halt {
        Some(Halt::Pod { pod, problem, .. }) => {
            failed(&problem.reason, format!("Revision {id} does not load on {pod}:\n{}", problem.message))
        }
        Some(Halt::Guard { finding }) => failed(
            "RolledBack",
            format!(
                "The guard has taken revision {id} back: {finding}. If it is meant to, as a maintenance page is, give the \
                 ConfigMap the annotation {}=true",
                names::SKIP_GUARD
            ),
        ),
        Some(Halt::User) => failed("Aborted", format!("The rollout of revision {id} was aborted. {promote}")),
        None if pods.is_empty() => Verdict::Waiting(
            "NoPods",
            format!("revision {id} is not checked yet: the first cache pod to start will try it"),
        ),
        None if chosen.is_empty() && pods.iter().any(|pod| pod.report.is_some()) => failed(
            "AgentTooOld",
            format!("Revision {id} has values or Secrets, which no pod's agent can read; see PodsUpToDate"),
        ),
        None if chosen.is_empty() => {
            Verdict::Waiting("Loading", format!("revision {id} waits for a pod that can try it"))
        }
        None if let Some(Judgement { new, old, .. }) = doubt => Verdict::Waiting(
            "TooLittleTraffic",
            format!(
                "{place}, and waits for enough traffic to judge: it failed {new}, and the last good one {old}. {promote}"
            ),
        ),
        None if let Some(step) = step => {
            let length = step.pause.as_ref().filter(|_| !step.until_promoted).map(|pause| format!("for {}", pause.0));
            Verdict::Waiting(
                "Paused",
                format!("{place}, and stays {}. {promote}", length.unwrap_or("until it is promoted".into())),
            )
        }
        None if plan.source.as_ref().is_some_and(|source| source.skips_guard) => {
            Verdict::Waiting("RollingOut", format!("{place}; the annotation {} skips the guard", names::SKIP_GUARD))
        }
        None => Verdict::Waiting("RollingOut", place),
    }
}

pub fn revisions(plan: &Plan, pods: &[Reporter<'_>]) -> Vec<RevisionStatus> {
    let candidate = plan.candidate.as_ref().map(|candidate| {
        let state = match candidate.progress.halt {
            None => "RollingOut",
            Some(Halt::Pod { .. }) => "Rejected",
            Some(Halt::Guard { .. }) => "RolledBack",
            Some(Halt::User) => "Aborted",
        };
        (&candidate.revision, state)
    });
    let others = [(&plan.stable, "Current"), (&plan.undone, "Undone")].map(|(id, state)| Some((id.as_ref()?, state)));
    let all =
        candidate.into_iter().chain(others.into_iter().flatten()).chain(plan.earlier.iter().map(|id| (id, "Earlier")));
    let mut listed = Vec::<RevisionStatus>::new();
    for (revision, state) in all.filter_map(|(id, state)| Some((plan.revision(id)?, state))) {
        let reports = pods.iter().filter_map(|pod| pod.report.as_ref());
        let is_rejected = plan.stable.is_none() && reports.clone().any(|report| report.failure.is_some());
        if listed.iter().all(|listed| listed.id != revision.id.0) {
            listed.push(RevisionStatus {
                id: revision.id.to_string(),
                state: if is_rejected { "Rejected" } else { state }.to_owned(),
                pods: reports.filter(|report| report.revision.as_ref() == Some(&revision.id)).count() as i32,
                version: revision.vcl_version.clone(),
                created: revision.created.clone(),
            });
        }
    }
    listed
}
