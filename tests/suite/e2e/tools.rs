//! The commands that need real pods, the webhook, and each way to install.

use crate::support::{
    command::command,
    items,
    kube::{Kube, cluster, own_vcl},
    merged, setting, text,
};
use serde_json::{Value, json};
use std::{fs, process::Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn status_follows_a_rollout_that_the_commands_steer_and_purge_and_ban_reach_every_pod() {
    let kube = Kube::shared().await;
    let rollout = json!({"guard": {"seconds": 1}, "steps": [{"pods": 1, "untilPromoted": true}]});
    kube.create_cluster(merged(own_vcl(), json!({"replicas": 2, "vcl": {"rollout": rollout}}))).await;
    kube.start_backend("a", json!({})).await;
    kube.serving().await;
    let sites = [kube.pod_site("cache-varnish-0", 6081).await, kube.pod_site("cache-varnish-1", 6081).await];
    let hits = async || {
        futures::future::join_all(
            sites.iter().map(async |it| it.send("GET", "/", &[("host", "shop.example")], "").await.is_hit()),
        )
        .await
    };
    let urls: Vec<_> = (0..200).rev().map(|length| format!("http://shop.example/{}", "a".repeat(length))).collect();
    let many: Vec<_> = ["purge", "cache"].into_iter().chain(urls.iter().map(String::as_str)).collect();
    for arguments in
        [&["purge", "cache", "http://shop.example/"][..], &["ban", "cache", "--url", "^/$", "--host", "shop"], &many]
    {
        eventually!(hits().await, [true; 2]);
        eventually!(kube.ours(arguments, "").await, |ran| ran.code == 0)
            .expect(0, &["done", "cache-varnish-0  200", "cache-varnish-1  200"]);
        assert_eq!(hits().await, [false; 2]);
    }
    assert_eq!(
        kube.ours(&["ban", "cache", "--url", "(", "-o", "json"], "").await.expect(1, &[]).json()[0]["result"],
        "refused"
    );
    // Together they want more connections than a pod takes.
    let as_json = [&many[..], &["-o", "json"]].concat();
    for ran in futures::future::join_all([(); 6].map(|()| kube.ours(&as_json, ""))).await {
        assert!(items(&ran.expect(0, &[]).json()).iter().map(|reply| &reply["request"]).eq(&urls));
    }
    kube.ours(&["purge", "typo", "http://a/"], "").await.expect(1, &["there is no VarnishCluster typo"]);
    let status =
        eventually!(kube.ours(&["status", "cache", "-o", "json"], "").await.json(), |it| it["pods"][1]["hits"]
            .as_u64()
            > Some(0));
    assert_eq!(status["pods"][1]["revision"], status["status"]["vcl"]["revision"]);

    let mut watch = tokio::process::Command::from(command(&["status", "--watch", "-n", &kube.namespace]));
    let mut watch = watch.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut shows = async |words: &str| {
        let found = async { while !lines.next_line().await.unwrap().unwrap().contains(words) {} };
        tokio::time::timeout(crate::support::DEADLINE, found).await.expect(words);
    };
    shows("default  1/1").await;
    let edit = async |main: &str| kube.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    edit("vcl 4.1; typo").await;
    shows("Mend the ConfigMap").await;
    edit("vcl 4.1; include \"backends.vcl\";").await;
    shows("until it is promoted").await;
    for (request, reason) in [("abort", "Aborted"), ("promote", "Loaded"), ("undo", "Undone")] {
        kube.ours(&[request, "cache"], "").await.expect(0, &["all pods"]);
        kube.expect("VCLReady", reason).await;
    }
    kube.ours(&["promote", "cache"], "").await.expect(1, &["no revision is being rolled out"]);
    kube.delete("VarnishCluster", "cache").await;
}

impl Kube {
    /// A dry run of a ConfigMap that asks to be checked.
    async fn offer_template(&self, template: &str) -> Result<Value, String> {
        let config_map = json!({"metadata": {"name": "vcl", "labels": {"caching.ibm.com/vcl": "true"}}, "data": {"main.vcl.tmpl": template}});
        self.send("POST", "ConfigMap", "?dryRun=All", &config_map).await
    }

    async fn webhook_refuses(&self) {
        eventually!(self.offer_template("\n{{ end }}").await, |it| it
            .as_ref()
            .is_err_and(|it| it.contains("main.vcl.tmpl:2")))
        .unwrap_err();
    }
}

#[tokio::test]
async fn the_webhook_refuses_and_warns_on_every_replica_and_renews_its_certificate() {
    let kube = Kube::shared().await;
    kube.webhook_refuses().await;
    assert!(kube.offer_template("{{ .Backend }}").await.unwrap_err().contains("no entry for key"));
    kube.offer_template("{{ .Values.comesWithTheCluster }}").await.unwrap();
    kube.create("ConfigMap", "unlabelled", json!({"data": {"main.vcl.tmpl": "{{ end }}"}})).await;

    let object =
        json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": "cache"}});
    let apply = async |spec, more: &str| {
        kube.kubectl_with(&["apply", "-f", "-", more], merged(object.clone(), cluster(spec))).await
    };
    let careless = merged(own_vcl(), json!({"varnish": {"controller": {"image": "a"}}}));
    apply(careless, "--dry-run=server").await.expect(
        0,
        &["ConfigMap vcl does not exist", "no pod has the labels app=web", "unused: spec.varnish.controller.image"],
    );
    apply(json!({"listeners": [{"name": "a", "port": 80}]}), "--dry-run=server").await.expect(1, &["has port 80"]);
    apply(json!({"nodeSelector": {"no": "where"}}), "--wait").await.expect(0, &[]);
    apply(json!({"updateStrategy": {"type": "RollingUpdate"}}), "--dry-run=server")
        .await
        .expect(0, &["restarts the pods"]);
    kube.delete("VarnishCluster", "cache").await;

    let (home, name) = (kube.operator(), "varnish-operator-webhook");
    let old =
        home.patch("Secret", name, json!({"stringData": {"renew-at": "2020-01-01T00:00:00Z"}})).await["data"].take();
    let new = eventually!(home.get("Secret", name).await["data"].take(), |new| new["tls.crt"] != old["tls.crt"]);
    assert_eq!(new["previous.crt"], old["tls.crt"]);
    let pem = String::from_utf8(serde_json::from_value::<k8s_openapi::ByteString>(new["tls.crt"].clone()).unwrap().0)
        .unwrap();
    for replica in home.list("Pod").await {
        let mut openssl = std::process::Command::new("openssl");
        openssl.args(["s_client", "-connect", &format!("{}:7340", text(&replica["status"]["podIP"]))]);
        eventually!(crate::support::command::run(&mut openssl, "").out.contains(pem.lines().nth(1).unwrap()), true);
    }
    kube.webhook_refuses().await;
}

#[tokio::test]
async fn a_cache_outlives_an_uninstall_a_kustomize_install_and_the_packaged_charts_upgrade_over_an_older_crd() {
    let kube = Kube::alone().await;
    let (home, dir, release) = (kube.operator(), tempfile::tempdir().unwrap(), "varnish-operator");
    kube.create_cluster(json!({})).await;
    kube.start_backend("a", json!({})).await;
    let site = kube.serving().await;
    site.get("/").await;
    let (pods, load) = (kube.pod_uids().await, site.load(std::time::Duration::from_millis(50)));
    let helm = async |arguments: &[&str]| home.tool("helm", arguments, "").await;
    let values = dir.path().join("values.yaml").display().to_string();
    fs::write(&values, helm(&["get", "values", release, "-o", "yaml"]).await.out).unwrap();
    helm(&["uninstall", release, "--wait"]).await.expect(0, &[]);
    eventually!(home.list("Pod").await.len(), 0);

    let overlay = dir.path().to_str().unwrap();
    std::os::unix::fs::symlink(std::env::current_dir().unwrap().join("deploy"), dir.path().join("deploy")).unwrap();
    let image = json!({"name": release, "newName": "localhost/varnish-operator", "newTag": "local"});
    fs::write(
        dir.path().join("kustomization.yaml"),
        json!({"resources": ["deploy/kustomize"], "images": [image]}).to_string(),
    )
    .unwrap();
    home.kubectl(&["apply", "--server-side", "--force-conflicts", "-k", overlay]).await;
    kube.change_cluster(json!({"service": {"annotations": {"by": "kustomize"}}})).await;
    kube.webhook_refuses().await;
    let set = kube.get("StatefulSet", "cache-varnish").await;
    assert_eq!(set["spec"]["template"]["spec"]["initContainers"][0]["image"], "localhost/varnish-operator:local");
    kube.scale_operator(0).await;
    kube.offer_template("{{ end }}").await.unwrap();
    home.kubectl(&["delete", "-f", "deploy/kustomize/operator.yaml"]).await;

    assert!(std::process::Command::new("deploy/package").args(["chart", overlay]).output().unwrap().status.success());
    let chart = format!("{overlay}/{release}-{}.tgz", env!("CARGO_PKG_VERSION"));
    helm(&["install", release, &chart, "--set", "replicas=many"]).await.expect(1, &["replicas"]);
    let older =
        json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/warming"}]);
    home.kubectl(&["patch", "crd", varnish_operator::api::crd::NAME, "--type=json", "-p", &older.to_string()]).await;
    helm(&["install", release, &chart, "--skip-crds", "--values", &values, "--set", "replicas=1"]).await.expect(0, &[]);
    eventually!(home.list("Pod").await, |pods| pods
        .iter()
        .any(|pod| pod["status"].to_string().contains("would drop fields such as spec.warming")));
    kube.ours(&["preflight"], "").await.expect(1, &["lacks spec.warming"]);
    home.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "deploy/chart/crds"]).await;
    helm(&["upgrade", release, &chart, "--values", &values, "--set-string", "podAnnotations.upgraded=1", "--wait"])
        .await
        .expect(0, &[]);
    kube.scale_operator(2).await;
    kube.change_cluster(json!({"warming": {"urls": []}})).await;
    kube.webhook_refuses().await;
    kube.ours(&["preflight"], "").await.expect(0, &[]);
    let binding = format!("clusterrolebinding/{release}-webhook.{}", home.namespace);
    home.kubectl(&["delete", &binding]).await;
    eventually!(kube.ours(&["preflight"], "").await, |ran| ran.code == 1)
        .expect(1, &["patch validatingwebhookconfigurations"]);
    helm(&["upgrade", release, &chart, "--reuse-values"]).await.expect(0, &[]);
    load.assert_no_failure().await;
    assert!(kube.pod_uids().await == pods && site.get("/").await.is_hit());
    assert_eq!(
        (items(&kube.settled().await["conditions"]).len(), &kube.settled().await["defaultImage"]),
        (4, &json!(setting("VARNISH_IMAGE")))
    );
    kube.delete("VarnishCluster", "cache").await;
}
