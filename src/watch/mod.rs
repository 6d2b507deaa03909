//! What every replica knows, leader or not.
//!
//! ```text
//! stream ── Object ──► projection ──► store and its index ── Change ──► route ──► bus
//! ```
//!
//! The reply to a write enters at `Object` too, so no reconcile acts on state older than its own last write.

mod object;
mod owned;
mod packed;
mod projections;
mod route;
mod services;
mod store;
pub mod stream;
pub mod tap;

pub use object::{Object, parse_or_default};
pub use owned::Owned;
pub use projections::{ClusterRecord, Node, Presence, pod_of};
pub use store::{Entry, Store};

use crate::{
    api::{
        Cluster, Key, Kind, LabelSelector, Labels, Pod, exchange, names,
        service::{Service, Slice},
    },
    queue::{Backoff, Bus, Priority, RetryLimit, Topic},
    telemetry::metrics::METRICS,
};
use dashmap::DashSet;
use futures::future::join_all;
use kube::Client;
use projections::term;
use route::Routed;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use store::Origin;
use stream::{Event, Target};
use tap::Tap;

/// The part of Kubernetes that one installation works on.
#[derive(Clone, Default)]
pub struct Scope {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub clusters: LabelSelector,
    /// No Role can give the right to read them.
    pub without_nodes: bool,
}

pub struct Cache {
    pub clusters: Store<ClusterRecord>,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    pub services: Store<Service>,
    slices: Store<Slice>,
    /// Everyone's ConfigMaps and Secrets, by name and version only.
    pub config_maps: Store<Presence>,
    pub secrets: Store<Presence>,
    owned: [Store<Owned>; Kind::OWNED.len()],
    pub bus: Bus<Key>,
    pub scope: Scope,
    service_monitors_served: AtomicBool,
    /// Watches of one namespace that we may not make, as after its deletion. Their stores are stale or empty.
    forbidden: DashSet<(Kind, String)>,
}

/// The running watches of a [`Cache`].
pub struct Watches {
    taps: Vec<Arc<Tap>>,
}

impl Cache {
    pub fn new(bus: Bus<Key>, scope: Scope) -> Self {
        Self {
            clusters: Store::new(Kind::VarnishCluster),
            pods: Store::new(Kind::Pod),
            nodes: Store::new(Kind::Node),
            services: Store::new(Kind::Service),
            slices: Store::new(Kind::EndpointSlice),
            config_maps: Store::new(Kind::ConfigMap),
            secrets: Store::new(Kind::Secret),
            owned: Kind::OWNED.map(Store::new),
            bus,
            scope,
            service_monitors_served: AtomicBool::new(false),
            forbidden: DashSet::new(),
        }
    }

    /// One that nothing watches for, to be filled by [`Self::load`].
    pub fn detached(service_monitors_served: bool) -> Self {
        let bus = Bus::new(Backoff { first: Duration::ZERO, longest: Duration::ZERO }, RetryLimit::new(1, 1));
        Self { service_monitors_served: service_monitors_served.into(), ..Self::new(bus, Scope::default()) }
    }

    pub fn load(&self, kind: Kind, object: &serde_json::Value) {
        if let Ok(object) = Object::of(object) {
            (kind == Kind::Service).then(|| self.services.put(&object, Origin::Reply));
            self.absorb(kind, &object.key(), Some(&object), 0);
        }
    }

    pub fn start(self: &Arc<Self>, client: &Client) -> Watches {
        let mut watches = Watches { taps: Vec::new() };
        let mut start = |taps: Vec<Arc<Tap>>| watches.taps.extend(taps);
        start(self.follow(client, |cache| &cache.clusters, |target| target.labels(&self.scope.clusters.to_string())));
        start(self.follow(client, |cache| &cache.pods, |target| target));
        if !self.scope.without_nodes {
            start(self.follow(client, |cache| &cache.nodes, Target::metadata_only));
        }
        let not_ours = format!("{} notin ({})", names::COMPONENT, services::NO_SOURCES.join(","));
        start(self.follow(client, |cache| &cache.services, |target| target.labels(&not_ours)));
        start(self.follow(client, |cache| &cache.slices, |target| target.labels(&not_ours)));
        let not_published = format!("{} notin ({})", names::COMPONENT, projections::PUBLISHED.join(","));
        start(self.follow(client, |cache| &cache.config_maps, |target| target.metadata_only().labels(&not_published)));
        start(self.follow(client, |cache| &cache.secrets, |target| target.metadata_only().labels(&not_published)));
        for at in 0..Kind::OWNED.len() {
            start(self.follow(client, move |cache| &cache.owned[at], |target| target.labels(names::OWNER)));
        }
        watches
    }

