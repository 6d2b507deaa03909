//! The cluster reconciler.

use super::operator::{Operator, assert_restart_is_silent, requests, requests_for};
use crate::support::{
    items,
    kube::{Kube, cluster},
    text,
};
use serde_json::{Value, json};

async fn given(spec: Value) -> (Kube, Operator) {
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(spec).await;
    kube.settled().await;
    (kube, operator)
}

async fn template(kube: &Kube) -> Value {
    kube.stateful_set().await["spec"]["template"].take()
}

#[tokio::test]
async fn a_new_cluster_costs_one_write_per_object_and_one_of_status_and_a_restart_none() {
    let (kube, operator) = given(json!({})).await;
    operator.idle().await;
    let mut sent = requests(&kube);
    sent.sort();
    let backends_service = varnish_operator::api::names::backends_service(
        &varnish_operator::api::Key::new(&kube.namespace, "cache"),
        "default",
    );
    let expected = [
        "create configmaps/cache.varnish-operator.backends",
        "create configmaps/cache.varnish-operator.plan",
        "create configmaps/cache.varnish-operator.reports",
        "create configmaps/cache.varnish-operator.vcl-0",
        "create rolebindings/cache-varnish-rolebinding",
        "create roles/cache-varnish-role",
        "create secrets/cache-invalidate",
        "create secrets/cache-varnish-secret",
        "create serviceaccounts/cache-varnish-serviceaccount",
        "create services/cache",
        &format!("create services/{backends_service}"),
        "create services/cache-headless-service",
        "create services/cache-invalidate",
        "create services/cache-no-cache",
        "create statefulsets/cache-varnish",
        "patch varnishclusters/cache/status",
    ];
    assert_eq!(sent, expected);

    let (stored, set) = (kube.get("VarnishCluster", "cache").await, kube.stateful_set().await);
    let (uid, status) = (text(&stored["metadata"]["uid"]), &stored["status"]);
    assert_eq!(set["metadata"]["ownerReferences"][0]["uid"], uid);
    assert_eq!([&set["spec"]["podManagementPolicy"], &set["spec"]["updateStrategy"]["type"]], ["Parallel", "OnDelete"]);
    assert_eq!(set["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"], "IfNotPresent");
    assert_eq!(
        status["varnishPodsSelector"],
        format!("varnish-component=varnish,varnish-owner=cache,varnish-uid={uid}")
    );
    assert!(text(&status["varnishArgs"]).contains("-T :6082"));
    let conditions: Vec<_> =
        items(&status["conditions"]).iter().map(|it| (text(&it["type"]), it["observedGeneration"].as_i64())).collect();
    assert_eq!(conditions, ["Ready", "VCLReady", "BackendsReady", "PodsUpToDate"].map(|name| (name, Some(1))));

    let scaled =
        requests_for(&kube, &operator, kube.patch("VarnishCluster", "cache/scale", json!({"spec": {"replicas": 3}})))
            .await;
    assert_eq!(scaled, ["patch statefulsets/cache-varnish", "patch varnishclusters/cache/status"]);
    assert_eq!(kube.stateful_set().await["spec"]["replicas"], 3);
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn every_field_is_stored_whole_and_reaches_its_object() {
    let kube = Kube::shared().await;
    let manifest: Value = serde_saphyr::from_str(include_str!("../../data/every-field.yaml")).unwrap();
    let spec = &manifest["spec"];
    kube.create("Secret", "admin", json!({"stringData": {"token": "mine"}})).await;
    assert_eq!(kube.create("VarnishCluster", "cache", manifest.clone()).await["spec"], *spec);
    let operator = Operator::start(&kube, &[]).await;
    kube.expect("Ready", "PodsNotReady").await;

    let set = kube.stateful_set().await;
    let pod = &set["spec"]["template"]["spec"];
    let (varnish, init) = (&pod["containers"][0], items(&pod["initContainers"]));
    for field in ["nodeSelector", "affinity", "tolerations", "priorityClassName"] {
        assert_eq!(pod[field], spec[field]);
    }
    assert_eq!(
        [&varnish["image"], &init[2]["image"], &init[1]["name"]],
        [&spec["varnish"]["image"], &spec["varnish"]["image"], &json!("prepare")]
    );
    assert_eq!(
        [&varnish["resources"]["requests"]["cpu"], &init[2]["resources"]["requests"]["memory"]],
        ["500m", "32Mi"]
    );
    assert_eq!([&varnish["imagePullPolicy"], &pod["imagePullSecrets"][0]["name"]], ["Always", "pull"]);
    assert_eq!(set["spec"]["updateStrategy"]["rollingUpdate"]["partition"], 1);
    assert_eq!(set["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"]["a"], "b");
    let ports: Vec<_> = items(&kube.get("Service", "cache").await["spec"]["ports"])
        .iter()
        .map(|port| format!("{}:{}", port["port"], port["nodePort"]))
        .collect();
    assert_eq!(ports, ["80:30011", "9000:30012", "8235:30013"]);
    let budget = kube.get("PodDisruptionBudget", "cache-varnish-pdb").await;
    assert_eq!(
        [&budget["spec"]["minAvailable"], &budget["spec"]["selector"]],
        [&json!("50%"), &set["spec"]["selector"]]
    );
    let unused = kube.expect_warning("UnusedFields").await;
    assert!(unused.contains("controller.image") && unused.contains("metricsExporter.image"));
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn drift_in_our_fields_is_reverted_and_other_peoples_fields_stay() {
    let (kube, operator) = given(json!({"service": {"annotations": {"ours": "1"}}})).await;
    let (secret, selector) = (
        kube.get("Secret", "cache-varnish-secret").await,
        kube.get("Service", "cache").await["spec"]["selector"].take(),
    );
    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}});
    assert_eq!(requests_for(&kube, &operator, kube.patch("StatefulSet", "cache-varnish", restart)).await, [""; 0]);

    kube.patch("StatefulSet", "cache-varnish", json!({"spec": {"replicas": 7}})).await;
    kube.patch(
        "Service",
        "cache",
        json!({"metadata": {"annotations": {"ours": "2", "theirs": "1"}}, "spec": {"selector": {"x": "y"}, "ports": [{"name": "varnish", "port": 81}]}}),
    )
    .await;
    kube.patch("Secret", "cache-varnish-secret", json!({"metadata": {"labels": {"varnish-owner": null}}})).await;
    kube.delete("Role", "cache-varnish-role").await;
    kube.delete("ConfigMap", "cache.varnish-operator.vcl-0").await;
    operator.idle().await;

    let service = kube.get("Service", "cache").await;
    assert_eq!(
        [&service["metadata"]["annotations"]["ours"], &service["metadata"]["annotations"]["theirs"]],
        ["1", "1"]
    );
    assert_eq!((&service["spec"]["selector"], &kube.stateful_set().await["spec"]["replicas"]), (&selector, &json!(1)));
    assert_eq!((&service["spec"]["ports"][0]["port"], items(&service["spec"]["ports"]).len()), (&json!(80), 3));
    assert_eq!(template(&kube).await["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"], "now");
    let repaired = kube.get("Secret", "cache-varnish-secret").await;
    assert_eq!([&repaired["data"], &repaired["metadata"]["labels"]], [&secret["data"], &secret["metadata"]["labels"]]);
    assert!(
        !kube.get("Role", "cache-varnish-role").await.is_null()
            && !kube.get("ConfigMap", "cache.varnish-operator.vcl-0").await.is_null()
    );
}

