use crate::api::{
    Cluster,
    serving::{AccessLog, Warming},
    spec::is_default,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What agents need of the spec. It comes with the plan, so that a change restarts no pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// Of invalidations, beside PURGE and BAN.
    #[serde(skip_serializing_if = "is_default")]
    pub methods: Vec<String>,
    /// CIDRs that may invalidate.
    #[serde(skip_serializing_if = "is_default")]
    pub networks: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub warming: Option<Warming>,
    #[serde(skip_serializing_if = "is_default")]
    pub access_log: Option<AccessLog>,
    /// The names of Secrets, by listener.
    #[serde(skip_serializing_if = "is_default")]
    pub certificates: BTreeMap<String, Vec<String>>,
}

impl Settings {
    pub fn of(Cluster { spec, .. }: &Cluster) -> Self {
        let with_tls = spec.listeners.iter().filter(|listener| !listener.secret_names.is_empty());
        Self {
            methods: spec.invalidation.methods.clone(),
            networks: spec.invalidation.allow_from.iter().filter_map(|caller| caller.cidr.clone()).collect(),
            warming: spec.warming.clone(),
            access_log: spec.access_log.clone(),
            certificates: with_tls.map(|listener| (listener.name.clone(), listener.secret_names.clone())).collect(),
        }
    }
}
