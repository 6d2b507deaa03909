//! Runs Varnish Cache on Kubernetes.
//!
//! ```text
//!   API server ── watch ──► stores and indexes                   every replica
//!                                 │ changes, routed to cluster keys
//!                           queue: one per topic
//!                    ┌────────────┼────────────┐
//!                 cluster        vcl        backends             reconcile: a pool of workers each
//!                    └────────────┼────────────┘
//!                           write, with a leader's Term          the leader only
//!                                 │
//!   API server ◄── StatefulSet, Services, …, published VCL and backends, status
//!        │ watch, by name
//!      agent ──► varnishd: the admin CLI for VCL, our vmod for backends
//!        └── reports what it runs ──► API server ──► vcl ──► status
//! ```
//!
//! Dependencies point one way: `cli` → `operator`, `webhook`, `reconcile` and `agent` → the pure modules (`manifests`,
//! `vcl`, `backends`) → `api`.

pub mod agent;
pub mod api;
pub mod backends;
pub mod cli;
pub mod leader;
pub mod manifests;
pub mod operator;
pub mod queue;
pub mod reconcile;
pub mod telemetry;
pub mod varnish;
pub mod vcl;
pub mod watch;
pub mod webhook;
pub mod write;

#[cfg(test)]
mod seeded;
#[cfg(test)]
use seeded::seeded;
