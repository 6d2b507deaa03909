//! The leader's work. Each reconciler decides from the cache, writes what differs, and posts its findings; the
//! status worker merges those into one write.

mod backends;
mod cluster;
mod status;
mod vcl;
mod worker;

pub use cluster::{PRUNED, Wanted, is_outdated};
pub use vcl::grant;
pub use worker::{Settings, lead, reconcile};

use crate::{
    api::{
        Labels, Pod, PodLabels, exchange,
        status::{GroupStatus, Problem, Status, VclStatus, Verdict},
    },
    manifests::pod::Platform,
    watch::Cache,
    write::{self, Writer},
};
use std::{sync::Arc, time::Duration};

/// How long to leave what only the user can mend, where no event will tell us that they have: a quota, a
/// permission, an object that we do not watch.
const RECHECK: Duration = Duration::from_secs(30);

/// What the workers of one pool share during one Term.
pub struct Context {
    cache: Arc<Cache>,
    writer: Writer,
    platform: Platform,
    board: Arc<status::Board>,
}

/// One reconciler's part of a cluster's status.
#[derive(Clone, Debug, Default, PartialEq)]
struct Findings {
    conditions: Vec<(&'static str, Verdict)>,
    warnings: Vec<Problem>,
    fields: Fields,
    recheck: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Fields {
    #[default]
    None,
    Workload(WorkloadFields),
    Vcl(VclStatus),
    Backends(Vec<GroupStatus>),
}

#[derive(Clone, Debug, PartialEq)]
struct WorkloadFields {
    replicas: i32,
    ready_replicas: i32,
    pods_selector: String,
    varnish_args: String,
    default_image: String,
    adm_auth_checked: String,
}

impl Fields {
    fn write_to(self, status: &mut Status) {
        match self {
            Self::None => {}
            Self::Vcl(vcl) => status.vcl = vcl,
            Self::Backends(groups) => status.backends = groups,
            Self::Workload(fields) => {
                status.replicas = fields.replicas;
                status.ready_replicas = fields.ready_replicas;
                status.varnish_pods_selector = fields.pods_selector;
                status.varnish_args = fields.varnish_args;
                status.default_image = fields.default_image;
                status.adm_auth_checked = fields.adm_auth_checked;
            }
        }
    }
}

/// Separates what the user must mend from what is to be retried, so that one refusal stops no other object.
fn refusal(result: write::Result) -> write::Result<Option<Problem>> {
    match result {
        Ok(()) => Ok(None),
        Err(write::Error::Refused(problem)) => Ok(Some(problem)),
        Err(other) => Err(other),
    }
}

/// `a, b, c and 4 more`
fn some_of<T: ToString>(items: &[T]) -> String {
    let shown = items.iter().take(3).map(T::to_string).collect::<Vec<_>>().join(", ");
    if items.len() > 3 { format!("{shown} and {} more", items.len() - 3) } else { shown }
}

pub fn selector_text(labels: &Labels) -> String {
    PodLabels::new(labels).as_str().to_owned()
}

/// What the agent of `pod` has written into `reports`.
pub fn report_of(reports: &serde_json::Value, pod: &Pod) -> Option<exchange::Report> {
    exchange::decode(reports["data"][&pod.cache.as_ref()?.uid].as_str()?).ok()
}
