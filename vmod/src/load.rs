//! What fetches have met: how busy each member is, and which ones keep failing.

use crate::fence::{FENCE, Landing};
use std::{
    sync::{
        Arc, LazyLock,
        atomic::{
            AtomicU32, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::{Duration, Instant},
};

/// In a row, so that one slow URL does not rest a member that answers all others.
const FAILURES_TO_REST: u32 = 3;
/// Then one fetch tries it again.
pub const REST: Duration = Duration::from_secs(3);

/// A member gets the same fetch again only after so quick a failure, as of a connect. A slow one may be at work on it.
const QUICK: Duration = Duration::from_secs(4);

/// Fetches from peers that are under way, by their key's hash. For all VCLs, which share one cache. Two keys in one
/// slot cost no more than a fetch that might have been shared.
static HOPS: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; _];

fn hops(key: u64) -> &'static AtomicU32 {
    &HOPS[key as usize % HOPS.len()]
}

pub fn is_hopping(key: u64) -> bool {
    hops(key).load(SeqCst) > 0
}

#[derive(Default)]
pub struct Load {
    outstanding: AtomicU32,
    failures: AtomicU32,
    rests_until: AtomicU64,
}

/// A time that fits an atomic.
fn ticks(time: Instant) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    time.saturating_duration_since(*START).as_millis() as u64
}

impl Load {
    pub fn outstanding(&self) -> u32 {
        self.outstanding.load(Relaxed)
    }

    pub fn is_resting(&self, now: Instant) -> bool {
        self.failures.load(Relaxed) >= FAILURES_TO_REST && ticks(now) < self.rests_until.load(Relaxed)
    }

    fn rest_if_failing(&self, now: Instant) {
        if self.failures.load(Relaxed) >= FAILURES_TO_REST {
            self.rests_until.store(ticks(now + REST), Relaxed);
        }
    }
}

/// One fetch, across its retries. Its last try ends when it is dropped.
#[derive(Default)]
pub struct Fetch {
    tried: Vec<Arc<Load>>,
    /// The last try is under way.
    open: bool,
    answered: bool,
    retries: usize,
    /// When the last try began, if no untried member was left then.
    on_last_member: Option<Instant>,
    /// The key's hash, if the last try is from a peer.
    hop: Option<u64>,
    fences_before_hop: u64,
    landing: Option<Landing<'static>>,
    /// The request's own, while a group's stands in its place.
    pub host: Option<Vec<u8>>,
    /// Another cache pod has asked for it.
    pub for_peer: bool,
}

impl Fetch {
    pub fn has_tried(&self, load: &Arc<Load>) -> bool {
        self.tried.iter().any(|tried| Arc::ptr_eq(tried, load))
    }

    /// `is_last`: no other healthy member is untried.
    pub fn begin(&mut self, load: &Arc<Load>, is_last: bool, retries: usize, now: Instant) {
        self.succeed();
        load.outstanding.fetch_add(1, Relaxed);
        // So that only this fetch waits for a member that may still be dead.
        load.rest_if_failing(now);
        self.tried.push(load.clone());
        self.on_last_member = is_last.then_some(now);
        (self.open, self.answered, self.retries) = (true, false, retries);
    }

    pub fn mark_as_hop(&mut self, key: u64) {
        hops(*self.hop.insert(key)).fetch_add(1, SeqCst);
        self.fences_before_hop = FENCE.count();
    }

    /// Whether the peer's reply may be stored.
    pub fn land(&mut self) -> bool {
        self.landing = FENCE.land(self.fences_before_hop, Instant::now());
        self.landing.is_some()
    }

    pub fn answered(&mut self) {
        self.answered = true;
    }

    /// The last try has ended in an error. Returns whether it got no reply, and its group allows another.
    pub fn fail(&mut self, now: Instant) -> bool {
        if self.answered {
            self.succeed();
        }
        let Some(load) = self.end() else { return false };
        _ = load.failures.fetch_update(Relaxed, Relaxed, |failures| failures.checked_add(1));
        load.rest_if_failing(now);
        self.tried.len() <= self.retries && self.on_last_member.is_none_or(|began| now - began < QUICK)
    }

    /// Gives the next group all of its retries.
    pub fn start_over(&mut self) {
        self.succeed();
        self.tried.clear();
    }

    fn succeed(&mut self) {
        self.end().inspect(|load| load.failures.store(0, Relaxed));
    }

    fn end(&mut self) -> Option<&Load> {
        self.hop.take().map(|key| hops(key).fetch_sub(1, SeqCst));
        self.landing = None;
        let load = self.tried.last().filter(|_| std::mem::take(&mut self.open))?;
        load.outstanding.fetch_sub(1, Relaxed);
        Some(load)
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.succeed();
    }
}
