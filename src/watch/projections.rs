//! What we keep of clusters, pods, nodes, and other people's ConfigMaps and Secrets.

use super::{
    Object,
    object::parse_or_default,
    store::{Projection, Term},
};
use crate::api::{
    CachePod, Cluster, Kind, Labels, Pod, PodLabels,
    exchange::RevisionId,
    names::{self, component},
    status::Status,
    vcl::Request,
};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

/// Our own busy objects, which no user refers to.
pub const PUBLISHED: [&str; 4] = [component::BACKENDS, component::REPORTS, component::PLAN, component::REVISION];

pub mod term {
    use super::Term;
    use crate::api::{Key, Kind};
    use std::hash::{DefaultHasher, Hash, Hasher};

    fn of(parts: impl Hash) -> Term {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        hasher.finish()
    }

    pub fn label(namespace: &str, label: &str, value: &str) -> Term {
        of((0_u8, namespace, label, value))
    }

    pub fn namespace(namespace: &str) -> Term {
        of((1_u8, namespace))
    }

    pub fn node(name: &str) -> Term {
        of((2_u8, name))
    }

    pub fn refers_to(kind: Kind, key: &Key) -> Term {
        of((3_u8, kind, key))
    }

    pub fn owner_uid(uid: &str) -> Term {
        of((4_u8, uid))
    }

    pub fn abroad(cluster: &Key) -> Term {
        of((5_u8, cluster))
    }

    pub fn services_in(namespace: &str) -> Term {
        of((6_u8, namespace))
    }
}

pub struct ClusterRecord {
    pub uid: String,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    /// Or why its spec does not parse.
    pub parsed: Result<Cluster, String>,
    pub status: Status,
}

impl ClusterRecord {
    pub fn of(object: &Object) -> Self {
        let metadata = &object.metadata;
        let mut spec = serde_json::Deserializer::from_str(object.spec.as_ref().map_or("{}", |spec| spec.get()));
        let parsed = serde_path_to_error::deserialize(&mut spec).map_err(|error| {
            let cause = error.inner().to_string();
            // The position is in JSON that the user has never seen.
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            format!("{}: {cause}", format!("spec.{}", error.path()).trim_end_matches('.'))
        });
        Self {
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.clone(),
            parsed: parsed.map(|spec| Cluster {
                key: object.key(),
                uid: metadata.uid.clone(),
                labels: metadata.labels.clone(),
                restart: metadata.annotations.get(names::RESTART).cloned(),
                requests: Request::ALL
                    .into_iter()
                    .filter_map(|it| Some((it, RevisionId(metadata.annotations.get(it.annotation())?.clone()))))
                    .collect(),
                spec,
            }),
            status: parse_or_default(&object.status),
        }
    }
}

impl Projection for ClusterRecord {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        Some(Self::of(object))
    }

    fn terms(&self) -> Vec<Term> {
        let Ok(cluster) = &self.parsed else { return Vec::new() };
        let spec = &cluster.spec;
        // A pod that matches has every label of the selector, so one of them is enough to find the cluster by.
        let callers = cluster.caller_selectors().map(|selector| (cluster.namespace(), selector));
        let selects = cluster.groups().flat_map(|(_, group)| group.pods(cluster.namespace())).chain(callers).map(
            |(namespace, selector)| match selector.first_key_value() {
                Some((label, value)) => term::label(namespace, label, value),
                None => term::namespace(namespace),
            },
        );
        let services = cluster.groups().filter_map(|(_, group)| group.service_key(cluster.namespace()));
        let services =
            services.flat_map(|key| [term::refers_to(Kind::Service, &key), term::services_in(key.namespace())]);
        let config_map = spec.vcl.iter().map(|vcl| (Kind::ConfigMap, &vcl.config_map_name));
        let secret = spec.varnish.adm_auth.iter().map(|auth| &auth.secret_name);
        config_map
            .chain(secret.chain(cluster.read_secrets()).map(|name| (Kind::Secret, name)))
            .map(|(kind, name)| term::refers_to(kind, &cluster.key.sibling(name)))
            .chain(selects)
            .chain(services)
            .collect()
    }
}

