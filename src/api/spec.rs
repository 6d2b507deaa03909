//! `VarnishCluster.spec`. Defaults and validation are part of the schema, so no webhook has to be up.
//! Doc comments here are what `kubectl explain` shows.

use super::{
    Labels,
    embedded::Embedded,
    group::{Backend, NamedBackend},
    serving::{AccessLog, Invalidation, Listener, NetworkPolicy, Warming},
    status::Status,
    vcl::Vcl,
};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A set of Varnish pods in front of a set of backend pods.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "caching.ibm.com", version = "v1alpha1", kind = "VarnishCluster", namespaced, shortname = "vc")]
#[kube(status = "Status", doc = "Varnish Cache in front of a set of pods")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.varnishPodsSelector"
))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Number of cache pods.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// How cache pods are replaced after a change to them. A new pod starts with an empty cache.
    #[serde(default)]
    pub update_strategy: UpdateStrategy,
    /// The Varnish container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub varnish: Varnish,
    /// Your own VCL. Without it, the built-in VCL runs.
    pub vcl: Option<Vcl>,
    /// What Varnish fetches from: the group of backends named default.
    pub backend: Backend,
    /// More groups of backends, for your VCL to choose among.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub backends: Vec<NamedBackend>,
    /// Makes the pods one cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharding: Sharding,
    /// The Service that clients call.
    pub service: Service,
    /// Laid over that Service, as by kubectl patch: its metadata and spec.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "super::embedded::free_form")]
    pub service_template: Map<String, Value>,
    /// More ports of varnishd, each in the Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub listeners: Vec<Listener>,
    /// The Service NAME-invalidate, which takes purges and bans to every pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub invalidation: Invalidation,
    /// What a new pod fetches before it turns Ready.
    pub warming: Option<Warming>,
    /// A line per request on the stdout of the container varnish-controller.
    pub access_log: Option<AccessLog>,
    /// Closes the admin, peer and metrics ports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network_policy: NetworkPolicy,
    /// Laid over the cache pods' template, as by kubectl patch: containers, volumes and the like merge by name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "super::embedded::free_form")]
    pub pod_template: Map<String, Value>,
    /// A PodDisruptionBudget for the cache pods. Its selector is set for you.
    pub pod_disruption_budget: Option<Embedded<policy::PodDisruptionBudgetSpec>>,
    /// Labels that a cache pod's node must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: Labels,
    /// Annotations for the cache pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_annotations: Labels,
    /// Affinity of the cache pods.
    pub affinity: Option<Embedded<core::Affinity>>,
    /// Tolerations of the cache pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Embedded<core::Toleration>>,
    /// PriorityClass of the cache pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
    /// Objects for Prometheus and Grafana.
    #[serde(default, skip_serializing_if = "is_default")]
    pub monitoring: Monitoring,
    /// Log level of the agent. dpanic, panic and fatal mean error.
    #[serde(default)]
    pub log_level: LogLevel,
    /// Log format of the agent.
    #[serde(default)]
    pub log_format: LogFormat,
}

