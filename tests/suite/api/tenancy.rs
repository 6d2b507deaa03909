//! What a cluster's author, its pods and its neighbours can and cannot get out of the operator.

use super::operator::{Operator, assert_restart_is_silent, requests};
use crate::support::{
    items,
    kube::{Kube, cluster, own_vcl},
    merged, setting, text,
};
use serde_json::{Value, json};
use std::process::Command;

impl Kube {
    /// Lets the account `tenant` of `home` do this in our namespace. Returns once it may.
    async fn grant(&self, home: &Kube, group: &str, resource: &str, verbs: &[&str]) {
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": verbs}]);
        self.create("Role", resource, json!({"rules": rules})).await;
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": resource});
        let subjects = json!([{"kind": "ServiceAccount", "name": "tenant", "namespace": home.namespace}]);
        self.create("RoleBinding", resource, json!({"roleRef": role, "subjects": subjects})).await;
        let user = format!("system:serviceaccount:{}:tenant", home.namespace);
        let attributes = json!({"verb": verbs[0], "group": group, "resource": resource, "namespace": self.namespace});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        eventually!(self.create("SubjectAccessReview", "", review.clone()).await["status"]["allowed"], true);
    }

    /// Someone who may edit clusters here, and nothing else.
    async fn tenant(&self) -> Kube {
        self.create("ServiceAccount", "tenant", json!({})).await;
        self.grant(self, "caching.ibm.com", "varnishclusters", &["create", "get", "patch"]).await;
        let tenant = self.as_account("tenant").await;
        // The API server takes a moment to load a new policy. It refuses the name either way.
        let greedy = cluster(json!({"backend": {"namespaces": ["kube-system"]}}));
        let attempt = async || tenant.send("POST", "VarnishCluster", "?dryRun=All", &named(greedy.clone())).await;
        eventually!(attempt().await, |refusal| refusal.is_err()).unwrap_err();
        tenant
    }

    /// Empty if the change is accepted.
    async fn refusal(&self, change: Value) -> String {
        self.send("PATCH", "VarnishCluster", "cache", &change).await.err().unwrap_or_default()
    }
}

fn named(cluster: Value) -> Value {
    merged(
        cluster,
        json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": "a"}}),
    )
}

fn backends_in(namespaces: &[impl serde::Serialize]) -> Value {
    json!({"spec": {"backend": {"namespaces": namespaces}}})
}

#[tokio::test]
async fn naming_another_namespace_takes_the_authors_own_rights_there() {
    let kube = Kube::shared().await;
    let (tenant, other) = (kube.tenant().await, kube.another_namespace().await);
    tenant.create_cluster(json!({"backend": {"namespaces": [kube.namespace]}})).await;
    let monitoring = |field: &str, enabled: bool| {
        let settings = json!({"enabled": enabled, "namespace": other.namespace});
        let extra = if field == "grafanaDashboard" { json!({"datasourceName": "a"}) } else { json!({}) };
        json!({"spec": {"monitoring": {field: merged(settings, extra)}}})
    };
    let backends = backends_in(&[&kube.namespace, &other.namespace]);
    for (change, group, resource, verb) in [
        (backends.clone(), "", "pods", "list"),
        (backends, "", "services", "create"),
        (monitoring("grafanaDashboard", true), "", "configmaps", "create"),
        (monitoring("prometheusServiceMonitor", true), "monitoring.coreos.com", "servicemonitors", "create"),
    ] {
        let refusal = tenant.refusal(change.clone()).await;
        assert!(refusal.contains("you must be allowed to") && refusal.ends_with(&other.namespace), "{refusal}");
        other.grant(&kube, group, resource, &[verb]).await;
        assert_eq!(tenant.refusal(change).await.is_empty(), resource != "pods");
    }
    let third = kube.another_namespace().await;
    third.grant(&kube, "", "services", &["create"]).await;
    assert!(tenant.refusal(backends_in(&[&third.namespace])).await.ends_with(&third.namespace));
    let named = |source: Value| json!({"spec": {"backends": [merged(json!({"name": "a", "port": 80}), source)]}});
    for source in [
        json!({"selector": {}, "namespaces": ["kube-system"]}),
        json!({"service": {"name": "a", "namespace": "kube-system"}}),
    ] {
        assert!(tenant.refusal(named(source)).await.ends_with("in kube-system"));
    }
    assert!(tenant.refusal(backends_in(&[""])).await.ends_with("in all namespaces"));

    // The last of as many as the policy can check, and one more.
    let mut many = vec![other.namespace.clone(); 10];
    assert_eq!(tenant.refusal(backends_in(&many)).await, "");
    many[9] = "kube-system".into();
    assert!(tenant.refusal(backends_in(&many)).await.ends_with("in kube-system"));
    many.insert(0, other.namespace.clone());
    assert!(tenant.refusal(backends_in(&many)).await.contains("more than 10"));
    assert_eq!(kube.refusal(backends_in(&many)).await, "");
}

