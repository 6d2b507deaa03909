use std::{fmt, sync::Arc};

/// An object's namespace and name, cheap to clone. A cluster-scoped object has an empty namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    joined: Arc<str>,
    slash: usize,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { joined: [namespace, "/", name].concat().into(), slash: namespace.len() }
    }

    pub fn namespace(&self) -> &str {
        &self.joined[..self.slash]
    }

    pub fn name(&self) -> &str {
        &self.joined[self.slash + 1..]
    }

    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.namespace(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.slash == 0 { self.name() } else { &self.joined })
    }
}
