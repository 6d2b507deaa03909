//! The operator's parts, each alone. Run them with `make bench-parts`.

#[allow(dead_code)]
#[macro_use]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

// The vmod is a library for varnishd, and cannot be linked from here.
#[allow(dead_code)]
#[path = "../../vmod/src/fence.rs"]
mod fence;
#[allow(dead_code)]
#[path = "../../vmod/src/lineup.rs"]
mod lineup;
#[allow(dead_code)]
#[path = "../../vmod/src/load.rs"]
mod load;
#[allow(dead_code)]
#[path = "../../vmod/src/policy.rs"]
mod policy;
#[allow(dead_code)]
#[path = "../../vmod/src/roster.rs"]
mod roster;
use varnish_operator::api::feed;

mod operator;
mod pod;
mod queue;

criterion::criterion_group!(parts, queue::throughput, operator::one_cluster, pod::templates, pod::picks);
criterion::criterion_main!(parts);
