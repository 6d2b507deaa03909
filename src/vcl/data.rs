//! What templates see.

use super::{Source, Supply, template::Value};
use crate::{
    api::{
        Labels,
        exchange::{Backends, DEFAULT_GROUP, Group, Member, usual_port},
        names,
    },
    backends::weights,
};
use serde::Deserialize;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// By the name that templates know each under, and then by key.
pub type Secrets = BTreeMap<String, Labels>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, deny_unknown_fields)]
pub struct Data {
    pub backends: Vec<PodData>,
    /// With the default group.
    pub groups: BTreeMap<String, Vec<PodData>>,
    pub varnish_nodes: Vec<PodData>,
    pub target_port: u16,
    pub varnish_port: u16,
    pub values: Option<serde_json::Map<String, serde_json::Value>>,
    pub secrets: Option<Secrets>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, deny_unknown_fields)]
pub struct PodData {
    #[serde(rename = "IP")]
    pub ip: String,
    pub node_labels: Arc<Labels>,
    pub pod_name: String,
    pub weight: f64,
    /// `TargetPort` if absent.
    pub port: Option<u16>,
}

impl Data {
    pub fn of(source: &Source, supply: &Supply<'_>) -> Self {
        let (values, secrets) = (Some(source.inputs.values.clone()), Some(supply.secrets.clone()));
        Self { values, secrets, ..Self::new(supply.backends, supply.own_node, false) }
    }

    /// As the cache pod on `own_node` sees `backends`. `only_ready` overrules the groups' own setting.
    pub fn new(backends: &Backends, own_node: &str, only_ready: bool) -> Self {
        let labels: HashMap<_, _> =
            backends.nodes.iter().map(|(name, labels)| (name, Arc::new(labels.clone()))).collect();
        let describe = |group: &Group, members: Vec<&Member>| {
            let pod = |(member, weight): (&&Member, f64)| PodData {
                ip: member.ip.to_string(),
                node_labels: labels.get(&member.node).cloned().unwrap_or_default(),
                pod_name: member.name.clone(),
                weight,
                port: Some(member.port),
            };
            let mut pods: Vec<_> = members.iter().zip(weights(backends, group, &members, own_node)).map(pod).collect();
            pods.sort_by(|a, b| (&a.ip, &a.pod_name).cmp(&(&b.ip, &b.pod_name)));
            pods
        };
        let listed =
            |(name, group): (&String, &Group)| (name.clone(), describe(group, group.listed(only_ready).collect()));
        let groups: BTreeMap<_, _> = backends.groups.iter().map(listed).collect();
        Self {
            backends: groups.get(DEFAULT_GROUP).cloned().unwrap_or_default(),
            groups,
            varnish_nodes: describe(&Group::default(), backends.peers.iter().collect()),
            target_port: backends
                .groups
                .get(DEFAULT_GROUP)
                .and_then(|it| usual_port(it.listed(only_ready)))
                .unwrap_or(0),
            varnish_port: names::VARNISH_PORT,
            values: Some(Default::default()),
            secrets: Some(Secrets::new()),
        }
    }

    pub fn to_value(&self) -> Value {
        let mut converted = HashMap::new();
        let mut list = |pods: &[PodData], port: u16| {
            Value::list(pods.iter().map(|pod| {
                let labels =
                    converted.entry(Arc::as_ptr(&pod.node_labels)).or_insert_with(|| Value::text_map(&pod.node_labels));
                let fields = [
                    ("IP", Value::text(&pod.ip)),
                    ("NodeLabels", labels.clone()),
                    ("PodName", Value::text(&pod.pod_name)),
                    ("Weight", Value::Float(pod.weight)),
                    ("Port", Value::int32(pod.port.unwrap_or(port).into())),
                ];
                // A whole pod prints as it does under the Go operator, which has no Port.
                Value::Struct { fields: fields.into(), printed: 4 }
            }))
        };
        let groups = self.groups.iter().map(|(name, pods)| (&**name, list(pods, self.target_port)));
        let groups = (!self.groups.is_empty()).then(|| ("Groups", Value::map(groups)));
        let values = self.values.clone().map(|values| ("Values", Value::of_json(&values.into())));
        let secrets = self.secrets.as_ref().map(|secrets| ("Secrets", Value::of_json(&serde_json::json!(secrets))));
        Value::map(groups.into_iter().chain(values).chain(secrets).chain([
            ("Backends", list(&self.backends, self.target_port)),
            ("VarnishNodes", list(&self.varnish_nodes, self.varnish_port)),
            ("TargetPort", Value::int32(self.target_port.into())),
            ("VarnishPort", Value::int32(self.varnish_port.into())),
        ]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn data(only_ready: bool, members: &[(&str, bool, &str)]) -> Data {
        let members: Vec<_> = members
            .iter()
            .map(|(ip, ready, node)| json!({"name": "p", "ip": ip, "port": 80, "ready": ready, "node": node}))
            .collect();
        let zone = |name| json!({"topology.kubernetes.io/zone": name});
        let backends = json!({
            "groups": {"default": {"members": members, "policy": {"onlyReady": only_ready, "zoneBalancing": {"type": "auto"}}}},
            "nodes": {"a": zone("a"), "b": zone("b")},
        });
        Data::new(&serde_json::from_value(backends).unwrap(), "a", false)
    }

    #[test]
    fn backends_are_sorted_by_address_as_text_and_unready_ones_are_there_unless_only_ready() {
        let members = [("10.0.0.9", true, "a"), ("10.0.0.10", false, "b")];
        let seen = |only_ready| {
            data(only_ready, &members).backends.into_iter().map(|pod| (pod.ip, pod.weight)).collect::<Vec<_>>()
        };
        assert_eq!(seen(false), [("10.0.0.10".into(), 1.0), ("10.0.0.9".into(), 10.0)]);
        assert_eq!(seen(true), [("10.0.0.9".into(), 1.0)]);
    }

    #[test]
    fn the_target_port_is_0_with_no_pods() {
        assert_eq!(data(false, &[]).target_port, 0);
        assert_eq!(data(false, &[("10.0.0.1", true, "a")]).target_port, 80);
    }
}
