//! Two replicas under Prometheus' eye, and life with none.

use crate::support::{
    free_port,
    http::{Load, Site},
    items,
    kube::{Kube, own_vcl},
    merged, setting, text,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::{process::Stdio, time::Duration};

#[tokio::test]
async fn prometheus_finds_both_replicas_and_the_cache_pod_and_every_query_of_dashboards_and_alerts_has_data() {
    let kube = Kube::shared().await;
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    // Prometheus runs beside the cluster here, and not in it.
    let scrape = include_str!("../../../metrics/scrape.yaml");
    let scrape = scrape.replace(
        "      - role: pod\n",
        &format!("      - role: pod\n        kubeconfig_file: {}\n", setting("TEST_KUBECONFIG")),
    );
    std::fs::write(dir.path().join("prometheus.yml"), format!("global: {{scrape_interval: 2s}}\n{scrape}")).unwrap();
    let mut command = tokio::process::Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ]);
    let _process = command.current_dir(&dir).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let prometheus = Site::new(format!("127.0.0.1:{port}"));
    let query = async |expression: &str| {
        let reply =
            prometheus.get(&format!("/api/v1/query?query={}", utf8_percent_encode(expression, NON_ALPHANUMERIC))).await;
        let result = serde_json::from_str::<Value>(&reply.body).unwrap_or_default()["data"]["result"].take();
        items(&result).iter().map(|sample| text(&sample["value"][1]).parse().unwrap()).collect::<Vec<f64>>()
    };

    kube.create_cluster(json!({})).await;
    kube.start_backend("a", json!({})).await;
    let site = kube.serving().await;
    let load = site.load(Duration::from_millis(20));
    site.get("/").await;
    eventually!(query("sum(up{job='varnish-operator'})").await, [2.0]);
    eventually!(query("sort(varnish_operator_leader)").await, [0.0, 1.0]);
    let p99 = "histogram_quantile(0.99, sum by (le, reconciler) (varnish_operator_reconcile_duration_seconds_bucket))";
    eventually!(query(p99).await, |seconds| seconds.len() == 4 && seconds.iter().all(|seconds| *seconds > 0.0));
    eventually!(query(&format!("varnish_up{{namespace='{}'}}", kube.namespace)).await, [1.0]);

    for dashboard in [
        include_str!("../../../metrics/dashboards/cache.json"),
        include_str!("../../../metrics/dashboards/operator.json"),
    ] {
        let dashboard: Value = serde_json::from_str(dashboard).unwrap();
        for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
            let expression = text(&target["expr"])
                .replace("$namespace", &kube.namespace)
                .replace("$cluster", "cache")
                .replace("$__rate_interval", "1m");
            eventually!((&expression, query(&expression).await), |answer| !answer.1.is_empty());
        }
    }

    // Without its threshold, each has data; but for these, whose series exist only after a fault.
    let quiet = ["VarnishOperatorReconcilesFail", "VarnishVCLIsNotApplied", "VarnishClusterHasNoBackends"];
    let alerts: Value = serde_saphyr::from_str(include_str!("../../../metrics/alerts.yaml")).unwrap();
    for alert in items(&alerts["groups"][0]["rules"]) {
        let expression = text(&alert["expr"]).replace("absent(", "(");
        let mut measure =
            [" > ", " == "].iter().find_map(|sign| expression.rsplit_once(sign)).map_or(&*expression, |parts| parts.0);
        if quiet.contains(&text(&alert["alert"])) {
            measure = measure.split(['(', '{']).find(|word| word.starts_with("varnish_")).unwrap();
            // Its family must exist, at least once a cluster is unwell.
            _ = kube
                .try_create("VarnishCluster", "unwell", crate::support::kube::cluster(json!({"replicas": 0})))
                .await;
        }
        eventually!((measure, query(measure).await), |answer| !answer.1.is_empty());
    }
    load.assert_no_failure().await;

    let replica = kube.operator().pod_site(&kube.leader().await, 8329).await;
    for (port, site) in [
        (8329, replica),
        (8235, kube.pod_site("cache-varnish-0", 8235).await),
        (9131, kube.pod_site("cache-varnish-0", 9131).await),
    ] {
        let ran = crate::support::command::run(
            std::process::Command::new("promtool").args(["check", "metrics"]),
            site.get("/metrics").await.body + "\n",
        );
        let is_about_a_name = |line: &&str| {
            ["\"_total\" suffix", "abbreviated units", "should not include type", "\"_count\" suffix"]
                .iter()
                .any(|it| line.contains(it))
        };
        let complaints: Vec<_> = ran
            .err
            .lines()
            .chain(ran.out.lines())
            .filter(|line| !line.is_empty() && (port != 9131 || !is_about_a_name(line)))
            .collect();
        assert!(complaints.is_empty() && (ran.code == 0 || port == 9131), "{port}: {complaints:?}");
    }
    kube.delete("VarnishCluster", "unwell").await;
    kube.delete("VarnishCluster", "cache").await;
}