#[tokio::test]
async fn an_autoscaler_on_the_stateful_set_keeps_its_replicas_until_the_spec_changes_them() {
    let (kube, operator) = given(json!({})).await;
    kube.as_manager("kube-controller-manager")
        .patch("StatefulSet", "cache-varnish/scale", json!({"spec": {"replicas": 4}}))
        .await;
    kube.change_cluster(json!({"podAnnotations": {"a": "b"}})).await;
    operator.idle().await;
    assert_eq!(kube.stateful_set().await["spec"]["replicas"], 4);
    kube.change_cluster(json!({"replicas": 2})).await;
    assert_eq!(kube.stateful_set().await["spec"]["replicas"], 2);
}

#[tokio::test]
async fn what_leaves_the_spec_leaves_its_object() {
    let settings =
        |value: Value| json!({"podAnnotations": value, "nodeSelector": value, "service": {"annotations": value}});
    let (kube, _operator) =
        given(crate::support::merged(settings(json!({"a": "b"})), json!({"podDisruptionBudget": {"minAvailable": 1}})))
            .await;
    assert_eq!(template(&kube).await["metadata"]["annotations"]["a"], "b");
    kube.change_cluster(json!({"podDisruptionBudget": {"minAvailable": null, "maxUnavailable": 1}})).await;
    assert_eq!(kube.get("PodDisruptionBudget", "cache-varnish-pdb").await["spec"]["maxUnavailable"], 1);

    kube.change_cluster(settings(Value::Null)).await;
    kube.change_cluster(json!({"podDisruptionBudget": null})).await;
    let (template, service) = (template(&kube).await, kube.get("Service", "cache").await);
    let left = [
        &template["metadata"]["annotations"]["a"],
        &template["spec"]["nodeSelector"],
        &service["metadata"]["annotations"]["a"],
    ];
    assert_eq!(left, [&Value::Null; 3]);
    assert!(kube.get("PodDisruptionBudget", "cache-varnish-pdb").await.is_null());
}

