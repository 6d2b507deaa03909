//! Events through the queue: producers add keys as fast as they can, and workers finish each at once.

use criterion::{BenchmarkId, Criterion, Throughput};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use varnish_operator::{
    api::Key,
    queue::{Backoff, Outcome, Priority, Queue, RetryLimit},
};

const KEYS: usize = 10_000;
const EVENTS: usize = 200_000;
const WORKERS: usize = 8;

/// Until the last event is covered by a run.
fn pass_through(keys: &[Key], producers: usize) -> Duration {
    let backoff = Backoff { first: Duration::ZERO, longest: Duration::ZERO };
    let (queue, runtime) =
        (Arc::new(Queue::new(backoff, Arc::new(RetryLimit::new(1, 1)))), tokio::runtime::Runtime::new().unwrap());
    for queue in std::iter::repeat_n(queue.clone(), WORKERS) {
        runtime.spawn(async move {
            loop {
                queue.next().await.finish(Outcome::Done);
                tokio::task::coop::consume_budget().await;
            }
        });
    }
    let (start, queue) = (Instant::now(), &queue);
    std::thread::scope(|scope| {
        for seed in 0..producers {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            scope.spawn(move || {
                (0..EVENTS / producers).for_each(|_| queue.add(&keys[random.usize(..KEYS)], Priority::High))
            });
        }
    });
    while queue.depth() > 0 {
        std::thread::sleep(Duration::from_micros(100));
    }
    start.elapsed()
}

pub fn throughput(criterion: &mut Criterion) {
    let keys: Vec<_> =
        (0..KEYS).map(|key| Key::new(&format!("namespace-{}", key / 20), &format!("cluster-{key}"))).collect();
    let mut group = criterion.benchmark_group("queue");
    group.throughput(Throughput::Elements(EVENTS as u64)).sample_size(20);
    for producers in [1, 2, 4, 8] {
        group.bench_function(BenchmarkId::new("producers", producers), |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(|_| pass_through(&keys, producers)).sum())
        });
    }
}
