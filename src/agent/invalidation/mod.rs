//! Takes purges and bans to every pod.
//!
//! ```text
//! caller ──► gate ──► deliver ──► apply ──► varnishd        each pod numbers what it accepts,
//!                        ├──► log                           and keeps a log of every pod's
//!                        └──► links ── wire ──► a peer's `answer` ──► apply, log
//! catch_up ◄── links: what this pod has missed, from any peer that has it
//! ```

mod apply;
mod catch_up;
mod deliver;
mod gate;
mod head;
mod links;
mod log;
mod wire;

pub use links::Roster;

use super::{
    CurrentBackends, CurrentSettings, Health, Identity, Layout,
    metrics::{FLUSHES, RESULTS},
};
use crate::telemetry::http;
use anyhow::Context;
use apply::{Answer, Varnish};
use head::Head;
use std::{io, sync::Arc, time::Duration};
use tokio::{
    sync::{Mutex, Notify, mpsc, watch},
    time::timeout,
};
use wire::{Call, Reply};

/// How long one pod may take over one batch. Then the caller hears that it is behind.
const PATIENCE: Duration = Duration::from_secs(2);
/// Of a batch, which may be one head longer.
const BATCH_BYTES: usize = 64 << 10;

pub struct Inputs {
    pub roster: watch::Receiver<Option<Roster>>,
    pub backends: watch::Receiver<CurrentBackends>,
    pub settings: watch::Receiver<CurrentSettings>,
    pub health: watch::Sender<Health>,
}

struct Node {
    layout: Layout,
    me: links::Peer,
    inputs: Inputs,
    links: links::Links,
    logs: parking_lot::Mutex<log::Logs>,
    /// Whoever holds it applies and then logs, so a log never says more than varnishd has done.
    varnish: Mutex<Varnish>,
    is_behind: Notify,
}

pub async fn serve(layout: &Layout, identity: &Identity, inputs: Inputs) -> anyhow::Result<()> {
    let dir = layout.run_dir.join("invalidations");
    let logs = log::Logs::open(&dir, layout.log_bytes).with_context(|| format!("cannot open {}", dir.display()))?;
    let callers = http::bind(layout.callers_port, "invalidation").await?;
    let peers = http::bind(identity.address.port(), "peers").await?;
    let node = Arc::new(Node {
        me: links::Peer { uid: identity.pod_uid.clone(), name: identity.pod_name.clone(), address: identity.address },
        varnish: Varnish::new(layout.invalidation).into(),
        layout: layout.clone(),
        inputs,
        links: Default::default(),
        logs: logs.into(),
        is_behind: Notify::new(),
    });
    let (queue, accepted) = mpsc::channel(gate::MAX_WAITING);
    tokio::join!(
        gate::serve(callers, node.clone(), queue),
        wire::serve(peers, node.clone()),
        node.deliver(accepted),
        node.stay_current(),
    );
    Ok(())
}

impl Node {
    fn is_sharded(&self) -> bool {
        self.inputs.backends.borrow().as_ref().is_some_and(|backends| backends.sharding)
    }

    /// To a peer.
    async fn answer(&self, call: Call) -> io::Result<Reply> {
        match call {
            Call::Hello(peer) => {
                self.links.greet(peer);
                Ok(Reply::Extents(self.logs.lock().extents()))
            }
            Call::Read { origin, first } => Ok(Reply::Heads(self.logs.lock().read(&origin, first)?)),
            Call::Append { origin, first, heads } => self.append(&origin, first, &heads).await,
            Call::Repeat(heads) => self.repeat(&heads).await.map(Reply::Answers),
        }
    }

    /// Waiters do not pile up behind a varnishd that hangs.
    async fn take_turn(&self) -> io::Result<tokio::sync::MutexGuard<'_, Varnish>> {
        timeout(PATIENCE, self.varnish.lock()).await.map_err(|_| io::Error::other("varnishd does not answer"))
    }

    /// Applies entries of `origin`'s log, unless earlier ones are missing.
    async fn append(&self, origin: &str, first: u64, heads: &[Head]) -> io::Result<Reply> {
        let mut varnish = self.take_turn().await?;
        let next = self.logs.lock().next(origin);
        if first > next && self.logs.lock().has_joined() {
            self.is_behind.notify_one();
            return Ok(Reply::Behind { next });
        }
        let answers = varnish.apply(heads).await?;
        self.logs.lock().append(origin, first, heads)?;
        Ok(Reply::Answers(answers))
    }

    /// With sharding, a pod may have refilled from an owner that had not applied them yet.
    async fn repeat(&self, heads: &[Head]) -> io::Result<Vec<Answer>> {
        let mut varnish = self.take_turn().await?;
        varnish.apply(&[Head::fence()]).await?;
        varnish.apply(heads).await
    }
}