    /// Starts a watch per namespace.
    fn follow<P: Routed>(
        self: &Arc<Self>,
        client: &Client,
        store: impl Fn(&Self) -> &Store<P> + Copy + Send + Sync + 'static,
        narrow: impl Fn(Target) -> Target,
    ) -> Vec<Arc<Tap>> {
        let kind = store(self).kind;
        let namespaces = &self.scope.namespaces;
        let scopes = if kind == Kind::Node || namespaces.is_empty() { &[String::new()][..] } else { namespaces };
        let start = |scope: &String| {
            METRICS.watch_restarts.with_label_values(&[kind.plural()]);
            let (cache, client, scope, tap) = (self.clone(), client.clone(), scope.clone(), Arc::new(Tap::default()));
            let (target, task_tap) = (narrow(Target::new(kind, &scope)), tap.clone());
            tokio::spawn(async move {
                let mut unlisted = Default::default();
                stream::follow(client, target, task_tap, |event| {
                    cache.feed(store(&cache), &scope, &mut unlisted, event)
                })
                .await;
            });
            tap
        };
        scopes.iter().map(start).collect()
    }

    fn feed<P: Routed>(&self, store: &Store<P>, scope: &str, unlisted: &mut store::Unlisted, event: Event) {
        let route = |change: Option<_>, priority| {
            change.filter(|_| self.bus.is_open()).inspect(|change| P::route(self, store.kind, change, priority))
        };
        match event {
            Event::Changed(object) => _ = route(store.put(&object, Origin::Watch(scope)), Priority::High),
            Event::Deleted(object) => {
                _ = route(store.remove(&object.key(), object.version(), Origin::Watch(scope)), Priority::High)
            }
            Event::Failed => METRICS.watch_restarts.with_label_values(&[store.kind.plural()]).inc(),
            Event::Forbidden => _ = self.forbidden.insert((store.kind, scope.to_owned())),
            Event::Listing => *unlisted = store.begin_list(scope),
            Event::Listed(object) => {
                _ = route(store.put(&object, Origin::List(unlisted.remove(&object.key()))), Priority::Low)
            }
            // A list says nothing of what was deleted meanwhile.
            Event::ListDone | Event::NotServed => {
                for (key, version) in std::mem::take(unlisted) {
                    route(store.remove(&key, version, Origin::List(None)), Priority::Low);
                }
                if self.forbidden.remove(&(store.kind, scope.to_owned())).is_some() {
                    self.resync();
                }
                let served = matches!(event, Event::ListDone);
                if store.kind == Kind::ServiceMonitor
                    && self.service_monitors_served.swap(served, Ordering::SeqCst) != served
                {
                    self.resync();
                }
            }
        }
    }

    /// Takes in the reply to a request of ours about `key`: the object, or none if the version `seen` is gone.
    pub fn absorb(&self, kind: Kind, key: &Key, object: Option<&Object>, seen: u64) {
        fn into<P: Routed>(cache: &Cache, store: &Store<P>, kind: Kind, key: &Key, object: Option<&Object>, seen: u64) {
            let change = || {
                object.map_or_else(|| store.remove(key, seen, Origin::Reply), |object| store.put(object, Origin::Reply))
            };
            if let Some(change) = (store.kind == kind).then(change).flatten() {
                P::route(cache, kind, &change, Priority::High);
            }
        }
        // A cluster that is another installation's counts as gone, as it does for our watch.
        match object
            .filter(|object| kind == Kind::VarnishCluster && !self.scope.clusters.matches(&object.metadata.labels))
        {
            Some(foreign) => into(self, &self.clusters, kind, key, None, foreign.version()),
            None => into(self, &self.clusters, kind, key, object, seen),
        }
        into(self, &self.pods, kind, key, object, seen);
        into(self, &self.config_maps, kind, key, object, seen);
        into(self, &self.secrets, kind, key, object, seen);
        self.owned.iter().for_each(|store| into(self, store, kind, key, object, seen));
    }

    /// Queues every cluster, and those that are gone but have left objects in other namespaces.
    pub fn resync(&self) {
        for cluster in self.clusters.all() {
            self.bus.publish(&Topic::RECONCILERS, &cluster.key, Priority::Low);
        }
        for owned in self.owned.iter().flat_map(Store::all).filter(|owned| owned.is_abroad) {
            self.bus.publish(&[Topic::Cluster], &owned.owner, Priority::Low);
        }
    }

