//! The little that we keep of a pod. Any pod may become a backend, so there is one for each.

use super::{Key, Labels, names};
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub labels: PodLabels,
    pub ip: Option<IpAddr>,
    pub node: Box<str>,
    pub named_ports: Box<[(Box<str>, u16)]>,
    /// Unix time.
    pub created: i64,
    /// From the annotation [`names::WEIGHT`].
    pub weight: u16,
    pub ready: bool,
    /// Terminating or finished.
    pub leaving: bool,
    pub cache: Option<Box<CachePod>>,
}

/// What we also keep of a cache pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CachePod {
    pub uid: String,
    /// It has the Go operator's sidecars.
    pub legacy: bool,
    pub image: String,
    /// When its readiness last changed, in Unix time.
    pub readiness_since: i64,
    /// Only those that tell which VCL it runs.
    pub annotations: Labels,
    /// Why Kubernetes cannot run it.
    pub obstacle: Option<String>,
}

/// `key=value,key=value`, in one allocation. Kubernetes allows neither separator in a label.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodLabels(Box<str>);

impl PodLabels {
    pub fn new(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| [key, "=", value].concat()).collect::<Vec<_>>().join(",").into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn to_map(&self) -> Labels {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    pub fn matches(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Pod {
    /// The cluster whose cache pod this is.
    pub fn owner(&self) -> Option<Key> {
        self.cache.as_ref().and(self.labels.get(names::OWNER)).map(|name| self.key.sibling(name))
    }

    pub fn is_legacy(&self) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.legacy)
    }

    /// A ready pod on node `a`, with the port `http`.
    #[cfg(test)]
    pub fn example(namespace: &str, name: &str, ip: &str) -> Self {
        Self {
            key: Key::new(namespace, name),
            labels: PodLabels("app=web".into()),
            ip: ip.parse().ok(),
            node: "a".into(),
            named_ports: Box::new([("http".into(), 8080)]),
            created: 0,
            weight: 1,
            ready: true,
            leaving: false,
            cache: None,
        }
    }
}
