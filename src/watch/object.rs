//! Any Kubernetes object, parsed only as far as all kinds agree. A body that does not fit its type therefore
//! fails that object's projection, and not the list that it came in.

use crate::api::{Key, Labels};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

pub type Raw = Option<Box<RawValue>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Object {
    pub metadata: Metadata,
    pub spec: Raw,
    pub status: Raw,
    pub data: Raw,
    pub immutable: Option<bool>,
    pub rules: Raw,
    pub role_ref: Raw,
    pub subjects: Raw,
    pub endpoints: Raw,
    pub ports: Raw,
    pub webhooks: Raw,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub managed_fields: Vec<Manager>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manager {
    pub manager: String,
    pub operation: String,
    pub subresource: String,
}

impl Object {
    pub fn of(value: &serde_json::Value) -> serde_json::Result<Self> {
        serde_json::from_str(&value.to_string())
    }

    pub fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.name)
    }

    /// The resourceVersion, which grows with every write to a kind.
    pub fn version(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or(0)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.get(name).map(String::as_str)
    }

    /// The UID of the cluster that this belongs to: its controller's, or with no controller its label's.
    pub fn owner_uid(&self) -> Option<&str> {
        let controller = self.metadata.owner_references.iter().find(|owner| owner.controller);
        controller.map(|owner| &*owner.uid).or_else(|| self.label(crate::api::names::UID))
    }
}

/// For parts whose schema the API server enforces.
pub fn parse_or_default<T: DeserializeOwned + Default>(raw: &Raw) -> T {
    raw.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}
