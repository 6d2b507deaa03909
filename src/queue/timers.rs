//! Keys that are due later.

use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId {
    pub due: Instant,
    serial: u64,
}

pub struct Timers<K> {
    pending: Mutex<BTreeMap<TimerId, K>>,
    serial: AtomicU64,
    changed: Notify,
}

impl<K> Timers<K> {
    pub fn new() -> Self {
        Self { pending: Mutex::default(), serial: AtomicU64::new(0), changed: Notify::new() }
    }

    pub fn set(&self, key: K, due: Instant) -> TimerId {
        let id = TimerId { due, serial: self.serial.fetch_add(1, Ordering::Relaxed) };
        self.pending.lock().insert(id, key);
        self.changed.notify_one();
        id
    }

    pub fn cancel(&self, id: TimerId) {
        self.pending.lock().remove(&id);
    }

    /// For a single caller.
    pub async fn next(&self) -> (K, TimerId) {
        loop {
            let due = match self.pending.lock().first_entry() {
                Some(first) if first.key().due <= Instant::now() => {
                    let (id, key) = first.remove_entry();
                    return (key, id);
                }
                first => first.map(|first| first.key().due),
            };
            match due {
                Some(due) => _ = timeout_at(due, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }
}