#[tokio::test]
async fn with_no_operator_pods_come_back_and_follow_their_backends_and_a_cluster_can_be_applied() {
    let live = Kube::alone().await;
    let (templated, far) = (live.another_namespace().await, live.another_namespace().await);
    let files = json!({"main.vcl": include_str!("../../data/main.vcl"), "backends.vcl.tmpl": include_str!("../../data/backends.vcl.tmpl")});
    templated.create("ConfigMap", "vcl", json!({"data": files})).await;
    far.start_deployment(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 8}}}})).await;
    let service = json!({"name": "web", "namespace": far.namespace});
    let spec =
        json!({"replicas": 2, "sharding": {"enabled": true}, "invalidation": {"allowFrom": [{"cidr": "0.0.0.0/0"}]}});
    live.create_cluster(merged(spec, json!({"backend": {"selector": null, "port": null, "service": service}}))).await;
    templated.create_cluster(merged(own_vcl(), json!({"backend": {"namespaces": [far.namespace]}}))).await;
    let (_, template_site) = tokio::join!(live.serving(), templated.serving());
    // A template has no retries, so it needs the time after which DNS may remove a member that still answers.
    let dns_is_trusted = tokio::time::sleep(Duration::from_secs(36));
    live.scale_operator(0).await;
    far.create_cluster(json!({"replicas": 0})).await;

    let before = live.pod_uids().await;
    live.delete("Pod", "").await;
    eventually!(live.pod_uids().await, |now| now.len() == 2 && now.iter().all(|uid| !before.contains(uid)));
    let second = live.pod_site("cache-varnish-1", 6081).await;
    eventually!(second.get("/").await.is_hit(), true);
    let purged = live.pod_site("cache-varnish-0", 6083).await.send("BAN", "/", &[("x-url", ".")], "").await;
    assert!(purged.status == 200 && !second.get("/").await.is_hit(), "{purged:?}");
    let sites = [tokio::join!(live.pod_site("cache-varnish-0", 6081), dns_is_trusted).0, template_site];
    let load = Load::join(sites.iter().map(|site| site.load(Duration::from_millis(20))));
    let fresh = far.roll_deployment().await;
    for site in &sites {
        eventually!(site.answering().await, fresh);
    }
    let members =
        async || live.in_varnish("cache-varnish-0", "cat /run/varnish-operator/members/default.json").await.unwrap();
    eventually!(members().await, |members| members.matches("\"at__").count() == 2 && !members.contains("\"web-"));

    live.scale_operator(2).await;
    eventually!(members().await, |members| members.matches("\"web-").count() == 2 && !members.contains("\"at__"));
    load.assert_no_failure().await;
    far.expect("Ready", "ScaledToZero").await;
    for kube in [live, templated, far] {
        kube.delete("Namespace", &kube.namespace).await;
    }
}
