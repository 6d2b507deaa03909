//! The two lines of keys that are ready to run.

use super::Priority;
use parking_lot::Mutex;
use std::collections::VecDeque;
use tokio::sync::Notify;

/// While both lanes have keys, one turn in this many goes to the low one.
pub const LOW_TURN: u32 = 8;

pub struct Lanes<K> {
    inner: Mutex<Inner<K>>,
    pushed: Notify,
}

struct Inner<K> {
    high: VecDeque<(K, u64)>,
    low: VecDeque<(K, u64)>,
    tickets: u64,
    turn: u32,
}

impl<K> Lanes<K> {
    pub fn new() -> Self {
        let inner = Inner { high: VecDeque::new(), low: VecDeque::new(), tickets: 0, turn: 0 };
        Self { inner: Mutex::new(inner), pushed: Notify::new() }
    }

    /// Returns the entry's ticket.
    pub fn push(&self, key: K, priority: Priority) -> u64 {
        let mut inner = self.inner.lock();
        inner.tickets += 1;
        let ticket = inner.tickets;
        if priority == Priority::High { &mut inner.high } else { &mut inner.low }.push_back((key, ticket));
        drop(inner);
        self.pushed.notify_one();
        ticket
    }

    pub async fn pop(&self) -> (K, u64) {
        if let Some(entry) = self.try_pop() {
            return entry;
        }
        loop {
            // In line before we look, or two pushes could leave one permit for two sleepers.
            let mut pushed = std::pin::pin!(self.pushed.notified());
            pushed.as_mut().enable();
            match self.try_pop() {
                Some(entry) => return entry,
                None => pushed.await,
            }
        }
    }

    fn try_pop(&self) -> Option<(K, u64)> {
        let Inner { high, low, turn, .. } = &mut *self.inner.lock();
        if high.is_empty() || low.is_empty() {
            return high.pop_front().or_else(|| low.pop_front());
        }
        *turn = (*turn + 1) % LOW_TURN;
        if *turn == 0 { low.pop_front() } else { high.pop_front() }
    }
}
