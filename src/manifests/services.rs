//! The Services of a cluster.

use super::{Manifest, if_set, overlay, pod_selector};
use crate::api::{
    Cluster, Key, Kind, Labels,
    group::{Backend, Port},
    names::{self, component},
    service::Service,
    spec::ServiceType,
};
use serde_json::{Value, json};

pub const METRICS_PORT_NAME: &str = "metrics";
pub const AGENT_METRICS_PORT_NAME: &str = "ctrl-metrics";

fn port(name: &str, port: i32, target: Value) -> Value {
    json!({"name": name, "protocol": "TCP", "port": port, "targetPort": target})
}

/// By number: older Kubernetes finds no named port on a native sidecar.
fn metrics_ports(metrics_port: i32) -> [Value; 2] {
    [
        port(METRICS_PORT_NAME, metrics_port, json!(names::VARNISH_METRICS_PORT)),
        port(AGENT_METRICS_PORT_NAME, names::AGENT_METRICS_PORT.into(), json!(names::AGENT_METRICS_PORT)),
    ]
}

pub fn is_public(Cluster { spec, .. }: &Cluster) -> bool {
    let overlaid = spec.service_template.get("spec").is_some_and(|spec| spec["type"] == "LoadBalancer");
    overlaid || spec.service.r#type == ServiceType::LoadBalancer
}

pub fn cache(cluster: &Cluster) -> Manifest {
    let service = &cluster.spec.service;
    let [metrics, agent_metrics] = metrics_ports(service.metrics_port);
    let public = is_public(cluster);
    let ports = [
        Some((port("varnish", service.port, json!("varnish")), service.node_port)),
        Some((metrics, service.metrics_node_port)).filter(|(_, node_port)| !public || *node_port != 0),
        Some((agent_metrics, service.controller_metrics_node_port)).filter(|(_, node_port)| !public || *node_port != 0),
    ];
    let with_node_port = |(mut port, node_port): (Value, i32)| {
        // One that we leave unset is Kubernetes' to pick, and it keeps its pick across updates.
        if service.r#type != ServiceType::ClusterIP {
            port["nodePort"] = if_set(&node_port);
        }
        port
    };
    let listeners =
        cluster.spec.listeners.iter().map(|it| (port(&it.name, it.port, json!(it.name)), it.node_port.unwrap_or(0)));
    let ports: Vec<_> = ports.into_iter().flatten().chain(listeners).map(with_node_port).collect();
    let mut fields = json!({
        "metadata": {"annotations": if_set(&service.annotations)},
        "spec": {"type": service.r#type, "selector": pod_selector(cluster), "ports": ports},
    });
    if !cluster.spec.service_template.is_empty() {
        overlay::merge(&mut fields, &cluster.spec.service_template.clone().into());
        // Whatever they have put there, these are maps, and the selector is ours.
        let fixed = json!({"metadata": {"labels": {}, "annotations": {}}, "spec": {"selector": pod_selector(cluster)}});
        overlay::merge(&mut fields, &fixed);
    }
    Manifest::new(cluster, Kind::Service, cluster.child(names::service), component::CACHE_SERVICE, fields)
}

/// By the port's name, which pods with an older agent lack.
pub fn invalidation(cluster: &Cluster) -> Manifest {
    let ports = [port(names::INVALIDATE, 80, json!(names::INVALIDATE))];
    let fields = json!({"spec": {"type": "ClusterIP", "selector": pod_selector(cluster), "ports": ports}});
    Manifest::new(cluster, Kind::Service, cluster.child(names::invalidation), component::INVALIDATION_SERVICE, fields)
}

/// Reaches the default group's pods past the cache.
pub fn no_cache(cluster: &Cluster) -> Option<Manifest> {
    let (backend, key) = (&cluster.spec.backend, cluster.child(names::no_cache_service));
    let ports = [port("backend", cluster.spec.service.port, json!(backend.port))];
    let fields = json!({"spec": {"type": "ClusterIP", "selector": if_set(backend.selector.as_ref()?), "ports": ports}});
    Some(Manifest::new(cluster, Kind::Service, key, component::NO_CACHE_SERVICE, fields))
}

