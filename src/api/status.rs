//! `VarnishCluster.status`, and the one place where conditions change.

use super::{shorten, spec::is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";
pub const VCL_READY: &str = "VCLReady";
pub const BACKENDS_READY: &str = "BackendsReady";
pub const PODS_UP_TO_DATE: &str = "PodsUpToDate";
/// Only while the cluster has listeners of its own.
pub const LISTENERS_READY: &str = "ListenersReady";
pub const CONDITIONS: [&str; 5] = [READY, VCL_READY, BACKENDS_READY, PODS_UP_TO_DATE, LISTENERS_READY];

pub const MAX_MESSAGE: usize = 2048;

/// What the operator has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Number of cache pods.
    pub replicas: i32,
    /// Number of cache pods that serve.
    pub ready_replicas: i32,
    /// Label selector of the cache pods.
    #[serde(skip_serializing_if = "is_default")]
    pub varnish_pods_selector: String,
    /// The arguments of varnishd in new pods.
    #[serde(skip_serializing_if = "is_default")]
    pub varnish_args: String,
    /// The image that runs while spec.varnish.image is empty. It stays when the operator's default changes.
    #[serde(skip_serializing_if = "is_default")]
    pub default_image: String,
    /// Identifies the version of the admAuth Secret that was last seen to hold a value.
    #[serde(skip_serializing_if = "is_default")]
    pub adm_auth_checked: String,
    #[serde(skip_serializing_if = "is_default")]
    pub vcl: VclStatus,
    /// Members of each backend group.
    #[serde(skip_serializing_if = "is_default")]
    pub backends: Vec<GroupStatus>,
    /// Ready, VCLReady, BackendsReady and PodsUpToDate; with spec.listeners, ListenersReady.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What needs a look but does not stop the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct VclStatus {
    /// The ConfigMap's annotation VCLVersion.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The ConfigMap's resourceVersion.
    #[serde(skip_serializing_if = "is_default")]
    pub config_map_version: String,
    /// How many pods run what the ConfigMap holds now, and how many something older.
    #[serde(skip_serializing_if = "is_default")]
    pub availability: String,
    /// The last good revision, which pods run unless they are trying a newer one.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: String,
    /// The revisions that are kept, newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub revisions: Vec<RevisionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    pub id: String,
    /// Current, RollingOut, Rejected, RolledBack, Aborted, Undone or Earlier.
    pub state: String,
    /// How many pods run it.
    pub pods: i32,
    /// The ConfigMap's annotation VCLVersion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// When the operator first read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub created: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupStatus {
    pub name: String,
    pub ready: i32,
    pub total: i32,
    /// Why no member is ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

/// Something that a user should hear of. It also becomes an Event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &str, message: impl AsRef<str>) -> Self {
        Self { reason: reason.to_owned(), message: shorten(message.as_ref(), MAX_MESSAGE) }
    }
}

/// What a reconciler finds about one condition.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Holds(&'static str, String),
    /// False, in the ordinary course of things.
    Waiting(&'static str, String),
    Failed(Problem),
}

impl Verdict {
    /// Status, reason and message.
    pub fn describe(&self) -> (&'static str, &str, &str) {
        match self {
            Self::Holds(reason, message) => ("True", reason, message),
            Self::Waiting(reason, message) => ("False", reason, message),
            Self::Failed(problem) => ("False", &problem.reason, &problem.message),
        }
    }
}

impl Status {
    /// Returns whether the reason or the message is new.
    pub fn set_condition(&mut self, name: &str, verdict: &Verdict, generation: i64, now: &str) -> bool {
        let (status, reason, message) = verdict.describe();
        let old = self.conditions.iter().position(|old| old.r#type == name).map(|at| self.conditions.remove(at));
        let since = old.as_ref().filter(|old| old.status == status).map_or(now, |old| &old.last_transition_time);
        self.conditions.push(Condition {
            r#type: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: generation,
            last_transition_time: since.to_owned(),
        });
        self.conditions.sort_by_key(|condition| CONDITIONS.iter().position(|name| *name == condition.r#type));
        old.is_none_or(|old| old.reason != reason || old.message != message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut status = Status::default();
        assert!(status.set_condition(READY, &Verdict::Waiting("A", "a".into()), 1, "t1"));
        assert!(status.set_condition(READY, &Verdict::Waiting("B", "b".into()), 2, "t2"));
        assert!(!status.set_condition(READY, &Verdict::Waiting("B", "b".into()), 3, "t3"));
        assert_eq!((&*status.conditions[0].last_transition_time, status.conditions[0].observed_generation), ("t1", 3));
        status.set_condition(READY, &Verdict::Holds("C", "c".into()), 3, "t4");
        assert_eq!((status.conditions.len(), &*status.conditions[0].last_transition_time), (1, "t4"));
    }
}
