//! The cache pod: the stock Varnish image twice, as varnishd and as the agent, and our files copied in beside it.

use super::{arguments, if_set, overlay, pod_selector, remove_nulls, services};
use crate::api::{Cluster, digest, names, serving::Protocol, spec::PullPolicy};
use serde_json::{Value, json};

const INSTALLER: &str = "varnish-operator-install";
const RUN_VOLUME: &str = "varnish-operator";
const MEMBERS_VOLUME: &str = "varnish-operator-members";
const TOKEN_VOLUME: &str = "varnish-operator-token";
const INVALIDATION_VOLUME: &str = "varnish-operator-invalidate";
/// The longest drain. Most end within 7 s.
const GRACE_SECONDS: u32 = 60;

/// What the operator, and not the user, decides about a pod.
#[derive(Clone, Debug)]
pub struct Platform {
    pub operator_image: String,
    /// The default Varnish image for new clusters.
    pub varnish_image: String,
    /// Absent where the platform assigns one.
    pub user: Option<u32>,
}

impl Platform {
    pub const VARNISH_IMAGE: &str = "varnish:9.0";
    /// The user `varnish` of the official images.
    pub const VARNISH_UID: u32 = 1000;
}

/// The one that has built `template`, if we have.
pub fn platform_of(template: &Value, usual: &Platform) -> Option<Platform> {
    let installer =
        template["spec"]["initContainers"].as_array()?.iter().find(|container| container["name"] == INSTALLER)?;
    let user = installer["securityContext"]["runAsUser"].as_u64().and_then(|user| user.try_into().ok());
    Some(Platform { operator_image: installer["image"].as_str()?.to_owned(), user, ..usual.clone() })
}

/// Taking the annotation for a restart off asks for nothing.
pub fn has_new_inputs(before: &Cluster, after: &Cluster) -> bool {
    inputs(before) != inputs(&Cluster { restart: after.restart.clone().or(before.restart.clone()), ..after.clone() })
}

/// A hash of all that the user has a say in. While it stays the same, pods do not restart. Anything added here
/// must leave the hash of existing clusters as it is.
pub fn inputs(cluster: &Cluster) -> String {
    let (spec, varnish) = (&cluster.spec, &cluster.spec.varnish);
    // The Go operator stores its defaults in the spec, and the next apply of the user's file takes them out.
    let pull_policy = varnish.image_pull_policy.filter(|policy| *policy != PullPolicy::Always);
    let init_containers: Vec<_> =
        varnish.extra_init_containers.iter().map(|container| without_defaults(&container.0)).collect();
    let listeners: Vec<_> = spec.listeners.iter().map(|it| (&it.name, it.protocol)).collect();
    let mut inputs = json!({
        "restart": cluster.restart,
        "image": if_set(&varnish.image),
        "imagePullPolicy": pull_policy,
        "imagePullSecret": if_set(&varnish.image_pull_secret),
        "resources": resources(varnish.resources.as_ref().map(|resources| &resources.0)),
        "agentResources": resources(varnish.controller.resources.as_ref().map(|resources| &resources.0)),
        "args": if_set(&varnish.args),
        "admAuth": varnish.adm_auth,
        "envFrom": if_set(&varnish.env_from),
        "initContainers": if_set(&init_containers),
        "volumes": if_set(&varnish.extra_volumes),
        "volumeMounts": if_set(&varnish.extra_volume_mounts),
        "nodeSelector": if_set(&spec.node_selector),
        "podAnnotations": if_set(&spec.pod_annotations),
        "affinity": spec.affinity,
        "tolerations": if_set(&spec.tolerations),
        "priorityClassName": if_set(&spec.priority_class_name),
        "logLevel": if_set(&spec.log_level),
        "logFormat": if_set(&spec.log_format),
        "listeners": if_set(&listeners),
        "podTemplate": if_set(&spec.pod_template),
    });
    remove_nulls(&mut inputs);
    digest([inputs.to_string()])
}

