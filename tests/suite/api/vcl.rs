//! The vcl reconciler.

use super::operator::{Operator, assert_restart_is_silent, requests_for};
use crate::support::{
    items,
    kube::{Kube, cluster, own_vcl},
    merged, text,
};
use serde_json::{Value, json};

async fn report(kube: &Kube, pod: &Value, report: Value) {
    let entry = merged(json!({"format": 1}), report).to_string();
    kube.patch("ConfigMap", "cache.varnish-operator.reports", json!({"data": {text(&pod["metadata"]["uid"]): entry}}))
        .await;
}

async fn candidate(kube: &Kube) -> Value {
    eventually!(kube.published("plan").await["candidate"]["revision"].take(), |id| id.is_string())
}

#[tokio::test]
async fn a_config_map_that_never_existed_is_seeded_once_and_is_the_users() {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(own_vcl()).await;
    let revision = candidate(&kube).await;
    let seeded = kube.get("ConfigMap", "vcl").await;
    assert!(text(&seeded["data"]["main.vcl"]).contains("/heartbeat"));
    assert_eq!([seeded["metadata"].get("ownerReferences"), seeded["metadata"].get("labels")], [None, None]);

    kube.delete("ConfigMap", "vcl").await;
    kube.expect("VCLReady", "ConfigMapMissing").await;
    kube.change_cluster(json!({"vcl": {"configMapName": "typo"}})).await;
    assert!(kube.expect("VCLReady", "ConfigMapMissing").await.contains("typo"));
    assert_restart_is_silent(&kube, operator).await;
    assert!(kube.get("ConfigMap", "vcl").await.is_null() && kube.get("ConfigMap", "typo").await.is_null());
    assert_eq!(candidate(&kube).await, revision);
}

#[tokio::test]
async fn a_config_map_may_follow_its_cluster() {
    let kube = Kube::shared().await;
    let _operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(own_vcl()).await;
    kube.expect("VCLReady", "AwaitingConfigMap").await;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "# mine"}})).await;
    kube.expect("VCLReady", "NoPods").await;
    let plan = kube.published("plan").await;
    assert_eq!((plan["revisions"].as_array().unwrap().len(), plan.get("seedsAt")), (1, None));
    assert_eq!(kube.get("ConfigMap", "cache.varnish-operator.vcl-0").await["data"], json!({"main.vcl": "# mine"}));
}

#[tokio::test]
async fn two_clusters_share_a_config_map_at_the_size_limit_and_never_write_to_it() {
    let kube = Kube::shared().await;
    let data = json!({"main.vcl": "#".repeat((1 << 20) - 3)});
    let config_map = kube.create("ConfigMap", "vcl", json!({"data": data, "binaryData": {"logo": "iVD/"}})).await;
    let _operator = Operator::start(&kube, &[]).await;
    for name in ["cache", "second"] {
        kube.create("VarnishCluster", name, cluster(own_vcl())).await;
        let copy =
            eventually!(kube.get("ConfigMap", &format!("{name}.varnish-operator.vcl-0")).await, |copy| !copy.is_null());
        assert!(copy["data"] == data && copy["binaryData"] == config_map["binaryData"]);
    }
    assert!(kube.get("ConfigMap", "vcl").await == config_map);
}

