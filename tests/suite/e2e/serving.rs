//! From `kubectl apply` to cached traffic.

use crate::support::{
    http::Site,
    items,
    kube::{Kube, own_vcl},
    merged, metric,
    pods::BUSYBOX,
    text,
};
use serde_json::{Value, json};
use std::time::Duration;
use varnish_operator::varnish::admin::Admin;

#[tokio::test]
async fn the_quick_start_serves_from_the_cache_and_follows_its_backends_with_no_compile() {
    let kube = Kube::shared().await;
    let example = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &example,
        include_str!("../../../deploy/examples/quick-start.yaml").replace("busybox:1.37", BUSYBOX),
    )
    .unwrap();
    kube.kubectl(&["apply", "-f", example.path().to_str().unwrap()]).await;
    let site = kube.serving().await;
    for (condition, reason) in
        [("VCLReady", "Loaded"), ("BackendsReady", "BackendsAvailable"), ("PodsUpToDate", "UpToDate")]
    {
        kube.expect(condition, reason).await;
    }
    assert_eq!(
        [site.get("/").await.header("x-varnish-cache"), site.get("/").await.header("x-varnish-cache")],
        ["MISS", "HIT"]
    );
    eventually!(kube.kubectl(&["get", "vc"]).await.split_whitespace().collect::<Vec<_>>().join(" "), |table| table
        .starts_with("NAME READY DESIRED SERVING BACKENDS VCL UP-TO-DATE AGE cache True 2 2 2 Loaded True"));

    let (vcl, load) = (kube.active_vcl("cache-varnish-0").await, site.load(Duration::from_millis(10)));
    kube.start_backend("extra", json!({"metadata": {"labels": {"app": "web", "serving": "yes"}}})).await;
    kube.delete("Deployment", "web").await;
    eventually!(site.answering().await, ["extra"]);
    load.assert_no_failure().await;
    assert_eq!(kube.active_vcl("cache-varnish-0").await, vcl);

    kube.delete("VarnishCluster", "cache").await;
    for kind in ["StatefulSet", "Service", "Secret", "Role"] {
        eventually!(kube.list(kind).await.len(), 0);
    }
    eventually!(kube.list("ConfigMap").await.len(), 1);
}

#[tokio::test]
async fn behind_a_typo_old_and_new_pods_run_the_last_good_template_and_status_tells_the_truth() {
    let kube = Kube::shared().await;
    let main = include_str!("../../data/main.vcl");
    let weights = "sub vcl_deliver { set resp.http.seen = \"{{ range .VarnishNodes }}{{ .PodName }} {{ end }}\
                   {{ range .Backends }}{{ index .NodeLabels \"kubernetes.io/hostname\" }}:{{ .Weight }}{{ end }}\"; }";
    let files = json!({"main.vcl": main, "backends.vcl.tmpl": include_str!("../../data/backends.vcl.tmpl").to_owned() + weights});
    kube.create("ConfigMap", "vcl", json!({"data": files})).await;
    kube.create_cluster(merged(
        own_vcl(),
        json!({"varnish": {"image": "localhost/varnish:bookworm"}, "backend": {"onlyReady": true}}),
    ))
    .await;
    kube.start_backend("a", json!({})).await;
    let site = kube.serving().await;
    eventually!(site.pass().await.header("seen").to_owned(), "cache-varnish-0 node1:1");
    kube.expect("VCLReady", "Loaded").await;

    let load = site.load(Duration::from_millis(10));
    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": main.replace("backend_hint", "backend_hnt")}})).await;
    assert!(kube.expect("VCLReady", "VCLCompilationError").await.contains("main.vcl:7:"));
    kube.start_backend("b", json!({})).await;
    eventually!(site.answering().await, ["a", "b"]);
    kube.delete("Pod", "a").await;
    kube.change_cluster(json!({"replicas": 2})).await;
    eventually!(kube.pod_site("cache-varnish-1", 6081).await.answering().await, ["b"]);
    load.assert_no_failure().await;

    let status = eventually!(kube.settled().await["vcl"].take(), |vcl| vcl["availability"] == "0 latest / 2 outdated");
    for (pod, has_tried) in [("cache-varnish-0", true), ("cache-varnish-1", false)] {
        let name = format!("rev-{}", text(&status["revision"]));
        assert!(kube.active_vcl(pod).await.starts_with(&name));
        assert_eq!(kube.get("Pod", pod).await["metadata"]["annotations"]["activeVCLConfigName"], name);
        assert_eq!(
            metric(&kube.pod_site(pod, 8235).await.get("/metrics").await.body, "varnish_vcl_compilation_error"),
            f64::from(has_tried)
        );
    }
    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": format!("{main}# mended")}})).await;
    kube.expect("VCLReady", "Loaded").await;
    kube.delete("VarnishCluster", "cache").await;
    eventually!(kube.list("ConfigMap").await.len(), 2);
}

