//! Taking over from the Go operator. The scenario with running pods is in `e2e`.

use super::operator::{Operator, assert_restart_is_silent};
use crate::{
    go_operator::{self, VARNISH_IMAGE},
    support::{items, kube::Kube},
};
use serde_json::{Value, json};

async fn has_cluster_role(kube: &Kube) -> [bool; 2] {
    let [role, binding] = go_operator::cluster_role(kube);
    [kube.get(role.0, &role.1).await, kube.get(binding.0, &binding.1).await].map(|object| !object.is_null())
}

#[tokio::test]
async fn under_a_rolling_strategy_the_old_template_and_its_rights_stay() {
    for strategy in ["RollingUpdate", "DelayedRollingUpdate"] {
        let kube = Kube::shared().await;
        go_operator::leave_cluster(&kube, strategy, "web").await;
        let (before, role) = (kube.stateful_set().await, kube.get("Role", "cache-varnish-role").await);
        let operator = Operator::start(&kube, &[]).await;
        kube.expect("PodsUpToDate", "RestartNotRequested").await;
        kube.patch("VarnishCluster", "cache", json!({"metadata": {"labels": {"chart": "2"}}})).await;
        let after = eventually!(kube.stateful_set().await, |set| set["metadata"]["labels"]["chart"] == "2");
        assert_eq!((&after["spec"], kube.get("Role", "cache-varnish-role").await), (&before["spec"], role));
        assert_eq!((has_cluster_role(&kube).await, kube.settled().await["warnings"].take()), ([true; 2], Value::Null));
        assert_restart_is_silent(&kube, operator).await;
    }
}

#[tokio::test]
async fn under_on_delete_new_pods_are_ours_and_the_rights_go_with_the_last_old_one() {
    let kube = Kube::shared().await;
    go_operator::leave_cluster(&kube, "OnDelete", "web").await;
    for ordinal in 0..2 {
        kube.put_cache_pod(ordinal).await;
    }
    let mut containers = kube.stateful_set().await["spec"]["template"]["spec"]["containers"].take();
    containers[0]["image"] = json!("a-newer-varnish:that-no-pod-runs");
    let upgrade = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    kube.as_manager("varnish-operator").patch("StatefulSet", "cache-varnish", upgrade).await;
    let operator = Operator::start(&kube, &[]).await;
    kube.expect_warning("GoOperatorPods").await;
    let template = kube.stateful_set().await["spec"]["template"].take();
    let (pod, varnish) = (&template["spec"], &template["spec"]["containers"][0]);
    assert_eq!(
        (items(&pod["containers"]).len(), &varnish["image"], &template["metadata"]["labels"]["chart"]),
        (1, &json!(VARNISH_IMAGE), &json!("1"))
    );
    assert_eq!([pod.get("shareProcessNamespace"), varnish["readinessProbe"].get("exec")], [None, None]);
    assert_eq!(kube.get("Service", "cache").await["spec"]["selector"].as_object().unwrap().len(), 3);
    assert_eq!(kube.get("Secret", "cache-varnish-secret").await["data"]["secret"], "/wCACg==");
    let released = kube.get("ConfigMap", "vcl").await["metadata"].take();
    assert_eq!((released.get("ownerReferences"), &released["labels"]), (None, &json!({"chart": "1"})));

    let rights = async || {
        let may = async |verb, target| kube.pods_may(verb, target, &kube.namespace).await;
        [
            may("list", "secrets").await,
            may("list", "endpoints").await,
            may("get", "configmaps/cache.varnish-operator.plan").await,
        ]
    };
    for ordinal in 0..2 {
        operator.idle().await;
        assert_eq!(rights().await, [true, true, true]);
        kube.send("DELETE", "Pod", &format!("cache-varnish-{ordinal}"), &json!({"gracePeriodSeconds": 0}))
            .await
            .unwrap();
        kube.put_cache_pod(ordinal).await;
    }
    eventually!(kube.get("VarnishCluster", "cache").await["metadata"]["finalizers"], Value::Null);
    eventually!(rights().await, [false, false, true]);
    assert_eq!(
        (has_cluster_role(&kube).await, kube.list("Role").await.len(), kube.list("RoleBinding").await.len()),
        ([false; 2], 1, 1)
    );
    assert_restart_is_silent(&kube, operator).await;
}

#[tokio::test]
async fn a_cluster_that_was_deleted_before_the_takeover_goes_and_its_vcl_stays() {
    let kube = Kube::shared().await;
    go_operator::leave_cluster(&kube, "OnDelete", "web").await;
    kube.delete("VarnishCluster", "cache").await;
    let _operator = Operator::start(&kube, &[]).await;
    eventually!(kube.get("VarnishCluster", "cache").await, Value::Null);
    assert_eq!(has_cluster_role(&kube).await, [false; 2]);
    assert_eq!(kube.get("ConfigMap", "vcl").await["metadata"].get("ownerReferences"), None);
}
