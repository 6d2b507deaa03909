//! What runs beside varnishd in each cache pod. It keeps no state that it cannot read back, so its crash costs
//! no cache.
//!
//! ```text
//! subscribe ── backends ──► dns ──► members ── file and wake-up ──► the vmod
//!     │                                │
//!     └────── revisions ──────────► loader ── admin CLI ──► varnishd
//!                                      └── State ──► report, endpoints
//! ```

pub mod dns;
pub mod endpoints;
pub mod install;
pub mod loader;
mod lookups;
pub mod members;
mod report;
mod subscribe;

use crate::{
    api::{
        Key,
        exchange::{Backends, Report, RevisionId},
        names,
    },
    varnish::admin::Version,
    vcl::Source,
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
    pub varnishstat: PathBuf,
}

pub struct Identity {
    pub cluster: Key,
    pub pod_name: String,
    pub pod_uid: String,
    pub node: String,
}

/// The revisions that this pod should run, best first.
pub type Wanted = Vec<(RevisionId, Arc<Source>)>;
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