fn without_defaults(container: &Value) -> Value {
    let defaults = json!({
        "imagePullPolicy": "IfNotPresent",
        "resources": {},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    });
    let fields = container.as_object().into_iter().flatten().filter(|(name, value)| defaults[*name] != **value);
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn resources(given: Option<&Value>) -> Option<&Value> {
    given.filter(|resources| **resources != json!({}))
}

/// With the fixed labels and the overlay's only.
pub fn template(cluster: &Cluster, platform: &Platform, default_image: &str) -> Value {
    let (spec, varnish) = (&cluster.spec, &cluster.spec.varnish);
    let image = if varnish.image.is_empty() { default_image } else { &varnish.image };
    let mut init_containers = vec![installer(cluster, platform)];
    init_containers.extend(varnish.extra_init_containers.iter().map(|container| json!(container)));
    init_containers.push(agent(cluster, platform, image));
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": pod_selector(cluster)}})
});
    let pull_secrets = (!varnish.image_pull_secret.is_empty()).then(|| json!([{"name": varnish.image_pull_secret}]));

    let mut template = json!({
        "metadata": {"annotations": spec.pod_annotations},
        "spec": {
            "serviceAccountName": names::service_account(cluster.name()),
            // VCL can read files and the environment, so only the agent has a token.
            "automountServiceAccountToken": false,
            "securityContext": {"fsGroup": platform.user, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": init_containers,
            "containers": [varnishd(cluster, platform, image)],
            "volumes": volumes(cluster),
            "imagePullSecrets": pull_secrets,
            "nodeSelector": if_set(&spec.node_selector),
            "topologySpreadConstraints": spread,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "affinity": spec.affinity,
            "tolerations": if_set(&spec.tolerations),
            "priorityClassName": if_set(&spec.priority_class_name),
        },
    });
    lay_over(&mut template, spec.pod_template.clone().into());
    let fixed = json!({"labels": pod_selector(cluster), "annotations": {super::workload::INPUTS: inputs(cluster)}});
    overlay::merge(&mut template, &json!({"metadata": fixed, "spec": {}}));
    remove_nulls(&mut template);
    template
}

/// Users take the agent for a container, and it is an init container.
fn lay_over(template: &mut Value, mut theirs: Value) {
    let containers = theirs.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    let is_agent = |container: &mut Value| container["name"] == names::AGENT_CONTAINER;
    let agent: Vec<_> = containers.map(|all| all.extract_if(.., is_agent).collect()).unwrap_or_default();
    overlay::merge(template, &theirs);
    overlay::merge(template, &json!({"spec": {"initContainers": agent}}));
}

fn binary() -> String {
    format!("{}/varnish-operator", names::RUN_DIR)
}

fn restricted(platform: &Platform, read_only: bool) -> Value {
    json!({
        "runAsNonRoot": true,
        "runAsUser": platform.user,
        "runAsGroup": platform.user,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": if_set(&read_only),
    })
}

fn mount(volume: &str, path: &str, read_only: bool) -> Value {
    json!({"name": volume, "mountPath": path, "readOnly": if_set(&read_only)})
}

fn members_mount(read_only: bool) -> Value {
    mount(MEMBERS_VOLUME, &format!("{}/{}", names::RUN_DIR, names::MEMBERS_DIR), read_only)
}

fn container_port(name: &str, number: u16) -> Value {
    json!({"name": name, "containerPort": number, "protocol": "TCP"})
}

fn installer(cluster: &Cluster, platform: &Platform) -> Value {
    json!({
        "name": INSTALLER,
        "image": platform.operator_image,
        "args": ["install-agent", names::RUN_DIR],
        "volumeMounts": [mount(RUN_VOLUME, names::RUN_DIR, false)],
        // A ResourceQuota wants them on every container.
        "resources": cluster.spec.varnish.controller.resources,
        "securityContext": restricted(platform, true),
    })
}

/// A native sidecar: it starts before varnishd and outlives it.
fn agent(cluster: &Cluster, platform: &Platform, image: &str) -> Value {
    let value = |name: &str, value: Value| json!({"name": name, "value": value});
    let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    json!({
        "name": names::AGENT_CONTAINER,
        "restartPolicy": "Always",
        "image": image,
        "imagePullPolicy": cluster.spec.varnish.image_pull_policy,
        "command": [binary(), "agent"],
        "env": [
            value("VARNISH_CLUSTER", json!(cluster.name())),
            field("NAMESPACE", "metadata.namespace"),
            field("POD_NAME", "metadata.name"),
            field("POD_UID", "metadata.uid"),
            field("POD_IP", "status.podIP"),
            field("NODE_NAME", "spec.nodeName"),
            arguments::storage(cluster).map(|_| value("BOUNDS_TRANSIENT", json!("true"))),
            value("LOGLEVEL", json!(cluster.spec.log_level)),
            value("LOGFORMAT", json!(cluster.spec.log_format)),
        ],
        "ports": [
            container_port(services::METRICS_PORT_NAME, names::VARNISH_METRICS_PORT),
            container_port(services::AGENT_METRICS_PORT_NAME, names::AGENT_METRICS_PORT),
        ],
        "volumeMounts": [
            mount("settings", names::VCL_DIR, false),
            mount("workdir", names::WORK_DIR, true),
            mount("secret", names::SECRET_DIR, true),
            mount(RUN_VOLUME, names::RUN_DIR, false),
            members_mount(false),
            mount(INVALIDATION_VOLUME, names::TOKEN_DIR, true),
            mount(TOKEN_VOLUME, "/var/run/secrets/kubernetes.io/serviceaccount", true),
        ],
        "resources": cluster.spec.varnish.controller.resources,
        "securityContext": restricted(platform, true),
    })
}