#[tokio::test]
async fn what_an_administrator_has_granted_stays_and_cannot_be_widened() {
    let kube = Kube::shared().await;
    let tenant = kube.tenant().await;
    let dashboard = json!({"grafanaDashboard": {"enabled": true, "namespace": "grafana", "datasourceName": "a"}});
    kube.create_cluster(json!({"backend": {"namespaces": ["kube-system"]}, "monitoring": dashboard})).await;
    assert_eq!(
        tenant.refusal(json!({"spec": {"replicas": 3, "backends": [{"name": "a", "service": {"name": "a"}}]}})).await,
        ""
    );
    for wider in [
        json!({"spec": {"backend": {"selector": {"app": null}}}}),
        json!({"spec": {"monitoring": {"grafanaDashboard": {"labels": {"a": "b"}}}}}),
        json!({"metadata": {"labels": {"scrape": "me"}}}),
    ] {
        assert!(tenant.refusal(wider).await.contains("you must be allowed to"));
    }
    assert_eq!(tenant.refusal(json!({"spec": {"backend": {"namespaces": null}, "monitoring": null}})).await, "");
}

#[tokio::test]
async fn the_pods_token_reads_its_published_objects_and_writes_its_report_and_nothing_else() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let _operator = Operator::start_in_both(&kube, &other).await;
    kube.create("VarnishCluster", "neighbour", cluster(json!({}))).await;
    for kube in [&kube, &other] {
        kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": "#"}})).await;
        kube.create_cluster(own_vcl()).await;
        kube.settled().await;
    }
    kube.put_cache_pod(0).await;
    let pod = kube.as_account("cache-varnish-serviceaccount").await;
    let report = json!({"data": {"a": "b"}});
    eventually!(pod.send("PATCH", "ConfigMap", "cache.varnish-operator.reports", &report).await.is_ok(), true);

    let mut allowed = Vec::new();
    for (place, pod) in [("", pod.clone()), ("elsewhere: ", pod.in_namespace(&other.namespace))] {
        let kinds = ["ConfigMap", "Secret", "Pod", "Service", "ServiceAccount", "Role", "RoleBinding", "StatefulSet"];
        for kind in kinds.into_iter().chain(["VarnishCluster", "Event", "Lease", "Node", "Namespace", "ClusterRole"]) {
            let objects = kube.in_namespace(&pod.namespace).list(kind).await;
            let names = objects.iter().map(|object| text(&object["metadata"]["name"])).take(20);
            let on_objects = names.flat_map(|name| ["GET", "PUT", "PATCH", "DELETE"].map(|method| (method, name)));
            for (method, name) in on_objects.chain(["GET", "POST", "DELETE"].map(|method| (method, ""))) {
                let reply = pod.attempt(method, kind, &format!("{name}?dryRun=All"), &json!({})).await;
                if !matches!(reply, Err(kube::Error::Api(status)) if status.code == 403) {
                    allowed.push(format!("{place}{method} {kind} {name}"));
                }
            }
        }
    }
    let expected = [("GET", "backends"), ("GET", "plan"), ("GET", "reports"), ("PATCH", "reports"), ("GET", "vcl-0")];
    assert_eq!(allowed, expected.map(|(method, name)| format!("{method} ConfigMap cache.varnish-operator.{name}")));

    // That leaves subresources and other kinds, so ask for all that it has beyond what every account has.
    let rules = async |account: &Kube| {
        let review = account.create("SelfSubjectRulesReview", "", json!({"spec": {"namespace": kube.namespace}})).await;
        items(&review["status"]["resourceRules"]).to_vec()
    };
    kube.create("ServiceAccount", "plain", json!({})).await;
    let (plain, mut beyond) = (rules(&kube.as_account("plain").await).await, rules(&pod).await);
    beyond.retain(|rule| !plain.contains(rule));
    let is_narrow = |rule: &Value| {
        let names = items(&rule["resourceNames"]);
        rule["resources"] == json!(["configmaps"])
            && !names.is_empty()
            && names.iter().all(|name| text(name).starts_with("cache.varnish-operator."))
    };
    assert!(beyond.len() == 2 && beyond.iter().all(is_narrow), "{beyond:?}");
}

