//! The agent and the vmod against the varnishd that `VARNISHD` names, with no Kubernetes.

mod builtin;
mod groups;
mod guard;
mod invalidation;
mod lifecycle;
mod live;
mod loading;
mod metrics;
mod origin;
mod pod;
mod secrets;
mod sharding;
mod soak;
mod templates;
