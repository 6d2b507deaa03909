//! What we keep of an object that has a cluster's labels: enough to tell whether it needs a write.

use super::{
    Object,
    object::{OwnerReference, Raw, parse_or_default},
    packed::Packed,
    projections::term,
    store::{Projection, Term},
};
use crate::api::{
    Key, Kind, Labels,
    names::{self, component},
};
use internment::ArcIntern;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::OnceLock;

/// There are about 15 of these to a cluster, so each byte counts, and what they have in common is kept once.
pub struct Owned {
    pub kind: Kind,
    pub uid: Box<str>,
    pub owner: ArcIntern<Key>,
    pub owner_uid: ArcIntern<str>,
    pub component: ArcIntern<str>,
    /// It is in another namespace than its cluster, so Kubernetes will not collect it.
    pub is_abroad: bool,
    pub terminating: bool,
    /// Some of its fields are ours through a create or an update, and a server-side apply would leave them behind.
    pub has_unapplied_fields: bool,
    /// An autoscaler has set its replicas.
    pub autoscaled: bool,
    /// The annotation [`names::APPLIED`].
    pub applied: Box<str>,
    /// Of a StatefulSet whose controller has seen its spec: the revision of up-to-date pods.
    pub update_revision: Option<Box<str>>,
    /// Of a Secret: the keys that have a value. The values are not kept.
    pub filled_keys: Box<[String]>,
    /// The annotation [`names::REVISION`].
    pub revision: Box<str>,
    /// Of a plan: it may have a revision with Secrets.
    pub names_secrets: bool,
    /// The hash of the manifest that this version is known to satisfy.
    pub satisfies: OnceLock<u64>,
    json: Packed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Kept<'a> {
    metadata: KeptMetadata<'a>,
    spec: &'a Raw,
    data: &'a Raw,
    rules: &'a Raw,
    role_ref: &'a Raw,
    subjects: &'a Raw,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KeptMetadata<'a> {
    labels: &'a Labels,
    annotations: &'a Labels,
    owner_references: &'a [OwnerReference],
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WorkloadStatus {
    observed_generation: i64,
    update_revision: Option<Box<str>>,
}

impl Owned {
    pub fn belongs_to(&self, cluster_uid: &str) -> bool {
        *self.owner_uid == *cluster_uid
    }

    /// Its labels, annotations, owners and body.
    pub fn object(&self) -> Value {
        serde_json::from_slice(&self.json.unpack()).unwrap_or_default()
    }
}

impl Projection for Owned {
    fn project(kind: Kind, object: &Object) -> Option<Self> {
        let metadata = &object.metadata;
        // Users choose some annotations of what we own at home, and that has an owner reference.
        let is_controlled = metadata.owner_references.iter().any(|owner| owner.controller);
        let home = metadata.annotations.get(names::OWNER_NAMESPACE).filter(|_| !is_controlled);
        let owner = Key::new(home.unwrap_or(&metadata.namespace), object.label(names::OWNER)?);
        let component = object.label(names::COMPONENT).unwrap_or_default();
        let keeps_data = kind == Kind::ConfigMap && object.immutable != Some(true) && component != component::USER_VCL;
        let kept = Kept {
            metadata: KeptMetadata {
                labels: &metadata.labels,
                annotations: &metadata.annotations,
                owner_references: &metadata.owner_references,
            },
            spec: &object.spec,
            data: if keeps_data { &object.data } else { &None },
            rules: &object.rules,
            role_ref: &object.role_ref,
            subjects: &object.subjects,
        };
        let secret_data: Labels = if kind == Kind::Secret { parse_or_default(&object.data) } else { Labels::new() };
        let status: WorkloadStatus = parse_or_default(&object.status);
        let managed = |name: &str, subresource: &str| {
            metadata
                .managed_fields
                .iter()
                .any(|by| by.manager == name && by.operation == "Update" && by.subresource == subresource)
        };
        let annotation = |name: &str| metadata.annotations.get(name).map_or("", String::as_str).into();
        Some(Self {
            kind,
            uid: metadata.uid.as_str().into(),
            owner: owner.into(),
            owner_uid: object.owner_uid().unwrap_or_default().into(),
            component: component.into(),
            is_abroad: home.is_some(),
            terminating: metadata.deletion_timestamp.is_some(),
            has_unapplied_fields: managed(names::FIELD_MANAGER, ""),
            autoscaled: managed("kube-controller-manager", "scale"),
            applied: annotation(names::APPLIED),
            update_revision: status.update_revision.filter(|_| status.observed_generation == metadata.generation),
            filled_keys: secret_data.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, _)| key).collect(),
            revision: annotation(names::REVISION),
            names_secrets: component == component::PLAN
                && object.data.as_ref().is_some_and(|data| data.get().contains("secrets")),
            satisfies: OnceLock::new(),
            json: Packed::new(kind, component, &serde_json::to_vec(&kept).ok()?),
        })
    }

    fn terms(&self) -> Vec<Term> {
        [term::owner_uid(&self.owner_uid)]
            .into_iter()
            .chain(self.is_abroad.then(|| term::abroad(&self.owner)))
            .collect()
    }
}
