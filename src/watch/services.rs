//! The projections of everyone's Services and EndpointSlices.

use super::{
    Object, parse_or_default,
    projections::term,
    store::{Projection, Term},
};
use crate::api::{
    Kind, Labels, PodLabels,
    names::component,
    service::{Endpoint, Service, ServicePort, Slice},
};
use serde::Deserialize;

/// Our own helpers, which we need not watch twice. The Service of a cluster can be another one's backend.
pub const NO_SOURCES: [&str; 4] = [
    component::INVALIDATION_SERVICE,
    component::NO_CACHE_SERVICE,
    component::HEADLESS_SERVICE,
    component::BACKENDS_SERVICE,
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ServiceSpec {
    r#type: String,
    selector: Labels,
    ports: Vec<AnyPort>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    ip_families: Vec<String>,
    external_name: String,
    publish_not_ready_addresses: bool,
}

#[derive(Deserialize)]
struct AnyPort {
    protocol: Option<String>,
    #[serde(flatten)]
    port: ServicePort,
}

fn tcp(ports: Vec<AnyPort>) -> Box<[ServicePort]> {
    ports.into_iter().filter(|port| port.protocol.as_ref().is_none_or(|it| it == "TCP")).map(|it| it.port).collect()
}

impl Projection for Service {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        let spec: ServiceSpec = parse_or_default(&object.spec);
        Some(Self {
            selector: PodLabels::new(&spec.selector),
            ports: tcp(spec.ports),
            cluster_ip: spec.cluster_ip.parse().ok(),
            is_ipv6: spec.ip_families.first().is_some_and(|family| family == "IPv6"),
            external_name: if spec.r#type == "ExternalName" { spec.external_name.into() } else { "".into() },
            publishes_unready: spec.publish_not_ready_addresses,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct StoredEndpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    target_ref: Reference,
    node_name: Box<str>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: Box<str>,
}

impl Projection for Slice {
    fn project(_: Kind, object: &Object) -> Option<Self> {
        let endpoint = |stored: StoredEndpoint| {
            let Conditions { ready, serving, terminating } = stored.conditions;
            let terminating = terminating.unwrap_or(false);
            Some(Endpoint {
                ip: stored.addresses.first()?.parse().ok()?,
                pod: (stored.target_ref.kind == "Pod").then_some(stored.target_ref.name),
                node: stored.node_name,
                serving: if terminating { serving.or(ready) } else { ready }.unwrap_or(true),
                terminating,
            })
        };
        Some(Self {
            service: object.key().sibling(object.label("kubernetes.io/service-name")?),
            ports: tcp(parse_or_default(&object.ports)),
            endpoints: parse_or_default::<Vec<_>>(&object.endpoints).into_iter().filter_map(endpoint).collect(),
        })
    }

    fn terms(&self) -> Vec<Term> {
        vec![term::refers_to(Kind::Service, &self.service)]
    }
}
