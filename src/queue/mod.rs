//! The work queue. It holds keys and knows nothing of Kubernetes.
//!
//! - Duplicates merge. A key runs once at a time, and an event during its run queues it again.
//! - The locks are sharded, not the workers: any free worker takes the next key, so a slow key delays no other.
//! - A failed key backs off, with jitter, under a limit on retries that all topics share. An event skips that.
//! - Low priority gets one turn in [`lanes::LOW_TURN`]: it can neither starve nor be starved.

mod bus;
mod lanes;
mod retry;
#[cfg(test)]
mod tests;
mod timers;

pub use bus::{Bus, Topic};
pub use retry::{Backoff, RetryLimit};

use dashmap::{DashMap, mapref::entry::Entry};
use lanes::Lanes;
use std::{hash::Hash, sync::Arc, time::Duration};
use timers::{TimerId, Timers};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Relists, resyncs and retries.
    Low,
    High,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// Done for now. An event runs it sooner.
    After(Duration),
    /// Run it again at once; this is no failure.
    Again,
    Failed,
}

pub trait QueueKey: Clone + Eq + Hash + Send + Sync + 'static {}
impl<K: Clone + Eq + Hash + Send + Sync + 'static> QueueKey for K {}

pub struct Queue<K> {
    /// Lock order: a shard of this, then `lanes` or `timers`.
    states: DashMap<K, State, foldhash::fast::RandomState>,
    lanes: Lanes<K>,
    timers: Timers<K>,
    backoff: Backoff,
    retry_limit: Arc<RetryLimit>,
}

struct State {
    phase: Phase,
    failures: u32,
    /// The oldest event that no finished run has covered.
    since: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Phase {
    Waiting {
        timer: TimerId,
        needs_permit: bool,
    },
    /// Only the lane entry with this ticket counts; a promotion leaves a stale one behind.
    Queued {
        ticket: u64,
        priority: Priority,
        at: Instant,
    },
    Running {
        again: Option<Priority>,
    },
}

impl<K: QueueKey> Queue<K> {
    pub fn new(backoff: Backoff, retry_limit: Arc<RetryLimit>) -> Self {
        Self { states: DashMap::default(), lanes: Lanes::new(), timers: Timers::new(), backoff, retry_limit }
    }

    pub fn add(&self, key: &K, priority: Priority) {
        if let Some(mut state) = self.states.get_mut(key) {
            return self.merge(key, &mut state, priority);
        }
        match self.states.entry(key.clone()) {
            Entry::Occupied(mut entry) => self.merge(key, entry.get_mut(), priority),
            Entry::Vacant(entry) => {
                let now = Instant::now();
                entry.insert(State { phase: self.queued(key, priority, now), failures: 0, since: Some(now) });
            }
        }
    }

    /// Adds the key after `delay`, so that events until then cost no further run. A key that is running goes
    /// again at once.
    pub fn add_after(&self, key: &K, delay: Duration) {
        let now = Instant::now();
        match self.states.entry(key.clone()) {
            Entry::Vacant(entry) => {
                entry.insert(State { phase: self.waiting(key, now + delay, false), failures: 0, since: Some(now) });
            }
            Entry::Occupied(mut entry) => match entry.get().phase {
                Phase::Waiting { timer, .. } if timer.due <= now + delay => {}
                _ => self.merge(key, entry.get_mut(), Priority::Low),
            },
        }
    }

    fn merge(&self, key: &K, state: &mut State, priority: Priority) {
        state.since.get_or_insert_with(Instant::now);
        state.phase = match state.phase {
            Phase::Running { again } => Phase::Running { again: again.max(Some(priority)) },
            Phase::Queued { priority: queued, .. } if queued >= priority => return,
            Phase::Queued { at, .. } => self.queued(key, priority, at),
            Phase::Waiting { timer, .. } => {
                self.timers.cancel(timer);
                self.queued(key, priority, Instant::now())
            }
        };
    }

    fn queued(&self, key: &K, priority: Priority, at: Instant) -> Phase {
        Phase::Queued { ticket: self.lanes.push(key.clone(), priority), priority, at }
    }

    fn waiting(&self, key: &K, due: Instant, needs_permit: bool) -> Phase {
        Phase::Waiting { timer: self.timers.set(key.clone(), due), needs_permit }
    }

    /// Cancel-safe.
    pub async fn next(&self) -> Job<'_, K> {
        loop {
            let (key, drawn) = self.lanes.pop().await;
            if let Some(mut state) = self.states.get_mut(&key)
                && let Phase::Queued { ticket, at, .. } = state.phase
                && ticket == drawn
            {
                state.phase = Phase::Running { again: None };
                let (since, failures) = (state.since.take(), state.failures);
                drop(state);
                return Job { queue: self, key, queued_at: at, since, failures, outcome: Outcome::Again };
            }
        }
    }

    /// Queues delayed keys when they are due. It must run beside the workers.
    pub async fn run_timers(&self) {
        loop {
            let (key, fired) = self.timers.next().await;
            if let Some(mut state) = self.states.get_mut(&key)
                && let Phase::Waiting { timer, needs_permit } = state.phase
                && timer == fired
            {
                // The permit is drawn only now, so that a retry which an event has overtaken costs none.
                state.phase = match needs_permit.then(|| self.retry_limit.reserve()).flatten() {
                    Some(permitted) => self.waiting(&key, permitted, false),
                    None if state.failures > 0 => self.queued(&key, Priority::Low, Instant::now()),
                    None => self.queued(&key, Priority::High, Instant::now()),
                };
            }
        }
    }

    /// Keys that wait for a worker.
    pub fn depth(&self) -> usize {
        self.states.iter().filter(|state| matches!(state.phase, Phase::Queued { .. })).count()
    }

    fn finish(&self, job: &Job<'_, K>) {
        let Entry::Occupied(mut entry) = self.states.entry(job.key.clone()) else { return };
        let state = entry.get_mut();
        let Phase::Running { again } = state.phase else { return };
        match job.outcome {
            Outcome::Done | Outcome::After(_) => state.failures = 0,
            Outcome::Again => state.since = job.since.or(state.since),
            Outcome::Failed => {
                (state.failures, state.since) = (state.failures.saturating_add(1), job.since.or(state.since))
            }
        }
        state.phase = match (job.outcome, again) {
            (Outcome::Again, _) => self.queued(&job.key, Priority::High, Instant::now()),
            (_, Some(priority)) => self.queued(&job.key, priority, Instant::now()),
            (Outcome::Failed, None) => {
                self.waiting(&job.key, Instant::now() + self.backoff.delay(state.failures), true)
            }
            (Outcome::After(delay), None) => self.waiting(&job.key, Instant::now() + delay, false),
            (Outcome::Done, None) => {
                entry.remove();
                return;
            }
        };
    }
}

/// One run of a key. A job that is dropped unfinished runs again.
pub struct Job<'a, K: QueueKey> {
    queue: &'a Queue<K>,
    pub key: K,
    pub queued_at: Instant,
    /// The oldest event that this run covers; absent if only a timer asked for it.
    pub since: Option<Instant>,
    /// Failed runs in a row before this one.
    pub failures: u32,
    outcome: Outcome,
}

impl<K: QueueKey> Job<'_, K> {
    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl<K: QueueKey> Drop for Job<'_, K> {
    fn drop(&mut self) {
        self.queue.finish(self);
    }
}
