use crate::api::{spec::is_default, status::Problem, vcl::Guard};
use serde::{Deserialize, Serialize};

/// Revisions live in this many ConfigMaps with fixed names, so that the pods' Role need not change with the VCL.
pub const REVISION_SLOTS: usize = 8;

/// The hash of a revision's files, entrypoint, values and the names of its Secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RevisionId(pub String);

impl RevisionId {
    /// How the name of each VCL compiled from this revision begins.
    pub fn vcl_prefix(&self) -> String {
        format!("rev-{self}")
    }

    /// None for a VCL that no agent has loaded.
    pub fn of_vcl(name: &str) -> Option<Self> {
        Some(Self(name.strip_prefix("rev-")?.split_once('-')?.0.to_owned()))
    }
}

impl std::fmt::Display for RevisionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which revisions exist, and which pod is to run which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    pub revisions: Vec<Revision>,
    /// The last good revision.
    pub stable: Option<RevisionId>,
    /// A newer one. A pod that cannot load it runs the stable one.
    pub candidate: Option<Candidate>,
    /// When a ConfigMap that is still missing then is seeded, in milliseconds since 1970.
    #[serde(skip_serializing_if = "is_default")]
    pub seeds_at: Option<i64>,
    /// Good revisions before the stable one, newest first.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Vec<RevisionId>,
    /// What the ConfigMap holds, if the user has gone back from it.
    #[serde(skip_serializing_if = "is_default")]
    pub undone: Option<RevisionId>,
    #[serde(skip_serializing_if = "is_default")]
    pub settings: super::Settings,
    /// What the operator last read, so that it reads nothing after a restart. Absent for the built-in VCL.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub id: RevisionId,
    /// The immutable ConfigMap with its files, which has the keys of the user's.
    pub object: String,
    pub entrypoint: String,
    /// The ConfigMap's resourceVersion and `VCLVersion`, for the pods' annotations.
    pub config_map_version: Option<String>,
    pub vcl_version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub created: String,
    /// The names of the Secrets that it needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
    /// The least [`AGENT_LEVEL`](super::AGENT_LEVEL) that can read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: u32,
    /// What the guard could not say of it, or why it was not asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub revision: RevisionId,
    /// Names of the pods that are to try it; all if absent.
    pub pods: Option<Vec<String>>,
    /// With a new number, pods forget what they have found of the revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub guard: Option<Guard>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Progress,
}

/// Where a rollout stands, so that a new leader goes on from there. Times are Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// 0 is the first pod; the user's steps follow.
    pub step: usize,
    /// When a pod was last chosen.
    pub since: i64,
    pub paused_at: Option<i64>,
    /// Pods that were chosen, and died or gave no answer.
    pub passed_over: Vec<String>,
    /// The user wants it on all pods as soon as one has loaded it.
    pub hurried: bool,
    pub halt: Option<Halt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "camelCase")]
pub enum Halt {
    /// It does not load there. That pod tries again if the fault may pass.
    Pod {
        pod: String,
        problem: Problem,
        #[serde(rename = "mayPass")]
        may_pass: bool,
    },
    Guard {
        finding: String,
    },
    User,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub config_map: String,
    pub resource_version: u64,
    pub entrypoint: String,
    pub vcl_version: Option<String>,
    /// A hash of the values and the Secrets' names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips_guard: bool,
    /// Why it did not become a revision.
    pub problem: Option<Problem>,
}

impl Plan {
    pub fn revision(&self, id: &RevisionId) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.id == *id)
    }

    pub fn newest(&self) -> Option<&RevisionId> {
        self.candidate.as_ref().map(|candidate| &candidate.revision).or(self.stable.as_ref())
    }

    /// What the ConfigMap held when it was last sound.
    pub fn latest(&self) -> Option<&RevisionId> {
        self.undone.as_ref().or(self.newest())
    }

    /// What `pod` should run, best first.
    pub fn wanted_by(&self, pod: &str) -> impl Iterator<Item = &Revision> {
        let chosen =
            |candidate: &&Candidate| candidate.pods.as_ref().is_none_or(|pods| pods.iter().any(|name| name == pod));
        let candidate = self.candidate.as_ref().filter(chosen).map(|candidate| &candidate.revision);
        candidate.into_iter().chain(&self.stable).filter_map(|id| self.revision(id))
    }
}
