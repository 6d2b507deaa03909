//! The NetworkPolicy, which closes the admin, peer and metrics ports and no other.

use super::{Manifest, arguments, pod_selector};
use crate::api::{
    Cluster, Kind,
    names::{self, ADMIN_PORT, AGENT_METRICS_PORT, PEER_PORT, VARNISH_METRICS_PORT, component},
};
use serde_json::{Value, json};

/// In rising order.
const CLOSED: [u16; 4] = [ADMIN_PORT, PEER_PORT, AGENT_METRICS_PORT, VARNISH_METRICS_PORT];

fn tcp(ports: impl IntoIterator<Item = u16>) -> Vec<Value> {
    ports.into_iter().map(|port| json!({"protocol": "TCP", "port": port})).collect()
}

pub fn policy(cluster: &Cluster) -> Option<Manifest> {
    let settings = Some(&cluster.spec.network_policy).filter(|settings| settings.enabled)?;
    // Ranges, for the user's sidecars. Ours also one by one: not every network plugin knows ranges.
    let listeners = arguments::listeners(cluster).map(|(_, port)| port);
    let mut open =
        tcp([names::VARNISH_PORT, names::INVALIDATION_PORT, names::HEALTH_PORT].into_iter().chain(listeners));
    let (starts, ends) = (CLOSED.map(|port| port + 1), CLOSED.map(|port| port - 1));
    let ranges = [1].into_iter().chain(starts).zip(ends.into_iter().chain([u16::MAX]));
    open.extend(ranges.map(|(port, end)| json!({"protocol": "TCP", "port": port, "endPort": end})));
    open.push(json!({"protocol": "UDP"}));

    let own = json!({"podSelector": {"matchLabels": pod_selector(cluster)}});
    let admins: Vec<_> = [&own].into_iter().chain(settings.admin_from.iter().map(|peer| &peer.0)).collect();
    let scrapers =
        if settings.metrics_from.is_empty() { json!([{"podSelector": {}}]) } else { json!(settings.metrics_from) };
    let ingress = json!([
        {"ports": open},
        {"ports": tcp([PEER_PORT]), "from": [own]},
        {"ports": tcp([ADMIN_PORT]), "from": admins},
        {"ports": tcp([AGENT_METRICS_PORT, VARNISH_METRICS_PORT]), "from": scrapers},
    ]);
    let fields = json!({"spec": {"podSelector": own["podSelector"], "policyTypes": ["Ingress"], "ingress": ingress}});
    Some(Manifest::new(
        cluster,
        Kind::NetworkPolicy,
        cluster.child(names::stateful_set),
        component::NETWORK_POLICY,
        fields,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_is_open_but_the_four() {
        let manifest = policy(&Cluster::example(json!({"networkPolicy": {"enabled": true}}))).unwrap();
        let ports = manifest.body["spec"]["ingress"][0]["ports"].as_array().unwrap().iter();
        let open: Vec<_> = ports
            .filter_map(|it| Some(it["port"].as_u64()?..=it.get("endPort").unwrap_or(&it["port"]).as_u64()?))
            .collect();
        let closed: Vec<_> =
            (1..=u16::MAX).filter(|port| !open.iter().any(|range| range.contains(&u64::from(*port)))).collect();
        assert_eq!(closed, [6082, 6084, 8235, 9131]);
    }
}
