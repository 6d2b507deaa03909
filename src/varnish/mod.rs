//! varnishd's own interfaces: the admin protocol, and the counters.

pub mod admin;
pub mod compile;
pub mod counters;
