//! Takes a candidate from one pod through the user's steps to all pods. It is decided from the plan and the reports
//! alone, so a new leader goes on where the old one stopped.

use super::{Reporter, plan};
use crate::api::{
    exchange::{Candidate, Failure, Halt, Judgement, Outcome, Plan, Progress, Report},
    feed::Span,
    names,
    vcl::{Guard, Rollout},
};
use std::time::Duration;

/// For a pod's compile and its answer, beside the guard's time.
const PATIENCE: Duration = Duration::from_secs(30);
/// If one pod after another dies under a revision, the revision may be why.
const MOST_FIRST_PODS: usize = 3;

/// `now` is in Unix milliseconds. Returns when to look again, if no report comes first.
pub fn advance(plan: &mut Plan, settings: &Rollout, pods: &[Reporter<'_>], now: i64) -> Option<Duration> {
    let level = plan.revision(plan.newest()?)?.level;
    let skips_guard = plan.source.as_ref().is_some_and(|source| source.skips_guard);
    let candidate = plan.candidate.as_mut()?;
    let is_taken_back =
        matches!(candidate.progress.halt, Some(Halt::Guard { .. } | Halt::User)) && !candidate.progress.hurried;
    if plan.stable.is_none() && !is_taken_back {
        // With nothing to go back to, no pod has a reason to wait for another.
        (candidate.pods, candidate.guard, candidate.progress) = Default::default();
        let mut reports = pods.iter().filter_map(|pod| pod.report.as_ref());
        if reports.clone().any(|it| runs(candidate, it)) && reports.all(|it| failure(candidate, it).is_none()) {
            plan::make_stable(plan, String::new());
        }
        return None;
    }

    let guard = Some(settings.guard).filter(|guard| guard.enabled && !skips_guard && !candidate.progress.hurried);
    let has_other_limits = std::mem::replace(&mut candidate.guard, guard) != guard;
    if candidate.pods.is_none() || (has_other_limits && matches!(candidate.progress.halt, Some(Halt::Guard { .. }))) {
        (candidate.pods, candidate.attempt) = (Some(Vec::new()), now.max(candidate.attempt + 1));
        candidate.progress = Progress { hurried: candidate.progress.hurried, ..Progress::default() };
    }
    candidate.progress.halt = halt(candidate, pods);
    match candidate.progress.halt {
        Some(Halt::Pod { .. }) => return None,
        Some(Halt::Guard { .. } | Halt::User) => return candidate.pods.replace(Vec::new()).and(None),
        None => {}
    }

    let steps = if candidate.progress.hurried { &[][..] } else { &settings.steps };
    let able: Vec<_> = pods.iter().filter(|pod| pod.report.as_ref().is_some_and(|it| it.level >= level)).collect();
    loop {
        let step = candidate.progress.step.min(steps.len()).checked_sub(1).map(|at| &steps[at]);
        choose(candidate, step.map_or(1, |step| step.pods.of(pods.len())), &able, now);
        let wait_until = |time: i64| u64::try_from(time - now).ok().filter(|wait| *wait > 0).map(Duration::from_millis);
        let mut tried = chosen(candidate, pods).filter(|pod| pod.pod.ready || has_cleared(candidate, pod)).peekable();
        if tried.peek().is_none() || !tried.all(|pod| has_cleared(candidate, pod)) {
            return wait_until(deadline(candidate));
        }
        drop(tried);
        if let Some(step) = step {
            let pause = Span::duration(&step.pause).unwrap_or_default().as_millis() as i64;
            let wait = wait_until(*candidate.progress.paused_at.get_or_insert(now) + pause);
            if wait.is_some() || step.until_promoted {
                return wait;
            }
        }
        if candidate.progress.step >= steps.len() {
            let note = note(candidate, pods, skips_guard);
            plan::make_stable(plan, note);
            return None;
        }
        (candidate.progress.step, candidate.progress.paused_at) = (candidate.progress.step + 1, None);
    }
}

fn runs(candidate: &Candidate, report: &Report) -> bool {
    report.revision.as_ref() == Some(&candidate.revision)
}

fn failure<'a>(candidate: &Candidate, report: &'a Report) -> Option<&'a Failure> {
    report.failure.as_ref().filter(|failure| failure.revision == candidate.revision)
}

