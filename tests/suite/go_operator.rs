//! The state that the Go operator 0.41.0 leaves: its names, labels, finalizers, field manager and pod layout.

use crate::support::{
    kube::{Kube, cluster, own_vcl},
    merged,
    pods::BUSYBOX,
    text,
};
use serde_json::{Value, json};

pub const VARNISH_IMAGE: &str = "localhost/varnish:bookworm";

pub fn cluster_role(kube: &Kube) -> [(&'static str, String); 2] {
    ["ClusterRole", "ClusterRoleBinding"]
        .map(|kind| (kind, format!("cache-varnish-{}-{}", kind.to_lowercase(), kube.namespace)))
}

/// The cluster `cache` with the label `chart=1`, whose varnishd fetches from `backend`.
pub async fn leave_cluster(kube: &Kube, strategy: &str, backend: &str) {
    let go = kube.as_manager("varnish-operator");
    let finalizers =
        ["clusterrole", "clusterrolebinding"].map(|name| format!("{name}.finalizers.varnishcluster.ibm.com"));
    let sidecar_defaults = json!({"imagePullPolicy": "Always", "resources": {}});
    let spec = json!({
        "replicas": 2,
        "updateStrategy": {"type": strategy},
        "varnish": {"resources": {}, "controller": sidecar_defaults, "metricsExporter": sidecar_defaults},
    });
    let metadata = json!({"metadata": {"labels": {"chart": "1"}, "finalizers": finalizers}});
    let created = kube.create("VarnishCluster", "cache", merged(cluster(merged(spec, own_vcl())), metadata)).await;
    let uid = text(&created["metadata"]["uid"]);
    let labels = |component: &str| json!({"chart": "1", "varnish-owner": "cache", "varnish-component": component, "varnish-uid": uid});
    let owner = json!([{"apiVersion": created["apiVersion"], "kind": "VarnishCluster", "name": "cache", "uid": uid, "controller": true, "blockOwnerDeletion": true}]);
    let own = async |kind: &str, name: &str, component: &str, fields: Value| {
        let owner = if kind.starts_with("Cluster") { &Value::Null } else { &owner };
        go.create(
            kind,
            name,
            merged(json!({"metadata": {"labels": labels(component), "ownerReferences": owner}}), fields),
        )
        .await
    };

    let account = "cache-varnish-serviceaccount";
    let binding = |kind: &str, name: &str| {
        let subjects = [json!({"kind": "ServiceAccount", "name": account, "namespace": kube.namespace})];
        json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}, "subjects": subjects})
    };
    let rules =
        |resource: &str| json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["list", "watch"]}]});
    let [(_, role), (_, role_binding)] = cluster_role(kube);
    own("ServiceAccount", account, "serviceaccount", json!({})).await;
    own("ClusterRole", &role, "clusterrole", rules("secrets")).await;
    own("ClusterRoleBinding", &role_binding, "clusterrolebinding", binding("ClusterRole", &role)).await;
    own("Role", "cache-varnish-role", "role", rules("endpoints")).await;
    own("RoleBinding", "cache-varnish-rolebinding", "rolebinding", binding("Role", "cache-varnish-role")).await;
    own("Secret", "cache-varnish-secret", "secret", json!({"data": {"secret": "/wCACg=="}})).await;
    let files = json!({"main.vcl": include_str!("../data/main.vcl"), "backends.vcl.tmpl": include_str!("../data/backends.vcl.tmpl")});
    own("ConfigMap", "vcl", "vcl-file-configmap", json!({"data": files})).await;

    let port = |name: &str, port: u16, target: Value| json!({"name": name, "protocol": "TCP", "port": port, "targetPort": target});
    let ports = [("varnish", 80), ("metrics", 9131), ("ctrl-metrics", 8235)]
        .map(|(name, number)| port(name, number, json!(name)));
    own("Service", "cache", "cache-service", json!({"spec": {"selector": labels("varnish"), "ports": ports}})).await;
    let direct = json!({"selector": {"app": "web"}, "ports": [port("backend", 80, json!("http"))]});
    own("Service", "cache-no-cache", "nocache-service", json!({"spec": direct})).await;
    let headless = json!({"clusterIP": "None", "clusterIPs": ["None"], "selector": labels("varnish"), "ports": [port("varnish", 6081, json!(6081))]});
    own("Service", "cache-headless-service", "headless-service", json!({"spec": headless})).await;

    let sidecar = |name: &str, port_name: &str, port: u16| json!({"name": name, "image": BUSYBOX, "command": ["httpd", "-f", "-p", port.to_string()], "ports": [{"name": port_name, "containerPort": port}]});
    let varnish = json!({
        "name": "varnish",
        "image": VARNISH_IMAGE,
        "command": ["varnishd"],
        "args": ["-F", "-n", "/var/lib/varnish", "-a", "0.0.0.0:6081", "-b", backend],
        "ports": [{"name": "varnish", "containerPort": 6081}],
        "volumeMounts": [{"name": "workdir", "mountPath": "/var/lib/varnish"}],
        "readinessProbe": {"exec": {"command": ["varnishadm", "-n", "/var/lib/varnish", "ping"]}, "periodSeconds": 2, "timeoutSeconds": 30},
        "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
        "securityContext": {"runAsUser": 1000},
    });
    let pod = json!({
        "shareProcessNamespace": true,
        "serviceAccountName": account,
        "volumes": [{"name": "workdir", "emptyDir": {}}],
        "containers": [varnish, sidecar("metrics-exporter", "metrics", 9131), sidecar("varnish-controller", "ctrl-metrics", 8235)],
    });
    let spec = json!({
        "replicas": 2,
        "serviceName": "cache-headless-service",
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": if strategy == "RollingUpdate" { strategy } else { "OnDelete" }},
        "selector": {"matchLabels": labels("varnish")},
        "template": {"metadata": {"labels": labels("varnish")}, "spec": pod},
    });
    own("StatefulSet", "cache-varnish", "varnish", json!({"spec": spec})).await;
}
