//! What the CRD refuses and defaults, and how the operator meets a CRD that is not its own.

use super::operator::Operator;
use crate::support::kube::{Kube, cluster};
use serde_json::{Value, json};
use varnish_operator::api::crd::{NAME, definition};

const CRD: &str = "CustomResourceDefinition";

#[tokio::test]
async fn a_mistake_is_refused_at_apply_with_a_word_on_how_to_mend_it() {
    let kube = Kube::shared().await;
    let args = |args: Value| json!({"varnish": {"args": args}});
    let threshold = |threshold: u8, local: u8| json!({"backend": {"zoneBalancing": {"thresholds": [{"threshold": threshold, "local": local, "remote": 1}]}}});
    for (name, spec, expected) in [
        ("1cache", json!({}), "start with a letter"),
        ("my.cache", json!({}), "lowercase letters, digits and dashes"),
        (&"a".repeat(45), json!({}), "at most 44"),
        ("a", json!({"backend": null}), "spec.backend: Required"),
        ("a", json!({"backend": {"port": 0}}), "from 1 to 65535"),
        ("a", json!({"backend": {"port": "8080"}}), "without quotes"),
        ("a", json!({"backend": {"port": null}}), "a selector needs a port"),
        ("a", json!({"backend": {"service": {"name": "a"}}}), "exactly one of"),
        ("a", json!({"backend": {"hashHeader": "a"}}), "needs the policy Hash"),
        ("a", json!({"backend": {"tls": {}}}), "give tls.serverName"),
        ("a", json!({"backend": {"hostHeader": "a\r\nb: c"}}), "should match"),
        ("a", json!({"backend": {"slowStart": "30"}}), "(ms|s|m|h)"),
        ("a", json!({"backends": [{"name": "a", "selector": {}, "port": 65536}]}), "less than or equal to 65535"),
        ("a", json!({"backends": [{"name": "a", "selector": {}, "port": "80"}]}), "should match"),
        ("a", json!({"backends": [{"name": "a"}]}), "exactly one of"),
        ("a", json!({"backends": [{"name": "default", "service": {"name": "a"}}]}), "default is spec.backend"),
        ("a", json!({"backends": [{"name": "a", "addresses": [{"host": "a"}]}]}), "give each address a port"),
        ("a", json!({"backends": [{"name": "a", "port": 1, "addresses": [{"host": "a:80"}]}]}), "should match"),
        ("a", json!({"backends": vec![json!({"name": "a", "service": {"name": "a"}}); 2]}), "Duplicate value"),
        ("a", json!({"service": {"port": 65536}}), "less than or equal to 65535"),
        ("a", json!({"service": {"metricsPort": 0}}), "greater than or equal to 1"),
        ("a", json!({"service": {"type": "ExternalName"}}), "supported values"),
        ("a", args(json!(["-p default_ttl=1"])), "items of their own"),
        ("a", args(json!(["-p", "a=1", "b=2"])), "items of their own"),
        ("a", args(json!(["-s", "malloc", "-f", "x.vcl"])), "use spec.vcl"),
        ("a", threshold(101, 1), "less than or equal to 100"),
        ("a", threshold(50, 0), "greater than or equal to 1"),
        ("a", json!({"updateStrategy": {"delayedRollingUpdate": {"delaySeconds": 0}}}), "greater than or equal to 1"),
        ("a", json!({"vcl": {"configMapName": "a", "entrypointFileName": "a.tmpl"}}), "should match"),
        ("a", json!({"logLevel": "loud"}), "supported values"),
    ] {
        let refusal = kube.try_create("VarnishCluster", name, cluster(spec)).await.unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
    kube.create("VarnishCluster", &"a".repeat(44), cluster(args(json!(["-d", "-p", "a=1", "-d"])))).await;
}

#[tokio::test]
async fn defaults_need_no_operator() {
    let kube = Kube::shared().await;
    let spec = kube.create_cluster(json!({"updateStrategy": {"delayedRollingUpdate": {}}})).await["spec"].take();
    assert_eq!(spec["updateStrategy"], json!({"type": "OnDelete", "delayedRollingUpdate": {"delaySeconds": 60}}));
    assert_eq!(spec["service"], json!({"port": 80, "metricsPort": 9131, "type": "ClusterIP"}));
    assert_eq!([&spec["replicas"], &spec["logLevel"], &spec["logFormat"]], [&json!(1), &json!("info"), &json!("json")]);
}

async fn set_schema(kube: &Kube, schema: Value) {
    let mut versions = definition()["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"] = schema;
    kube.patch(CRD, NAME, json!({"spec": {"versions": versions}})).await;
}

#[tokio::test]
async fn an_old_crd_is_refused_and_a_stored_cluster_that_does_not_parse_affects_itself_alone() {
    let kube = Kube::alone().await;
    set_schema(&kube, json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})).await;
    let unparsable = cluster(json!({"service": {"port": "eighty"}}));
    eventually!(kube.try_create("VarnishCluster", "cache", unparsable.clone()).await.is_ok(), true);
    kube.create("VarnishCluster", "9.bad-name", cluster(json!({}))).await;
    let mut refusing = Operator::spawn(&kube, &[]);
    let exit = eventually!(refusing.process.try_wait().unwrap(), |exit| exit.is_some());
    set_schema(&kube, definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()).await;
    assert!(!exit.unwrap().success() && refusing.log().contains("varnish-operator crds | kubectl apply"));

    let _operator = Operator::start(&kube, &[]).await;
    kube.create("VarnishCluster", "healthy", cluster(json!({}))).await;
    for condition in ["Ready", "VCLReady", "BackendsReady", "PodsUpToDate"] {
        assert!(
            kube.expect(condition, "InvalidSpec")
                .await
                .starts_with("spec.service.port: invalid type: string \"eighty\"")
        );
    }
    assert_eq!(kube.expect_event("InvalidSpec").await.len(), 1);
    eventually!(kube.get("StatefulSet", "healthy-varnish").await.is_null(), false);
    eventually!(
        kube.get("VarnishCluster", "9.bad-name").await["status"]["conditions"][0]["reason"],
        "RefusedByKubernetes"
    );
    kube.change_cluster(json!({"service": {"port": 80}})).await;
    kube.expect("Ready", "PodsNotReady").await;
}

#[tokio::test]
async fn an_operator_that_starts_before_its_crd_waits_for_it() {
    let kube = Kube::alone().await;
    kube.delete(CRD, NAME).await;
    eventually!(kube.get(CRD, NAME).await.is_null(), true);
    let operator = Operator::spawn(&kube, &[]);
    eventually!(operator.log(), |log| log.contains("waiting for the CRD"));
    let probes = [operator.site.get("/healthz").await.status, operator.site.get("/readyz").await.status];
    kube.create(CRD, NAME, definition()).await;
    eventually!(kube.try_create("VarnishCluster", "cache", cluster(json!({}))).await.is_ok(), true);
    assert_eq!(probes, [200, 503]);
    kube.expect("Ready", "PodsNotReady").await;
}
