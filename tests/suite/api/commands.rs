//! `diff` and `preflight`, and that `check` agrees with the API server.

use super::operator::Operator;
use crate::{
    go_operator,
    support::{
        command::{command, run},
        items,
        kube::{Kube, cluster, own_vcl},
        merged, metric, setting, text,
    },
};
use serde_json::{Value, json};

fn manifest(spec: Value) -> Value {
    merged(
        cluster(spec),
        json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": "cache"}}),
    )
}

fn plain(kind: &str, name: &str, fields: Value) -> Value {
    merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), fields)
}

fn list(objects: &[&Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

impl Kube {
    async fn diff(&self, objects: &[&Value]) -> crate::support::command::Ran {
        self.ours(&["diff", "-f", "-"], list(objects)).await
    }

    async fn everything(&self) -> String {
        self.kubectl(&["get", "vc,configmaps,secrets,services,statefulsets,roles", "-o", "json"]).await
    }
}

#[tokio::test]
async fn check_refuses_what_the_api_server_refuses_and_nothing_else() {
    let kube = Kube::shared().await;
    let every_field: Value = serde_saphyr::from_str(include_str!("../../data/every-field.yaml")).unwrap();
    let group = |name: &str| json!({"name": name, "addresses": [{"host": "a"}], "port": 1});
    let specs = [
        every_field["spec"].clone(),
        json!({"replicas": -1}),
        json!({"replicas": 1.5}),
        json!({"replicas": 3_000_000_000_u64}),
        json!({"service": null}),
        json!({"logLevel": "loud"}),
        json!({"backend": {"port": "80"}}),
        json!({"backend": {"port": 70000}}),
        json!({"backend": {"port": "http"}}),
        json!({"backends": [merged(group("a"), json!({"port": "http"}))]}),
        json!({"backend": {"service": {"name": "a"}}}),
        json!({"backend": {"slowStart": "1 s"}}),
        json!({"backends": [group("a"), group("b")]}),
        json!({"backends": [group("a"), group("a")]}),
        json!({"backends": [group("default")]}),
        json!({"varnish": {"args": ["-p default_ttl=1"]}}),
        json!({"varnish": {"args": ["-p", "a b", "-d"]}}),
        json!({"varnish": {"resources": {"limit": {}}}}),
        json!({"podAnnotations": {"a": true}}),
        json!({"podTemplate": {"any": [{"thing": 1}]}}),
        json!({"listeners": [{"name": "a", "port": 1}]}),
        json!({"listeners": [{"name": "a", "port": 1, "secretNames": ["a"]}]}),
        json!({"invalidation": {"methods": ["URIBAN"], "allowFrom": [{"cidr": "::/0"}]}}),
        json!({"invalidation": {"allowFrom": [{"cidr": "10.0.0.1"}]}}),
        merged(own_vcl(), json!({"vcl": {"rollout": {"steps": [{"pods": "25%"}, {"pods": 2}]}}})),
        merged(own_vcl(), json!({"vcl": {"rollout": {"steps": [{"pods": "125%"}]}}})),
    ];
    let names = ["9lives", &"a".repeat(45), &"a".repeat(44)]
        .map(|name| merged(manifest(json!({})), json!({"metadata": {"name": name}})));
    for object in specs.map(manifest).into_iter().chain(names) {
        let theirs = kube.send("POST", "VarnishCluster", "?dryRun=All", &object).await.map(drop);
        let ours = run(&mut command(&["check", "-f", "-"]), object.to_string());
        assert_eq!(ours.code == 0, theirs.is_ok(), "{object}: {ours:?} but {theirs:?}");
    }
}

#[tokio::test]
async fn diff_shows_removed_fields_and_no_defaults_says_what_restarts_masks_secrets_and_writes_nothing() {
    for apply in [&["apply", "-f", "-"][..], &["apply", "--server-side", "--field-manager=argo", "-f", "-"]] {
        let kube = Kube::shared().await;
        let operator = Operator::start(&kube, &[]).await;
        let inputs = json!({"values": {"ttl": "1m"}, "secrets": {"api": "keys"}});
        let spec = json!({"replicas": 2, "nodeSelector": {"disk": "ssd"}, "updateStrategy": {"type": "RollingUpdate"}, "podDisruptionBudget": {"minAvailable": 1}, "vcl": inputs});
        let cluster = manifest(merged(own_vcl(), spec));
        let vcl = plain(
            "ConfigMap",
            "vcl",
            json!({"data": {"main.vcl.tmpl": "ttl {{ .Values.ttl }} {{ .Secrets.api.a }}\n", "old.vcl": "x"}}),
        );
        let secret = plain("Secret", "keys", json!({"stringData": {"a": "zebra", "b": "same"}}));
        let new = kube.diff(&[&cluster, &vcl, &secret]).await.expect(1, &["+++ StatefulSet", "(create)", "+ttl 1m"]);
        kube.kubectl_with(apply, list(&[&vcl, &secret, &cluster])).await.expect(0, &[]);
        kube.settled().await;
        operator.idle().await;
        let before = kube.everything().await;
        assert_eq!(kube.diff(&[&cluster, &vcl, &secret]).await.expect(0, &[]).out, "");

        let changed = |spec| merged(cluster.clone(), json!({"spec": spec}));
        let removed = kube.diff(&[&changed(json!({"nodeSelector": null}))]).await.expect(1, &["2 pods WILL RESTART"]);
        let lines: Vec<_> =
            removed.changed_lines().into_iter().filter(|line| !line.contains("caching.ibm.com/")).collect();
        assert_eq!(lines, ["-nodeSelector:", "-disk: ssd", "-nodeSelector:", "-disk: ssd"], "{}", removed.out);
        let smaller = changed(json!({"replicas": null, "podDisruptionBudget": null, "service": {"port": 81}}));
        let smaller =
            kube.diff(&[&smaller]).await.expect(1, &["no pod restarts; 1 pods are removed", "-varnish-pdb (delete)"]);
        let count = |line: &str| smaller.changed_lines().iter().filter(|changed| changed.ends_with(line)).count();
        assert_eq!([count("+replicas: 1"), count("port: 81"), count("port: 80")], [2, 3, 3], "{}", smaller.out);
        kube.diff(&[&changed(json!({"vcl": {"values": {"ttl": "2m"}}}))])
            .await
            .expect(1, &["+ttl 2m", "no pod restarts", "one pod first"]);
        kube.diff(&[&merged(vcl.clone(), json!({"data": {"old.vcl": null}}))])
            .await
            .expect(1, &["-  old.vcl: x", "/cache: the VCL goes from"]);
        let rotated = kube
            .diff(&[&merged(secret.clone(), json!({"stringData": {"a": "quagga"}}))])
            .await
            .expect(1, &["*** (after)", "take the Secret keys"]);
        assert_eq!(rotated.changed_lines().len(), 2);
        assert!(
            !["zebra", "quagga", "emVicmE", "cXVhZ2dh"]
                .iter()
                .any(|value| [&*new.out, &rotated.out].concat().contains(value))
        );

        let generated = merged(manifest(json!({})), json!({"metadata": {"name": null, "generateName": "made-"}}));
        let json = kube.ours(&["diff", "-f", "-", "-o", "json"], generated).await.expect(1, &["/made-"]).json();
        assert!(
            items(&json["changes"]).len() > 9
                && items(&json["changes"]).iter().all(|change| change["action"] == "create")
        );
        let unserved = merged(cluster.clone(), json!({"apiVersion": "caching.ibm.com/v1"}));
        kube.diff(&[&unserved, &vcl]).await.expect(2, &["this kind is not served"]);
        kube.diff(&[&changed(json!({"replica": 1}))]).await.expect(2, &["<stdin>:1:", "replica"]);
        kube.diff(&[&merged(vcl, json!({"data": {"main.vcl.tmpl": "{{ .No }}"}}))])
            .await
            .expect(2, &["main.vcl.tmpl:1"]);
        assert!(kube.everything().await == before);
    }
}

#[tokio::test]
async fn diff_tells_its_obstacles_apart_and_asks_each_question_once() {
    let kube = Kube::alone().await;
    let (broken, services) = (
        json!({"group": "broken.example", "version": "v1", "service": {"name": "a", "namespace": "a"}}),
        "apiservices",
    );
    let broken = merged(broken, json!({"groupPriorityMinimum": 1, "versionPriority": 1}));
    let broken = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.broken.example"}, "spec": broken});
    kube.kubectl_with(&["create", "-f", "-"], broken).await.expect(0, &[]);
    kube.kubectl_with(&["apply", "-f", "-"], manifest(json!({"podAnnotations": {"a": "b"}}))).await.expect(0, &[]);
    let edit = manifest(json!({"replicas": 2}));
    assert!(!kube.diff(&[&edit]).await.expect(1, &["+  replicas: 2"]).out.contains("local diff"));
    kube.kubectl(&["delete", services, "v1.broken.example"]).await;

    let nowhere = kube.in_namespace("nowhere");
    nowhere.diff(&[&edit]).await.expect(2, &["the namespace nowhere does not exist"]);
    nowhere
        .diff(&[&edit, &plain("Namespace", "nowhere", json!({}))])
        .await
        .expect(1, &["# local diff: the namespace nowhere", "+++ StatefulSet"]);

    kube.create("ServiceAccount", "reader", json!({})).await;
    kube.kubectl(&["create", "role", "reader", "--verb=get,list", "--resource=vc"]).await;
    kube.kubectl(&[
        "create",
        "rolebinding",
        "reader",
        "--role=reader",
        &format!("--serviceaccount={}:reader", kube.namespace),
    ])
    .await;
    let mut config: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(setting("TEST_KUBECONFIG")).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": kube.token("reader").await});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let as_reader = async |objects: &[&Value]| {
        kube.ours(&["diff", "-f", "-", "--kubeconfig", file.path().to_str().unwrap()], list(objects)).await
    };
    let denied = eventually!(as_reader(&[&edit]).await, |ran| ran.code == 1);
    denied.expect(
        1,
        &[
            "# local diff: you may not patch varnishclusters",
            "+  replicas: 2",
            "-  podAnnotations",
            "# local diff: you may not get statefulsets",
            "when you delete it",
        ],
    );
    as_reader(&[&plain("ConfigMap", "a", json!({}))]).await.expect(2, &["cannot get resource"]);

    let questions = async || {
        let metrics = kube.kubectl(&["get", "--raw", "/metrics"]).await;
        metric(
            &metrics.lines().filter(|line| line.contains("selfsubjectaccessreviews")).collect::<Vec<_>>().join("\n"),
            "apiserver_request_total",
        )
    };
    let (before, many) = (
        questions().await,
        (0..5).map(|it| merged(edit.clone(), json!({"metadata": {"name": format!("new-{it}")}}))).collect::<Vec<_>>(),
    );
    as_reader(&many.iter().collect::<Vec<_>>()).await.expect(1, &["you may not create varnishclusters"]);
    eventually!(questions().await - before, 1.0);

    let binding = kube.kubectl(&["get", "clusterrolebinding", "system:basic-user", "-o", "json"]).await;
    kube.kubectl(&["delete", "clusterrolebinding", "system:basic-user"]).await;
    eventually!(as_reader(&[&edit]).await, |ran| ran.code == 1
        && ran.out.contains("could not say whether you may patch"));
    kube.kubectl_with(&["create", "-f", "-"], binding).await.expect(0, &[]);

    let crd = varnish_operator::api::crd::NAME;
    let serve = async |served: bool| {
        kube.kubectl(&[
            "patch",
            "crd",
            crd,
            "--type=json",
            "-p",
            &json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]).to_string(),
        ])
        .await
    };
    serve(false).await;
    eventually!(kube.diff(&[&edit]).await, |ran| ran.code == 2
        && ran.err.contains("does not serve the kind VarnishCluster"));
    kube.ours(&["preflight"], "").await.expect(1, &["fail CRD: it does not serve v1alpha1"]);
    serve(true).await;
    eventually!(kube.get("VarnishCluster", "cache").await.is_object(), true);
}

