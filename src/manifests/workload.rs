//! The StatefulSet and the PodDisruptionBudget. Restarts are the user's to ask for: this decides whether a new
//! pod template may replace the one that is there.

use super::{
    Manifest, if_set,
    pod::{self, Platform},
    pod_selector,
};
use crate::api::{
    Cluster, Kind, digest,
    names::{self, component},
    spec::UpdateType,
};
use serde_json::{Value, json};

/// The hash of the user's inputs to the template.
pub const INPUTS: &str = "caching.ibm.com/inputs";
/// The hash of the template as we built it, which tells drift from the work of another operator version.
const TEMPLATE: &str = "caching.ibm.com/template";
const DEFAULT_IMAGE: &str = "caching.ibm.com/default-image";
const REPLICAS: &str = "caching.ibm.com/replicas";

/// The StatefulSet that is there.
pub struct Live<'a> {
    pub object: &'a Value,
    /// An autoscaler has set its replicas directly.
    pub autoscaled: bool,
    /// Its claim templates are those of [`claim_templates`].
    pub claims_match: bool,
    /// The Varnish image of its first pod.
    pub pod_image: Option<&'a str>,
}

/// Why the template is not the one that we would build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Held {
    /// It would restart pods, and the user has changed nothing.
    Unasked,
    /// It may need claims that Kubernetes cannot add in place.
    ClaimsChanged,
    /// Kubernetes would not take its pods. The reconciler has the reason.
    Refused,
}

pub struct Workload {
    pub stateful_set: Manifest,
    pub held: Option<Held>,
    pub has_new_template: bool,
    pub default_image: String,
}

pub fn claim_templates(cluster: &Cluster) -> Value {
    if_set(&cluster.spec.varnish.extra_volume_claim_templates)
}

/// The claim templates of a stored StatefulSet, less what the API server has added.
pub fn stored_claim_templates(stateful_set: &Value) -> Value {
    let as_given = |claim: &Value| {
        let mut claim = json!({"metadata": claim["metadata"], "spec": claim["spec"]});
        if claim["spec"]["volumeMode"] == "Filesystem" {
            claim["spec"]["volumeMode"] = Value::Null;
        }
        super::remove_nulls(&mut claim);
        claim
    };
    stateful_set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten().map(as_given).collect()
}

/// The Go operator's agent is an ordinary container; ours is a native sidecar.
pub fn is_legacy(stateful_set: &Value) -> bool {
    container(stateful_set, names::AGENT_CONTAINER).is_some()
}

fn container<'a>(stateful_set: &'a Value, name: &str) -> Option<&'a Value> {
    stateful_set["spec"]["template"]["spec"]["containers"]
        .as_array()?
        .iter()
        .find(|container| container["name"] == name)
}

/// `remembered_image` is the default image in the cluster's status, which outlives the StatefulSet.
pub fn stateful_set(
    cluster: &Cluster,
    platform: &Platform,
    live: Option<&Live<'_>>,
    remembered_image: &str,
    is_refused: bool,
) -> Workload {
    let object = live.map_or(&Value::Null, |live| live.object);
    let recorded = |annotation: &str| object["metadata"]["annotations"][annotation].as_str();
    let strategy = &cluster.spec.update_strategy;
    // Under OnDelete the template may have been ahead of the pods for years.
    let pod_image = live.and_then(|live| live.pod_image).filter(|_| strategy.r#type == UpdateType::OnDelete);
    let running_image = pod_image.or_else(|| container(object, names::VARNISH_CONTAINER)?["image"].as_str());
    let default_image = recorded(DEFAULT_IMAGE)
        .or(Some(remembered_image).filter(|image| !image.is_empty()))
        .or(running_image.filter(|_| cluster.spec.varnish.image.is_empty()))
        .unwrap_or(&platform.varnish_image);

    // Taking the annotation off again asks for nothing.
    let forgotten = recorded(names::RESTART).filter(|_| cluster.restart.is_none());
    let remembering = forgotten.map(|restart| Cluster { restart: Some(restart.to_owned()), ..cluster.clone() });
    let cluster = remembering.as_ref().unwrap_or(cluster);

    let mut template = pod::template(cluster, platform, default_image);
    let (inputs, template_hash) = (pod::inputs(cluster), digest([template.to_string()]));
    let unchanged = recorded(TEMPLATE) == Some(&template_hash);
    let held = live.and_then(|live| {
        let asked = recorded(INPUTS).is_some_and(|recorded| recorded != inputs);
        let harmless = unchanged || asked || strategy.r#type == UpdateType::OnDelete;
        let reasons =
            [(!live.claims_match, Held::ClaimsChanged), (is_refused, Held::Refused), (!harmless, Held::Unasked)];
        reasons.into_iter().find_map(|(applies, held)| applies.then_some(held))
    });

    // The selector cannot change, and one from the Go operator has the cluster's labels of that day in it.
    let selector =
        object["spec"].get("selector").cloned().unwrap_or_else(|| json!({"matchLabels": pod_selector(cluster)}));
    let mut annotations = json!({DEFAULT_IMAGE: default_image, REPLICAS: cluster.spec.replicas.to_string(), names::RESTART: cluster.restart});
    if held.is_some() {
        template = object["spec"]["template"].clone();
        annotations[INPUTS] = json!(recorded(INPUTS).unwrap_or(&inputs));
        annotations[TEMPLATE] = json!(recorded(TEMPLATE));
    } else {
        // A label is no reason to restart: the template takes new ones when it changes anyway.
        let mut labels =
            if unchanged { object["spec"]["template"]["metadata"]["labels"].clone() } else { json!(cluster.labels) };
        let own = [&template["metadata"]["labels"], &selector["matchLabels"]];
        for (label, value) in own.into_iter().filter_map(Value::as_object).flatten() {
            labels[label] = value.clone();
        }
        template["metadata"]["labels"] = labels;
        annotations[INPUTS] = json!(inputs);
        annotations[TEMPLATE] = json!(template_hash);
    }

    let left_to_autoscaler =
        live.is_some_and(|live| live.autoscaled) && recorded(REPLICAS) == annotations[REPLICAS].as_str();
    let claims_changed = held == Some(Held::ClaimsChanged);
    let fields = json!({
        "metadata": {"annotations": annotations},
        "spec": {
            "replicas": (!left_to_autoscaler).then_some(cluster.spec.replicas),
            "serviceName": names::headless_service(cluster.name()),
            "podManagementPolicy": "Parallel",
            "selector": selector,
            "updateStrategy": match strategy.r#type {
                UpdateType::RollingUpdate => json!({"type": "RollingUpdate", "rollingUpdate": strategy.rolling_update}),
                UpdateType::OnDelete | UpdateType::DelayedRollingUpdate => json!({"type": "OnDelete"}),
            },
            "volumeClaimTemplates": if claims_changed { object["spec"]["volumeClaimTemplates"].clone() } else { claim_templates(cluster) },
            "template": template,
        },
    });
    let stateful_set =
        Manifest::new(cluster, Kind::StatefulSet, cluster.child(names::stateful_set), component::VARNISH, fields);
    Workload {
        stateful_set,
        held,
        has_new_template: held.is_none() && !unchanged,
        default_image: default_image.to_owned(),
    }
}

