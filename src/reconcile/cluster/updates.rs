//! `DelayedRollingUpdate`. It is decided from the pods alone, so a new leader goes on where the old one stopped.

use crate::api::{
    Pod,
    spec::{UpdateStrategy, UpdateType},
};
use std::time::Duration;

/// Seconds of not being ready. A restart of the agent takes less, and must not cost a warm cache.
const BROKEN_AFTER: i64 = 20;
const REVISION_LABEL: &str = "controller-revision-hash";
/// The labels that the StatefulSet's controller gives its pods.
pub const STATEFUL_SET_LABELS: [&str; 3] =
    [REVISION_LABEL, "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Until a pod or the StatefulSet changes.
    Nothing,
    Wait(Duration),
    /// The pod at this position.
    Replace(usize),
}

impl Step {
    pub fn wait(self) -> Option<Duration> {
        if let Self::Wait(delay) = self { Some(delay) } else { None }
    }
}

pub fn is_outdated(pod: &Pod, update_revision: &str) -> bool {
    pod.labels.get(REVISION_LABEL) != Some(update_revision)
}

/// `pods` are sorted by ordinal, and `now` is Unix time.
pub fn next_step(
    strategy: &UpdateStrategy,
    pods: &[&Pod],
    update_revision: Option<&str>,
    desired: usize,
    now: i64,
) -> Step {
    let Some(revision) = update_revision.filter(|_| strategy.r#type == UpdateType::DelayedRollingUpdate) else {
        return Step::Nothing;
    };
    let replaceable = |pod: &&Pod| !pod.leaving && is_outdated(pod, revision);
    let replace_at = |due: i64, at| {
        if due > now { Step::Wait(Duration::from_secs((due - now).unsigned_abs())) } else { Step::Replace(at) }
    };
    // A broken pod serves nothing, so there is no cache to wait for; and the update may be what mends it.
    let unready = pods.iter().enumerate().filter(|(_, pod)| replaceable(pod) && !pod.ready);
    let since = |pod: &Pod| pod.cache.as_ref().map_or(pod.created, |cache| cache.readiness_since);
    if let Some((due, broken)) = unready.map(|(at, pod)| (since(pod) + BROKEN_AFTER, at)).min() {
        return replace_at(due, broken);
    }
    let settled = pods.len() == desired && pods.iter().all(|pod| pod.ready && !pod.leaving);
    let Some(next) = pods.iter().rposition(replaceable).filter(|_| settled) else { return Step::Nothing };
    let delay = i64::from(strategy.delayed_rolling_update.unwrap_or_default().delay_seconds);
    // A creation time is rounded down to the second.
    let due = pods.iter().filter(|pod| !is_outdated(pod, revision)).map(|pod| pod.created + delay + 1).max();
    replace_at(due.unwrap_or(now), next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::PodLabels;

    /// A letter per pod, created at time 100: `o`ld or `n`ew, and upper case if it is not ready.
    fn step(kind: &str, pods: &str, now: i64) -> Step {
        let pod = |letter: char| Pod {
            labels: PodLabels::new(&[(REVISION_LABEL.into(), letter.to_ascii_lowercase().into())].into()),
            ready: letter.is_lowercase(),
            created: 100,
            ..Pod::example("shop", "cache", "10.0.0.1")
        };
        let pods: Vec<_> = pods.chars().map(pod).collect();
        let strategy = serde_json::from_value(serde_json::json!({"type": kind})).unwrap();
        next_step(&strategy, &pods.iter().collect::<Vec<_>>(), Some("n"), 3, now)
    }

    #[test]
    fn one_pod_goes_at_once_and_each_next_a_minute_after_the_last_new_one() {
        assert_eq!(step("DelayedRollingUpdate", "ooo", 100), Step::Replace(2));
        assert_eq!(step("DelayedRollingUpdate", "oon", 131), Step::Wait(Duration::from_secs(30)));
        assert_eq!(step("DelayedRollingUpdate", "oon", 161), Step::Replace(1));
        assert_eq!(step("DelayedRollingUpdate", "nnn", 999), Step::Nothing);
    }

    #[test]
    fn no_serving_pod_goes_while_another_is_missing_or_not_ready() {
        assert_eq!(step("DelayedRollingUpdate", "oo", 999), Step::Nothing);
        assert_eq!(step("DelayedRollingUpdate", "ooN", 999), Step::Nothing);
    }

    #[test]
    fn an_outdated_pod_that_stays_unready_goes_first_and_without_the_delay() {
        assert_eq!(step("DelayedRollingUpdate", "Oon", 105), Step::Wait(Duration::from_secs(15)));
        assert_eq!(step("DelayedRollingUpdate", "Oon", 120), Step::Replace(0));
    }

    #[test]
    fn the_other_strategies_delete_nothing() {
        assert_eq!([step("OnDelete", "Ooo", 999), step("RollingUpdate", "Ooo", 999)], [Step::Nothing; 2]);
    }
}