#[tokio::test]
async fn preflight_checks_the_installation_and_describes_a_takeover() {
    let kube = Kube::shared().await;
    go_operator::leave_cluster(&kube, "RollingUpdate", "10.0.0.1:80").await;
    let ran = kube.ours(&["preflight"], "").await;
    let ours: Vec<_> = ran.out.lines().filter(|line| line.contains(&kube.namespace)).collect();
    assert!(
        ours[0].contains("no pod restarts until you annotate") && ours[0].contains(go_operator::VARNISH_IMAGE),
        "{ours:?}"
    );
    assert!(
        ours[1].contains("adopts StatefulSet cache-varnish") && ours[2].contains("Service cache-invalidate"),
        "{ours:?}"
    );
    ran.expect(0, &["ok   Kubernetes: v1.", "ok   CRD", "ok   Permissions: varnish-operator/varnish-operator has all"]);
    let nobody = kube.ours(&["preflight", "--service-account", "a/b", "-o", "json"], "").await.expect(1, &[]).json();
    assert!(text(&nobody[2]["message"]).contains("patch varnishclusters/status"), "{nobody}");
    // No operator runs that would take them off, and they would hold up the test that deletes the CRD.
    kube.kubectl(&["patch", "vc", "cache", "--type=merge", "-p", r#"{"metadata": {"finalizers": null}}"#]).await;
}
