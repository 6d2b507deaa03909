//! The members of one group, and the choice among them. `B` is a backend, deleted when dropped.

use crate::members::Member;
use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

/// Deleting a backend marks it sick at once, which would fail a fetch that has just chosen it.
const GRACE: Duration = Duration::from_secs(2);

/// Identifies a backend for as long as it lives. Never 0, so that 0 can stand for "none yet".
pub type Id = usize;

pub struct Ring<B> {
    /// Sorted by id, so that a retry finds its place again after the members have changed.
    serving: RwLock<Vec<(Id, Arc<B>)>>,
    cursor: AtomicUsize,
    known: Mutex<Known<B>>,
}

struct Known<B> {
    entries: HashMap<Member, Entry<B>>,
    last_id: Id,
}

struct Entry<B> {
    id: Id,
    backend: Arc<B>,
    left: Option<Instant>,
}

impl<B> Ring<B> {
    pub fn new() -> Self {
        let known = Known { entries: HashMap::new(), last_id: 0 };
        Self { serving: RwLock::default(), cursor: AtomicUsize::new(0), known: Mutex::new(known) }
    }

    /// Makes `wanted` the members. If a backend cannot be created, the old members stay.
    pub fn update(
        &self,
        wanted: &HashSet<Member>,
        now: Instant,
        create: impl Fn(&Member) -> Option<B>,
    ) -> Result<(), String> {
        let mut known = self.known();
        for member in wanted {
            if !known.entries.contains_key(member) {
                let backend = create(member).ok_or_else(|| format!("Varnish refused the backend {}", member.name))?;
                known.last_id += 1;
                let entry = Entry { id: known.last_id, backend: Arc::new(backend), left: Some(now) };
                known.entries.insert(member.clone(), entry);
            }
        }
        let mut serving = Vec::with_capacity(wanted.len());
        for (member, entry) in &mut known.entries {
            if wanted.contains(member) {
                entry.left = None;
                serving.push((entry.id, entry.backend.clone()));
            } else {
                entry.left.get_or_insert(now);
            }
        }
        serving.sort_unstable_by_key(|(id, _)| *id);
        std::mem::swap(&mut *self.serving.write().unwrap_or_else(PoisonError::into_inner), &mut serving);
        Ok(())
    }

    /// Deletes the backends whose grace period is over.
    pub fn sweep(&self, now: Instant) {
        self.known().entries.retain(|_, entry| entry.left.is_none_or(|left| now - left < GRACE));
    }

    pub fn clear(&self) {
        self.serving.write().unwrap_or_else(PoisonError::into_inner).clear();
        self.known().entries.clear();
    }

    /// The next member that `usable` accepts. A retry passes the id that it got before and walks on from there,
    /// so it meets every other member before the same one, whatever other fetches do to the shared cursor.
    pub fn pick<T>(&self, previous: Option<Id>, usable: impl Fn(&B) -> Option<T>) -> Option<(Id, T)> {
        let serving = self.serving();
        let start = match previous {
            Some(previous) => serving.partition_point(|(id, _)| *id <= previous),
            None => self.cursor.fetch_add(1, Ordering::Relaxed),
        };
        (0..serving.len()).find_map(|skipped| {
            let (id, backend) = &serving[start.wrapping_add(skipped) % serving.len()];
            let chosen = usable(backend)?;
            if skipped > 0 && previous.is_none() {
                // Or the member after a sick one would get a double share.
                self.cursor.fetch_add(skipped, Ordering::Relaxed);
            }
            Some((*id, chosen))
        })
    }

    pub fn any(&self, test: impl Fn(&B) -> bool) -> bool {
        self.serving().iter().any(|(_, backend)| test(backend))
    }

    fn serving(&self) -> RwLockReadGuard<'_, Vec<(Id, Arc<B>)>> {
        self.serving.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self) -> MutexGuard<'_, Known<B>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(names: &str) -> HashSet<Member> {
        names.chars().map(|name| Member { name: name.into(), address: "10.0.0.1:80".parse().unwrap() }).collect()
    }

    fn ring(names: &str) -> Ring<String> {
        let ring = Ring::new();
        ring.update(&members(names), Instant::now(), |member| Some(member.name.clone())).unwrap();
        ring
    }

    fn picks(ring: &Ring<String>, count: usize, sick: &str) -> String {
        let pick = |_| ring.pick(None, |name| (name != sick).then(|| name.clone())).unwrap().1;
        let mut names: Vec<_> = (0..count).map(pick).collect();
        names.sort();
        names.concat()
    }

    #[test]
    fn healthy_members_share_evenly() {
        assert_eq!(picks(&ring("abc"), 6, ""), "aabbcc");
        assert_eq!(picks(&ring("abc"), 6, "b"), "aaaccc");
    }

    #[test]
    fn an_empty_or_sick_group_has_no_pick() {
        assert_eq!(ring("").pick(None, |_| Some(())), None);
        assert_eq!(ring("ab").pick(None, |_| None::<()>), None);
        assert!(!ring("").any(|_| true));
    }

    #[test]
    fn retries_meet_every_member_whatever_others_pick() {
        let ring = ring("abc");
        let mut previous = None;
        let mut seen = HashSet::new();
        for _ in 0..3 {
            let (id, name) = ring.pick(previous, |name| Some(name.clone())).unwrap();
            picks(&ring, 2, "");
            previous = Some(id);
            seen.insert(name);
        }
        assert_eq!(seen.len(), 3);
    }

    #[test]
    fn a_removed_member_gets_no_pick_and_is_deleted_after_the_grace_period() {
        let (ring, alive, start) = (Ring::new(), Arc::new(()), Instant::now());
        ring.update(&members("a"), start, |_| Some(alive.clone())).unwrap();
        ring.update(&members(""), start, |_| None).unwrap();
        assert!(!ring.any(|_| true));
        ring.sweep(start + GRACE / 2);
        assert_eq!(Arc::strong_count(&alive), 2);
        ring.sweep(start + GRACE);
        assert_eq!(Arc::strong_count(&alive), 1);
    }

    #[test]
    fn a_refused_backend_keeps_the_old_members() {
        let ring = ring("ab");
        assert!(ring.update(&members("c"), Instant::now(), |_| None).is_err());
        assert_eq!(picks(&ring, 2, ""), "ab");
        ring.clear();
        assert!(!ring.any(|_| true));
    }
}
