//! The clusters of a run, made from the seed; what we do to them; and whether they end up right.

use crate::{
    Options,
    observer::Observer,
    support::{items, kube::Kube, merged, text},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{
    cell::Cell,
    collections::HashMap,
    time::{Duration, Instant},
};
use tokio::sync::Semaphore;

const CLUSTERS_PER_NAMESPACE: usize = 20;
/// Our own writes under way at once, as from a deployment tool.
const IN_FLIGHT: usize = 8;
const MAIN_VCL: &str = include_str!("../../tests/data/main.vcl");
const BACKENDS_TEMPLATE: &str = include_str!("../../tests/data/backends.vcl.tmpl");

pub struct Cluster {
    pub name: String,
    pub kube: Kube,
    number: usize,
    manifest: Value,
    replicas: Cell<i64>,
    vcl_edits: Cell<u32>,
}

/// Each action returns the time from sending its write until the operator is seen to be done with it.
pub struct Fleet {
    pub clusters: Vec<Cluster>,
    pub observer: Observer,
    kube: Kube,
    in_flight: Semaphore,
}

impl Cluster {
    /// `namespace` must exist.
    pub async fn prepare(kube: &Kube, namespace: &str, number: usize, seed: u64) -> Self {
        let (mut random, name) = (fastrand::Rng::with_seed(seed << 32 | number as u64), format!("c{number:07}"));
        let memory = 128 << random.u32(0..6);
        let mut spec = json!({
            "varnish": {
                "image": "varnish:9.0",
                "args": ["-s", format!("malloc,{}m", memory * 3 / 4), "-p", format!("default_ttl={}", random.u32(1..9999))],
                "resources": {"limits": {"memory": format!("{memory}Mi")}},
            },
            "vcl": {"configMapName": format!("{name}-vcl"), "entrypointFileName": "main.vcl"},
            "backend": {"selector": {"app": name}, "port": "http"},
            "service": {"port": random.u16(80..9000)},
        });
        if random.u8(0..4) == 0 {
            spec["podDisruptionBudget"] = json!({"maxUnavailable": 1});
        }
        let manifest = json!({"metadata": {"labels": {"team": format!("team-{}", random.u8(0..30))}}, "spec": spec});
        let (kube, replicas) = (kube.in_namespace(namespace), Cell::new(random.i64(1..=5)));
        let cluster = Self { name, kube, number, manifest, replicas, vcl_edits: Cell::new(0) };
        cluster.kube.create("ConfigMap", &cluster.config_map(), json!({"data": cluster.files()})).await;
        cluster
    }

    fn config_map(&self) -> String {
        format!("{}-vcl", self.name)
    }

    fn files(&self) -> Value {
        let main = format!("{MAIN_VCL}# {}, edit {}\n", self.name, self.vcl_edits.get());
        json!({"main.vcl": main, "backends.vcl.tmpl": BACKENDS_TEMPLATE})
    }

    /// With `changes` laid over its manifest.
    pub async fn submit(&self, changes: Value) -> Value {
        let manifest = merged(self.manifest.clone(), json!({"spec": {"replicas": self.replicas.get()}}));
        self.kube.create("VarnishCluster", &self.name, merged(manifest, changes)).await
    }

    pub async fn scale(&self) -> Value {
        self.replicas.set(self.replicas.get() + 1);
        let patch = json!({"spec": {"replicas": self.replicas.get()}});
        self.kube.patch("VarnishCluster", &self.name, patch).await
    }

    /// A ready backend pod. Returns its address.
    pub async fn add_backend(&self, ordinal: usize) -> String {
        let ip = std::net::Ipv4Addr::from((10 << 24) + (self.number * 4 + ordinal) as u32).to_string();
        let labels = json!({"metadata": {"labels": {"app": self.name}}});
        self.kube.put_pod(&format!("{}-web-{ordinal}", self.name), &ip, labels).await;
        ip
    }
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

/// For what is not measured.
pub async fn set_up<T>(writes: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(writes).buffered(IN_FLIGHT).collect().await
}

impl Fleet {
    /// Makes the namespaces and the VCL, and no cluster yet.
    pub async fn prepare(kube: &Kube, size: usize, options: &Options) -> Self {
        let namespace = |number: usize| format!("load-{:06}", number / CLUSTERS_PER_NAMESPACE);
        let create = async |number| kube.create("Namespace", &namespace(number), json!({})).await;
        set_up((0..size).step_by(CLUSTERS_PER_NAMESPACE).map(create)).await;
        let prepare = async |number| Cluster::prepare(kube, &namespace(number), number, options.seed).await;
        Self {
            clusters: set_up((0..size).map(prepare)).await,
            observer: Observer::start(&kube.client, options.timeout).await,
            kube: kube.clone(),
            in_flight: Semaphore::new(IN_FLIGHT),
        }
    }

    pub async fn send<T>(&self, write: impl Future<Output = T>) -> (Instant, T) {
        let _slot = self.in_flight.acquire().await;
        (Instant::now(), write.await)
    }

    pub async fn create(&self, cluster: &Cluster) -> Duration {
        let (sent, _) = self.send(cluster.submit(json!({}))).await;
        self.observer.until(&cluster.name, |seen| seen.replicas > 0 && seen.describes(1)).await;
        sent.elapsed()
    }

    pub async fn change(&self, cluster: &Cluster) -> Duration {
        let (sent, changed) = self.send(cluster.scale()).await;
        let [replicas, generation] =
            [&changed["spec"]["replicas"], &changed["metadata"]["generation"]].map(|number| number.as_i64().unwrap());
        self.observer.until(&cluster.name, |seen| seen.replicas >= replicas && seen.describes(generation)).await;
        sent.elapsed()
    }

    pub async fn drift(&self, cluster: &Cluster) -> Duration {
        let (name, patch) = (format!("{}-varnish", cluster.name), json!({"spec": {"replicas": 0}}));
        let (sent, set) = self.send(cluster.kube.patch("StatefulSet", &name, patch)).await;
        self.observer.until(&cluster.name, |seen| seen.stateful_set_version > version(&set) && seen.replicas > 0).await;
        sent.elapsed()
    }

    pub async fn edit_vcl(&self, cluster: &Cluster) -> Duration {
        cluster.vcl_edits.set(cluster.vcl_edits.get() + 1);
        let (name, patch) = (cluster.config_map(), json!({"data": cluster.files()}));
        let (sent, config_map) = self.send(cluster.kube.patch("ConfigMap", &name, patch)).await;
        let edited = version(&config_map).to_string();
        self.observer.until(&cluster.name, |seen| seen.status["vcl"]["configMapVersion"] == edited).await;
        sent.elapsed()
    }

    /// Replaces backend 0 with backend 2. None for an operator that leaves backends to the cache pods.
    pub async fn churn(&self, cluster: &Cluster) -> Option<Duration> {
        let old = format!("{}-web-0", cluster.name);
        let replace = async { (cluster.add_backend(2).await, cluster.kube.delete("Pod", &old).await).0 };
        let (sent, ip) = self.send(replace).await;
        if self.observer.seen(&cluster.name).backends.is_empty() {
            return None;
        }
        self.observer.until(&cluster.name, |seen| seen.backends.contains(&ip) && !seen.backends.contains(&old)).await;
        Some(sent.elapsed())
    }

    /// Fast and wrong is a failure. This asks only what every operator of the API must do.
    pub async fn assert_right(&self) {
        let mut stored = HashMap::new();
        let children = ["Service", "Secret", "ServiceAccount", "Role", "RoleBinding", "PodDisruptionBudget"];
        for kind in ["VarnishCluster", "ConfigMap", "StatefulSet"].into_iter().chain(children) {
            for object in self.kube.in_namespace("").list(kind).await {
                stored.insert((kind, text(&object["metadata"]["name"]).to_owned()), object);
            }
        }
        for cluster in &self.clusters {
            let (name, spec) = (&cluster.name, &cluster.manifest["spec"]);
            let find = |kind, suffix: &str| stored.get(&(kind, format!("{name}{suffix}"))).unwrap_or(&Value::Null);
            let owned = |kind, suffix: &str| {
                let (object, uid) = (find(kind, suffix), &find("VarnishCluster", "")["metadata"]["uid"]);
                let is_owned = uid.is_string() && object["metadata"]["ownerReferences"][0]["uid"] == *uid;
                assert!(is_owned, "{kind} {name}{suffix} is missing, or is not its cluster's");
                object
            };
            let (set, service) = (&owned("StatefulSet", "-varnish")["spec"], &owned("Service", "")["spec"]);
            let varnish = items(&set["template"]["spec"]["containers"]).iter().find(|it| it["name"] == "varnish");
            let varnish = varnish.unwrap_or(&Value::Null);
            let selects_pods = |selector: &Value| {
                let labels = selector.as_object().filter(|labels| !labels.is_empty());
                labels.is_some_and(|labels| labels.iter().all(|(k, v)| set["template"]["metadata"]["labels"][k] == *v))
            };
            let checks = [
                ("replicas", set["replicas"] == cluster.replicas.get()),
                ("image", varnish["image"] == spec["varnish"]["image"]),
                ("arguments", items(&spec["varnish"]["args"]).iter().all(|arg| items(&varnish["args"]).contains(arg))),
                ("port", items(&service["ports"]).iter().any(|port| port["port"] == spec["service"]["port"])),
                ("Service's selector", selects_pods(&service["selector"])),
                ("backend selector", owned("Service", "-no-cache")["spec"]["selector"] == spec["backend"]["selector"]),
                ("headless Service", owned("Service", "-headless-service")["spec"]["clusterIP"] == "None"),
                ("secret", !text(&owned("Secret", "-varnish-secret")["data"]["secret"]).is_empty()),
                ("Role", !items(&owned("Role", "-varnish-role")["rules"]).is_empty()),
                (
                    "RoleBinding",
                    owned("RoleBinding", "-varnish-rolebinding")["subjects"][0]["name"]
                        == owned("ServiceAccount", "-varnish-serviceaccount")["metadata"]["name"],
                ),
                (
                    "PodDisruptionBudget",
                    find("PodDisruptionBudget", "-varnish-pdb")["spec"]["maxUnavailable"]
                        == spec["podDisruptionBudget"]["maxUnavailable"],
                ),
                ("VCL", find("ConfigMap", "-vcl")["data"] == cluster.files()),
            ];
            for (what, right) in checks {
                assert!(right, "{name} has ended with the wrong {what}");
            }
        }
    }
}
