//! Edits of the VCL, good and bad, under load.

use crate::support::{
    http::{Load, Site},
    items,
    kube::{Kube, own_vcl},
    merged,
    pods::fast_backend,
    text,
};
use futures::future::join_all;
use serde_json::{Value, json};
use std::time::Duration;

const PODS: [&str; 3] = ["cache-varnish-0", "cache-varnish-1", "cache-varnish-2"];

fn vcl(edit: &str, rest: &str) -> String {
    format!("vcl 4.1;\ninclude \"backends.vcl\";\nsub vcl_deliver {{ set resp.http.edit = \"{edit}\"; }}\n{rest}\n")
}

async fn edits(sites: &[Site]) -> String {
    join_all(sites.iter().map(async |site| site.pass().await.header("edit").to_owned())).await.concat()
}

async fn is_cached(site: &Site) -> bool {
    site.get("/cached").await.is_hit()
}

impl Kube {
    async fn start_three(&self, rollout: Value) -> Vec<Site> {
        self.create("ConfigMap", "vcl", json!({"data": {"main.vcl": vcl("a", "")}})).await;
        self.create_cluster(merged(own_vcl(), json!({"replicas": 3, "vcl": {"rollout": rollout}}))).await;
        self.start_backend("web", json!({"spec": {"containers": [fast_backend()]}})).await;
        let sites = join_all(PODS.map(|pod| self.pod_site(pod, 6081))).await;
        eventually!(edits(&sites).await, "aaa");
        eventually!(join_all(sites.iter().map(is_cached)).await, [true; 3]);
        self.expect("VCLReady", "Loaded").await;
        sites
    }