fn number<const N: i32>() -> i32 {
    N
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
    Dpanic,
    Panic,
    Fatal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Json,
    Console,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdateStrategy {
    /// OnDelete leaves it to you to delete pods. DelayedRollingUpdate waits between pods, so that caches can fill.
    pub r#type: UpdateType,
    /// Settings of RollingUpdate, as on a StatefulSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<Embedded<apps::RollingUpdateStatefulSetStrategy>>,
    /// Settings of DelayedRollingUpdate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed_rolling_update: Option<DelayedRollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateType {
    #[default]
    OnDelete,
    RollingUpdate,
    DelayedRollingUpdate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DelayedRollingUpdate {
    /// Seconds from the start of one new pod to the deletion of the next old one.
    #[schemars(range(min = 1))]
    pub delay_seconds: i32,
}

impl Default for DelayedRollingUpdate {
    fn default() -> Self {
        Self { delay_seconds: 60 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Varnish {
    /// Any image with varnishd and varnishstat. Without it, the cluster keeps the default that it started with.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// Pull policy of the image. Without it, Kubernetes decides.
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_policy: Option<PullPolicy>,
    /// Name of the Secret for pulling the pod's images.
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_secret: String,
    /// Resources of the Varnish container. With a memory limit and no -s, the cache is sized from the limit.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Embedded<core::ResourceRequirements>>,
    /// More arguments for varnishd, such as ["-s", "malloc,1g", "-p", "default_ttl=3600"].
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "args_schema")]
    pub args: Vec<String>,
    /// The agent. Only resources has an effect: the agent runs from the Varnish image.
    #[serde(skip_serializing_if = "is_default")]
    pub controller: Sidecar,
    /// Has no effect: the agent serves the metrics.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics_exporter: Sidecar,
    /// A Secret of your own for the admin port. If it or its key is missing or empty, a value is generated.
    #[serde(skip_serializing_if = "is_default")]
    pub adm_auth: Option<AdmAuth>,
    /// Environment variables of the Varnish container, for std.getenv().
    #[serde(skip_serializing_if = "is_default")]
    pub env_from: Vec<Embedded<core::EnvFromSource>>,
    /// Init containers that run before Varnish starts.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_init_containers: Vec<Embedded<core::Container>>,
    /// Volume claims for each cache pod. Kubernetes cannot change them on a running StatefulSet.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_volume_claim_templates: Vec<ClaimTemplate>,
    /// More volumes for the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_volumes: Vec<Embedded<core::Volume>>,
    /// More mounts for the Varnish container.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_volume_mounts: Vec<Embedded<core::VolumeMount>>,
}

fn args_schema(_: &mut SchemaGenerator) -> Schema {
    // One match, where a loop would slow every write of the cluster down. No argument can hold a NUL.
    let flag_and_value = r"-\\w(\\x00[^\\x00]*)?";
    json_schema!({
        "type": "array",
        "maxItems": 256,
        "items": {"type": "string", "maxLength": 4096},
        "x-kubernetes-validations": [
            {
                "rule": format!(r"size(self) == 0 || ('\x00' + self.join('\x00')).matches('^(\\x00{flag_and_value})*$')"),
                "message": "give each flag and its value as items of their own, such as [\"-p\", \"default_ttl=3600\"]"
            },
            {
                "rule": "!self.exists(a, a in ['-f', '-F', '-n', '-S', '-b'])",
                "message": "remove -f, -F, -n, -S and -b: use spec.vcl, spec.backend and spec.varnish.admAuth instead"
            }
        ]
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    Never,
    IfNotPresent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: String,
    pub image_pull_policy: Option<PullPolicy>,
    pub resources: Option<Embedded<core::ResourceRequirements>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmAuth {
    /// Name of the Secret.
    #[schemars(length(max = 253), pattern("^[a-z0-9.-]+$"))]
    pub secret_name: String,
    /// Key in the Secret; "secret" if absent.
    #[schemars(pattern("^[a-zA-Z0-9._-]+$"))]
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimTemplate {
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: ClaimMetadata,
    pub spec: Embedded<core::PersistentVolumeClaimSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimMetadata {
    pub name: Option<String>,
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sharding {
    /// On a miss, a pod asks the one that owns the object, so each object is fetched once. It needs live backends.
    #[serde(default)]
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    /// Port for HTTP.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Node port for HTTP. Kubernetes picks one if this is 0 or absent.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65535))]
    pub node_port: i32,
    /// Port for Varnish's metrics.
    #[serde(default = "number::<9131>")]
    #[schemars(range(min = 1, max = 65535))]
    pub metrics_port: i32,
    /// Node port for Varnish's metrics. A LoadBalancer publishes them only if this is set.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65535))]
    pub metrics_node_port: i32,
    /// Node port for the agent's metrics. A LoadBalancer publishes them only if this is set.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65535))]
    pub controller_metrics_node_port: i32,
    /// Type of the Service.
    #[serde(default)]
    pub r#type: ServiceType,
    /// Annotations for the Service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Labels,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    LoadBalancer,
    NodePort,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Monitoring {
    /// A ServiceMonitor for the Prometheus Operator.
    pub prometheus_service_monitor: Option<ServiceMonitor>,
    /// A ConfigMap with a Grafana dashboard.
    pub grafana_dashboard: Option<Dashboard>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceMonitor {
    #[serde(default)]
    pub enabled: bool,
    /// Where to create it; the cluster's namespace if empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// More labels, by which Prometheus selects it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// A Prometheus duration; 30s if empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scrape_interval: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dashboard {
    #[serde(default)]
    pub enabled: bool,
    /// "Varnish (NAMESPACE/NAME)" if empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    /// Where to create it; the cluster's namespace if empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Labels by which Grafana finds it; grafana_dashboard=1 if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Name of the Prometheus data source in Grafana.
    pub datasource_name: String,
}