#[tokio::test]
async fn objects_with_a_clusters_labels_in_another_namespace_do_not_stand_in_for_its_own() {
    let kube = Kube::shared().await;
    let other = kube.another_namespace().await;
    let operator = Operator::start_in_both(&kube, &other).await;
    kube.create_cluster(json!({})).await;
    kube.settled().await;
    let revision = kube.get("ConfigMap", "cache.varnish-operator.vcl-0").await["metadata"].take();
    let forged = json!({"metadata": {"labels": revision["labels"], "annotations": revision["annotations"]}});
    other.create("ConfigMap", "forged", forged).await;
    operator.idle().await;
    kube.delete("ConfigMap", "cache.varnish-operator.vcl-0").await;
    eventually!(kube.get("ConfigMap", "cache.varnish-operator.vcl-0").await.is_null(), false);
    assert_eq!(kube.published("plan").await["revisions"][0]["object"], "cache.varnish-operator.vcl-0");
}

#[tokio::test]
async fn a_users_text_stays_text() {
    const TEXT: &str = "\"}]; {{ .X }} $(A) `b` \\ %2F../ \r\nX-Injected: 1\n\u{1b}[31m é";
    let kube = Kube::shared().await;
    let operator = Operator::start(&kube, &[("WATCH_NAMESPACES", &format!("{},missing", kube.namespace))]).await;
    let files = json!({"metadata": {"annotations": {"VCLVersion": TEXT}}, "data": {"main.vcl": "vcl 4.1;"}});
    kube.create("ConfigMap", "vcl", files).await;
    let spec = json!({
        "podAnnotations": {"a": TEXT},
        // Our own annotations are no way to give orders either.
        "service": {"annotations": {"a": TEXT, "caching.ibm.com/owner-namespace": "missing", "caching.ibm.com/applied": TEXT}},
        "varnish": {"args": ["-i", TEXT]},
        "monitoring": {"grafanaDashboard": {"enabled": true, "title": TEXT, "datasourceName": TEXT}},
    });
    kube.create_cluster(merged(own_vcl(), spec)).await;
    assert_eq!(kube.settled().await["vcl"]["version"], TEXT);
    let (template, service) =
        (kube.stateful_set().await["spec"]["template"].take(), kube.get("Service", "cache").await);
    let dashboard = kube.get("ConfigMap", "cache-grafana-dashboard").await["data"]["cache-dashboard.json"].take();
    let dashboard: Value = serde_json::from_str(text(&dashboard)).unwrap();
    let last_argument = items(&template["spec"]["containers"][0]["args"]).last().unwrap();
    let annotations = [&template, &service].map(|object| &object["metadata"]["annotations"]["a"]);
    assert_eq!([annotations[0], annotations[1], last_argument, &dashboard["title"]], [TEXT; 4]);
    assert!(operator.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    operator.idle().await;
    assert_eq!(kube.get("Service", "cache").await, service);
    assert_restart_is_silent(&kube, operator).await;

    // These pass the CRD's patterns, and would name the folder above in a path.
    let _operator = Operator::start(&kube, &[]).await;
    kube.change_cluster(json!({"vcl": {"configMapName": ".."}})).await;
    assert!(kube.expect("VCLReady", "InvalidName").await.contains("is not a name"));
    assert!(requests(&kube).iter().all(|request| !request.contains("..")));
}

#[tokio::test]
async fn the_chart_installs_with_roles_alone() {
    let kube = Kube::shared().await;
    let values = format!("--set=rolesOnly=true,watchNamespaces={{{}}}", kube.namespace);
    let chart =
        Command::new("helm").args(["template", "alone", "deploy/chart", "-n", &kube.namespace, &values]).output();
    let objects: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(&chart.unwrap().stdout).unwrap()).unwrap();
    let mut settings = Vec::new();
    for object in objects {
        assert_eq!(object["metadata"]["namespace"], *kube.namespace, "{object}");
        settings.extend_from_slice(items(&object["spec"]["template"]["spec"]["containers"][0]["env"]));
        kube.create(text(&object["kind"]), text(&object["metadata"]["name"]), object.clone()).await;
    }

    let mut config: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(setting("TEST_KUBECONFIG")).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": kube.token("alone").await});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let settings = settings.iter().filter_map(|setting| Some((text(&setting["name"]), setting["value"].as_str()?)));
    let own = [("KUBECONFIG", file.path().to_str().unwrap()), ("LEADERELECTION_ENABLED", "true")];
    let operator = Operator::start(&kube, &settings.chain(own).collect::<Vec<_>>()).await;

    kube.put_pod("web", "10.0.0.1", json!({})).await;
    kube.create_cluster(json!({"replicas": 0, "backend": {"zoneBalancing": {"type": "auto"}}})).await;
    kube.expect("Ready", "ScaledToZero").await;
    kube.expect("BackendsReady", "BackendsAvailable").await;
    kube.expect_warning("NodesNotWatched").await;
    assert_eq!(operator.metric("watch_restarts_total").await, 0.0);
}