#[tokio::test]
async fn a_broken_config_map_is_explained_and_affects_its_cluster_alone() {
    let kube = Kube::shared().await;
    kube.create("ConfigMap", "vcl", json!({"data": {"other.vcl": ""}})).await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(own_vcl()).await;
    kube.create("VarnishCluster", "healthy", cluster(json!({}))).await;
    assert!(kube.expect("VCLReady", "InvalidVCLConfigMap").await.contains("no key main.vcl"));

    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl.tmpl": "vcl 4.1;\n{{ range .Backends }}"}})).await;
    eventually!(kube.expect("VCLReady", "InvalidVCLConfigMap").await, |message| message.contains("main.vcl.tmpl:2"));
    eventually!(kube.expect_event("InvalidVCLConfigMap").await.len(), 2);
    assert!(!kube.get("ConfigMap", "healthy.varnish-operator.vcl-0").await.is_null());
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn reports_drive_the_last_good_revision_the_status_and_the_pods_annotations() {
    let kube = Kube::shared().await;
    let first = kube
        .create(
            "ConfigMap",
            "vcl",
            json!({"metadata": {"annotations": {"VCLVersion": "v1"}}, "data": {"main.vcl": "good"}}),
        )
        .await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(own_vcl()).await;
    kube.expect("VCLReady", "NoPods").await;
    let (good, pods) = (candidate(&kube).await, [kube.put_cache_pod(0).await, kube.put_cache_pod(1).await]);
    for pod in &pods {
        report(&kube, pod, json!({"revision": good})).await;
    }
    kube.expect("VCLReady", "Loaded").await;
    let version = &first["metadata"]["resourceVersion"];
    assert_eq!(
        merged(kube.settled().await["vcl"].take(), json!({"revisions": null})),
        json!({"version": "v1", "configMapVersion": version, "availability": "2 latest / 0 outdated", "revision": good})
    );
    let annotations = kube.get("Pod", "cache-varnish-0").await["metadata"]["annotations"].take();
    assert_eq!([&annotations["configMapVersion"], &annotations["VCLVersion"]], [version, &json!("v1")]);
    assert_eq!(annotations["activeVCLConfigName"], format!("rev-{}", text(&good)));

    let relabelled =
        requests_for(&kube, &operator, kube.patch("ConfigMap", "vcl", json!({"metadata": {"labels": {"a": "b"}}})))
            .await;
    assert_eq!(
        relabelled,
        ["get configmaps/vcl", "patch configmaps/cache.varnish-operator.plan", "patch varnishclusters/cache/status"]
    );

    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": "typo"}})).await;
    let failure =
        json!({"revision": candidate(&kube).await, "problem": {"reason": "VCLCompilationError", "message": "Line 1"}});
    report(&kube, &pods[0], json!({"revision": good, "failure": failure})).await;
    assert!(kube.expect("VCLReady", "VCLCompilationError").await.ends_with("Line 1"));
    kube.expect_event("VCLCompilationError").await;
    let status = kube.settled().await;
    assert_eq!([&status["vcl"]["availability"], &status["vcl"]["revision"]], [&json!("0 latest / 2 outdated"), &good]);

    kube.delete("ConfigMap", "cache.varnish-operator.plan").await;
    eventually!(kube.published("plan").await["stable"], good);

    kube.send("DELETE", "Pod", "cache-varnish-0", &json!({"gracePeriodSeconds": 0})).await.unwrap();
    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": "good"}})).await;
    kube.expect("VCLReady", "Loaded").await;
    eventually!(kube.get("ConfigMap", "cache.varnish-operator.reports").await["data"].as_object().unwrap().len(), 1);
    eventually!(kube.get("ConfigMap", "cache.varnish-operator.vcl-1").await, Value::Null);
    assert_restart_is_silent(&kube, operator).await;
}

/// Has each pod that the plan names run the candidate and pass it. Returns their names.
async fn pass_on(kube: &Kube, pods: &[Value], count: usize) -> Value {
    let candidate =
        eventually!(kube.published("plan").await["candidate"].take(), |it| items(&it["pods"]).len() == count);
    let tally = json!({"requests": 50, "failed": 0});
    let passed = json!({"outcome": "passed", "new": tally, "old": tally});
    for pod in pods.iter().filter(|pod| items(&candidate["pods"]).contains(&pod["metadata"]["name"])) {
        let entry = json!({"level": 1, "revision": candidate["revision"], "attempt": candidate["attempt"], "judgement": passed});
        report(kube, pod, entry).await;
    }
    candidate["pods"].clone()
}

#[tokio::test]
async fn a_new_leader_resumes_a_rollout_and_requests_are_taken_off_or_explained() {
    let kube = Kube::shared().await;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "a"}})).await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(merged(
        own_vcl(),
        json!({"vcl": {"rollout": {"steps": [{"pods": 2, "pause": "3s"}, {"pods": "100%", "pause": "1h"}]}}}),
    ))
    .await;
    let good = candidate(&kube).await;
    let mut pods = Vec::new();
    for ordinal in 0..4 {
        pods.push(kube.put_cache_pod(ordinal).await);
    }
    eventually!(kube.settled().await["readyReplicas"], 4);
    // The first has never run.
    for pod in &pods[1..] {
        report(&kube, pod, json!({"level": 1, "revision": good})).await;
    }
    eventually!(kube.published("plan").await["stable"], good);
    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": "b"}})).await;
    assert_eq!(pass_on(&kube, &pods, 1).await, json!(["cache-varnish-1"]));
    pass_on(&kube, &pods, 2).await;
    kube.expect("VCLReady", "Paused").await;
    drop(operator);
    let operator = Operator::start(&kube, &[]).await;
    pass_on(&kube, &pods, 3).await;
    eventually!(kube.expect("VCLReady", "Paused").await, |message| message.contains("step 3 of 4")
        && message.contains("for 1h"));

    let annotations = json!({"caching.ibm.com/promote": candidate(&kube).await, "caching.ibm.com/undo": "typo"});
    kube.patch("VarnishCluster", "cache", json!({"metadata": {"annotations": annotations}})).await;
    assert!(kube.expect_warning("RequestIgnored").await.contains("undo=typo"));
    assert_eq!(kube.published("plan").await["earlier"], json!([good]));
    assert_eq!(
        kube.get("VarnishCluster", "cache").await["metadata"]["annotations"],
        json!({"caching.ibm.com/undo": "typo"})
    );
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn values_are_stored_whole_up_to_a_limit_and_pods_may_read_only_the_secrets_in_use() {
    let kube = Kube::shared().await;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "#".repeat(1 << 20)}})).await;
    let _operator = Operator::start(&kube, &[]).await;
    let values = json!({"a": {"kind": {"metadata": [[1, 1.5, "1", false, {"b": {}}]]}}, "long": "x".repeat(127 << 10)});
    let stored =
        kube.create_cluster(merged(own_vcl(), json!({"vcl": {"values": values, "secrets": {"a": "first"}}}))).await;
    assert!(stored["spec"]["vcl"]["values"] == values);
    assert!(kube.expect_warning("SecretMissing").await.contains("first"));
    let (good, pod) = (candidate(&kube).await, kube.put_cache_pod(0).await);
    report(&kube, &pod, json!({"level": 1, "revision": good})).await;
    kube.expect("VCLReady", "Loaded").await;

    kube.change_cluster(json!({"vcl": {"values": {"more": "x".repeat(1 << 10)}, "secrets": {"a": "second"}}})).await;
    assert!(kube.expect("VCLReady", "ValuesTooLarge").await.starts_with("The last good VCL keeps serving"));
    let readable = async || {
        let may = async |name| kube.pods_may("get", &format!("secrets/{name}"), &kube.namespace).await;
        [may("first").await, may("second").await, may("other").await]
    };
    eventually!(readable().await, [true, true, false]);
    kube.change_cluster(json!({"vcl": {"values": null}})).await;
    pass_on(&kube, &[pod], 1).await;
    eventually!(readable().await, [false, true, false]);
}
