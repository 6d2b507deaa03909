//! One group's members, from whichever source it names.

use crate::{
    api::{
        Cluster, Key, Kind,
        exchange::{Host, Member, Policy},
        group::{Backend, Port, ZoneBalancingType},
        names,
        service::Service,
        status::Problem,
    },
    backends::{from_slices, select},
    manifests::services::{self, Twin},
    reconcile::{selector_text, some_of},
    watch::Cache,
};
use std::collections::HashMap;

/// A longer answer may be cut.
const MAX_MEMBERS_IN_DNS: usize = 1000;

pub struct Found<'a> {
    pub name: &'a str,
    pub members: Vec<Member>,
    pub policy: Policy,
    /// A reason and a message, in case there is no member.
    pub why_empty: (&'static str, String),
    /// Namespaces of its source that we cannot see.
    pub unwatched: Vec<String>,
    pub warnings: Vec<Problem>,
}

pub fn find<'a>(cache: &Cache, cluster: &Cluster, name: &'a str, group: &Backend) -> Found<'a> {
    let (home, port) = (cluster.namespace(), group.port.as_ref().and_then(Port::number));
    let hosts = group.addresses.iter().map(|address| Host {
        name: address.host.clone(),
        port: address.port.map_or(port.unwrap_or(80), |port| port as u16),
        weight: address.weight.unwrap_or(1) as u16,
    });
    let (zone_balancing, tuning) = (group.zone_balancing.clone(), group.tuning.clone());
    let policy =
        Policy { only_ready: group.only_ready, zone_balancing, hosts: hosts.collect(), tuning, ..Policy::default() };
    let key = group.service_key(home);
    let namespaces =
        group.pods(home).into_iter().map(|(namespace, _)| namespace).chain(key.as_ref().map(Key::namespace));
    let unwatched = namespaces.filter(|namespace| !cache.watches_namespace(namespace)).map(str::to_owned).collect();
    let why_empty = ("NoBackends", "it has no selector, service or addresses".into());
    let mut found = Found { name, members: Vec::new(), policy, why_empty, unwatched, warnings: Vec::new() };

    let service = key.as_ref().and_then(|key| cache.services.get(key));
    let service = service.as_ref().map(|service| &service.value);
    let same_in_dns = match &key {
        Some(key) => found.add_service(cache, cluster, group, key, service),
        None => found.add_pods(cache, cluster, group),
    };
    if same_in_dns && found.members.len() <= MAX_MEMBERS_IN_DNS {
        found.follow(cache, cluster, &services::twins(cluster, name, group, service));
    }
    if cache.scope.without_nodes && group.zone_balancing.r#type != ZoneBalancingType::Disabled {
        let message = "the operator may not read nodes, so zoneBalancing has no effect";
        found.warnings.push(Problem::new("NodesNotWatched", message));
    }
    found
}

impl Found<'_> {
    /// Returns whether a Service with this selector has the same pods.
    fn add_pods(&mut self, cache: &Cache, cluster: &Cluster, group: &Backend) -> bool {
        let (Some(selector), Some(port)) = (&group.selector, &group.port) else { return false };
        let namespaces: Vec<_> = group.pods(cluster.namespace()).into_iter().map(|(namespace, _)| namespace).collect();
        let pods: Vec<_> = namespaces.iter().flat_map(|namespace| cache.select_pods(namespace, selector)).collect();
        // The cluster's labels pass on to its pods, so a selector can match those too.
        let (own, pods): (Vec<_>, Vec<_>) =
            pods.iter().map(|pod| &pod.value).partition(|pod| pod.labels.get(names::UID) == Some(&cluster.uid));
        let selection = select(self.name, pods.iter().copied(), port);
        self.members = selection.members;
        if namespaces.len() > 1 {
            let homes: HashMap<_, _> = pods.iter().map(|pod| (pod.ip, pod.key.namespace())).collect();
            self.members.iter_mut().for_each(|member| member.namespace = homes[&Some(member.ip)].to_owned());
        }
        self.why_empty.1 = format!("no running pod in {} matches {}", some_of(&namespaces), selector_text(selector));
        if let (Port::Name(name), false) = (port, selection.ignored.is_empty()) {
            self.why_empty.1 = format!("no container port is named {name:?} in {}", some_of(&selection.ignored));
            self.warnings.push(Problem::new("BackendIgnored", &self.why_empty.1));
        }
        own.is_empty() && selection.ignored.is_empty()
    }

    /// Returns whether a Service with the same selector has the same pods.
    fn add_service(
        &mut self,
        cache: &Cache,
        cluster: &Cluster,
        group: &Backend,
        key: &Key,
        service: Option<&Service>,
    ) -> bool {
        let Some(service) = service else {
            self.why_empty = ("ServiceNotFound", format!("Service {key} does not exist"));
            return false;
        };
        if *key == cluster.child(names::service) {
            self.why_empty = ("InvalidService", format!("Service {key} is the cache itself"));
            return false;
        }
        let (wanted, is_external) = (group.port.as_ref(), !service.external_name.is_empty());
        let port = service.port(wanted);
        // An ExternalName need not declare its ports.
        let Some(number) = port.map(|port| port.port).or(wanted.and_then(Port::number).filter(|_| is_external)) else {
            let ports = service.ports.iter().map(|port| format!("{} {}", port.name, port.port).trim().to_owned());
            let ports = some_of(&ports.collect::<Vec<_>>());
            self.why_empty = ("PortNotFound", format!("set port to one of the TCP ports of Service {key}: [{ports}]"));
            return false;
        };
        let connection = &mut self.policy.tuning.connection;
        if let Some(tls) = connection.tls.as_mut().filter(|_| !is_external && connection.host_header.is_none()) {
            tls.server_name.get_or_insert_with(|| dns_name(key));
        }
        match port.filter(|_| !is_external) {
            None => self.policy.hosts = vec![Host { name: service.external_name.to_string(), port: number, weight: 1 }],
            Some(_) if group.service.as_ref().is_some_and(|source| source.use_cluster_ip) => {
                self.members.extend(service.cluster_ip.map(|ip| Member::at(self.name, (ip, number).into())));
                self.why_empty = ("InvalidService", format!("Service {key} has no ClusterIP"));
            }
            Some(port) => {
                let (slices, weight) = (cache.slices_of(key), |pod: &Key| Some(cache.pods.get(pod)?.weight));
                self.members = from_slices(self.name, (service, port), slices.iter().map(|slice| &slice.value), weight);
                self.why_empty.1 = format!("Service {key} has no endpoints");
                // The cluster's labels pass on to its pods, and no fetch may come back to the cache.
                let (own, before) = (cache.cache_pods(cluster), self.members.len());
                self.members.retain(|member| own.iter().all(|pod| pod.ip != Some(member.ip)));
                return self.members.len() == before;
            }
        }
        false
    }

    /// Not while one of several Services is missing: the others' answer would pass for the whole group.
    fn follow(&mut self, cache: &Cache, cluster: &Cluster, twins: &[Twin<'_>]) {
        let exists =
            |twin: &Twin<'_>| cache.owned(Kind::Service, &twin.key).is_some_and(|it| it.belongs_to(&cluster.uid));
        if twins.len() == 1 || twins.iter().all(exists) {
            self.policy.dns = twins.iter().map(|twin| dns_name(&twin.key)).collect();
            self.policy.port = twins.first().and_then(|twin| twin.port.number());
        }
    }
}

fn dns_name(service: &Key) -> String {
    format!("{}.{}.svc", service.name(), service.namespace())
}