/// The pods that are to try it and are there.
pub fn chosen<'a, 'b>(candidate: &'a Candidate, pods: &'a [Reporter<'b>]) -> impl Iterator<Item = &'a Reporter<'b>> {
    pods.iter().filter(|pod| candidate.pods.iter().flatten().any(|name| name == pod.name()))
}

/// Unless it is about an earlier attempt. An older agent does not say.
fn report<'a>(candidate: &Candidate, pod: &'a Reporter<'_>) -> Option<&'a Report> {
    pod.report.as_ref().filter(|report| report.attempt == candidate.attempt || report.level == 0)
}

/// An older agent has no guard.
pub fn judgement(candidate: &Candidate, pod: &Reporter<'_>) -> Option<Judgement> {
    let report = report(candidate, pod).filter(|_| candidate.guard.is_some())?;
    let blind = Judgement { outcome: Outcome::Blind, new: Default::default(), old: Default::default() };
    report.judgement.or((report.level == 0 && runs(candidate, report)).then_some(blind))
}

pub fn has_cleared(candidate: &Candidate, pod: &Reporter<'_>) -> bool {
    let lets_pass = |guard: &Guard| {
        judgement(candidate, pod).is_some_and(|Judgement { outcome, new, old }| match outcome {
            Outcome::Passed => true,
            Outcome::TooLittleTraffic | Outcome::Blind => !guard.require_traffic && !new.exceeds(old, guard),
            Outcome::Tripped | Outcome::Crashed => false,
        })
    };
    report(candidate, pod).is_some_and(|report| runs(candidate, report))
        && candidate.guard.as_ref().is_none_or(lets_pass)
}

/// It outlives the pod that has given the reason, or the revision would go on to the next pod.
fn halt(candidate: &Candidate, pods: &[Reporter<'_>]) -> Option<Halt> {
    let tripped = chosen(candidate, pods).find_map(|pod| {
        let (name, Judgement { outcome, new, old }) = (pod.name(), judgement(candidate, pod)?);
        let finding = match outcome {
            Outcome::Tripped => format!("on {name} it failed {new}, and the last good revision {old}"),
            Outcome::Crashed => format!("on {name} varnishd's child process died twice while it served"),
            _ => return None,
        };
        Some(Halt::Guard { finding })
    });
    let failed = chosen(candidate, pods).find_map(|pod| {
        let Failure { problem, may_pass, .. } = failure(candidate, report(candidate, pod)?)?.clone();
        Some(Halt::Pod { pod: pod.name().to_owned(), problem, may_pass })
    });
    let has_loaded = |name: &str| {
        pods.iter().any(|pod| pod.name() == name && report(candidate, pod).is_some_and(|it| runs(candidate, it)))
    };
    match &candidate.progress.halt {
        // Another pod can wait for it to pass as well.
        Some(Halt::Pod { pod, may_pass: true, .. })
            if pods.iter().all(|it| it.name() != pod || it.report.is_none()) =>
        {
            tripped.or(failed)
        }
        Some(Halt::Pod { pod, .. }) if !has_loaded(pod) => tripped.or(failed).or(candidate.progress.halt.clone()),
        Some(Halt::Pod { .. }) | None => tripped.or(failed),
        final_word => final_word.clone(),
    }
}

fn deadline(candidate: &Candidate) -> i64 {
    let guard = candidate.guard.map_or(0, |guard| i64::from(guard.seconds));
    candidate.progress.since + PATIENCE.as_millis() as i64 + guard * 4000
}

/// Keeps the pods that have it and are well, and adds others up to `count`. `able` is sorted by ordinal.
fn choose(candidate: &mut Candidate, count: usize, able: &[&Reporter<'_>], now: i64) {
    let is_silent = |pod: &Reporter<'_>| {
        now >= deadline(candidate) && !has_cleared(candidate, pod) && judgement(candidate, pod).is_none()
    };
    let (mut names, mut passed_over) = (Vec::new(), candidate.progress.passed_over.clone());
    for pod in able.iter().filter(|pod| candidate.pods.iter().flatten().any(|name| name == pod.name())) {
        let is_other =
            |other: &&Reporter<'_>| other.name() != pod.name() && !passed_over.contains(&other.name().into());
        let can_move_on = able.iter().any(|other| other.pod.ready && is_other(other))
            && (candidate.progress.step > 0 || passed_over.len() + 1 < MOST_FIRST_PODS);
        let is_lost = !pod.pod.ready || is_silent(pod);
        if is_lost && can_move_on { &mut passed_over } else { &mut names }.push(pod.name().to_owned());
    }

    let mut spare: Vec<_> = able.iter().filter(|pod| !names.contains(&pod.name().into())).collect();
    let is_unfit = |pod: &Reporter<'_>| !pod.pod.ready || passed_over.contains(&pod.name().into());
    spare.sort_by_key(|pod| (is_unfit(pod), pod.report.as_ref().is_some_and(|report| report.level == 0)));
    for pod in spare {
        // Where no pod is well, the edit may be what mends them.
        if names.len() < count && (names.is_empty() || !is_unfit(pod)) {
            names.push(pod.name().to_owned());
            candidate.progress.since = now;
        }
    }
    names.sort();
    passed_over.retain(|name| !names.contains(name));
    (candidate.pods, candidate.progress.passed_over) = (Some(names), passed_over);
}

fn note(candidate: &Candidate, pods: &[Reporter<'_>], skips_guard: bool) -> String {
    let judgements: Vec<_> = chosen(candidate, pods).filter_map(|pod| judgement(candidate, pod)).collect();
    let found = |outcome| judgements.iter().find(|judgement| judgement.outcome == outcome);
    match (found(Outcome::Passed), found(Outcome::TooLittleTraffic), found(Outcome::Blind)) {
        _ if skips_guard => format!("the annotation {} on the ConfigMap has skipped the guard", names::SKIP_GUARD),
        (Some(Judgement { new, old, .. }), ..) if old.failed > 0 && new.failed > 0 => {
            format!("under the guard it failed {new}, but the revision before it {old} too")
        }
        (None, Some(Judgement { new, .. }), _) => {
            format!("the guard had too little traffic to judge it: {} requests", new.requests)
        }
        (None, None, Some(_)) => {
            "the guard could not watch it: that takes varnishlog, and a pod from this release".into()
        }
        _ => String::new(),
    }
}
