//! The worker pools: a key from the queue, one reconcile, and its outcome back to the queue.

use super::{Context, Findings, RECHECK, backends, cluster, status, vcl};
use crate::{
    api::{
        Key,
        status::{BACKENDS_READY, PODS_UP_TO_DATE, Problem, READY, VCL_READY, Verdict},
    },
    leader::Term,
    manifests::pod::Platform,
    queue::{Job, Outcome, Topic},
    telemetry::metrics::METRICS,
    watch::Cache,
    write::{self, Error, Writer},
};
use futures::FutureExt;
use kube::Client;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};
use tracing::Instrument;

const TIMEOUT: Duration = Duration::from_secs(30);
/// After this many failures in a row, the error goes into the cluster's status.
const FAILURES_TO_REPORT: u32 = 3;

#[derive(Clone)]
pub struct Settings {
    /// In the order of [`Topic::ALL`].
    pub workers: [usize; 4],
    pub most_requests: usize,
    pub platform: Platform,
}

impl Context {
    pub fn new(term: Term, client: Client, cache: Arc<Cache>, settings: &Settings) -> Self {
        let writer = Writer::new(term, client, cache.clone(), settings.most_requests);
        Self { cache, writer, platform: settings.platform.clone(), board: Arc::default() }
    }
}

/// Works until `stop`. When it returns, no worker runs any more.
pub async fn lead(term: Term, client: Client, cache: Arc<Cache>, settings: &Settings, stop: impl Future<Output = ()>) {
    let shared = Context::new(term, client, cache.clone(), settings);
    cache.bus.set_open(true);
    cache.resync();
    let mut tasks = JoinSet::new();
    for (topic, workers) in Topic::ALL.into_iter().zip(settings.workers) {
        // A writer per pool, so that a wave of new clusters cannot hold a backend change up.
        let context = Arc::new(Context {
            cache: cache.clone(),
            writer: shared.writer.sibling(settings.most_requests),
            platform: shared.platform.clone(),
            board: shared.board.clone(),
        });
        let cache = cache.clone();
        tasks.spawn(async move { cache.bus.queue(topic).run_timers().await });
        (0..workers).for_each(|_| _ = tasks.spawn(work(context.clone(), topic)));
    }
    stop.await;
    cache.bus.set_open(false);
    tasks.shutdown().await;
}

async fn work(context: Arc<Context>, topic: Topic) {
    let metrics = METRICS.for_reconciler(topic.name());
    loop {
        let job = context.cache.bus.queue(topic).next().await;
        let started = Instant::now();
        metrics.queue_wait.observe((started - job.queued_at).as_secs_f64());
        let span = tracing::info_span!("reconcile", reconciler = topic.name(), cluster = %job.key);
        let (outcome, label) = run(&context, topic, &job).instrument(span).await;
        metrics.duration.observe(started.elapsed().as_secs_f64());
        METRICS.reconciles.with_label_values(&[topic.name(), label]).inc();
        match (outcome, job.since) {
            (Outcome::Failed, _) => metrics.retries.inc(),
            (Outcome::Done | Outcome::After(_), Some(since)) => {
                metrics.event_to_done.observe(since.elapsed().as_secs_f64())
            }
            _ => {}
        }
        job.finish(outcome);
        // A reconcile with nothing to do never waits, and a long line of them would starve the watches.
        tokio::task::yield_now().await;
    }
}

/// Returns the outcome, and its label in the metrics.
async fn run(context: &Context, topic: Topic, job: &Job<'_, Key>) -> (Outcome, &'static str) {
    let (error, label) = match contained(reconcile(context, topic, &job.key)).await {
        Ok(Ok(recheck)) => {
            tracing::debug!("reconciled");
            return (recheck.map_or(Outcome::Done, Outcome::After), "success");
        }
        Ok(Err(Error::Conflict)) => return (Outcome::Again, "conflict"),
        Ok(Err(Error::Deposed)) => return (Outcome::Failed, "deposed"),
        Ok(Err(error)) => (error.to_string(), "error"),
        Err(label) => (format!("the reconcile ended in a {label}"), label),
    };
    tracing::warn!(error, failures = job.failures + 1, "reconcile failed");
    if let Some(record) = context.cache.clusters.get(&job.key).filter(|_| topic != Topic::Status) {
        let problem = (job.failures + 1 >= FAILURES_TO_REPORT).then(|| Problem::new("ReconcileError", error));
        context.board.post_failure(&context.cache.bus, &record, topic, problem);
    }
    (Outcome::Failed, label)
}

/// A hang or a panic fails one key, and costs no worker.
async fn contained<T>(reconcile: impl Future<Output = T>) -> Result<T, &'static str> {
    timeout(TIMEOUT, AssertUnwindSafe(reconcile).catch_unwind()).await.map_err(|_| "timeout")?.map_err(|_| "panic")
}

/// Returns when to look again, if no event comes first.
pub async fn reconcile(context: &Context, topic: Topic, key: &Key) -> write::Result<Option<Duration>> {
    if !context.cache.watches_namespace(key.namespace()) {
        return Ok(None);
    }
    let record = context.cache.clusters.get(key);
    let Some(record) = record.as_deref().filter(|record| !record.deleting) else {
        context.board.forget(key);
        if topic == Topic::Cluster {
            cluster::clean_up(context, key, record.as_deref()).await?;
        }
        return Ok(None);
    };
    let (result, conditions): (_, &[_]) = match (topic, &record.parsed) {
        (Topic::Status, _) => return status::reconcile(context, record).await,
        (Topic::Cluster, Ok(cluster)) => (cluster::reconcile(context, record, cluster).await, &[READY]),
        (Topic::Vcl, Ok(cluster)) => (vcl::reconcile(context, record, cluster).await, &[VCL_READY]),
        (Topic::Backends, Ok(cluster)) => (backends::reconcile(context, cluster).await, &[BACKENDS_READY]),
        (Topic::Cluster, Err(cause)) => {
            let problem = Problem::new("InvalidSpec", format!("{cause}; nothing is updated until this is mended"));
            (Ok(failed(&[READY, VCL_READY, BACKENDS_READY, PODS_UP_TO_DATE], &problem)), &[])
        }
        (_, Err(_)) => (Ok(Findings::default()), &[]),
    };
    let findings = match result {
        Err(Error::Refused(problem)) => Findings { recheck: Some(RECHECK), ..failed(conditions, &problem) },
        other => other?,
    };
    let recheck = findings.recheck;
    context.board.post(&context.cache.bus, record, topic, findings);
    Ok(recheck)
}

fn failed(conditions: &[&'static str], problem: &Problem) -> Findings {
    Findings {
        conditions: conditions.iter().map(|name| (*name, Verdict::Failed(problem.clone()))).collect(),
        ..Findings::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reconcile_that_hangs_or_panics_fails_and_the_worker_goes_on() {
        let start = Instant::now();
        assert_eq!(contained(std::future::pending::<()>()).await, Err("timeout"));
        assert_eq!(start.elapsed(), TIMEOUT);
        assert_eq!(contained(async { panic!("a bug") }).await, Err::<(), _>("panic"));
        assert_eq!(contained(async { 1 }).await, Ok(1));
    }
}
