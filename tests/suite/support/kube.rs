//! A namespace of its own for each test, and Kubernetes in plain JSON.

use super::{items, merged, setting, text};
use http::Request;
use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};
use std::{path::Path, sync::Arc};
use tokio::sync::RwLock;

/// Most tests share the API server. Those that change what all of them use take it alone.
static TURN: RwLock<()> = RwLock::const_new(());

#[derive(Clone)]
pub struct Kube {
    pub client: Client,
    pub namespace: String,
    pub manager: &'static str,
    _turn: Arc<dyn Send + Sync>,
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "VarnishCluster" => "caching.ibm.com/v1alpha1",
        "StatefulSet" | "Deployment" => "apps/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "ServiceMonitor" => "monitoring.coreos.com/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "SubjectAccessReview" | "SelfSubjectRulesReview" => "authorization.k8s.io/v1",
        _ => "v1",
    }
}

pub async fn config(kubeconfig: impl AsRef<Path>) -> Config {
    Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig).unwrap(), &Default::default()).await.unwrap()
}

impl Kube {
    pub async fn shared() -> Self {
        Self::new(Arc::new(TURN.read().await)).await
    }

    pub async fn alone() -> Self {
        Self::new(Arc::new(TURN.write().await)).await
    }

    async fn new(turn: Arc<dyn Send + Sync>) -> Self {
        // Not KUBECONFIG, which outside our scripts is the developer's own cluster.
        Self { _turn: turn, ..Self::connect(setting("TEST_KUBECONFIG")).await }.another_namespace().await
    }

    /// In all namespaces.
    pub async fn connect(kubeconfig: impl AsRef<Path>) -> Self {
        let client = Client::try_from(config(kubeconfig).await).unwrap();
        Self { client, namespace: String::new(), manager: "test", _turn: Arc::new(()) }
    }

    pub async fn another_namespace(&self) -> Self {
        let created = self.create("Namespace", &format!("test-{:08x}", fastrand::u32(..)), json!({})).await;
        self.in_namespace(text(&created["metadata"]["name"]))
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub fn as_manager(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    pub fn collection(&self, kind: &str) -> String {
        let version = api_version(kind);
        let global = [
            "Namespace",
            "Node",
            "PersistentVolume",
            "ClusterRole",
            "ClusterRoleBinding",
            "CustomResourceDefinition",
            "SubjectAccessReview",
            "SelfSubjectRulesReview",
        ];
        let scope = if global.contains(&kind) || self.namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{}", self.namespace)
        };
        format!(
            "/{}/{version}{scope}/{}s",
            if version == "v1" { "api" } else { "apis" },
            kind.to_lowercase().replace("policy", "policie")
        )
    }

    /// `name` may end in a subresource or a query.
    pub async fn attempt(&self, method: &str, kind: &str, name: &str, body: &Value) -> kube::Result<Value> {
        let (name, query) = name.split_once('?').unwrap_or((name, ""));
        let path = format!("{}/{name}", self.collection(kind));
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}?fieldManager={}&fieldValidation=Strict&{query}", path.trim_end_matches('/'), self.manager))
            .header("content-type", content_type)
            .body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() });
        self.client.request(request.unwrap()).await
    }

    /// The error is the API server's message.
    pub async fn send(&self, method: &str, kind: &str, name: &str, body: &Value) -> Result<Value, String> {
        self.attempt(method, kind, name, body).await.map_err(|error| match error {
            kube::Error::Api(status) => status.message,
            other => panic!("{other}"),
        })
    }

    /// Of a service account in this namespace.
    pub async fn token(&self, account: &str) -> String {
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let issued = self.send("POST", "ServiceAccount", &format!("{account}/token"), &request).await.unwrap();
        text(&issued["status"]["token"]).to_owned()
    }

    /// With that token, and no retries.
    pub async fn as_account(&self, account: &str) -> Self {
        let mut config = config(setting("TEST_KUBECONFIG")).await;
        config.auth_info = serde_json::from_value(json!({"token": self.token(account).await})).unwrap();
        config.default_retry = false;
        Self { client: Client::try_from(config).unwrap(), ..self.clone() }
    }

    pub async fn try_create(&self, kind: &str, name: &str, fields: Value) -> Result<Value, String> {
        let object = merged(json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}}), fields);
        self.send("POST", kind, "", &object).await
    }

    pub async fn create(&self, kind: &str, name: &str, fields: Value) -> Value {
        self.try_create(kind, name, fields).await.unwrap()
    }

    /// Null if there is none.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.send("GET", kind, name, &Value::Null).await.unwrap_or_default()
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        items(&self.get(kind, "").await["items"]).to_vec()
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.send("PATCH", kind, name, &patch).await.unwrap()
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.send("DELETE", kind, name, &Value::Null).await.unwrap();
    }

    /// Creates the cluster `cache`, in front of the pods `app=web`.
    pub async fn create_cluster(&self, spec: Value) -> Value {
        self.create("VarnishCluster", "cache", cluster(spec)).await
    }

    /// Returns once the status describes the change.
    pub async fn change_cluster(&self, spec: Value) -> Value {
        self.patch("VarnishCluster", "cache", json!({"spec": spec})).await;
        self.settled().await
    }

    /// The status of `cache`, once it describes the current spec.
    pub async fn settled(&self) -> Value {
        let describes = |cluster: &Value| cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"];
        eventually!(self.get("VarnishCluster", "cache").await, |cluster| describes(cluster))["status"].clone()
    }

    /// Waits for a condition of `cache` to have this reason, and gives its message.
    pub async fn expect(&self, condition: &str, reason: &str) -> String {
        let find = |status: &Value| {
            items(&status["conditions"]).iter().find(|found| found["type"] == condition).cloned().unwrap_or_default()
        };
        text(&find(&eventually!(self.settled().await, |status| find(status)["reason"] == reason))["message"]).to_owned()
    }

    /// Waits for a warning in the status of `cache`, and gives its message.
    pub async fn expect_warning(&self, reason: &str) -> String {
        eventually!(messages(items(&self.settled().await["warnings"]), reason), |found| !found.is_empty()).remove(0)
    }

    /// Waits for an Event, and gives the messages of all with its reason.
    pub async fn expect_event(&self, reason: &str) -> Vec<String> {
        eventually!(messages(&self.list("Event").await, reason), |found| !found.is_empty())
    }

    /// Whether the service account of `cache` may, for example, `get` `secrets/NAME` in `namespace`.
    pub async fn pods_may(&self, verb: &str, target: &str, namespace: &str) -> bool {
        let (resource, name) = target.split_once('/').unwrap_or((target, ""));
        let user = format!("system:serviceaccount:{}:cache-varnish-serviceaccount", self.namespace);
        let attributes = json!({"verb": verb, "resource": resource, "name": name, "namespace": namespace});
        self.create("SubjectAccessReview", "", json!({"spec": {"user": user, "resourceAttributes": attributes}})).await
            ["status"]["allowed"]
            == true
    }
}

fn messages(list: &[Value], reason: &str) -> Vec<String> {
    list.iter().filter(|item| item["reason"] == reason).map(|item| text(&item["message"]).to_owned()).collect()
}

pub fn cluster(spec: Value) -> Value {
    json!({"spec": merged(json!({"backend": {"selector": {"app": "web"}, "port": "http"}, "service": {"port": 80}}), spec)})
}

pub fn own_vcl() -> Value {
    json!({"vcl": {"configMapName": "vcl", "entrypointFileName": "main.vcl"}})
}