#[derive(PartialEq)]
pub struct Node {
    pub labels: Labels,
}

impl Projection for Node {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        Some(Self { labels: object.metadata.labels.clone() })
    }
}

/// Only that it exists. Even annotations can hold an object's content.
pub struct Presence;

impl Projection for Presence {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        object.label(names::COMPONENT).is_none_or(|component| !PUBLISHED.contains(&component)).then_some(Self)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodSpec {
    node_name: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    image: String,
    restart_policy: String,
    ports: Vec<ContainerPort>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ContainerPort {
    name: String,
    container_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    conditions: Vec<Note>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

/// A pod's condition, or why a container waits.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    #[serde(rename = "lastTransitionTime")]
    since: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Note,
}

impl PodStatus {
    fn obstacle(&self) -> Option<String> {
        let unscheduled = self.conditions.iter().find(|condition| condition.reason == "Unschedulable");
        unscheduled.map(|condition| condition.message.clone()).or_else(|| {
            let ordinary = |reason: &str| ["", "PodInitializing", "ContainerCreating"].contains(&reason);
            let mut containers = self.init_container_statuses.iter().chain(&self.container_statuses);
            let stuck = containers.find(|container| !ordinary(&container.state.waiting.reason))?;
            Some(format!("container {} is in {}", stuck.name, stuck.state.waiting.reason))
        })
    }
}

pub fn pod_of(object: &Object) -> Option<Pod> {
    Pod::project(Kind::Pod, object)
}

impl Projection for Pod {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        let metadata = &object.metadata;
        let (spec, status): (PodSpec, PodStatus) = (parse_or_default(&object.spec), parse_or_default(&object.status));
        let sidecars = spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
        let ports = spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        let unix_time = |time: &Option<String>| Some(time.as_ref()?.parse::<Timestamp>().ok()?.as_second());
        let created = unix_time(&metadata.creation_timestamp).unwrap_or(0);
        let readiness = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let cache = (object.label(names::COMPONENT) == Some(component::VARNISH)).then(|| {
            let annotation = |name: &str| Some((name.to_owned(), metadata.annotations.get(name)?.clone()));
            Box::new(CachePod {
                uid: metadata.uid.clone(),
                legacy: spec.containers.iter().any(|container| container.name == names::AGENT_CONTAINER),
                annotations: [names::CONFIG_MAP_VERSION, names::VCL_VERSION, names::ACTIVE_VCL]
                    .into_iter()
                    .filter_map(annotation)
                    .collect(),
                image: spec
                    .containers
                    .iter()
                    .find(|container| container.name == names::VARNISH_CONTAINER)
                    .map(|container| container.image.clone())
                    .unwrap_or_default(),
                readiness_since: readiness.and_then(|condition| unix_time(&condition.since)).unwrap_or(created),
                obstacle: status.obstacle(),
            })
        });

        let finished = matches!(&*status.phase, "Succeeded" | "Failed");
        let weight = metadata.annotations.get(names::WEIGHT).and_then(|weight| weight.trim().parse().ok());
        Some(Self {
            key: object.key(),
            labels: PodLabels::new(&metadata.labels),
            ip: status.pod_ip.parse().ok(),
            node: spec.node_name.as_str().into(),
            named_ports: ports
                .filter(|port| !port.name.is_empty())
                .map(|port| (port.name.as_str().into(), port.container_port))
                .collect(),
            created,
            weight: weight.unwrap_or(1).max(1),
            ready: !finished && readiness.is_some_and(|condition| condition.status == "True"),
            leaving: metadata.deletion_timestamp.is_some() || finished,
            cache,
        })
    }

    fn terms(&self) -> Vec<Term> {
        let namespace = self.key.namespace();
        let labels = self.labels.iter().map(|(label, value)| term::label(namespace, label, value));
        labels.chain([term::namespace(namespace), term::node(&self.node)]).collect()
    }
}
