//! The agent's own metrics.

use crate::telemetry::metrics::register;
use prometheus::{IntCounter, IntCounterVec, IntGauge, opts};
use std::sync::LazyLock;

pub static REJECTED: LazyLock<IntGauge> = LazyLock::new(|| {
    register(IntGauge::new("varnish_vcl_compilation_error", "1 while the VCL that this pod should run does not load."))
});
pub static RESULTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(
        opts!("varnish_invalidations_total", "Requests to this pod's invalidation port."),
        &["result"],
    ))
});
pub static FLUSHES: LazyLock<IntCounter> = LazyLock::new(|| {
    register(IntCounter::new(
        "varnish_invalidation_flushes_total",
        "Times that this pod was too far behind and emptied its cache.",
    ))
});

/// With zeros, so that the first of each is an increase.
pub fn register_metrics() {
    REJECTED.set(0);
    for result in ["done", "partial", "refused", "busy", "failed", "denied", "unsupported"] {
        RESULTS.with_label_values(&[result]);
    }
    LazyLock::force(&FLUSHES);
}
