//! Overlays, listeners, the NetworkPolicy and who may invalidate.

use super::operator::{Operator, assert_restart_is_silent};
use crate::support::{
    items,
    kube::{Kube, cluster},
};
use serde_json::{Value, json};

#[tokio::test]
async fn an_overlay_reaches_pod_and_service_can_be_taken_off_and_one_that_is_refused_changes_no_pod() {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[]).await;
    let probe = json!({"name": "varnish", "livenessProbe": {"tcpSocket": {"port": 6081}}});
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}, "containers": [probe, {"name": "mine", "image": "mine"}]}});
    let service =
        json!({"spec": {"sessionAffinity": "ClientIP", "ports": [{"name": "varnish", "appProtocol": "http"}]}});
    kube.create_cluster(
        json!({"podTemplate": pod, "serviceTemplate": service, "updateStrategy": {"type": "RollingUpdate"}}),
    )
    .await;
    kube.expect("Ready", "PodsNotReady").await;
    let template = async || kube.stateful_set().await["spec"]["template"].take();
    let (before, service) = (template().await, kube.get("Service", "cache").await["spec"].take());
    assert_eq!(
        [&before["spec"]["dnsConfig"], &before["metadata"]["labels"]["a"]],
        [&pod["spec"]["dnsConfig"], &json!("b")]
    );
    let containers = items(&before["spec"]["containers"]);
    assert!(
        containers.len() == 2
            && containers[0]["livenessProbe"].is_object()
            && containers[0]["readinessProbe"].is_object()
    );
    assert_eq!(items(&before["spec"]["topologySpreadConstraints"]).len(), 2);
    assert_eq!([&service["sessionAffinity"], &service["ports"][0]["appProtocol"]], ["ClientIP", "http"]);

    let unmounted = json!([{"name": "varnish", "volumeMounts": [{"name": "absent", "mountPath": "/a"}]}]);
    for (replicas, bad, cause) in
        [(2, json!({"containers": unmounted}), "absent"), (3, json!({"containers": null, "dnsConfg": {}}), "dnsConfg")]
    {
        kube.change_cluster(json!({"replicas": replicas, "podTemplate": {"spec": bad}})).await;
        assert!(kube.expect("PodsUpToDate", "PodTemplateRefused").await.contains(cause));
        assert_eq!(
            (template().await, &kube.stateful_set().await["spec"]["replicas"]),
            (before.clone(), &json!(replicas))
        );
    }
    kube.change_cluster(json!({"podTemplate": null, "varnish": {"args": ["-a", "own=:6083,PROXY"]}})).await;
    assert!(kube.expect("PodsUpToDate", "PortTaken").await.contains("6083") && template().await == before);
    kube.change_cluster(json!({"varnish": null, "serviceTemplate": {"spec": {"sessionAfinity": "None"}}})).await;
    assert!(kube.expect("Ready", "RefusedByKubernetes").await.contains("sessionAfinity"));
    kube.change_cluster(json!({"serviceTemplate": null})).await;
    let after = template().await;
    assert_eq!((items(&after["spec"]["containers"]).len(), &after["spec"]["dnsConfig"]), (1, &Value::Null));
    assert_eq!(kube.get("Service", "cache").await["spec"]["sessionAffinity"], "None");
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn listeners_callers_and_the_network_policy_come_and_go_and_mistakes_are_refused() {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[]).await;
    let listeners = json!([{"name": "secure", "port": 443, "protocol": "HTTPS", "secretNames": ["shop"]}]);
    let invalidation = json!({"allowFrom": [{"selector": {"app": "cron"}}, {"cidr": "10.1.0.0/16"}]});
    kube.create_cluster(
        json!({"listeners": listeners, "invalidation": invalidation, "networkPolicy": {"enabled": true}}),
    )
    .await;
    kube.expect("ListenersReady", "NoPods").await;
    assert_eq!(items(&kube.get("Service", "cache").await["spec"]["ports"]).last().unwrap()["targetPort"], "secure");
    assert_eq!(items(&kube.get("NetworkPolicy", "cache-varnish").await["spec"]["ingress"]).len(), 4);
    eventually!(kube.pods_may("get", "secrets/shop", &kube.namespace).await, true);
    kube.put_pod("cron", "10.0.0.7", json!({"metadata": {"labels": {"app": "cron"}}})).await;
    eventually!(kube.published("backends").await["callers"], json!(["10.0.0.7"]));
    assert_eq!(kube.published("plan").await["settings"]["networks"], json!(["10.1.0.0/16"]));
    assert_restart_is_silent(&kube, operator).await;

    let _operator = Operator::start(&kube, &[]).await;
    let token = kube.get("Secret", "cache-invalidate").await["data"]["token"].take();
    let status = kube.change_cluster(json!({"listeners": null, "networkPolicy": null})).await;
    assert_eq!(
        (items(&status["conditions"]).len(), kube.get("NetworkPolicy", "cache-varnish").await),
        (4, Value::Null)
    );
    assert!(token.is_string() && kube.get("Secret", "cache-invalidate").await["data"]["token"] == token);

    for (spec, cause) in [
        (json!({"invalidation": {"methods": ["GET"]}}), "would reach your backends"),
        (json!({"invalidation": {"allowFrom": [{"cidr": "10.1.0.0"}]}}), "cidr"),
        (json!({"invalidation": {"allowFrom": [{}]}}), "give selector or cidr"),
        (json!({"listeners": [{"name": "a", "port": 1, "protocol": "HTTPS"}]}), "give secretNames"),
        (json!({"listeners": [{"name": "metrics", "port": 1}]}), "that name is taken"),
        (json!({"listeners": [{"name": "a=b,c", "port": 1}]}), "should match"),
    ] {
        let refusal = kube.try_create("VarnishCluster", "bad", cluster(spec)).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
