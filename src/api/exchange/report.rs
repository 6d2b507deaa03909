use super::RevisionId;
use crate::api::{spec::is_default, status::Problem, vcl::Guard};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What agents can do, since they outlive operator upgrades. From 1 on: the guard, values, Secrets, and all of
/// [`Settings`](super::Settings).
pub const AGENT_LEVEL: u32 = 1;

/// What one pod runs. It does not change with the backends, which would cost a write per pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// Absent while no VCL is active.
    pub revision: Option<RevisionId>,
    pub mode: Mode,
    pub varnish_version: String,
    /// Why a revision that the pod should run, or its newest backends, did not load.
    pub failure: Option<Failure>,
    /// DNS has overruled the published members.
    pub follows_dns: bool,
    /// By group, for those with DNS names. Only the first ready pod reports these.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<String, Lookup>,
    /// The agent's [`AGENT_LEVEL`].
    #[serde(skip_serializing_if = "is_default")]
    pub level: u32,
    /// The attempt at a rollout that `failure` and `judgement` are about.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub judgement: Option<Judgement>,
    #[serde(skip_serializing_if = "is_default")]
    pub presence: Option<Presence>,
    /// What else is wrong, by the part of the agent that has found it.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: BTreeMap<String, Problem>,
}

/// How pods find each other for invalidations, with or without an operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub name: String,
    pub address: std::net::SocketAddr,
    /// When its agent did, in Unix milliseconds. Of two pods of one name, the later has replaced the other.
    pub started: i64,
    /// It has drained, and its varnishd is gone.
    pub stopped: bool,
}

/// What the guard of one pod has found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub outcome: Outcome,
    pub new: Tally,
    pub old: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Passed,
    TooLittleTraffic,
    /// varnishlog does not run, or the last good revision is not there to compare with.
    Blind,
    Tripped,
    Crashed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub requests: u64,
    pub failed: u64,
}

impl Report {
    /// A key of `problems`.
    pub const CERTIFICATES: &str = "certificates";
}

impl Tally {
    pub fn share(self) -> f64 {
        self.failed as f64 / self.requests.max(1) as f64
    }

    /// Where the backends fail much, both shares swing widely: so it must be half as much again, too.
    pub fn exceeds(self, other: Self, guard: &Guard) -> bool {
        self.share() > (other.share() + f64::from(guard.tolerance_percent) / 100.0).max(other.share() * 1.5)
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} requests", self.failed, self.requests)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub members: usize,
    /// Of the first name whose last lookup failed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub revision: RevisionId,
    pub problem: Problem,
    /// It will be tried again, which harms no pod.
    #[serde(default, rename = "mayPass", skip_serializing_if = "is_default")]
    pub may_pass: bool,
}

/// How backends get into the VCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Through the vmod, with no compile.
    Live,
    /// Through the user's templates.
    Template,
    /// Through a generated `backends.vcl`, because no vmod fits this Varnish.
    Generated,
    /// Not through us, or in a way that a later agent knows.
    #[default]
    #[serde(other)]
    Other,
}
