//! The projections of one kind, by key and by index term. An older version never replaces a newer one.

use super::Object;
use crate::api::{Key, Kind};
use dashmap::{DashMap, mapref::entry::Entry as Slot};
use std::{
    collections::{HashMap, HashSet},
    ops::Deref,
    sync::Arc,
};

/// A hash of something to look objects up by. Terms can collide, so callers check what they find.
pub type Term = u64;
/// What the store held when a list began, less what the list has brought so far.
pub type Unlisted = HashMap<Key, u64>;

/// What we keep of an object.
pub trait Projection: Sized + Send + Sync + 'static {
    /// None for an object that the store's watch does not select.
    fn project(kind: Kind, object: &Object) -> Option<Self>;

    fn terms(&self) -> Vec<Term> {
        Vec::new()
    }
}

#[derive(Debug)]
pub struct Entry<P> {
    pub key: Key,
    pub version: u64,
    pub value: P,
}

impl<P> Deref for Entry<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.value
    }
}

pub struct Change<P> {
    pub old: Option<Arc<Entry<P>>>,
    pub new: Option<Arc<Entry<P>>>,
}

impl<P> Change<P> {
    pub fn both(&self) -> impl Iterator<Item = &Arc<Entry<P>>> {
        self.old.iter().chain(&self.new)
    }
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The watch of this namespace, or of all if it is empty.
    Watch(&'a str),
    /// With the version that we held when the list began.
    List(Option<u64>),
    Reply,
}

pub struct Store<P> {
    pub kind: Kind,
    /// Lock order: a shard of this, then `index` or `watched_to`.
    entries: DashMap<Key, Arc<Entry<P>>>,
    index: DashMap<Term, HashSet<Key>>,
    /// The newest version that each watch has delivered.
    watched_to: DashMap<String, u64>,
}

impl<P: Projection> Store<P> {
    pub fn new(kind: Kind) -> Self {
        Self { kind, entries: DashMap::new(), index: DashMap::new(), watched_to: DashMap::new() }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry<P>>> {
        self.entries.get(key).map(|entry| entry.clone())
    }

    pub fn all(&self) -> Vec<Arc<Entry<P>>> {
        self.entries.iter().map(|entry| entry.clone()).collect()
    }

    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn find(&self, term: Term) -> Vec<Arc<Entry<P>>> {
        let keys: Vec<_> = self.index.get(&term).map(|keys| keys.iter().cloned().collect()).unwrap_or_default();
        keys.iter().filter_map(|key| self.get(key)).collect()
    }

    pub(super) fn count(&self, term: Term) -> usize {
        self.index.get(&term).map_or(0, |keys| keys.len())
    }

    /// The store stays whole during a list: readers see the old state or the new, never a part.
    pub(super) fn begin_list(&self, scope: &str) -> Unlisted {
        self.watched_to.insert(scope.to_owned(), 0);
        let in_scope = self.entries.iter().filter(|entry| scope.is_empty() || entry.key().namespace() == scope);
        in_scope.map(|entry| (entry.key().clone(), entry.version)).collect()
    }

    pub(super) fn put(&self, object: &Object, origin: Origin<'_>) -> Option<Change<P>> {
        let (key, version) = (object.key(), object.version());
        // Most events are the echo of a reply that is here already.
        let known = self.entries.get(&key).is_some_and(|entry| entry.version == version);
        if known {
            self.admit(&key, version, origin);
            return None;
        }
        self.replace(&key, version, P::project(self.kind, object), origin)
    }

    /// Removes `key`, unless we hold something newer than `version`.
    pub(super) fn remove(&self, key: &Key, version: u64, origin: Origin<'_>) -> Option<Change<P>> {
        self.replace(key, version, None, origin)
    }

    /// A reply that the watch has overtaken must not bring back what the watch has since deleted.
    fn admit(&self, key: &Key, version: u64, origin: Origin<'_>) -> bool {
        match origin {
            Origin::Watch(scope) => self.watched_to.get_mut(scope).into_iter().for_each(|mut to| *to = version),
            Origin::List(_) => {}
            Origin::Reply => {
                return [key.namespace(), ""]
                    .iter()
                    .all(|scope| self.watched_to.get(*scope).is_none_or(|to| *to < version));
            }
        }
        true
    }

    fn replace(&self, key: &Key, version: u64, value: Option<P>, origin: Origin<'_>) -> Option<Change<P>> {
        let slot = self.entries.entry(key.clone());
        let old = if let Slot::Occupied(slot) = &slot { Some(slot.get().clone()) } else { None };
        let admitted = self.admit(key, version, origin) || value.is_none();
        // A list is the truth about what has not changed since it began, even after etcd was restored to the past.
        let outranked = old.as_ref().is_some_and(|old| {
            let newer = old.version > version || (old.version == version && value.is_some());
            newer && !matches!(origin, Origin::List(Some(held)) if held == old.version)
        });
        if !admitted || outranked || (old.is_none() && value.is_none()) {
            return None;
        }
        // The map's own key, so that map, entry and index share one allocation.
        let key = slot.key().clone();
        let new = value.map(|value| Arc::new(Entry { key: key.clone(), version, value }));
        self.reindex(&key, old.as_deref(), new.as_deref());
        match (slot, &new) {
            (slot, Some(new)) => _ = slot.insert(new.clone()),
            (Slot::Occupied(slot), None) => _ = slot.remove(),
            (Slot::Vacant(_), None) => {}
        }
        Some(Change { old, new })
    }

    fn reindex(&self, key: &Key, old: Option<&Entry<P>>, new: Option<&Entry<P>>) {
        let [old, new] = [old, new].map(|entry| entry.map(|entry| entry.terms()).unwrap_or_default());
        for term in new.iter().filter(|term| !old.contains(term)) {
            self.index.entry(*term).or_default().insert(key.clone());
        }
        for term in old.iter().filter(|term| !new.contains(term)) {
            self.index.remove_if_mut(term, |_, keys| keys.remove(key) && keys.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Indexed by its generation.
    struct Thing(i64);

    impl Projection for Thing {
        fn project(_: Kind, object: &Object) -> Option<Self> {
            Some(Self(object.metadata.generation))
        }

        fn terms(&self) -> Vec<Term> {
            vec![self.0 as Term]
        }
    }

    const WATCH: Origin<'_> = Origin::Watch("");

    fn thing(version: u64) -> Object {
        let mut object = Object::default();
        object.metadata.name = "a".into();
        (object.metadata.resource_version, object.metadata.generation) = (version.to_string(), version as i64);
        object
    }

    fn store() -> (Store<Thing>, Key) {
        let store = Store::new(Kind::Pod);
        store.begin_list("");
        (store, thing(0).key())
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write_and_its_echo_is_no_change() {
        let (store, key) = store();
        assert!(store.put(&thing(5), Origin::Reply).is_some());
        assert!(store.put(&thing(3), WATCH).is_none() && store.remove(&key, 4, WATCH).is_none());
        assert!(store.put(&thing(5), WATCH).is_none());
        assert_eq!(store.get(&key).unwrap().version, 5);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let (store, key) = store();
        store.put(&thing(5), WATCH);
        store.remove(&key, 6, WATCH);
        assert!(store.put(&thing(5), Origin::Reply).is_none() && store.get(&key).is_none());
    }

    #[test]
    fn a_list_may_go_back_in_time_but_not_behind_a_write_made_meanwhile() {
        let (store, key) = store();
        store.put(&thing(9), WATCH);
        let held = store.begin_list("").remove(&key);
        assert!(store.put(&thing(2), Origin::List(held)).is_some());
        let held = store.begin_list("").remove(&key);
        store.put(&thing(4), Origin::Reply);
        assert!(store.put(&thing(3), Origin::List(held)).is_none());
        assert!(store.remove(&key, 2, Origin::List(None)).is_none());
    }

    #[test]
    fn the_index_follows_changes_and_ends_empty() {
        let (store, key) = store();
        store.put(&thing(1), WATCH);
        store.put(&thing(2), WATCH);
        assert_eq!((store.find(1).len(), store.find(2).len()), (0, 1));
        store.remove(&key, 3, WATCH);
        assert!(store.index.is_empty());
    }
}