    async fn edit(&self, main: &str) {
        self.patch("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    }

    /// The revision in this state, once the status counts as many pods on each as `vcl.list` shows.
    async fn revision(&self, state: &str) -> String {
        let agrees = async || {
            let (status, active) = (self.settled().await, join_all(PODS.map(|pod| self.active_vcl(pod))).await);
            let revisions = items(&status["vcl"]["revisions"]);
            let running = |revision: &Value| active.iter().filter(|name| name.contains(text(&revision["id"]))).count();
            let is_true = revisions.iter().all(|it| it["pods"] == running(it))
                && revisions.iter().map(running).sum::<usize>() == 3;
            revisions.iter().find(|revision| is_true && revision["state"] == state).map(|it| text(&it["id"]).to_owned())
        };
        eventually!(agrees().await, |revision| revision.is_some()).unwrap()
    }
}

#[tokio::test]
async fn no_bad_vcl_gets_past_the_first_pod_and_a_maintenance_page_does_when_it_says_so() {
    let kube = Kube::shared().await;
    let sites = kube.start_three(json!({"guard": {"seconds": 2}})).await;
    let load = |site: &Site| site.load(Duration::from_millis(10));
    let (others, first) = (Load::join(sites[1..].iter().map(load)), load(&sites[0]));
    let rejected = async |rest: &str, reason, explanation: &str| {
        kube.edit(&vcl("b", rest)).await;
        eventually!(kube.expect("VCLReady", reason).await, |message| message.contains(explanation));
    };
    rejected("typo", "VCLCompilationError", "main.vcl:4:1").await;
    assert!(kube.expect_event("VCLCompilationError").await[0].contains("main.vcl:4:1"));
    rejected("import nosuchvmod;", "VCLCompilationError", "nosuchvmod").await;
    rejected("sub vcl_init { return (fail); }", "ReloadError", "Failed initialization").await;
    kube.revision("Rejected").await;
    first.assert_no_failure().await;

    let first = load(&sites[0]);
    rejected("sub vcl_recv { return (synth(503)); }", "RolledBack", "caching.ibm.com/skip-guard").await;
    let bad = kube.revision("RolledBack").await;
    assert!(!first.failures().await.is_empty());
    assert_eq!((edits(&sites).await, join_all(sites.iter().map(is_cached)).await), ("aaa".into(), vec![true; 3]));

    rejected("import vtc; sub vcl_init { vtc.panic(\"on purpose\"); }", "ReloadError", "child process died").await;
    kube.delete("Pod", PODS[0]).await;
    let replaced = async || kube.pod_site(PODS[0], 6081).await.pass().await.header("edit").to_owned();
    eventually!(replaced().await, "a");
    others.assert_no_failure().await;
    for (pod, site) in PODS.iter().zip(&sites).skip(1) {
        let log = kube.kubectl(&["logs", pod, "-c", "varnish-controller"]).await;
        assert!(is_cached(site).await && !log.contains("does not load") && !log.contains(&bad), "{log}");
    }

    let page = json!({"data": {"main.vcl": vcl("b", "sub vcl_recv { return (synth(503)); }")}});
    kube.patch(
        "ConfigMap",
        "vcl",
        merged(page, json!({"metadata": {"annotations": {"caching.ibm.com/skip-guard": "true"}}})),
    )
    .await;
    assert!(kube.expect("VCLReady", "Loaded").await.contains("caching.ibm.com/skip-guard"));
    assert_eq!(sites[2].pass().await.status, 503);
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn a_config_map_at_the_size_limit_goes_in_steps_and_can_be_aborted_promoted_and_undone() {
    let kube = Kube::shared().await;
    let sites =
        kube.start_three(json!({"guard": {"seconds": 1}, "steps": [{"pods": "50%", "untilPromoted": true}]})).await;
    let (load, first) =
        (Load::join(sites.iter().map(|site| site.load(Duration::from_millis(20)))), kube.revision("Current").await);
    let ask = async |request: &str, revision: &str| {
        kube.kubectl(&["annotate", "vc", "cache", &format!("caching.ibm.com/{request}={revision}")]).await
    };
    for (edit, expected) in [("b", "bba"), ("c", "cca")] {
        let main = vcl(edit, "");
        kube.edit(&(main.clone() + &"#".repeat((1 << 20) - main.len() - 1) + "\n")).await;
        eventually!(edits(&sites).await, expected);
        kube.expect("VCLReady", "Paused").await;
    }
    let next = kube.revision("RollingOut").await;
    ask("abort", &next).await;
    assert_eq!(kube.revision("Aborted").await, next);
    eventually!(edits(&sites).await, "aaa");
    ask("promote", &next).await;
    kube.expect("VCLReady", "Loaded").await;
    assert_eq!((edits(&sites).await, kube.revision("Earlier").await), ("ccc".into(), first.clone()));
    ask("undo", &first).await;
    eventually!(edits(&sites).await, "aaa");
    assert!(kube.expect("VCLReady", "Undone").await.ends_with(&next));
    load.assert_no_failure().await;
    assert_eq!(join_all(sites.iter().map(is_cached)).await, [true; 3]);
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn values_keep_their_types_and_a_secret_rotates_with_the_cache_kept_and_shows_nowhere() {
    let kube = Kube::shared().await;
    let template = |rest: &str| {
        let header = r#"{{ .Secrets.api.token | quote }} + {{ printf " %v" .Values.a.b | quote }}"#;
        json!({"data": {"main.vcl.tmpl": vcl("a", &format!("sub vcl_deliver {{ set resp.http.seen = {header}{rest}; }}"))}})
    };
    kube.create("ConfigMap", "vcl", template("")).await;
    let inputs = json!({"values": {"a": {"b": [7, 0.5, true, {"c": "7"}]}}, "secrets": {"api": "keys"}});
    kube.create_cluster(merged(
        own_vcl(),
        json!({"vcl": merged(inputs, json!({"rollout": {"guard": {"seconds": 1}}}))}),
    ))
    .await;
    kube.start_backend("a", json!({})).await;
    assert!(kube.expect("VCLReady", "SecretMissing").await.contains("Secret keys does not exist"));
    kube.create("Secret", "keys", json!({"stringData": {"token": "zebra-one"}})).await;
    let site = kube.serving().await;
    let seen = async || site.pass().await.header("seen").to_owned();
    assert_eq!(seen().await, "zebra-one [7 0.5 true map[c:7]]");
    is_cached(&site).await;

    kube.patch("Secret", "keys", json!({"stringData": {"token": "zebra-two"}})).await;
    kube.change_cluster(json!({"vcl": {"values": {"a": {"b": 8}}}})).await;
    eventually!(seen().await, "zebra-two 8");
    kube.expect("VCLReady", "Loaded").await;
    kube.patch("ConfigMap", "vcl", template(" typo")).await;
    assert!(kube.expect("VCLReady", "VCLCompilationError").await.contains("main.vcl.tmpl:4"));
    kube.expect_event("VCLCompilationError").await;
    assert!(is_cached(&site).await);

    let objects = kube.kubectl(&["get", "vc,configmaps,events,pods,statefulsets", "-o", "json"]).await;
    let pod = kube.kubectl(&["logs", PODS[0], "--all-containers"]).await;
    let operator = kube.operator().kubectl(&["logs", &kube.leader().await]).await;
    assert!(pod.contains("does not load") && ![objects, pod, operator].concat().contains("zebra"));
    kube.delete("VarnishCluster", "cache").await;
}
