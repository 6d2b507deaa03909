use crate::api::status::Problem;
use serde::{Deserialize, Serialize};

/// Revisions live in this many ConfigMaps with fixed names, so that the pods' Role need not change with the VCL.
pub const REVISION_SLOTS: usize = 8;

/// The hash of a revision's files and entrypoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[serde(default)]
pub struct Plan {
    pub revisions: Vec<Revision>,
    /// The last revision that loaded.
    pub stable: Option<RevisionId>,
    /// A newer one. A pod that cannot load it runs the stable one.
    pub candidate: Option<Candidate>,
    /// What the operator last read, so that it reads nothing after a restart. Absent for the built-in VCL.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub id: RevisionId,
    /// The immutable ConfigMap with its files, which has the keys of the user's.
    pub object: String,
    pub entrypoint: String,
    /// The ConfigMap's resourceVersion and `VCLVersion`, for the pods' annotations.
    pub config_map_version: Option<String>,
    pub vcl_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub revision: RevisionId,
    /// Names of the pods that are to try it; all if absent.
    pub pods: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub config_map: String,
    pub resource_version: u64,
    pub entrypoint: String,
    pub vcl_version: Option<String>,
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

    /// What `pod` should run, best first.
    pub fn wanted_by(&self, pod: &str) -> impl Iterator<Item = &Revision> {
        let chosen =
            |candidate: &&Candidate| candidate.pods.as_ref().is_none_or(|pods| pods.iter().any(|name| name == pod));
        let candidate = self.candidate.as_ref().filter(chosen).map(|candidate| &candidate.revision);
        candidate.into_iter().chain(&self.stable).filter_map(|id| self.revision(id))
    }
}
