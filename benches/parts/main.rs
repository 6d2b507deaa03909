//! The operator's parts, each alone. Run them with `make bench-parts`.

#[allow(dead_code)]
#[macro_use]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

// The vmod is a library for varnishd, and cannot be linked from here.
#[allow(dead_code, unused_imports)]
#[path = "../../vmod/src/members.rs"]
mod members;
#[allow(dead_code, unused_imports)]
#[path = "../../vmod/src/ring.rs"]
mod ring;

#[cfg(test)]
#[allow(dead_code)]
#[path = "../../src/seeded.rs"]
mod seeded;

mod operator;
mod pod;
mod queue;

criterion::criterion_group!(parts, queue::throughput, operator::one_cluster, pod::templates, pod::picks);
criterion::criterion_main!(parts);
