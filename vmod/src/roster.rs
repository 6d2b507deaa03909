//! The backends of one group, from their creation to their deletion. `B` is a backend, deleted when dropped.

use crate::{
    feed::{Feed, Target, Tuning},
    lineup::Lineup,
    load::Load,
    policy::{self, Seat},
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
    left: Vec<(Instant, Arc<B>)>,
}

struct Entry<B> {
    backend: Arc<B>,
    load: Arc<Load>,
    joined: Option<Instant>,
}

impl<B> Roster<B> {
    pub fn new() -> Self {
        let known = Known { entries: HashMap::new(), left: Vec::new() };
        Self { lineup: RwLock::new(Self::empty()), known: Mutex::new(known) }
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
        let turn = self.lineup().turns.load(Ordering::Relaxed);
        self.replace(Lineup::new(feed.tuning.clone(), feed.peers.clone(), ready, draining, turn));
        let old = std::mem::replace(&mut known.entries, entries).into_values().map(|entry| entry.backend);
        known.left.extend(old.filter(|backend| Arc::strong_count(backend) == 1).map(|backend| (now, backend)));
        Ok(())
    }

    /// Deletes the backends whose grace period is over.
    pub fn sweep(&self, now: Instant) {
        self.known().left.retain(|(left, _)| now - *left < GRACE);
    }

    pub fn clear(&self) {
        self.replace(Self::empty());
        *self.known() = Known { entries: HashMap::new(), left: Vec::new() };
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
