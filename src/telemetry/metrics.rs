//! The operator's metrics. None has a label per object, so their number does not grow with the clusters.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, TextEncoder,
    core::{Collector, Desc},
    exponential_buckets,
};
use std::sync::LazyLock;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

static DESCRIPTIONS: parking_lot::Mutex<Vec<Desc>> = parking_lot::Mutex::new(Vec::new());

pub struct Metrics {
    reconcile_duration: HistogramVec,
    queue_wait: HistogramVec,
    event_to_done: HistogramVec,
    retries: IntCounterVec,
    queue_depth: IntGaugeVec,
    pub reconciles: IntCounterVec,
    pub leader: IntGauge,
    pub terms: IntCounter,
    pub clusters: IntGauge,
    pub conditions: IntGaugeVec,
    pub api_requests: IntCounterVec,
    pub api_duration: HistogramVec,
    pub watch_restarts: IntCounterVec,
}

pub struct ReconcilerMetrics {
    pub duration: Histogram,
    pub queue_wait: Histogram,
    pub event_to_done: Histogram,
    pub retries: IntCounter,
    pub queue_depth: IntGauge,
}

/// Adds a metric to the default registry, which also has the process metrics.
pub fn register<C: Collector + Clone + 'static>(metric: prometheus::Result<C>) -> C {
    let metric = metric.expect("its name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("it is registered once");
    DESCRIPTIONS.lock().extend(metric.desc().into_iter().cloned());
    metric
}

/// Of those that were registered since the last call. The registry tells only of those with a value.
pub fn take_descriptions() -> Vec<Desc> {
    std::mem::take(&mut DESCRIPTIONS.lock())
}

/// The default registry, in Prometheus' text format.
pub fn exposition() -> String {
    static TASKS: LazyLock<IntGauge> =
        LazyLock::new(|| register(IntGauge::new("process_tasks", "Number of asynchronous tasks.")));
    TASKS.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}

impl Metrics {
    /// Also makes the series exist, so that a standby shows zeros and not gaps.
    pub fn for_reconciler(&self, name: &str) -> ReconcilerMetrics {
        ReconcilerMetrics {
            duration: self.reconcile_duration.with_label_values(&[name]),
            queue_wait: self.queue_wait.with_label_values(&[name]),
            event_to_done: self.event_to_done.with_label_values(&[name]),
            retries: self.retries.with_label_values(&[name]),
            queue_depth: self.queue_depth.with_label_values(&[name]),
        }
    }

    fn new() -> Self {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("varnish_operator");
        let counters = |name, help, labels| register(IntCounterVec::new(opts(name, help), labels));
        // 50 µs to 52 s: a reconcile with nothing to do is at one end, its timeout at the other.
        let buckets = exponential_buckets(0.000_05, 2.0, 21).expect("the bounds are positive");
        let seconds = |name, help, label| {
            register(HistogramVec::new(HistogramOpts::from(opts(name, help)).buckets(buckets.clone()), &[label]))
        };
        Self {
            reconcile_duration: seconds("reconcile_duration_seconds", "Time of one reconcile.", "reconciler"),
            queue_wait: seconds("queue_wait_seconds", "Time that a key waited for a worker.", "reconciler"),
            event_to_done: seconds(
                "event_to_done_seconds",
                "Time from an event to the end of the reconcile that covered it, retries included.",
                "reconciler",
            ),
            reconciles: counters(
                "reconciles_total",
                "Reconciles by outcome: success, conflict, error, timeout, panic or deposed.",
                &["reconciler", "outcome"],
            ),
            retries: counters("retries_total", "Failed reconciles that were put back with a backoff.", &["reconciler"]),
            queue_depth: register(IntGaugeVec::new(
                opts("queue_depth", "Keys that wait for a worker."),
                &["reconciler"],
            )),
            leader: register(IntGauge::with_opts(opts("leader", "1 while this replica leads."))),
            terms: register(IntCounter::with_opts(opts(
                "leader_terms_total",
                "Times that this replica won the Lease.",
            ))),
            clusters: register(IntGauge::with_opts(opts("clusters", "VarnishClusters that this replica sees."))),
            conditions: register(IntGaugeVec::new(
                opts("unmet_conditions", "Clusters whose condition is false, by its reason."),
                &["condition", "reason"],
            )),
            api_requests: counters(
                "api_requests_total",
                "Requests to the API server.",
                &["method", "resource", "code"],
            ),
            api_duration: seconds(
                "api_request_duration_seconds",
                "Time until the API server's reply begins.",
                "method",
            ),
            watch_restarts: counters("watch_restarts_total", "Watches that failed and started again.", &["resource"]),
        }
    }
}
