//! Which clusters a change concerns, and which of their reconcilers.

use super::{
    Cache, ClusterRecord, Node, Owned, Presence,
    projections::term,
    store::{Change, Projection},
};
use crate::{
    api::{
        Cluster, Key, Kind, Pod,
        names::component,
        service::{Service, Slice},
    },
    queue::{Priority, Topic},
};

pub trait Routed: Projection {
    fn route(cache: &Cache, kind: Kind, change: &Change<Self>, priority: Priority);
}

impl Routed for ClusterRecord {
    fn route(cache: &Cache, _: Kind, change: &Change<Self>, priority: Priority) {
        let only_status = change.old.as_ref().zip(change.new.as_ref()).is_some_and(|(old, new)| {
            (&old.uid, old.generation, &old.finalizers, &old.parsed)
                == (&new.uid, new.generation, &new.finalizers, &new.parsed)
        });
        let topics: &[_] = if only_status { &[Topic::Status] } else { &Topic::RECONCILERS };
        change.both().take(1).for_each(|cluster| cache.bus.publish(topics, &cluster.key, priority));
    }
}

impl Routed for Pod {
    fn route(cache: &Cache, _: Kind, change: &Change<Self>, priority: Priority) {
        if is_same(change) {
            return;
        }
        if let Some(pod) = change.both().find(|pod| pod.weight != 1) {
            publish_to_services(cache, pod, priority);
        }
        for pod in change.both() {
            publish_to_selectors(cache, pod, priority);
            pod.owner().inspect(|owner| cache.bus.publish(&Topic::RECONCILERS, owner, priority));
        }
    }
}

fn is_same<P: PartialEq>(change: &Change<P>) -> bool {
    change.old.as_ref().map(|old| &old.value) == change.new.as_ref().map(|new| &new.value)
}

/// For what an EndpointSlice does not tell of a pod: its weight, and its node's labels.
fn publish_to_services(cache: &Cache, pod: &Pod, priority: Priority) {
    for cluster in cache.clusters.find(term::services_in(pod.key.namespace())) {
        cache.bus.publish(&[Topic::Backends], &cluster.key, priority);
    }
}

fn publish_to_selectors(cache: &Cache, pod: &Pod, priority: Priority) {
    let in_any_namespace =
        pod.labels.iter().map(|(label, value)| term::label("", label, value)).chain([term::namespace("")]);
    for record in pod.terms().into_iter().chain(in_any_namespace).flat_map(|term| cache.clusters.find(term)) {
        let selects = |cluster: &Cluster| {
            let groups = cluster.groups().filter_map(|(_, group)| group.selector.as_ref());
            groups.chain(cluster.caller_selectors()).any(|selector| pod.labels.matches(selector))
        };
        if record.parsed.as_ref().is_ok_and(selects) {
            cache.bus.publish(&[Topic::Backends], &record.key, priority);
        }
    }
}

impl Routed for Node {
    fn route(cache: &Cache, _: Kind, change: &Change<Self>, priority: Priority) {
        let Some(node) = change.new.as_ref().filter(|new| change.old.as_ref().is_none_or(|old| old.value != new.value))
        else {
            return;
        };
        for pod in cache.pods.find(term::node(node.key.name())) {
            publish_to_selectors(cache, &pod, priority);
            publish_to_services(cache, &pod, priority);
            pod.owner().inspect(|owner| cache.bus.publish(&[Topic::Backends], owner, priority));
        }
    }
}

impl Routed for Presence {
    fn route(cache: &Cache, kind: Kind, change: &Change<Self>, priority: Priority) {
        let topic = if kind == Kind::ConfigMap { Topic::Vcl } else { Topic::Cluster };
        change.both().take(1).for_each(|object| publish_to_users(cache, &[topic], kind, &object.key, priority));
    }
}

impl Routed for Service {
    fn route(cache: &Cache, kind: Kind, change: &Change<Self>, priority: Priority) {
        for service in change.both().take(1).filter(|_| !is_same(change)) {
            publish_to_users(cache, &[Topic::Cluster, Topic::Backends], kind, &service.key, priority);
        }
    }
}

impl Routed for Slice {
    fn route(cache: &Cache, _: Kind, change: &Change<Self>, priority: Priority) {
        for slice in change.both().filter(|_| !is_same(change)) {
            publish_to_users(cache, &[Topic::Backends], Kind::Service, &slice.service, priority);
        }
    }
}

fn publish_to_users(cache: &Cache, topics: &[Topic], kind: Kind, key: &Key, priority: Priority) {
    for cluster in cache.clusters.find(term::refers_to(kind, key)) {
        cache.bus.publish(topics, &cluster.key, priority);
    }
}

impl Routed for Owned {
    fn route(cache: &Cache, _: Kind, change: &Change<Self>, priority: Priority) {
        // Of a cluster that is gone or another installation's, only what Kubernetes will not collect concerns us.
        for owned in change.both().filter(|owned| owned.is_abroad || cache.clusters.get(&owned.owner).is_some()) {
            let topics: &[_] = match &*owned.component {
                // The pods' Role follows the Secrets of the last good revision.
                component::PLAN if owned.names_secrets => &[Topic::Vcl, Topic::Cluster],
                component::PLAN | component::REVISION => &[Topic::Vcl],
                component::REPORTS => &[Topic::Vcl, Topic::Backends],
                component::BACKENDS => &[Topic::Backends],
                component::BACKENDS_SERVICE => &[Topic::Cluster, Topic::Backends],
                _ => &[Topic::Cluster],
            };
            cache.bus.publish(topics, &owned.owner, priority);
        }
    }
}