/// Names the cache pods, and has the metrics ports whatever the type of the main Service.
pub fn headless(cluster: &Cluster) -> Manifest {
    let [metrics, agent_metrics] = metrics_ports(names::VARNISH_METRICS_PORT.into());
    let ports = [port("varnish", names::VARNISH_PORT.into(), json!(names::VARNISH_PORT)), metrics, agent_metrics];
    let fields = json!({"spec": {"clusterIP": "None", "selector": pod_selector(cluster), "ports": ports}});
    Manifest::new(cluster, Kind::Service, cluster.child(names::headless_service), component::HEADLESS_SERVICE, fields)
}

/// A headless Service with the pods of a group. It gives them a DNS name, which cache pods follow while no operator runs.
pub struct Twin<'a> {
    pub key: Key,
    selector: Labels,
    pub port: &'a Port,
    of: Option<&'a Service>,
}

/// `service` is the one that the group names. A Service can select neither every pod nor every namespace.
pub fn twins<'a>(cluster: &Cluster, name: &str, group: &'a Backend, service: Option<&'a Service>) -> Vec<Twin<'a>> {
    let key = |namespace: &str| Key::new(namespace, &names::backends_service(&cluster.key, name));
    let of_selector = group.pods(cluster.namespace()).into_iter().filter_map(|(namespace, selector)| {
        Some(Twin { key: key(namespace), selector: selector.clone(), port: group.port.as_ref()?, of: None })
    });
    let follows_pods = |service: &&Service| {
        service.external_name.is_empty() && group.service.as_ref().is_some_and(|source| !source.use_cluster_ip)
    };
    let of_service = service.filter(follows_pods).and_then(|service| {
        let (key, port) =
            (key(group.service_key(cluster.namespace())?.namespace()), service.port(group.port.as_ref())?);
        Some(Twin { key, selector: service.selector.to_map(), port: port.target_port.as_ref()?, of: Some(service) })
    });
    of_selector.chain(of_service).filter(|twin| !twin.key.namespace().is_empty() && !twin.selector.is_empty()).collect()
}

impl Twin<'_> {
    pub fn manifest(self, cluster: &Cluster) -> Manifest {
        let fields = json!({"spec": {
            "clusterIP": "None",
            "selector": self.selector,
            "ports": [port("backend", self.port.number().unwrap_or(80).into(), json!(self.port))],
            "ipFamilies": self.of.map(|service| [if service.is_ipv6 { "IPv6" } else { "IPv4" }]),
            "publishNotReadyAddresses": self.of.map(|service| if_set(&service.publishes_unready)),
        }});
        Manifest::new(cluster, Kind::Service, self.key, component::BACKENDS_SERVICE, fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(service: Value) -> Vec<String> {
        let manifest = cache(&Cluster::example(json!({"service": service})));
        manifest.body["spec"]["ports"]
            .as_array()
            .unwrap()
            .iter()
            .map(|port| format!("{}:{}", port["port"], port["nodePort"]))
            .collect()
    }

    #[test]
    fn a_load_balancer_has_a_metrics_port_only_if_its_node_port_is_set() {
        assert_eq!(ports(json!({"port": 80, "type": "LoadBalancer"})), ["80:null"]);
        assert_eq!(
            ports(json!({"port": 80, "type": "LoadBalancer", "metricsNodePort": 30001})),
            ["80:null", "9131:30001"]
        );
        assert_eq!(
            ports(json!({"port": 80, "type": "NodePort", "nodePort": 30002})),
            ["80:30002", "9131:null", "8235:null"]
        );
        assert_eq!(ports(json!({"port": 80, "nodePort": 30002})), ["80:null", "9131:null", "8235:null"]);
    }
}