pub fn disruption_budget(cluster: &Cluster) -> Option<Manifest> {
    let mut spec = cluster.spec.pod_disruption_budget.as_ref()?.0.as_object()?.clone();
    spec.insert("selector".into(), json!({"matchLabels": pod_selector(cluster)}));
    let key = cluster.child(names::disruption_budget);
    Some(Manifest::new(cluster, Kind::PodDisruptionBudget, key, component::DISRUPTION_BUDGET, json!({"spec": spec})))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(version: &str, cluster: &Cluster, live: Option<&Workload>) -> Workload {
        let platform = Platform {
            operator_image: format!("operator:{version}"),
            varnish_image: format!("varnish:{version}"),
            user: Some(1000),
        };
        let live = live.map(|live| Live {
            object: &live.stateful_set.body,
            autoscaled: false,
            claims_match: true,
            pod_image: None,
        });
        stateful_set(cluster, &platform, live.as_ref(), "", false)
    }

    fn template(workload: &Workload) -> &Value {
        &workload.stateful_set.body["spec"]["template"]
    }

    fn with_strategy(strategy: &str) -> Cluster {
        Cluster::example(json!({"updateStrategy": {"type": strategy}}))
    }

    #[test]
    fn a_newer_operator_leaves_a_template_that_would_roll_until_the_user_asks() {
        for strategy in ["RollingUpdate", "DelayedRollingUpdate"] {
            let cluster = with_strategy(strategy);
            let old = build("1", &cluster, None);
            let upgraded = build("2", &cluster, Some(&old));
            assert_eq!((&upgraded.stateful_set, upgraded.held), (&old.stateful_set, Some(Held::Unasked)));

            let asked = build("2", &Cluster { restart: Some("now".into()), ..cluster.clone() }, Some(&upgraded));
            assert_eq!(build("2", &cluster, Some(&asked)).stateful_set, asked.stateful_set);
            assert_eq!(asked.held, None);
            assert_eq!(template(&asked)["spec"]["initContainers"][0]["image"], "operator:2");
            assert_eq!(template(&asked)["spec"]["containers"][0]["image"], "varnish:1");
        }
    }

    #[test]
    fn under_on_delete_the_template_follows_the_operator_but_not_its_default_image() {
        let cluster = with_strategy("OnDelete");
        let upgraded = build("2", &cluster, Some(&build("1", &cluster, None)));
        assert_eq!(template(&upgraded)["spec"]["initContainers"][0]["image"], "operator:2");
        assert_eq!(template(&upgraded)["spec"]["containers"][0]["image"], "varnish:1");
    }

    #[test]
    fn a_new_label_leaves_the_template_alone_and_drift_is_reverted() {
        let labelled = |version: &str| Cluster {
            labels: [("chart".into(), version.into())].into(),
            ..with_strategy("RollingUpdate")
        };
        let first = build("1", &labelled("a"), None);
        let mut drifted = build("1", &labelled("a"), None);
        drifted.stateful_set.body["spec"]["template"]["spec"]["containers"][0]["image"] = json!("other");
        let next = build("1", &labelled("b"), Some(&drifted));
        assert_eq!((template(&next), next.held), (template(&first), None));
        assert_eq!(next.stateful_set.body["metadata"]["labels"]["chart"], "b");
    }
}
