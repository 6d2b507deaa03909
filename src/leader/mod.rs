//! Leader election. `kube-leader-election` speaks the protocol; [`fence`] makes it safe; the result is a [`Term`].

mod fence;
mod term;

pub use term::Term;

use crate::{api::Key, telemetry::metrics::METRICS};
use fence::Fence;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_leader_election::{LeaseLock, LeaseLockParams, LeaseLockResult};
use kube_runtime::watcher;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_stream::StreamExt;

pub const LEASE_NAME: &str = "varnish-operator-leader-election-lock";

pub struct Election {
    lock: LeaseLock,
    fence: Arc<Fence>,
    leases: Api<Lease>,
    lease_name: String,
    duration: Duration,
    term: watch::Sender<Option<Term>>,
}

impl Election {
    /// `duration` is in whole seconds, as the Lease stores it.
    pub fn new(client: Client, lease: &Key, pod_name: &str, duration: Duration) -> Self {
        // A restarted container must not take its predecessor's Lease for its own.
        let identity = format!("{pod_name}_{:08x}", fastrand::u32(..));
        let fence = Arc::new(Fence::new(identity.clone(), duration));
        let params = LeaseLockParams { lease_name: lease.name().to_owned(), holder_id: identity, lease_ttl: duration };
        Self {
            lock: LeaseLock::new(fence.wrap(client.clone()), lease.namespace(), params),
            fence,
            leases: Api::namespaced(client, lease.namespace()),
            lease_name: lease.name().to_owned(),
            duration,
            term: watch::Sender::new(None),
        }
    }

    /// Waits until this replica leads. [`Self::campaign`] must be running.
    pub async fn term(&self) -> Term {
        let mut terms = self.term.subscribe();
        loop {
            if let Some(term) = terms.borrow_and_update().clone().filter(Term::is_live) {
                return term;
            }
            _ = terms.changed().await;
        }
    }

    /// Takes the Lease when it is free and renews it, for ever. Losing it makes us a standby again.
    pub async fn campaign(&self) {
        let period = self.duration / 5;
        // The watch saves a standby the wait for its next look. It is short, so that a dead one is soon replaced.
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.lease_name)).timeout(10);
        let mut changes = std::pin::pin!(watcher(self.leases.clone(), config));
        loop {
            let started = Instant::now();
            let failed = !self.attempt(started).await;
            let leading = self.live_term().is_some();
            let next = started + if failed { period / 4 } else { period };
            let next = self.fence.free_at().filter(|free| *free > started).map_or(next, |free| free.min(next));
            loop {
                match timeout_at(next, changes.next()).await {
                    Ok(Some(Ok(_))) if leading => {}
                    Ok(Some(Ok(_))) => break,
                    // A failed watch waits for the next look, and no longer.
                    _ => break sleep_until(next).await,
                }
            }
        }
    }

    fn live_term(&self) -> Option<Term> {
        self.term.borrow().clone().filter(Term::is_live)
    }

    /// Returns whether the API server gave an answer.
    async fn attempt(&self, started: Instant) -> bool {
        self.fence.set_leading(self.live_term().is_some());
        let error = match timeout(self.duration * 2 / 5, self.lock.try_acquire_or_renew()).await {
            Ok(Ok(LeaseLockResult::Acquired(_))) => {
                // Others count `duration` from when they see this write, which is after `started`. The last
                // fifth is left for clocks that run at different speeds and for writes under way.
                let deadline = started + self.duration * 4 / 5;
                if !self.live_term().is_some_and(|term| term.extend(deadline)) {
                    METRICS.terms.inc();
                    self.term.send_replace(Some(Term::until(deadline)));
                }
                return true;
            }
            Ok(Ok(LeaseLockResult::NotAcquired(_))) => {
                self.end_term();
                return true;
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".to_owned(),
        };
        tracing::warn!(%error, "cannot take or renew the Lease");
        false
    }

    fn end_term(&self) -> bool {
        self.term.send_replace(None).inspect(Term::end).is_some()
    }

    /// Ends the Term and frees the Lease, so that a standby need not wait for it to run out.
    pub async fn hand_over(&self) {
        if !self.end_term() {
            return;
        }
        // A renewal that was cut off may still land, and make the first try conflict.
        for _ in 0..3 {
            match timeout(self.duration / 5, self.lock.step_down()).await {
                Ok(Ok(())) => return tracing::info!("handed the Lease over"),
                Ok(Err(error)) => tracing::warn!(%error, "cannot hand the Lease over"),
                Err(_) => tracing::warn!("cannot hand the Lease over: no answer in time"),
            }
        }
    }
}