#[tokio::test]
async fn a_pod_is_ready_only_with_its_vcl_and_survives_the_death_of_either_container() {
    let kube = Kube::shared().await;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "vcl 4.1; typo"}})).await;
    kube.create_cluster(own_vcl()).await;
    kube.start_backend("a", json!({})).await;
    kube.expect("VCLReady", "VCLCompilationError").await;
    let ip =
        eventually!(text(&kube.get("Pod", "cache-varnish-0").await["status"]["podIP"]).to_owned(), |ip| !ip.is_empty());
    assert_eq!(Site::new(format!("{ip}:8234")).get("/readyz").await.status, 503);
    kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": "vcl 4.0; include \"/etc/varnish/backends.vcl\";"}}))
        .await;
    kube.serving().await;

    let site = Site::new(format!("{ip}:6081"));
    let is_cached = async || site.get("/").await.is_hit();
    is_cached().await;
    for (container, statuses, keeps_cache) in
        [("varnish-controller", "initContainerStatuses", true), ("varnish", "containerStatuses", false)]
    {
        _ = kube.try_kubectl(&["exec", "cache-varnish-0", "-c", container, "--", "sh", "-c", "kill 1"]).await;
        let restarted = |pod: &Value| {
            items(&pod["status"][statuses]).iter().any(|status| status["restartCount"] == 1 && status["ready"] == true)
        };
        eventually!(kube.get("Pod", "cache-varnish-0").await, |pod| restarted(pod));
        eventually!(site.answering().await, ["a"]);
        assert_eq!(is_cached().await, keeps_cache);
    }
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn environment_volumes_claims_arguments_and_the_admin_secret_reach_varnishd_and_the_token_does_not() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": kube.namespace});
    let volume = json!({"capacity": {"storage": "1Gi"}, "hostPath": {"path": format!("/var/lib/{}", kube.namespace), "type": "DirectoryOrCreate"}});
    kube.create("PersistentVolume", &kube.namespace, json!({"spec": merged(claim.clone(), volume)})).await;
    kube.create("Secret", "admin", json!({"stringData": {"token": "open sesame"}})).await;
    kube.create("ConfigMap", "settings", json!({"data": {"COLOUR": "blue"}})).await;
    let main = r#"vcl 4.1; import std; include "backends.vcl"; sub vcl_deliver {
        set resp.http.found = std.getenv("COLOUR") + std.fileread("/claimed/note") + std.fileread("/extra/COLOUR");
    }"#;
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    let claimed = json!({"name": "claimed", "mountPath": "/claimed"});
    let varnish = json!({
        "args": ["-p", "default_ttl=777"],
        "admAuth": {"secretName": "admin", "key": "token"},
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "extraInitContainers": [{"name": "prepare", "image": BUSYBOX, "command": ["sh", "-c", "printf + >/claimed/note"], "volumeMounts": [claimed]}],
        "extraVolumeClaimTemplates": [{"metadata": {"name": "claimed"}, "spec": merged(claim, json!({"resources": {"requests": {"storage": "1Gi"}}}))}],
        "extraVolumes": [{"name": "extra", "configMap": {"name": "settings"}}],
        "extraVolumeMounts": [claimed, {"name": "extra", "mountPath": "/extra"}],
    });
    kube.create_cluster(merged(
        own_vcl(),
        json!({"varnish": varnish, "backend": {"namespaces": [other.namespace], "port": 8080}}),
    ))
    .await;
    other.start_backend("abroad", json!({})).await;
    let reply = kube.serving().await.pass().await;
    assert_eq!([reply.header("found"), &reply.body], ["blue+blue", "abroad"]);

    let address =
        format!("{}:6082", text(&kube.get("Pod", "cache-varnish-0").await["status"]["podIP"])).parse().unwrap();
    let ttl = Admin::connect(address, b"open sesame").await.unwrap().run(&["param.show", "default_ttl"]).await.unwrap();
    assert!(ttl.contains("777") && Admin::connect(address, b"guess").await.is_err());
    assert_eq!(kube.in_varnish("cache-varnish-0", "id -u; ls /run/secrets 2>/dev/null; true").await.unwrap(), "1000\n");
    kube.delete("VarnishCluster", "cache").await;
    eventually!(other.list("Service").await.len(), 0);
}

#[tokio::test]
async fn an_autoscaler_and_kubectl_scale_work_through_the_scale_subresource() {
    let kube = Kube::shared().await;
    kube.create_cluster(json!({})).await;
    kube.expect("Ready", "PodsReady").await;
    let target = json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "name": "cache"});
    kube.create(
        "HorizontalPodAutoscaler",
        "cache",
        json!({"spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3}}),
    )
    .await;
    eventually!(kube.get("VarnishCluster", "cache/scale").await["status"]["replicas"], 2);
    kube.delete("HorizontalPodAutoscaler", "cache").await;
    kube.kubectl(&["scale", "vc/cache", "--replicas=0"]).await;
    kube.expect("Ready", "ScaledToZero").await;
    eventually!(kube.pod_uids().await.len(), 0);
}
