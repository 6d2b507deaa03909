//! What runs beside varnishd in each cache pod. It keeps no state that it cannot read back, so its crash costs
//! no cache.
//!
//! ```text
//! subscribe ── backends ──► dns ──► members ── file and wake-up ──► the vmod
//!     │                                │
//!     ├── revisions and secrets ──► loader ── admin CLI ──► varnishd ── its log ──► guard ──► loader
//!     │                                └── State ──► report, endpoints
//!     └── settings ──► invalidation, certificates, warming, access_log; drain ── Health ──► report, endpoints
//! ```

mod access_log;
mod certificates;
pub mod dns;
pub mod drain;
pub mod endpoints;
mod guard;
mod health;
pub mod install;
pub mod invalidation;
mod layout;
mod loader;
mod lookups;
mod members;
mod metrics;
mod report;
mod secrets;
mod subscribe;
mod warming;

pub use health::Health;
pub use layout::Layout;
pub use metrics::register_metrics;

use crate::{
    api::{
        Key,
        exchange::{Backends, Report, RevisionId, Settings},
        status::Problem,
        vcl::Guard,
    },
    varnish::admin::Version,
    vcl::{Source, data::Secrets},
};
use kube::Client;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

pub struct Identity {
    pub cluster: Key,
    pub pod_name: String,
    pub pod_uid: String,
    pub node: String,
    /// Of its port for peers.
    pub address: SocketAddr,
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

/// None until the plan has been read.
pub type CurrentSettings = Option<Arc<Settings>>;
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

/// What the parts tell each other. The first five come from Kubernetes, and the others go there.
#[derive(Clone, Default)]
pub struct Channels {
    pub wanted: watch::Sender<Wanted>,
    pub published: watch::Sender<CurrentBackends>,
    pub settings: watch::Sender<CurrentSettings>,
    pub secrets: watch::Sender<secrets::Found>,
    /// None until the reports have been read.
    pub roster: watch::Sender<Option<invalidation::Roster>>,
    pub state: watch::Sender<State>,
    pub resolved: watch::Sender<dns::Resolved>,
    pub health: watch::Sender<Health>,
}

/// Returns after `stop`, or on a fault that a restart may mend.
pub async fn run(
    client: Client,
    identity: Identity,
    layout: Layout,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let channels = Channels::default();
    let farewell = async {
        stop.await;
        // The other pods must hear that we are gone while we still answer them.
        let is_told = |roster: &Option<invalidation::Roster>| {
            roster.iter().all(|it| it.get(&identity.pod_uid).is_none_or(|it| it.stopped))
        };
        if channels.health.borrow().has_stopped {
            _ = timeout(Duration::from_secs(2), channels.roster.subscribe().wait_for(is_told)).await.map(drop);
            sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        result = endpoints::serve(&layout, &channels) => result,
        result = look_after_varnish(&layout, &identity, &channels) => result,
        () = subscribe::plan(&client, &identity, &channels) => Ok(()),
        () = subscribe::backends(&client, &identity.cluster, &channels.published) => Ok(()),
        () = report::keep_current(&client, &identity, &channels) => Ok(()),
        () = farewell => Ok(()),
    }
}

/// All that needs no Kubernetes.
pub async fn look_after_varnish(layout: &Layout, identity: &Identity, channels: &Channels) -> anyhow::Result<()> {
    let Channels { published, settings, state, health, .. } = channels;
    let (current, fed) = (watch::Sender::default(), watch::Sender::default());
    let (roster, backends) = (channels.roster.subscribe(), current.subscribe());
    let inputs = invalidation::Inputs { roster, backends, settings: settings.subscribe(), health: health.clone() };
    let lasting = async {
        tokio::join!(
            dns::complete(layout, &identity.pod_name, published.subscribe(), &current, &channels.resolved),
            loader::Loader::new(layout.clone(), identity.node.clone(), channels, fed.subscribe()).run(),
            certificates::follow(layout, settings.subscribe(), channels.secrets.subscribe(), health),
            warming::warm(layout, settings.subscribe(), state.subscribe(), health),
            access_log::follow(layout, settings.subscribe(), health),
        )
    };
    tokio::select! {
        result = members::feed(layout, identity, current.subscribe(), &fed) => result,
        result = invalidation::serve(layout, identity, inputs) => result,
        result = drain::serve(layout, health) => result,
        _ = lasting => Ok(()),
    }
}

/// Replaces a file so that a reader sees the old content or the new. The content can be made again, so no fsync.
fn replace_file(path: &std::path::Path, content: &[u8]) -> std::io::Result<()> {
    // No key of a ConfigMap begins with two dots.
    let temporary = path.with_file_name("..new");
    std::fs::write(&temporary, content)?;
    std::fs::rename(temporary, path)
}
