//! Pods: real ones on the embedded cluster, and ones that exist only in the API.

use super::{http::Site, items, kube::Kube, merged, text};
use serde_json::{Value, json};

pub const BUSYBOX: &str = "localhost/busybox:local";

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && items(&pod["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// A container that answers at once and keeps its connections: varnishd, with its pod's name as every reply. The
/// header `serial` differs each time.
pub fn fast_backend() -> Value {
    let vcl = "vcl 4.1; backend default none; sub vcl_recv { return (synth(200)); } \
               sub vcl_synth { set resp.body = server.hostname; set resp.http.serial = req.xid; \
               set resp.http.Cache-Tags = \"page site\"; return (deliver); }";
    let script =
        format!("echo '{vcl}' >/tmp/main.vcl && exec varnishd -F -j none -n /tmp/work -l 2m -a :8080 -f /tmp/main.vcl");
    json!({
        "name": "web",
        "image": "localhost/varnish:bookworm",
        "command": ["sh", "-c", script],
        "ports": [{"name": "http", "containerPort": 8080}],
        "startupProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 60},
    })
}

impl Kube {
    /// A running, ready pod with the label `app=web`, where no kubelet would make it so.
    pub async fn put_pod(&self, name: &str, ip: &str, changes: Value) -> Value {
        let container = json!({"name": "web", "image": "web", "ports": [{"name": "http", "containerPort": 8080}]});
        let pod =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": {"nodeName": "node", "containers": [container]}});
        self.create("Pod", name, merged(pod, changes)).await;
        let status = json!({"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]});
        self.patch("Pod", &format!("{name}/status"), json!({"status": status})).await
    }

    /// Starts a web server that answers with its pod's name, and waits until it is ready.
    pub async fn start_backend(&self, name: &str, changes: Value) {
        let container = json!({
            "name": "web",
            "image": BUSYBOX,
            "command": ["sh", "-c", format!("echo {name} >/tmp/index.html && exec httpd -f -p 8080 -h /tmp")],
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        });
        let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}});
        // Until the namespace has its service account.
        eventually!(self.try_create("Pod", name, merged(pod.clone(), changes.clone())).await, |created| created
            .is_ok())
        .unwrap();
        self.ready_pod(name).await;
    }

    pub async fn ready_pod(&self, name: &str) -> Value {
        eventually!(self.get("Pod", name).await, |pod| is_ready(pod))
    }

    pub async fn pod_site(&self, name: &str, port: u16) -> Site {
        Site::new(format!("{}:{port}", text(&self.ready_pod(name).await["status"]["podIP"])))
    }
}
