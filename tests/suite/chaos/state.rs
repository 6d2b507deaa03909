//! What must be so once the faults and the changes have stopped, with no further event.

use super::{
    changes,
    world::{CHAOS, World},
};
use crate::support::{items, kube::Kube, text};
use serde_json::{Value, json};

const KINDS: [&str; 11] = [
    "NetworkPolicy",
    "VarnishCluster",
    "StatefulSet",
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "PodDisruptionBudget",
    "Pod",
];

/// All objects of all namespaces, with their kinds.
struct Stored(Vec<(&'static str, Value)>);

impl Stored {
    async fn read(kube: &Kube) -> Self {
        let mut objects = Vec::new();
        for kind in KINDS {
            // The fillers would be most of the work.
            let query = if kind == "Pod" { "?labelSelector=app=web" } else { "" };
            let list = kube.in_namespace("").get(kind, query).await;
            objects.extend(items(&list["items"]).iter().map(|object| (kind, object.clone())));
        }
        Self(objects)
    }

    fn all(&self, wanted: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, object)| object)
    }

    fn find(&self, kind: &'static str, namespace: &Value, name: &str) -> &Value {
        let is_it =
            |object: &&Value| object["metadata"]["namespace"] == *namespace && object["metadata"]["name"] == name;
        self.all(kind).find(is_it).unwrap_or(&Value::Null)
    }

    fn clusters(&self) -> impl Iterator<Item = &Value> {
        self.all("VarnishCluster").filter(|cluster| cluster["metadata"]["labels"][CHAOS].is_string())
    }

    fn backends(&self, namespace: &Value) -> Vec<&str> {
        let is_backend =
            |pod: &&Value| pod["metadata"]["namespace"] == *namespace && pod["status"]["podIP"].is_string();
        self.all("Pod").filter(is_backend).map(|pod| text(&pod["metadata"]["name"])).collect()
    }

    fn orphans(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(kind, object)| {
            let (metadata, labels) = (&object["metadata"], &object["metadata"]["labels"]);
            let is_ours = labels[CHAOS].is_string() && labels["varnish-uid"].is_string();
            (is_ours && self.clusters().all(|cluster| cluster["metadata"]["uid"] != labels["varnish-uid"]))
                .then(|| format!("{kind} {} is an orphan", metadata["name"]))
        })
    }

    fn differences(&self, cluster: &Value) -> Vec<String> {
        let (metadata, spec, status) = (&cluster["metadata"], &cluster["spec"], &cluster["status"]);
        let (name, namespace) = (text(&metadata["name"]), &metadata["namespace"]);
        let child = |kind, suffix: &str| self.find(kind, namespace, &format!("{name}{suffix}"));
        let document = |suffix: &str| {
            let config_map = child("ConfigMap", &format!(".varnish-operator.{suffix}"));
            serde_json::from_str::<Value>(text(&config_map["data"]["document.json"])).unwrap_or_default()
        };
        let (backends, plan) = (document("backends"), document("plan"));
        let members: Value =
            items(&backends["groups"]["default"]["members"]).iter().map(|it| it["name"].clone()).collect();
        let newest = plan["candidate"].get("revision").unwrap_or(&plan["stable"]);
        let newest = items(&plan["revisions"]).iter().find(|revision| revision["id"] == *newest);
        let newest = child("ConfigMap", text(&newest.unwrap_or(&Value::Null)["object"]).trim_start_matches(name));
        let ours = |component: &str| -> Vec<&Value> {
            let labels = json!([metadata["uid"], component]);
            let metadata = self.0.iter().map(|(_, object)| &object["metadata"]);
            metadata
                .filter(|it| json!([it["labels"]["varnish-uid"], it["labels"]["varnish-component"]]) == labels)
                .collect()
        };
        let dashboard = &spec["monitoring"]["grafanaDashboard"];
        let dashboard_namespace =
            dashboard.is_object().then(|| dashboard.get("namespace").filter(|it| *it != "").unwrap_or(namespace));
        let ready = match name {
            "taken" => "NameTaken",
            "cache" => "PodsReady",
            _ => "ScaledToZero",
        };
        let mut pairs = vec![
            ("generation", status["observedGeneration"].clone(), metadata["generation"].clone()),
            ("Ready", status["conditions"][0]["reason"].clone(), json!(ready)),
            ("warnings", status["warnings"].clone(), Value::Null),
            ("members", members, json!(self.backends(namespace))),
            ("revisions", json!(ours("vcl-revision").len()), json!(items(&status["vcl"]["revisions"]).len())),
            (
                "VCLReady",
                status["conditions"][1]["reason"].clone(),
                json!(if name == "cache" { "Loaded" } else { "NoPods" }),
            ),
            ("port", child("Service", "")["spec"]["ports"][0]["port"].clone(), spec["service"]["port"].clone()),
            (
                "annotation",
                child("StatefulSet", "-varnish")["spec"]["template"]["metadata"]["annotations"]["change"].clone(),
                spec["podAnnotations"]["change"].clone(),
            ),
            (
                "budget",
                child("PodDisruptionBudget", "-varnish-pdb")["spec"]["maxUnavailable"].clone(),
                spec["podDisruptionBudget"]["maxUnavailable"].clone(),
            ),
            (
                "policies",
                json!(ours("networkpolicy").len()),
                json!(usize::from(spec["networkPolicy"]["enabled"] == true)),
            ),
            (
                "dashboards",
                ours("grafana-dashboard").iter().map(|metadata| metadata["namespace"].clone()).collect(),
                dashboard_namespace.into_iter().cloned().collect(),
            ),
        ];
        if spec["backends"].is_array() {
            pairs.push((
                "the Service's members",
                status["backends"][1]["total"].clone(),
                json!(self.backends(namespace).len()),
            ));
        }
        if spec["vcl"].is_object() {
            let source = self.find("ConfigMap", namespace, &changes::config_map(name));
            pairs.push(("VCL", newest["data"].clone(), source["data"].clone()));
            pairs.push((
                "VCL version",
                status["vcl"]["configMapVersion"].clone(),
                source["metadata"]["resourceVersion"].clone(),
            ));
        }
        pairs.retain(|(_, found, wanted)| found != wanted);
        pairs.into_iter().map(|(what, found, wanted)| format!("{name}: {what} is {found}, not {wanted}")).collect()
    }
}

