//! One queue per topic.

use super::{Backoff, Priority, Queue, QueueKey, RetryLimit};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Cluster,
    Vcl,
    Backends,
    /// Merges what the other three have found into one write.
    Status,
}

impl Topic {
    pub const ALL: [Self; 4] = [Self::Cluster, Self::Vcl, Self::Backends, Self::Status];
    pub const RECONCILERS: [Self; 3] = [Self::Cluster, Self::Vcl, Self::Backends];

    pub fn name(self) -> &'static str {
        ["cluster", "vcl", "backends", "status"][self as usize]
    }
}

pub struct Bus<K> {
    queues: [Queue<K>; 4],
    open: AtomicBool,
}

impl<K: QueueKey> Bus<K> {
    pub fn new(backoff: Backoff, retry_limit: RetryLimit) -> Self {
        let retry_limit = Arc::new(retry_limit);
        Self { queues: Topic::ALL.map(|_| Queue::new(backoff, retry_limit.clone())), open: AtomicBool::new(false) }
    }

    pub fn queue(&self, topic: Topic) -> &Queue<K> {
        &self.queues[topic as usize]
    }

    /// A closed bus drops what is published: with no workers, keys would only pile up. Whoever opens it must
    /// then publish every key.
    pub fn set_open(&self, open: bool) {
        self.open.store(open, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Ordering::SeqCst)
    }

    pub fn publish(&self, topics: &[Topic], key: &K, priority: Priority) {
        if self.is_open() {
            topics.iter().for_each(|topic| self.queue(*topic).add(key, priority));
        }
    }
}