fn varnishd(cluster: &Cluster, platform: &Platform, image: &str) -> Value {
    let varnish = &cluster.spec.varnish;
    let mut mounts = vec![
        mount("settings", names::VCL_DIR, true),
        mount("workdir", names::WORK_DIR, false),
        mount("secret", names::SECRET_DIR, true),
        mount(RUN_VOLUME, names::RUN_DIR, true),
        members_mount(true),
    ];
    mounts.extend(varnish.extra_volume_mounts.iter().map(|mount| json!(mount)));
    // Here, because older Kubernetes finds no named port on a native sidecar.
    let ports = [("varnish", names::VARNISH_PORT), (names::INVALIDATE, names::INVALIDATION_PORT)].into_iter();
    let ports = ports.chain(arguments::listeners(cluster).map(|(listener, port)| (&*listener.name, port)));
    let has_tls = cluster.spec.listeners.iter().any(|listener| listener.protocol == Protocol::Https);
    json!({
        "name": names::VARNISH_CONTAINER,
        "image": image,
        "imagePullPolicy": varnish.image_pull_policy,
        // The official image's entrypoint would add flags of its own.
        "command": [has_tls.then(binary), "varnishd"],
        "args": arguments::varnish_args(cluster),
        "envFrom": if_set(&varnish.env_from),
        "ports": ports.map(|(name, port)| container_port(name, port)).collect::<Vec<_>>(),
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": names::HEALTH_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 3,
            "failureThreshold": 2,
        },
        "lifecycle": {"preStop": {"exec": {"command": [binary(), "drain"]}}},
        "volumeMounts": mounts,
        "resources": varnish.resources,
        "securityContext": restricted(platform, false),
    })
}

fn volumes(cluster: &Cluster) -> Vec<Value> {
    let (secret, key) = super::access::admin_secret_location(cluster);
    let namespace = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    let ours = [
        json!({"name": "workdir", "emptyDir": {}}),
        json!({"name": "settings", "emptyDir": {}}),
        json!({"name": RUN_VOLUME, "emptyDir": {}}),
        // On a disk, replacing a file waits for the device.
        json!({"name": MEMBERS_VOLUME, "emptyDir": {"medium": "Memory"}}),
        json!({"name": "secret", "secret": {
            "secretName": secret.name(),
            "items": [{"key": key, "path": names::SECRET_KEY, "mode": 0o444}],
        }}),
        // The cache must start even if that name is taken.
        json!({"name": INVALIDATION_VOLUME, "secret": {"secretName": names::invalidation(cluster.name()), "optional": true}}),
        json!({"name": TOKEN_VOLUME, "projected": {"sources": [
            {"serviceAccountToken": {"path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]}}),
    ];
    ours.into_iter().chain(cluster.spec.varnish.extra_volumes.iter().map(|volume| json!(volume))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_of_the_inputs_never_changes_between_releases() {
        let spec =
            json!({"varnish": {"args": ["-s", "malloc,1g"], "admAuth": {"secretName": "a"}}, "logLevel": "debug"});
        assert_eq!(inputs(&Cluster::example(spec)), "67ff65c08d7f9568");
    }

    #[test]
    fn only_what_goes_into_the_pod_is_an_input() {
        let plain = inputs(&Cluster::example(json!({})));
        let same = json!({"replicas": 9, "service": {"port": 1}, "varnish": {"resources": {}, "metricsExporter": {"image": "a"}}});
        assert_eq!(inputs(&Cluster { labels: [("a".into(), "b".into())].into(), ..Cluster::example(same) }), plain);
        assert_ne!(inputs(&Cluster::example(json!({"podAnnotations": {"a": "b"}}))), plain);
        assert_ne!(inputs(&Cluster { restart: Some("1".into()), ..Cluster::example(json!({})) }), plain);
    }

    #[test]
    fn defaults_that_the_go_operator_has_stored_are_no_input() {
        let with = |varnish| inputs(&Cluster::example(json!({"varnish": varnish})));
        let stored = json!({"name": "a", "imagePullPolicy": "IfNotPresent", "resources": {}, "terminationMessagePolicy": "File"});
        assert_eq!(
            with(json!({"imagePullPolicy": "Always", "extraInitContainers": [stored]})),
            with(json!({"extraInitContainers": [{"name": "a"}]}))
        );
    }

    #[test]
    fn an_overlay_reaches_the_agent_by_its_name_and_cannot_take_the_pod_out_of_its_cluster() {
        let containers = json!([{"name": "varnish-controller", "env": [{"name": "A"}]}, {"name": "mine"}]);
        let overlay =
            json!({"metadata": {"labels": {"varnish-owner": "x", "a": "b"}}, "spec": {"containers": containers}});
        let platform = Platform { operator_image: "o".into(), varnish_image: "v".into(), user: None };
        let pod = template(&Cluster::example(json!({"podTemplate": overlay})), &platform, "v");
        assert_eq!([&pod["metadata"]["labels"]["varnish-owner"], &pod["metadata"]["labels"]["a"]], ["cache", "b"]);
        assert_eq!(pod["spec"]["containers"][1], json!({"name": "mine"}));
        assert_eq!(pod["spec"]["initContainers"][1]["env"].as_array().unwrap().last(), Some(&json!({"name": "A"})));
    }
}