async fn differences(world: &mut World) -> Vec<String> {
    let stored = Stored::read(&world.home).await;
    let mut found: Vec<_> =
        stored.clusters().flat_map(|cluster| stored.differences(cluster)).chain(stored.orphans()).collect();
    if stored.clusters().count() != changes::CLUSTERS.len() + 3 {
        found.push(format!("there are {} clusters", stored.clusters().count()));
    }
    for secret in stored.all("Secret").filter(|secret| secret["metadata"]["labels"][CHAOS].is_string()) {
        let (owner, data) = (text(&secret["metadata"]["labels"]["varnish-uid"]), &secret["data"]);
        let first =
            world.secrets.entry([owner, text(&secret["metadata"]["name"])].concat()).or_insert_with(|| data.clone());
        assert!(first == data, "{} was generated anew", secret["metadata"]["name"]);
    }

    let namespace = json!(world.real.namespace);
    let edit = world.site.pass().await.header("edit").parse().unwrap_or(u64::MAX);
    if changes::vcl(edit)["data"] != stored.find("ConfigMap", &namespace, &changes::config_map("cache"))["data"] {
        found.push(format!("the site runs edit {edit}"));
    }
    let answering = world.site.answering().await;
    if answering != stored.backends(&namespace) {
        found.push(format!("the site's backends are {answering:?}"));
    }
    found
}

pub async fn assert_converges(world: &mut World) {
    eventually!(differences(world).await, |differences| differences.is_empty());
}
