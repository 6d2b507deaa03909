use super::RevisionId;
use crate::api::status::Problem;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
