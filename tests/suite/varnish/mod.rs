//! The agent and the vmod against the varnishd that `VARNISHD` names, with no Kubernetes.

mod builtin;
mod groups;
mod live;
mod loading;
mod metrics;
mod origin;
mod pod;
mod sharding;
mod soak;
mod templates;