#[tokio::test]
async fn node_ports_are_kept_across_updates_and_a_load_balancer_hides_the_metrics() {
    let (kube, _operator) = given(json!({"service": {"type": "NodePort"}})).await;
    let spec = async || kube.get("Service", "cache").await["spec"].take();
    let before = spec().await;
    kube.change_cluster(json!({"service": {"type": "LoadBalancer", "port": 8080}})).await;
    let after = spec().await;
    assert_eq!(
        (items(&before["ports"]).len(), items(&after["ports"]).len(), &after["ports"][0]["port"]),
        (3, 1, &json!(8080))
    );
    assert_eq!(
        [&after["ports"][0]["nodePort"], &after["clusterIP"]],
        [&before["ports"][0]["nodePort"], &before["clusterIP"]]
    );
    kube.change_cluster(json!({"service": {"type": "ClusterIP"}})).await;
    assert_eq!((spec().await["type"].take(), spec().await["ports"][0].get("nodePort")), (json!("ClusterIP"), None));
}

#[tokio::test]
async fn a_label_reaches_objects_and_pods_but_no_selector_and_no_template() {
    let (kube, operator) = given(json!({"updateStrategy": {"type": "RollingUpdate"}})).await;
    let (before, secret) = (template(&kube).await, kube.get("Secret", "cache-varnish-secret").await);
    kube.put_cache_pod(0).await;
    for version in ["1", "2"] {
        kube.patch("VarnishCluster", "cache", json!({"metadata": {"labels": {"chart": version}}})).await;
        for (kind, name) in [
            ("Service", "cache"),
            ("StatefulSet", "cache-varnish"),
            ("Secret", "cache-varnish-secret"),
            ("Pod", "cache-varnish-0"),
        ] {
            eventually!(kube.get(kind, name).await["metadata"]["labels"]["chart"], version);
        }
    }
    operator.idle().await;
    assert_eq!(template(&kube).await, before);
    assert_eq!(kube.get("Service", "cache").await["spec"]["selector"], before["metadata"]["labels"]);
    assert_eq!(kube.get("Secret", "cache-varnish-secret").await["data"], secret["data"]);
}

#[tokio::test]
async fn a_newer_operator_restarts_nothing_and_keeps_the_varnish_image_until_asked() {
    for strategy in ["RollingUpdate", "DelayedRollingUpdate"] {
        let (kube, old) = given(json!({"updateStrategy": {"type": strategy}})).await;
        let before = template(&kube).await;
        drop(old);
        let _new = Operator::start(&kube, &[("CONTAINER_IMAGE", "operator:2"), ("VARNISH_IMAGE", "varnish:2")]).await;
        assert!(kube.expect("PodsUpToDate", "RestartNotRequested").await.contains("caching.ibm.com/restart="));
        kube.change_cluster(json!({"replicas": 2})).await;
        assert_eq!((template(&kube).await, &kube.stateful_set().await["spec"]["replicas"]), (before, &json!(2)));

        kube.patch("VarnishCluster", "cache", json!({"metadata": {"annotations": {"caching.ibm.com/restart": "1"}}}))
            .await;
        eventually!(template(&kube).await["spec"]["initContainers"][0]["image"], "operator:2");
        kube.delete("StatefulSet", "cache-varnish").await;
        eventually!(template(&kube).await["spec"]["containers"][0]["image"], "varnish:1");
    }
}

