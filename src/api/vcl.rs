//! `spec.vcl`: the user's VCL, what its templates are given, and how an edit reaches the pods.

use super::{Labels, feed::Span, spec::is_default, status::Problem};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Vcl {
    /// A ConfigMap with one file per key. Keys that end in .tmpl are Go templates.
    #[schemars(length(max = 253), pattern("^[a-z0-9.-]+$"))]
    pub config_map_name: String,
    /// The file that Varnish loads, without .tmpl.
    #[schemars(pattern(r"^.+\.vcl$"))]
    pub entrypoint_file_name: String,
    #[serde(flatten)]
    pub inputs: Inputs,
    /// How an edit reaches the pods. One pod always tries it first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,
}

// A part of each revision, like the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inputs {
    /// Any data, up to 128 KiB, which templates see as .Values.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "super::embedded::free_form")]
    pub values: Map<String, Value>,
    /// Names of Secrets, each under a name of your choice: templates see .Secrets.NAME.KEY.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "secrets_schema")]
    pub secrets: Labels,
}

fn secrets_schema(_: &mut SchemaGenerator) -> Schema {
    let name = json_schema!({"type": "string", "maxLength": 253, "pattern": "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"});
    json_schema!({"type": "object", "maxProperties": 16, "additionalProperties": name})
}

/// They go into an annotation, since the user's files may fill the data; and Kubernetes allows 256 KiB of those.
const MAX_INPUTS: usize = 128 << 10;

impl Inputs {
    pub fn check(&self) -> Result<(), Problem> {
        let size = self.to_json().map_or(0, |json| json.len());
        let message = || format!("spec.vcl.values has {size} bytes as JSON, and the limit is {MAX_INPUTS}");
        if size > MAX_INPUTS { Err(Problem::new("ValuesTooLarge", message())) } else { Ok(()) }
    }

    /// The same text for the same data. None if there is none.
    pub fn to_json(&self) -> Option<String> {
        let mut value = (!is_default(self)).then(|| serde_json::json!(self))?;
        value.sort_all_objects();
        Some(value.to_string())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rollout {
    /// Takes a revision back if it fails more requests than the last good one.
    pub guard: Guard,
    /// Stages between the first pod and all pods. The guard watches each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Guard {
    pub enabled: bool,
    /// How long a pod is watched before the rollout goes on.
    #[schemars(range(min = 1, max = 3600))]
    pub seconds: u16,
    /// With fewer requests to a pod, there is too little traffic to judge.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub min_requests: i32,
    /// By how many points the share of failed requests may rise.
    #[schemars(range(min = 0, max = 99))]
    pub tolerance_percent: u8,
    /// Waits for minRequests. Otherwise the rollout goes on after too little traffic, unless some of that failed.
    pub require_traffic: bool,
}

impl Default for Guard {
    fn default() -> Self {
        Self { enabled: true, seconds: 5, min_requests: 20, tolerance_percent: 5, require_traffic: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// How many pods run the revision in this step, the earlier ones included: a number, or a share such as 25%.
    #[schemars(schema_with = "amount_schema")]
    pub pods: Amount,
    /// How long to stay at this step once the guard has passed it.
    pub pause: Option<Span>,
    /// Stays at this step until the revision is promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until_promoted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a percentage")]
pub enum Amount {
    Count(usize),
    Percent(String),
}

fn amount_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$"})
}

impl Amount {
    /// Rounded up, and at least one.
    pub fn of(&self, pods: usize) -> usize {
        let wanted = match self {
            Self::Count(count) => *count,
            Self::Percent(text) => (pods * text.trim_end_matches('%').parse::<usize>().unwrap_or(0)).div_ceil(100),
        };
        wanted.min(pods).max(1)
    }
}

/// What a user asks of a rollout, by an annotation on the cluster whose value is a revision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Promote,
    Abort,
    Undo,
}

impl Request {
    pub const ALL: [Self; 3] = [Self::Promote, Self::Abort, Self::Undo];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Promote => "caching.ibm.com/promote",
            Self::Abort => "caching.ibm.com/abort",
            Self::Undo => "caching.ibm.com/undo",
        }
    }
}
