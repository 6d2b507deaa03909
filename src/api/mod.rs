//! The `VarnishCluster` API, the names of what a cluster owns, and the formats that operator and pods exchange.
//! No I/O.

pub mod advice;
pub mod crd;
mod embedded;
pub mod exchange;
pub mod feed;
pub mod group;
mod key;
mod kind;
pub mod names;
mod pod;
mod quantity;
pub mod schema;
mod selector;
pub mod service;
pub mod serving;
pub mod spec;
pub mod status;
pub mod vcl;

pub use key::Key;
pub use kind::Kind;
pub use pod::{CachePod, Pod, PodLabels};
pub use quantity::quantity;
pub use selector::LabelSelector;

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

/// A `VarnishCluster` that parsed, with the metadata that decides what it owns.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub key: Key,
    pub uid: String,
    pub labels: Labels,
    /// The value of the annotation [`names::RESTART`].
    pub restart: Option<String>,
    /// What its annotations ask of the rollout.
    pub requests: Vec<(vcl::Request, exchange::RevisionId)>,
    pub spec: spec::Spec,
}

impl Cluster {
    pub fn name(&self) -> &str {
        self.key.name()
    }

    pub fn namespace(&self) -> &str {
        self.key.namespace()
    }

    /// The key of one of its objects in its own namespace.
    pub fn child(&self, name: impl Fn(&str) -> String) -> Key {
        self.key.sibling(&name(self.name()))
    }

    /// The names of the Secrets that its agents read: for templates, and certificates.
    pub fn read_secrets(&self) -> impl Iterator<Item = &String> {
        let certificates = self.spec.listeners.iter().flat_map(|listener| &listener.secret_names);
        self.spec.vcl.iter().flat_map(|vcl| vcl.inputs.secrets.values()).chain(certificates)
    }

    /// Of the pods that may invalidate though they are no backends.
    pub fn caller_selectors(&self) -> impl Iterator<Item = &Labels> {
        self.spec.invalidation.allow_from.iter().filter_map(|caller| caller.selector.as_ref())
    }

    /// With their names, `default` first.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &group::Backend)> {
        let named = self.spec.backends.iter().map(|group| (&*group.name, &group.backend));
        [(exchange::DEFAULT_GROUP, &self.spec.backend)].into_iter().chain(named)
    }

    /// `shop/cache`, with `spec` laid over the smallest valid one.
    #[cfg(test)]
    pub fn example(spec: serde_json::Value) -> Self {
        let mut whole =
            serde_json::json!({"backend": {"selector": {"app": "web"}, "port": 8080}, "service": {"port": 80}});
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let spec = serde_json::from_value(whole).unwrap();
        let (labels, restart, requests) = Default::default();
        Self { key: Key::new("shop", "cache"), uid: "0123456789".into(), labels, restart, requests, spec }
    }
}

/// A short content hash. Hashes are stored in the API, so this must never change.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    hex::encode(&context.finish().as_ref()[..8])
}

/// At most `most` bytes of `text`, with a mark where it was cut.
pub fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(most - 3)]) }
}
