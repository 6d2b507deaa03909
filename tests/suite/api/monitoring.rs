//! A cluster's ServiceMonitor and dashboard, and the operator's own telemetry.

use super::operator::Operator;
use crate::support::{items, kube::Kube, text};
use serde_json::{Value, json};

const MONITOR: &str = "cache-prometheus-servicemonitor";
const DASHBOARD: &str = "cache-grafana-dashboard";

fn monitoring(enabled: bool, namespace: &str) -> Value {
    json!({"monitoring": {
        "prometheusServiceMonitor": {"enabled": enabled, "namespace": namespace, "labels": {"release": "prometheus"}},
        "grafanaDashboard": {"enabled": enabled, "namespace": namespace, "datasourceName": "Prometheus"},
    }})
}

async fn present(kube: &Kube) -> [bool; 2] {
    [kube.get("ServiceMonitor", MONITOR).await, kube.get("ConfigMap", DASHBOARD).await].map(|object| !object.is_null())
}

#[tokio::test]
async fn monitoring_objects_wait_for_their_crd_move_with_the_spec_and_go_with_the_cluster() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let operator = Operator::start_in_both(&kube, &other).await;
    kube.create_cluster(monitoring(true, "")).await;
    kube.expect_warning("ServiceMonitorKindNotFound").await;
    assert_eq!(kube.get("ConfigMap", DASHBOARD).await["metadata"]["labels"]["grafana_dashboard"], "1");

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    kube.create("CustomResourceDefinition", "servicemonitors.monitoring.coreos.com", json!({"spec": spec})).await;
    eventually!(present(&kube).await, [true, true]);
    eventually!(kube.settled().await["warnings"], Value::Null);

    for (kind, scraped) in [("ClusterIP", "cache"), ("LoadBalancer", "cache-headless-service")] {
        kube.change_cluster(json!({"service": {"type": kind}})).await;
        let (monitor, service) = (kube.get("ServiceMonitor", MONITOR).await, kube.get("Service", scraped).await);
        assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
        let has_port =
            |endpoint: &Value| items(&service["spec"]["ports"]).iter().any(|port| port["name"] == endpoint["port"]);
        assert_eq!(items(&monitor["spec"]["endpoints"]).iter().filter(|endpoint| has_port(endpoint)).count(), 2);
    }

    kube.change_cluster(monitoring(true, &other.namespace)).await;
    assert_eq!((present(&kube).await, present(&other).await), ([false, false], [true, true]));
    kube.change_cluster(monitoring(false, &other.namespace)).await;
    assert_eq!(present(&other).await, [false, false]);

    kube.change_cluster(monitoring(true, &other.namespace)).await;
    drop(operator);
    kube.delete("VarnishCluster", "cache").await;
    assert_eq!((kube.get("VarnishCluster", "cache").await, present(&other).await), (Value::Null, [true, true]));
    let _operator = Operator::start_in_both(&kube, &other).await;
    eventually!(present(&other).await, [false, false]);
}

#[tokio::test]
async fn a_dashboard_in_a_missing_namespace_is_a_warning_and_stops_nothing() {
    let kube = Kube::shared().await;
    let _operator = Operator::start_in_both(&kube, &kube.in_namespace("missing")).await;
    kube.create_cluster(
        json!({"monitoring": {"grafanaDashboard": {"enabled": true, "namespace": "missing", "datasourceName": "a"}}}),
    )
    .await;
    assert!(kube.expect_warning("RefusedByKubernetes").await.contains("namespaces \"missing\" not found"));
    kube.expect("Ready", "PodsNotReady").await;
}

#[tokio::test]
async fn each_reconciler_has_its_metrics_and_each_reconcile_a_span() {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[("LOGLEVEL", "debug")]).await;
    kube.create_cluster(json!({})).await;
    operator.idle().await;
    let lines: Vec<Value> = operator.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for reconciler in ["cluster", "vcl", "backends", "status"] {
        for name in ["reconcile_duration_seconds_count", "queue_wait_seconds_count", "event_to_done_seconds_count"] {
            assert!(
                operator.metric(&format!("{name}{{reconciler=\"{reconciler}\"}}")).await >= 1.0,
                "{name} of {reconciler}"
            );
        }
        assert!(
            lines
                .iter()
                .any(|line| line["span"]["reconciler"] == reconciler
                    && text(&line["span"]["cluster"]).ends_with("/cache"))
        );
    }
    let exposition = operator.site.get("/metrics").await.body;
    for name in [
        "process_resident_memory_bytes ",
        "queue_depth{",
        "retries_total{",
        "watch_restarts_total{",
        "leader 1",
        "clusters 1",
    ] {
        assert!(exposition.contains(name), "{name}");
    }
    assert_eq!(
        operator.metric("api_requests_total{code=\"201\",method=\"POST\",resource=\"statefulsets\"}").await,
        1.0
    );
    let secret = kube.get("Secret", "cache-varnish-secret").await;
    assert!(!exposition.contains(&kube.namespace) && !operator.log().contains(text(&secret["data"]["secret"])));
}