#[tokio::test]
async fn changed_claim_templates_are_explained_and_nothing_is_deleted() {
    let claims = |size: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": size}}});
        json!({"varnish": {"extraVolumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}})
    };
    let (kube, _operator) = given(claims("1Gi")).await;
    let before = kube.stateful_set().await;
    let mut classless = claims("1Gi");
    classless["varnish"]["extraVolumeClaimTemplates"][0]["spec"]["storageClassName"] = Value::Null;
    kube.change_cluster(classless).await;
    kube.expect("PodsUpToDate", "ClaimTemplatesChanged").await;
    kube.change_cluster(claims("1Gi")).await;
    kube.expect("PodsUpToDate", "UpToDate").await;
    kube.change_cluster(claims("2Gi")).await;
    assert!(kube.expect("PodsUpToDate", "ClaimTemplatesChanged").await.contains("--cascade=orphan"));
    kube.change_cluster(json!({"replicas": 2})).await;
    let after = kube.stateful_set().await;
    assert_eq!([&after["metadata"]["uid"], &after["spec"]["replicas"]], [&before["metadata"]["uid"], &json!(2)]);

    kube.delete("StatefulSet", "cache-varnish").await;
    eventually!(
        kube.stateful_set().await["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
}

#[tokio::test]
async fn an_object_that_is_not_ours_is_reported_and_neither_touched_nor_retried_in_a_loop() {
    let kube = Kube::shared().await;
    let theirs = kube.create("Service", "cache", json!({"spec": {"ports": [{"port": 1}]}})).await;
    let operator = Operator::start(&kube, &[]).await;
    kube.create_cluster(json!({})).await;
    assert!(kube.expect("Ready", "NameTaken").await.contains(&format!("Service {}/cache", kube.namespace)));
    operator.idle().await;
    assert_eq!((kube.get("Service", "cache").await, kube.expect_event("NameTaken").await.len()), (theirs, 1));
    assert_eq!(operator.metric("retries_total").await, 0.0);

    kube.delete("Service", "cache").await;
    kube.change_cluster(json!({"replicas": 0})).await;
    kube.expect("Ready", "ScaledToZero").await;
}

#[tokio::test]
async fn what_kubernetes_refuses_is_explained_and_the_old_object_stays() {
    let (kube, _operator) = given(json!({})).await;
    let before = template(&kube).await;
    kube.change_cluster(
        json!({"varnish": {"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}}}),
    )
    .await;
    assert!(kube.expect("PodsUpToDate", "PodTemplateRefused").await.contains("memory limit"));
    assert_eq!(template(&kube).await, before);
}

#[tokio::test]
async fn a_users_admin_secret_is_used_as_it_is_and_filled_only_where_it_is_empty() {
    let kube = Kube::shared().await;
    let full = kube.create("Secret", "full", json!({"stringData": {"secret": "mine"}})).await;
    kube.create("Secret", "empty", json!({"stringData": {"token": "", "other": "mine"}})).await;
    let operator = Operator::start(&kube, &[]).await;
    for (name, key) in [("full", Value::Null), ("empty", json!("token")), ("absent", json!("token"))] {
        kube.create("VarnishCluster", name, cluster(json!({"varnish": {"admAuth": {"secretName": name, "key": key}}})))
            .await;
    }
    operator.idle().await;
    let (empty, absent) = (kube.get("Secret", "empty").await, kube.get("Secret", "absent").await);
    assert_eq!(kube.get("Secret", "full").await, full);
    assert_eq!((&empty["data"]["other"], empty["metadata"].get("ownerReferences")), (&full["data"]["secret"], None));
    assert!(
        text(&empty["data"]["token"]).len() > 64
            && text(&absent["data"]["token"]).len() > 64
            && empty["data"]["token"] != absent["data"]["token"]
    );
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn the_pod_is_restricted_under_any_uid() {
    for (user, uid) in [("auto", json!(1000)), ("assigned", Value::Null)] {
        let kube = Kube::shared().await;
        kube.patch(
            "Namespace",
            &kube.namespace,
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        )
        .await;
        let _operator = Operator::start(&kube, &[("POD_USER", user)]).await;
        kube.create_cluster(json!({})).await;
        kube.settled().await;
        assert_eq!(kube.put_cache_pod(0).await["spec"]["containers"][0]["securityContext"]["runAsUser"], uid);
    }
}
