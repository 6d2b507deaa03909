//! Keeps a hop from storing what it has brought from before an invalidation.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// Far longer than from `vcl_backend_response` to where a purge sees the object, which with ESI is after its body.
/// We see only the end of the fetch, and a streamed body may take any time.
const LONGEST_LANDING: Duration = Duration::from_secs(1);

/// For all VCLs, which share one cache.
pub static FENCE: Fence = Fence::new();

pub struct Fence(Mutex<State>);

struct State {
    fences: u64,
    landings: u64,
    /// When each began, by its number.
    under_way: BTreeMap<u64, Instant>,
}

/// A peer's reply that is being stored, until this is dropped.
pub struct Landing<'a>(&'a Fence, u64);

impl Fence {
    const fn new() -> Self {
        Self(Mutex::new(State { fences: 0, landings: 0, under_way: BTreeMap::new() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self) -> u64 {
        self.state().fences
    }

    /// None if a fence has come since the hop began, at `count`.
    pub fn land(&self, count: u64, now: Instant) -> Option<Landing<'_>> {
        let mut state = Some(self.state()).filter(|state| state.fences == count)?;
        let number = state.landings;
        state.landings += 1;
        state.under_way.insert(number, now);
        Some(Landing(self, number))
    }

    /// After this, each hop that began before is either in the cache, where an invalidation finds it, or will not land.
    pub fn pass(&self) {
        let earlier = self.close();
        while self.waits(earlier, Instant::now()) {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Returns how many landings there have been.
    fn close(&self) -> u64 {
        let mut state = self.state();
        state.fences += 1;
        state.landings
    }

    fn waits(&self, earlier: u64, now: Instant) -> bool {
        self.state().under_way.range(..earlier).next_back().is_some_and(|(_, began)| now < *began + LONGEST_LANDING)
    }
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        self.0.state().under_way.remove(&self.1);
    }
}

#[test]
fn a_fence_waits_only_for_young_landings_from_before_it_and_turns_older_hops_away() {
    let (fence, start) = (Fence::new(), Instant::now());
    let (before, now) = (fence.count(), start + LONGEST_LANDING);
    let (_long_stream, young) = (fence.land(before, start).unwrap(), fence.land(before, now).unwrap());
    let earlier = fence.close();
    assert!(fence.land(before, now).is_none());
    let _later = fence.land(fence.count(), now).unwrap();
    assert!(fence.waits(earlier, now + LONGEST_LANDING / 2));
    drop(young);
    assert!(fence.waits(earlier, start) && !fence.waits(earlier, now));
}
