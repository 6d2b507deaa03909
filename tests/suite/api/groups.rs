//! Named groups, and the sources other than a selector.

use super::{
    backends::members_of,
    operator::{Operator, assert_restart_is_silent},
};
use crate::support::{kube::Kube, text};
use serde_json::{Value, json};

async fn put_slice(kube: &Kube, name: &str, family: &str, port: u16, endpoints: &[(&str, &str, Value)]) {
    let endpoint = |(pod, ip, conditions): &(&str, &str, Value)| {
        let reference = (!pod.is_empty()).then(|| json!({"kind": "Pod", "name": pod}));
        json!({"addresses": [ip], "conditions": conditions, "targetRef": reference})
    };
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "api"}},
        "addressType": family,
        "ports": [{"name": "admin", "port": 1}, {"name": "web", "port": port}],
        "endpoints": endpoints.iter().map(endpoint).collect::<Vec<_>>(),
    });
    kube.create("EndpointSlice", name, slice).await;
}

async fn policy(kube: &Kube, group: &str) -> Value {
    kube.published("backends").await["groups"][group]["policy"].take()
}

#[tokio::test]
async fn a_service_gives_each_pod_of_its_slices_once_and_the_condition_names_what_is_missing() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let _operator = Operator::start_in_both(&kube, &other).await;
    kube.put_pod("web", "10.0.0.9", json!({})).await;
    let api = |port: Value| json!({"backends": [{"name": "api", "service": {"name": "api", "namespace": other.namespace}, "port": port, "tls": {}}]});
    kube.create_cluster(api(json!("wrong"))).await;
    assert_eq!(
        kube.expect("BackendsReady", "ServiceNotFound").await,
        format!("api: Service {}/api does not exist", other.namespace)
    );

    let ports = json!([{"name": "admin", "port": 81}, {"name": "web", "port": 80, "targetPort": "http"}]);
    other.create("Service", "api", json!({"spec": {"selector": {"app": "api"}, "ports": ports}})).await;
    assert!(kube.expect("BackendsReady", "PortNotFound").await.ends_with("[admin 81, web 80]"));
    kube.change_cluster(api(json!("web"))).await;
    assert!(kube.expect("BackendsReady", "NoBackends").await.ends_with("has no endpoints"));

    let (ready, unready) = (json!({}), json!({"ready": false}));
    let leaving = |serving| json!({"ready": false, "terminating": true, "serving": serving});
    put_slice(&other, "six", "IPv6", 8080, &[("a", "fd00::1", ready.clone())]).await;
    let first = [
        ("a", "10.0.0.1", ready.clone()),
        ("b", "10.0.0.2", unready),
        ("c", "10.0.0.3", leaving(true)),
        ("d", "10.0.0.4", leaving(false)),
    ];
    put_slice(&other, "one", "IPv4", 8080, &first).await;
    put_slice(&other, "two", "IPv4", 9090, &[("", "10.0.0.5", ready.clone()), ("x\";", "10.0.0.6", ready)]).await;
    let by_address = ["api__at__10-0-0-5_9090:9090", "api__at__10-0-0-6_9090:9090"];
    eventually!(
        members_of(&kube, "api").await,
        ["api__a:8080", by_address[0], by_address[1], "api__b:8080 unready", "api__c:8080 draining"]
    );
    eventually!(
        kube.settled().await["backends"],
        json!([{"name": "default", "ready": 1, "total": 1}, {"name": "api", "ready": 3, "total": 4}])
    );

    other.put_pod("a", "10.0.0.1", json!({"metadata": {"annotations": {"caching.ibm.com/weight": "7"}}})).await;
    let first = async || kube.published("backends").await["groups"]["api"]["members"][0].take();
    eventually!(first().await, |member| member["weight"] == 7 && member["ip"] == "10.0.0.1");
    other.delete("EndpointSlice", "one").await;
    eventually!(first().await["ip"], "fd00::1");

    let policy = policy(&kube, "api").await;
    assert_eq!(policy["tuning"]["tls"]["serverName"], format!("api.{}.svc", other.namespace));
    let twin = other.get("Service", text(&policy["dns"][0]).split('.').next().unwrap()).await["spec"].take();
    assert_eq!(
        [&twin["clusterIP"], &twin["selector"]["app"], &twin["ports"][0]["targetPort"]],
        ["None", "api", "http"]
    );
    kube.change_cluster(json!({"backends": null})).await;
    eventually!(other.list("Service").await.len(), 1);
}

#[tokio::test]
async fn a_cluster_ip_an_external_name_and_addresses_are_sources_too() {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[]).await;
    let mesh = kube.create("Service", "mesh", json!({"spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}})).await;
    kube.create("Service", "far", json!({"spec": {"type": "ExternalName", "externalName": "origin.example"}})).await;
    kube.create_cluster(json!({})).await;
    eventually!(kube.get("Service", "cache-no-cache").await.is_null(), false);
    let backends = json!([
        {"name": "far", "service": {"name": "far"}, "port": 443},
        {"name": "fixed", "addresses": [{"host": "192.0.2.1", "weight": 3}, {"host": "2001:db8::1", "port": 81}], "port": 80},
        {"name": "loop", "service": {"name": "cache"}, "port": 80},
    ]);
    let backend = json!({"selector": null, "port": null, "service": {"name": "mesh", "useClusterIP": true}});
    let status =
        kube.change_cluster(json!({"backend": backend, "backends": backends, "sharding": {"enabled": true}})).await;
    assert_eq!([0, 1, 2].map(|at| status["backends"][at]["ready"].clone()), [1, 0, 2]);
    assert!(kube.expect("BackendsReady", "NotResolved").await.ends_with("/cache is the cache itself"));
    let published = kube.published("backends").await;
    assert_eq!(
        [&published["groups"]["default"]["members"][0]["ip"], &published["sharding"]],
        [&mesh["spec"]["clusterIP"], &json!(true)]
    );
    assert_eq!(policy(&kube, "far").await["hosts"], json!([{"name": "origin.example", "port": 443, "weight": 1}]));
    assert_eq!(policy(&kube, "fixed").await["hosts"][1], json!({"name": "2001:db8::1", "port": 81, "weight": 1}));
    eventually!(kube.get("Service", "cache-no-cache").await.is_null(), true);
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn what_only_a_pod_knows_comes_from_its_report() {
    let kube = Kube::shared().await;
    let _operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(json!({"backend": {"selector": null, "port": 80, "addresses": [{"host": "origin.example"}]}}))
        .await;
    kube.settled().await;
    kube.put_cache_pod(0).await;
    let uid = kube.get("Pod", "cache-varnish-0").await["metadata"]["uid"].take();
    let report = async |members: u8, error: Option<&str>| {
        let lookups = json!({"default": {"members": members, "error": error}});
        let report = json!({"format": 1, "mode": "live", "varnishVersion": "7.7.3", "lookups": lookups});
        kube.patch("ConfigMap", "cache.varnish-operator.reports", json!({"data": {text(&uid): report.to_string()}}))
            .await;
    };
    report(0, Some("origin.example: unknown")).await;
    assert_eq!(kube.expect("BackendsReady", "LookupFailed").await, "origin.example: unknown");
    report(2, Some("origin.example: unknown")).await;
    assert_eq!(kube.expect("BackendsReady", "BackendsAvailable").await, "2 of 2 backends are ready");
    kube.expect_warning("LookupFailed").await;
    kube.change_cluster(json!({"backend": {"tls": {}}})).await;
    assert!(kube.expect("BackendsReady", "TLSNotSupported").await.contains("7.7.3"));
}
