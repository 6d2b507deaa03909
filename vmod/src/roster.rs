//! The backends of one group, from their creation to their deletion. `B` is a backend, deleted when dropped.

use crate::{
    feed::{Feed, Target, Tuning},
    lineup::Lineup,
    load::Load,
    policy::{self, Seat, Seats},
};
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, atomic::Ordering},
    time::{Duration, Instant},
};

/// Deleting a backend marks it sick at once, which would fail a fetch that has just chosen it.
pub const GRACE: Duration = Duration::from_secs(2);

pub struct Roster<B> {
    lineup: RwLock<Lineup<B>>,
    known: Mutex<Known<B>>,
}

struct Known<B> {
    /// By name, address and host.
    entries: HashMap<(String, SocketAddr, String), Entry<B>>,
    /// With the time of their deletion.
    left: Vec<(Instant, Arc<B>)>,
    /// When the lineup's outgoing backends go.
    handover_ends: Option<Instant>,
}

impl<B> Known<B> {
    fn new() -> Self {
        Self { entries: HashMap::new(), left: Vec::new(), handover_ends: None }
    }
}

struct Entry<B> {
    backend: Arc<B>,
    load: Arc<Load>,
    joined: Option<Instant>,
}

impl<B> Roster<B> {
    pub fn new() -> Self {
        Self { lineup: RwLock::new(Self::empty()), known: Mutex::new(Known::new()) }
    }

    fn empty() -> Lineup<B> {
        // Cache pods that start together must not go round in step.
        Lineup::new(Tuning::default(), None, Vec::new(), Vec::new(), RandomState::new().hash_one(()) >> 1)
    }

    /// If a backend cannot be created, the old members stay.
    pub fn update(&self, feed: &Feed, now: Instant, create: impl Fn(&Target) -> Option<B>) -> Result<(), String> {
        let mut known = self.known();
        let same_connection = self.lineup().tuning.connection == feed.tuning.connection;
        let (mut entries, mut ready, mut draining) =
            (HashMap::with_capacity(feed.members.len()), Vec::new(), Vec::new());
        for member in &feed.members {
            let key = (member.name.clone(), member.address, member.host.clone());
            if entries.contains_key(&key) {
                continue;
            }
            let old = known.entries.get(&key);
            let backend = match old.filter(|_| same_connection) {
                Some(old) => old.backend.clone(),
                None => Arc::new(create(member).ok_or_else(|| format!("Varnish refused the backend {}", member.name))?),
            };
            let load = old.map(|old| old.load.clone()).unwrap_or_default();
            let joined = old.map_or((!known.entries.is_empty()).then_some(now), |old| old.joined);
            entries.insert(key, Entry { backend: backend.clone(), load: load.clone(), joined });
            let seat =
                Seat { backend, load, hash: policy::hash(member.name.as_bytes()), weight: member.weight, joined };
            if member.draining { &mut draining } else { &mut ready }.push(seat);
        }
        let mut outgoing = Vec::new();
        for (key, Entry { backend, load, .. }) in std::mem::take(&mut known.entries) {
            let new = entries.get(&key);
            if new.is_some() && same_connection {
                continue;
            }
            // A pod that has left is known to be of no use. An address that DNS has dropped most likely still works.
            let is_replaced = new.is_some() || !key.2.is_empty();
            known.left.push((now + GRACE * (1 + u32::from(is_replaced)), backend.clone()));
            outgoing.extend(is_replaced.then(|| Seat {
                backend,
                load,
                hash: policy::hash(key.0.as_bytes()),
                weight: 1.0,
                joined: None,
            }));
        }
        (known.entries, known.handover_ends) = (entries, (!outgoing.is_empty()).then_some(now + GRACE));
        let turn = self.lineup().turns.load(Ordering::Relaxed);
        let mut lineup = Lineup::new(feed.tuning.clone(), feed.peers.clone(), ready, draining, turn);
        lineup.outgoing = Seats::new(outgoing);
        self.replace(lineup);
        Ok(())
    }

    /// Deletes the backends whose grace period is over.
    pub fn sweep(&self, now: Instant) {
        let mut known = self.known();
        if known.handover_ends.take_if(|end| *end <= now).is_some() {
            self.lineup.write().unwrap_or_else(PoisonError::into_inner).outgoing.all.clear();
        }
        known.left.retain(|(deletion, _)| now < *deletion);
    }

    pub fn clear(&self) {
        self.replace(Self::empty());
        *self.known() = Known::new();
    }

    pub fn lineup(&self) -> RwLockReadGuard<'_, Lineup<B>> {
        self.lineup.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The old one is dropped outside the lock, which every fetch needs.
    fn replace(&self, mut lineup: Lineup<B>) {
        std::mem::swap(&mut *self.lineup.write().unwrap_or_else(PoisonError::into_inner), &mut lineup);
    }

    fn known(&self) -> MutexGuard<'_, Known<B>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
