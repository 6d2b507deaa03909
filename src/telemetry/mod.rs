//! Metrics, their HTTP endpoints, and logs.

pub mod client;
pub mod clock;
pub mod http;
pub mod logs;
pub mod metrics;