    pub fn watches_namespace(&self, namespace: &str) -> bool {
        let listed = || self.scope.namespaces.iter().any(|watched| watched == namespace);
        self.scope.namespaces.is_empty() || (listed() && self.forbidden.iter().all(|watch| watch.1 != namespace))
    }

    pub fn service_monitors_served(&self) -> bool {
        self.service_monitors_served.load(Ordering::SeqCst)
    }

    pub fn owned(&self, kind: Kind, key: &Key) -> Option<Arc<Entry<Owned>>> {
        self.owned.iter().find(|store| store.kind == kind)?.get(key)
    }

    pub fn owned_by(&self, uid: &str) -> impl Iterator<Item = Arc<Entry<Owned>>> {
        self.owned
            .iter()
            .flat_map(move |store| store.find(term::owner_uid(uid)))
            .filter(move |owned| owned.belongs_to(uid))
    }

    /// Objects in other namespaces of any cluster that has, or had, this key.
    pub fn abroad(&self, cluster: &Key) -> impl Iterator<Item = Arc<Entry<Owned>>> {
        self.owned
            .iter()
            .flat_map(|store| store.find(term::abroad(cluster)))
            .filter(|owned| owned.is_abroad && *owned.owner == *cluster)
    }

    pub fn select_pods(&self, namespace: &str, selector: &Labels) -> Vec<Arc<Entry<Pod>>> {
        let terms = selector.iter().map(|(label, value)| term::label(namespace, label, value));
        let rarest = terms.min_by_key(|term| self.pods.count(*term)).unwrap_or_else(|| term::namespace(namespace));
        let mut pods = if namespace.is_empty() { self.pods.all() } else { self.pods.find(rarest) };
        pods.retain(|pod| ["", pod.key.namespace()].contains(&namespace) && pod.labels.matches(selector));
        pods
    }

    pub fn slices_of(&self, service: &Key) -> Vec<Arc<Entry<Slice>>> {
        let mut slices = self.slices.find(term::refers_to(Kind::Service, service));
        slices.retain(|slice| slice.service == *service);
        slices
    }

    /// One of the cluster's published ConfigMaps, if it is the cluster's.
    pub fn published(&self, cluster: &Cluster, key: &Key) -> Option<(u64, serde_json::Value)> {
        let owned = self.owned(Kind::ConfigMap, key).filter(|owned| owned.belongs_to(&cluster.uid))?;
        Some((owned.version, owned.object()))
    }

    /// The document in one of them. One that does not parse counts as absent, and is written anew.
    pub fn document<T: serde::de::DeserializeOwned>(
        &self,
        cluster: &Cluster,
        name: impl Fn(&str) -> String,
    ) -> Option<T> {
        let (_, object) = self.published(cluster, &cluster.child(name))?;
        exchange::decode(object["data"][exchange::DOCUMENT].as_str()?).ok()
    }

    pub fn users_of_config_map(&self, key: &Key) -> Vec<Arc<Entry<ClusterRecord>>> {
        self.clusters.find(term::refers_to(Kind::ConfigMap, key))
    }

    /// Sorted by ordinal.
    pub fn cache_pods(&self, cluster: &Cluster) -> Vec<Arc<Entry<Pod>>> {
        let mut pods = self.select_pods(cluster.namespace(), &crate::manifests::pod_selector(cluster));
        pods.sort_by(|a, b| (a.key.name().len(), a.key.name()).cmp(&(b.key.name().len(), b.key.name())));
        pods
    }
}

impl Watches {
    /// The watches that have not finished their first list.
    pub fn unsynced(&self) -> usize {
        self.taps.iter().filter(|tap| !tap.is_synced()).count()
    }

    pub async fn synced(&self) {
        join_all(self.taps.iter().map(|tap| tap.synced())).await;
    }

    /// Returns once every watch has proved, since this call, that it is alive and has missed nothing.
    /// From now on they use `client`.
    pub async fn catch_up(&self, client: &Client) {
        let mut all = std::pin::pin!(join_all(self.taps.iter().map(|tap| tap.catch_up(client.clone()))));
        while tokio::time::timeout(Duration::from_secs(10), &mut all).await.is_err() {
            tracing::warn!("leading, but not writing until every watch is current");
        }
    }
}
