//! The queue's rules, in virtual time.

use super::{Outcome::*, Priority::*, *};
use futures::FutureExt;
use proptest::prelude::*;
use std::collections::{HashMap, HashSet};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff { first: SECOND, longest: Duration::from_secs(8) };

fn queue_with(limit: RetryLimit) -> Arc<Queue<u32>> {
    let queue = Arc::new(Queue::new(BACKOFF, Arc::new(limit)));
    let shared = queue.clone();
    tokio::spawn(async move { shared.run_timers().await });
    queue
}

fn queue() -> Arc<Queue<u32>> {
    queue_with(RetryLimit::new(1000, 1000))
}

/// Runs all that is ready now.
fn drain(queue: &Queue<u32>, outcome: Outcome) -> Vec<u32> {
    let run = |job: Job<'_, u32>| (job.key, job.finish(outcome)).0;
    std::iter::from_fn(|| queue.next().now_or_never().map(run)).collect()
}

#[tokio::test(start_paused = true)]
async fn duplicates_merge_and_a_finished_key_leaves_nothing_behind() {
    let queue = queue();
    [1, 2, 1, 1, 2].iter().for_each(|key| queue.add(key, High));
    assert_eq!(queue.depth(), 2);
    assert_eq!(drain(&queue, Done), [1, 2]);
    assert!(queue.states.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_key_runs_once_at_a_time_and_an_event_during_its_run_queues_it_again() {
    let queue = queue();
    queue.add(&1, High);
    let running = queue.next().await;
    queue.add(&1, High);
    queue.add(&1, Low);
    assert!(drain(&queue, Done).is_empty());
    running.finish(Done);
    assert_eq!(drain(&queue, Done), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_key_delays_no_other_whatever_its_shard() {
    let queue = queue();
    (0..1000).for_each(|key| queue.add(&key, High));
    let _slow = queue.next().await;
    assert_eq!(drain(&queue, Done).len(), 999);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_per_key_up_to_a_limit_and_a_success_resets_that() {
    let queue = queue();
    queue.add(&1, High);
    let mut job = queue.next().await;
    for (outcome, seconds) in
        [(Failed, 1), (Failed, 2), (Failed, 4), (Failed, 8), (Failed, 8), (After(SECOND), 1), (Failed, 1)]
    {
        let start = Instant::now();
        job.finish(outcome);
        job = queue.next().await;
        let expected = SECOND * seconds;
        assert!((expected * 3 / 4..=expected + SECOND / 100).contains(&start.elapsed()), "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn keys_that_fail_together_come_back_apart() {
    let queue = queue();
    (0..100).for_each(|key| queue.add(&key, High));
    drain(&queue, Failed);
    let mut times = HashSet::new();
    for _ in 0..100 {
        queue.next().await.finish(Done);
        times.insert(Instant::now());
    }
    assert!(times.len() > 30, "{} distinct times", times.len());
}

#[tokio::test(start_paused = true)]
async fn retries_of_all_topics_share_one_limit_and_events_are_not_limited() {
    let bus = Arc::new(Bus::new(BACKOFF, RetryLimit::new(2, 10)));
    bus.set_open(true);
    for topic in Topic::ALL {
        let bus = bus.clone();
        tokio::spawn(async move { bus.queue(topic).run_timers().await });
    }
    let drain_all = |outcome| Topic::ALL.map(|topic| drain(bus.queue(topic), outcome).len()).iter().sum::<usize>();
    (0..50).for_each(|key| bus.publish(&Topic::ALL, &key, High));
    assert_eq!(drain_all(Failed), 200);
    sleep(SECOND * 11).await;
    assert_eq!(drain_all(Done), 10 + 2 * 10);
    (0..50).for_each(|key| bus.publish(&Topic::ALL, &key, High));
    assert_eq!(drain_all(Done), 200);
}

#[tokio::test(start_paused = true)]
async fn an_event_skips_the_backoff_and_the_retry_does_not_run_as_well() {
    let queue = queue();
    queue.add(&1, High);
    drain(&queue, Failed);
    queue.add(&1, High);
    assert_eq!(drain(&queue, Done), [1]);
    assert!(timeout(SECOND * 60, queue.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_resync_can_neither_starve_events_nor_be_starved() {
    let queue = queue();
    (1000..2000).for_each(|key| queue.add(&key, Low));
    (0..700).for_each(|key| queue.add(&key, High));
    let order = drain(&queue, Done);
    assert_eq!(order[0], 0);
    assert_eq!(order[..800].iter().filter(|key| **key >= 1000).count(), 100);
}

#[tokio::test(start_paused = true)]
async fn an_event_moves_a_resynced_key_ahead_and_it_runs_once() {
    let queue = queue();
    (0..4).for_each(|key| queue.add(&key, Low));
    queue.add(&3, High);
    assert_eq!(drain(&queue, Done), [3, 0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_or_an_abandoned_job_runs_again_at_once() {
    let queue = queue();
    queue.add(&1, High);
    queue.next().await.finish(Again);
    drop(queue.next().now_or_never().unwrap());
    assert_eq!(drain(&queue, Done), [1]);
}

#[tokio::test(start_paused = true)]
async fn delayed_adds_coalesce_without_putting_the_run_off() {
    let (queue, start) = (queue(), Instant::now());
    queue.add_after(&1, SECOND * 2);
    sleep(SECOND).await;
    queue.add_after(&1, SECOND * 2);
    queue.next().await.finish(Done);
    assert_eq!(start.elapsed(), SECOND * 2);
    assert!(queue.states.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_time_of_the_first_event_is_kept_across_failures() {
    let (queue, start) = (queue(), Instant::now());
    queue.add(&1, High);
    drain(&queue, Failed);
    assert_eq!(queue.next().await.since, Some(start));
}

#[tokio::test(start_paused = true)]
async fn a_closed_bus_holds_nothing() {
    let bus = Bus::new(BACKOFF, RetryLimit::new(1, 1));
    bus.publish(&Topic::ALL, &1, High);
    assert_eq!(bus.queue(Topic::Vcl).depth(), 0);
}

#[derive(Clone, Debug)]
enum Step {
    Event(u32, Option<Priority>),
    Start,
    Finish(usize, Outcome),
    Wait(u32),
}

fn step() -> impl Strategy<Value = Step> {
    let outcomes = [Done, Failed, Again, After(SECOND)];
    prop_oneof![
        (0..6_u32, 0..3_usize).prop_map(|(key, how)| Step::Event(key, [Some(High), Some(Low), None][how])),
        Just(Step::Start),
        (0..8_usize, 0..4_usize).prop_map(move |(which, how)| Step::Finish(which, outcomes[how])),
        (0..3000_u32).prop_map(Step::Wait),
    ]
}

/// Each key's events are numbered. A run covers those before its start, and only if it succeeds.
async fn play(steps: Vec<Step>) {
    let queue = queue_with(RetryLimit::new(2, 2));
    let (mut sent, mut covered) = (HashMap::<u32, u32>::new(), HashMap::new());
    let mut running: Vec<(Job<'_, u32>, u32)> = Vec::new();
    for step in steps {
        match step {
            Step::Event(key, priority) => {
                *sent.entry(key).or_default() += 1;
                priority.map_or_else(|| queue.add_after(&key, SECOND), |priority| queue.add(&key, priority));
            }
            Step::Start => {
                let Some(job) = queue.next().now_or_never() else { continue };
                assert!(running.iter().all(|(other, _)| other.key != job.key), "{} runs twice", job.key);
                let seen = sent[&job.key];
                running.push((job, seen));
            }
            Step::Finish(which, outcome) if !running.is_empty() => {
                let (job, seen) = running.swap_remove(which % running.len());
                covered.extend(matches!(outcome, Done | After(_)).then_some((job.key, seen)));
                job.finish(outcome);
            }
            Step::Finish(..) => {}
            Step::Wait(millis) => sleep(SECOND * millis / 1000).await,
        }
    }
    running.clear();
    while let Ok(job) = timeout(SECOND * 3600, queue.next()).await {
        covered.insert(job.key, sent[&job.key]);
        job.finish(Done);
    }
    assert_eq!(covered, sent);
    assert!(queue.states.is_empty());
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn no_event_is_lost_and_no_key_runs_twice_at_once(steps in prop::collection::vec(step(), 0..150)) {
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(play(steps));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_same_holds_across_threads() {
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
    const EVENTS: u32 = 5000;
    let queue = queue();
    let keys: Arc<[(AtomicU32, AtomicU32, AtomicBool); 8]> = Arc::default();
    for _ in 0..4 {
        let (queue, keys) = (queue.clone(), keys.clone());
        tokio::spawn(async move {
            loop {
                let job = queue.next().await;
                let (sent, covered, busy) = &keys[job.key as usize];
                if busy.swap(true, SeqCst) {
                    return covered.store(u32::MAX, SeqCst);
                }
                covered.fetch_max(sent.load(SeqCst), SeqCst);
                tokio::task::yield_now().await;
                busy.store(false, SeqCst);
                job.finish(Done);
            }
        });
    }
    std::thread::scope(|scope| {
        let produce = || {
            for key in (0..EVENTS * 8).map(|event| event % 8) {
                keys[key as usize].0.fetch_add(1, SeqCst);
                queue.add(&key, if fastrand::bool() { High } else { Low });
            }
        };
        scope.spawn(produce);
        scope.spawn(produce);
    });
    let idle = async {
        while !queue.states.is_empty() {
            sleep(SECOND / 100).await;
        }
    };
    timeout(SECOND * 30, idle).await.unwrap();
    assert!(keys.iter().all(|(_, covered, _)| covered.load(SeqCst) == EVENTS * 2));
}
