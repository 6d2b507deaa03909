//! What runs beside varnishd in each cache pod. It keeps no state that it cannot read back, so its crash costs
//! no cache.
//!
//! ```text
//! subscribe ── backends ──► dns ──► members ── file and wake-up ──► the vmod
//!     │                                │
//!     └── revisions and secrets ──► loader ── admin CLI ──► varnishd ── its log ──► guard ──► loader
//!                                      └── State ──► report, endpoints
//! ```

pub mod dns;
pub mod endpoints;
mod guard;
pub mod install;
pub mod loader;
mod lookups;
pub mod members;
mod report;
mod secrets;
mod subscribe;

use crate::{
    api::{
        Key,
        exchange::{Backends, Report, RevisionId},
        names,
        status::Problem,
        vcl::Guard,
    },
    varnish::admin::Version,
    vcl::{Source, data::Secrets},
};
use kube::Client;
use std::{net::SocketAddr, path::PathBuf, sync::Arc};
use tokio::sync::watch;

/// Where the agent finds varnishd, and where varnishd finds the agent's files.
#[derive(Clone, Debug)]
pub struct Layout {
    pub admin: SocketAddr,
    pub secret_file: PathBuf,
    pub vcl_dir: PathBuf,
    pub work_dir: PathBuf,
    pub run_dir: PathBuf,
    /// The folder of varnishstat and varnishncsa; empty to search the PATH.
    pub programs: PathBuf,
}

pub struct Identity {
    pub cluster: Key,
    pub pod_name: String,
    pub pod_uid: String,
    pub node: String,
}

/// What this pod should run.
#[derive(Clone, Default)]
pub struct Wanted {
    /// Best first: a candidate if this pod is to try one, and the last good revision.
    pub revisions: Vec<Choice>,
    /// Those of the candidate.
    pub attempt: i64,
    pub guard: Option<Guard>,
}

#[derive(Clone)]
pub struct Choice {
    pub id: RevisionId,
    pub source: Arc<Source>,
    pub secrets: Result<Secrets, Problem>,
}

/// None until a whole list has been seen.
pub type CurrentBackends = Option<Arc<Backends>>;

/// What varnishd does, as the loader last saw it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The child runs, with a VCL of ours.
    pub serving: bool,
    pub active_vcl: String,
    pub version: Version,
    /// None until we know what we should run.
    pub report: Option<Report>,
}

impl Layout {
    /// One of Varnish's programs that read its shared memory.
    fn log_reader(&self, program: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(self.programs.join(program));
        // varnishd is in another container, so its process cannot be seen from here.
        command.arg("-n").arg(&self.work_dir).env("VSM_NOPID", "1").kill_on_drop(true);
        command
    }

    fn members_dir(&self) -> PathBuf {
        self.run_dir.join(names::MEMBERS_DIR)
    }
}

/// Returns only on a fault that a restart may mend.
pub async fn run(client: Client, identity: Identity, layout: Layout) -> anyhow::Result<()> {
    let (wanted, published, current) = (watch::Sender::default(), watch::Sender::default(), watch::Sender::default());
    let (fed, state, resolved) = (watch::Sender::default(), watch::Sender::default(), watch::Sender::default());
    let loader =
        loader::Loader::new(layout.clone(), identity.node.clone(), wanted.subscribe(), fed.subscribe(), state.clone());
    tokio::select! {
        result = endpoints::serve(&layout, state.subscribe()) => result,
        result = members::feed(&layout, &identity, current.subscribe(), &fed) => result,
        () = subscribe::revisions(&client, &identity, &wanted) => Ok(()),
        () = subscribe::backends(&client, &identity.cluster, &published) => Ok(()),
        () = dns::complete(&layout, &identity.pod_name, published.subscribe(), &current, &resolved) => Ok(()),
        () = loader.run() => Ok(()),
        () = report::keep_current(&client, &identity, state.subscribe(), resolved.subscribe()) => Ok(()),
    }
}

/// Replaces a file so that a reader sees the old content or the new. The content can be made again, so no fsync.
fn replace_file(path: &std::path::Path, content: &[u8]) -> std::io::Result<()> {
    // No key of a ConfigMap begins with two dots.
    let temporary = path.with_file_name("..new");
    std::fs::write(&temporary, content)?;
    std::fs::rename(temporary, path)
}
