//! A cluster's ServiceMonitor and Grafana dashboard.

use super::{Manifest, selector, services};
use crate::api::{
    Cluster, Key, Kind, Labels,
    advice::{DEFAULT_INTERVAL, is_duration},
    names::{self, component},
};
use serde_json::{Value, json};
use std::sync::LazyLock;

static DASHBOARD: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../metrics/dashboards/cache.json")).expect("it is JSON"));

fn key(cluster: &Cluster, namespace: &str, name: fn(&str) -> String) -> Key {
    Key::new(if namespace.is_empty() { cluster.namespace() } else { namespace }, &name(cluster.name()))
}

pub fn service_monitor(cluster: &Cluster) -> Option<Manifest> {
    let monitor = cluster.spec.monitoring.prometheus_service_monitor.as_ref().filter(|monitor| monitor.enabled)?;
    let interval = if is_duration(&monitor.scrape_interval) { &monitor.scrape_interval } else { DEFAULT_INTERVAL };
    // Scraping through the main Service, where it can be done, keeps the labels job and service that users query.
    let service = if services::is_public(cluster) { component::HEADLESS_SERVICE } else { component::CACHE_SERVICE };
    let endpoints = [services::METRICS_PORT_NAME, services::AGENT_METRICS_PORT_NAME]
        .map(|port| json!({"port": port, "interval": interval}));
    let fields = json!({
        "metadata": {"labels": monitor.labels},
        "spec": {
            "selector": {"matchLabels": selector(cluster, service)},
            "namespaceSelector": {"matchNames": [cluster.namespace()]},
            "endpoints": endpoints,
        },
    });
    let key = key(cluster, &monitor.namespace, names::service_monitor);
    Some(Manifest::new(cluster, Kind::ServiceMonitor, key, component::SERVICE_MONITOR, fields))
}

pub fn dashboard(cluster: &Cluster) -> Option<Manifest> {
    let settings = cluster.spec.monitoring.grafana_dashboard.as_ref().filter(|dashboard| dashboard.enabled)?;
    let mut dashboard = DASHBOARD.clone();
    let title = if settings.title.is_empty() { &format!("Varnish ({})", cluster.key) } else { &settings.title };
    dashboard["title"] = json!(title);
    dashboard["uid"] = json!(format!("varnish-{}", crate::api::digest([cluster.key.to_string()])));
    // The file asks the viewer for these; a cluster's own copy has the answers.
    let constant = |name: &str, value: &str| json!({"name": name, "type": "constant", "hide": 2, "query": value});
    dashboard["templating"]["list"] =
        json!([constant("namespace", cluster.namespace()), constant("cluster", cluster.name())]);
    for panel in dashboard["panels"].as_array_mut().into_iter().flatten() {
        panel["datasource"] = json!(settings.datasource_name);
    }
    let default_labels = Labels::from([("grafana_dashboard".into(), "1".into())]);
    let fields = json!({
        "metadata": {"labels": if settings.labels.is_empty() { &default_labels } else { &settings.labels }},
        "data": {format!("{}-dashboard.json", cluster.name()): dashboard.to_string()},
    });
    Some(Manifest::new(
        cluster,
        Kind::ConfigMap,
        key(cluster, &settings.namespace, names::dashboard),
        component::DASHBOARD,
        fields,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn durations_are_those_that_prometheus_takes() {
        assert!(["30s", "1m30s", "1h", "500ms"].into_iter().all(is_duration));
        assert!(!["", "30", "s", "1.5s", "30s1m", "5us", "1m1m"].into_iter().any(is_duration));
    }

    #[test]
    fn a_title_and_a_data_source_stay_text() {
        let text = "\"}, {{ .X }} \\ \n";
        let settings = json!({"grafanaDashboard": {"enabled": true, "title": text, "datasourceName": text}});
        let manifest = dashboard(&Cluster::example(json!({"monitoring": settings}))).unwrap();
        let dashboard: Value =
            serde_json::from_str(manifest.body["data"]["cache-dashboard.json"].as_str().unwrap()).unwrap();
        assert_eq!([&dashboard["title"], &dashboard["panels"][0]["datasource"]], [text, text]);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_duration_in_prometheus_grammar_is_taken_and_no_other_sign(
            valid in "([0-9]{1,2}d)?([0-9]h)?([0-9]{1,2}m)?[0-9]s([0-9]{1,3}ms)?", sign in "[ .+é-]", at in 0..20_usize
        ) {
            let (before, after) = valid.split_at(at.min(valid.len()));
            prop_assert!(is_duration(&valid) && !is_duration(&[before, &sign, after].concat()));
        }
    }
}
