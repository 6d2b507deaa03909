//! The cache pod: the stock Varnish image twice, as varnishd and as the agent, and our files copied in beside it.

use super::{if_set, pod_selector, remove_nulls, services};
use crate::api::{Cluster, digest, names, spec::PullPolicy};
use serde_json::{Value, json};

const RUN_VOLUME: &str = "varnish-operator";
const MEMBERS_VOLUME: &str = "varnish-operator-members";
const TOKEN_VOLUME: &str = "varnish-operator-token";
/// Time for every node to take the pod out of its Services before varnishd stops.
const SECONDS_BEFORE_STOP: u32 = 5;

/// What the operator, and not the user, decides about a pod.
#[derive(Clone, Debug)]
pub struct Platform {
    pub operator_image: String,
    /// The default Varnish image for new clusters.
    pub varnish_image: String,
    /// Absent where the platform assigns one.
    pub user: Option<u32>,
}

/// A hash of all that the user has a say in. While it stays the same, pods do not restart. Anything added here
/// must leave the hash of existing clusters as it is.
pub fn inputs(cluster: &Cluster) -> String {
    let (spec, varnish) = (&cluster.spec, &cluster.spec.varnish);
    // The Go operator stores its defaults in the spec, and the next apply of the user's file takes them out.
    let pull_policy = varnish.image_pull_policy.filter(|policy| *policy != PullPolicy::Always);
    let init_containers: Vec<_> =
        varnish.extra_init_containers.iter().map(|container| without_defaults(&container.0)).collect();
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

/// Ours come first, so that a user's `-p` wins.
pub fn varnish_args(cluster: &Cluster) -> Vec<String> {
    let listener = format!(":{}", names::VARNISH_PORT);
    let ours = [
        ["-f", ""].map(String::from), // No VCL and no child until the agent has loaded the right one.
        ["-n".into(), names::WORK_DIR.into()],
        ["-S".into(), format!("{}/{}", names::SECRET_DIR, names::SECRET_KEY)],
        ["-T".into(), format!(":{}", names::ADMIN_PORT)],
        ["-a".into(), listener],
        ["-p".into(), format!("vcl_path={}:/usr/share/varnish/vcl", names::VCL_DIR)],
        ["-p", "cli_limit=16m"].map(String::from),
    ];
    let mut args: Vec<_> = ["-F".to_owned()].into_iter().chain(ours.into_iter().flatten()).collect();
    // The Go operator accepts -T and ignores it.
    let mut theirs = cluster.spec.varnish.args.iter().peekable();
    while let Some(arg) = theirs.next() {
        if arg == "-T" {
            theirs.next_if(|value| !value.starts_with('-'));
        } else {
            args.push(arg.clone());
        }
    }
    args
}

/// With the fixed labels only.
pub fn template(cluster: &Cluster, platform: &Platform, default_image: &str) -> Value {
    let (spec, varnish) = (&cluster.spec, &cluster.spec.varnish);
    let image = if varnish.image.is_empty() { default_image } else { &varnish.image };
    let mut init_containers = vec![installer(cluster, platform)];
    init_containers.extend(varnish.extra_init_containers.iter().map(|container| json!(container)));
    init_containers.push(agent(cluster, platform, image));
    let mut annotations = spec.pod_annotations.clone();
    annotations.insert(super::workload::INPUTS.into(), inputs(cluster));
    let pull_secrets = (!varnish.image_pull_secret.is_empty()).then(|| json!([{"name": varnish.image_pull_secret}]));

    let mut template = json!({
        "metadata": {"labels": pod_selector(cluster), "annotations": annotations},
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
            "affinity": spec.affinity,
            "tolerations": if_set(&spec.tolerations),
            "priorityClassName": if_set(&spec.priority_class_name),
        },
    });
    remove_nulls(&mut template);
    template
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
        "name": "varnish-operator-install",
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
        "command": [format!("{}/varnish-operator", names::RUN_DIR), "agent"],
        "env": [
            value("VARNISH_CLUSTER", json!(cluster.name())),
            field("NAMESPACE", "metadata.namespace"),
            field("POD_NAME", "metadata.name"),
            field("POD_UID", "metadata.uid"),
            field("NODE_NAME", "spec.nodeName"),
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
    json!({
        "name": names::VARNISH_CONTAINER,
        "image": image,
        "imagePullPolicy": varnish.image_pull_policy,
        // The official image's entrypoint would add flags of its own.
        "command": ["varnishd"],
        "args": varnish_args(cluster),
        "envFrom": if_set(&varnish.env_from),
        "ports": [container_port("varnish", names::VARNISH_PORT)],
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": names::HEALTH_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 3,
            "failureThreshold": 2,
        },
        "lifecycle": {"preStop": {"sleep": {"seconds": SECONDS_BEFORE_STOP}}},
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
    fn a_users_arguments_follow_ours_in_their_order_without_an_admin_address() {
        let args = varnish_args(&Cluster::example(json!({"varnish": {"args": ["-s", "b", "-T", ":1", "-s", "a"]}})));
        assert_eq!(args[args.len() - 4..], ["-s", "b", "-s", "a"]);
        assert!(!args.contains(&":1".to_owned()));
    }
}
