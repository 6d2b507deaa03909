//! Weights, as one cache pod sees them.

use crate::api::{
    Labels,
    exchange::{Backends, Group, Member},
    group::{ZoneBalancing, ZoneBalancingType},
};
use std::collections::HashSet;

fn zone(node: Option<&Labels>) -> Option<&String> {
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"].iter().find_map(|label| node?.get(*label))
}

/// For each of these members of `group`: its own weight times its zone's.
pub fn weights(backends: &Backends, group: &Group, members: &[&Member], own_node: &str) -> Vec<f64> {
    let own = members.iter().map(|member| f64::from(member.weight.unwrap_or(1)));
    match group
        .policy
        .as_ref()
        .map(|policy| &policy.zone_balancing)
        .filter(|it| it.r#type != ZoneBalancingType::Disabled)
    {
        None => own.collect(),
        Some(balancing) => {
            let nodes: Vec<_> = members.iter().map(|member| backends.nodes.get(&member.node)).collect();
            own.zip(zone_weights(balancing, backends.nodes.get(own_node), &nodes))
                .map(|(own, zone)| own * zone)
                .collect()
        }
    }
}

/// A weight for each backend, given the labels of its node and of our own.
fn zone_weights(balancing: &ZoneBalancing, own_node: Option<&Labels>, nodes: &[Option<&Labels>]) -> Vec<f64> {
    let own = zone(own_node);
    let zones: Vec<_> = nodes.iter().map(|node| zone(*node)).collect();
    let is_local = |zone: &Option<&String>| own.is_some() && *zone == own;
    let local = zones.iter().filter(|zone| is_local(zone)).count();
    let remote: Vec<_> = zones.iter().filter(|zone| !is_local(zone)).flatten().collect();
    if remote.is_empty() || own.is_none() {
        return vec![1.0; nodes.len()];
    }
    let remote_zones = remote.iter().collect::<HashSet<_>>().len();
    let ratio = local as f64 / (remote.len() as f64 / remote_zones as f64);
    let (local_weight, remote_weight) = match balancing.r#type {
        ZoneBalancingType::Disabled => (1.0, 1.0),
        ZoneBalancingType::Auto => (10.0 * ratio, 1.0),
        ZoneBalancingType::Thresholds => {
            let entries = || balancing.thresholds.iter();
            entries()
                .filter(|entry| entry.threshold >= (ratio * 100.0) as i64)
                .min_by_key(|entry| entry.threshold)
                .or_else(|| entries().max_by_key(|entry| entry.threshold))
                .map_or((1.0, 1.0), |entry| (entry.local as f64, entry.remote as f64))
        }
    };
    zones.iter().map(|zone| if is_local(zone) { local_weight } else { remote_weight }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// We are in zone `a`; each letter of `zones` is a backend, and `-` one with no zone.
    fn seen_from_a(balancing: &Value, zones: &str) -> Vec<f64> {
        let node = |label: &str, zone: char| Labels::from_iter((zone != '-').then(|| (label.into(), zone.into())));
        let nodes: Vec<_> = zones.chars().map(|zone| node("topology.kubernetes.io/zone", zone)).collect();
        let own = node("failure-domain.beta.kubernetes.io/zone", 'a');
        zone_weights(
            &serde_json::from_value(balancing.clone()).unwrap(),
            Some(&own),
            &nodes.iter().map(Some).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn auto_gives_local_backends_ten_times_the_ratio() {
        let auto = json!({"type": "auto"});
        assert_eq!(seen_from_a(&auto, "abbcc"), [5.0, 1.0, 1.0, 1.0, 1.0]);
        assert_eq!(seen_from_a(&auto, "aab-"), [20.0, 20.0, 1.0, 1.0]);
    }

    #[test]
    fn one_zone_or_no_local_backend_gives_all_1() {
        for zones in ["aa", "bb", "bc", "--", "a-"] {
            assert_eq!(seen_from_a(&json!({"type": "auto"}), zones), [1.0, 1.0], "{zones}");
        }
        assert_eq!(seen_from_a(&json!({}), "ab"), [1.0, 1.0]);
    }

    #[test]
    fn the_lowest_threshold_at_or_above_the_ratio_applies_else_the_highest() {
        let entry = |threshold, local| json!({"threshold": threshold, "local": local, "remote": 2});
        let balancing = json!({"type": "thresholds", "thresholds": [entry(80, 8), entry(30, 3), entry(50, 5)]});
        assert_eq!(seen_from_a(&balancing, "abb"), [5.0, 2.0, 2.0]);
        assert_eq!(seen_from_a(&balancing, "abbbb")[0], 3.0);
        assert_eq!(seen_from_a(&balancing, "aab")[0], 8.0);
        assert_eq!(seen_from_a(&json!({"type": "thresholds"}), "ab"), [1.0, 1.0]);
    }
}
