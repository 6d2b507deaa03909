//! What the webhook says to a change. It refuses only what is wrong whatever else is applied with it.

use crate::{
    api::{Cluster, Key, Labels, advice, spec::UpdateType},
    manifests::pod,
    reconcile::selector_text,
    vcl::{Source, samples},
    watch::{Cache, ClusterRecord, Object},
};
use serde_json::Value;

#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// `request` is that of an AdmissionReview.
pub fn decide(cache: &Cache, request: &Value) -> Verdict {
    let (new, old) = (&request["object"], &request["oldObject"]);
    let Ok(object) = Object::of(new) else { return Verdict::default() };
    match request["kind"]["kind"].as_str() {
        // A mistake that is stored already must not hold up a label or a finalizer.
        Some("ConfigMap") if ["data", "binaryData"].iter().any(|part| new[part] != old[part]) => {
            config_map(cache, &object.key(), new)
        }
        Some("VarnishCluster") if cache.scope.clusters.matches(&object.metadata.labels) => {
            let before = Object::of(old).ok().and_then(|old| ClusterRecord::of(&old).parsed.ok());
            match ClusterRecord::of(&object).parsed {
                Ok(after)
                    if before.as_ref().is_none_or(|it| (&it.spec, &it.restart) != (&after.spec, &after.restart)) =>
                {
                    cluster(cache, before.as_ref(), &after)
                }
                Err(cause) if new["spec"] != old["spec"] => Verdict { warnings: vec![cause], ..Verdict::default() },
                _ => Verdict::default(),
            }
        }
        _ => Verdict::default(),
    }
}

fn config_map(cache: &Cache, key: &Key, object: &Value) -> Verdict {
    let mut verdict = Verdict::default();
    let Ok(mut source) = Source::of_json("", Default::default(), object) else { return verdict };
    if let Some(message) = samples::certain_failure(source.clone()) {
        return Verdict { errors: vec![message], ..verdict };
    }
    for user in cache.users_of_config_map(key).iter().filter_map(|record| record.parsed.as_ref().ok()).take(8) {
        // Callers are not authenticated, and a template could fail in ways that spell out the values.
        if let Some(vcl) = user.spec.vcl.as_ref().filter(|vcl| vcl.inputs.values.is_empty()) {
            (source.entrypoint, source.inputs) = (vcl.entrypoint_file_name.clone(), vcl.inputs.clone());
            let failure = samples::first_failure(&source, Some(user), &samples::SIZES);
            verdict.warnings.extend(failure.map(|it| format!("for the cluster {}, {it}", user.name())));
        }
    }
    verdict
}

fn cluster(cache: &Cache, before: Option<&Cluster>, after: &Cluster) -> Verdict {
    let mut warnings: Vec<_> = advice::warnings(after).into_iter().map(|problem| problem.message).collect();
    let config_map = after.spec.vcl.as_ref().map(|vcl| after.key.sibling(&vcl.config_map_name));
    if let Some(key) =
        config_map.filter(|key| cache.watches_namespace(key.namespace()) && cache.config_maps.get(key).is_none())
    {
        warnings.push(format!("spec.vcl: the ConfigMap {} does not exist yet", key.name()));
    }
    for (name, group) in after.groups() {
        let places = group.pods(after.namespace());
        let has_pods = |(namespace, selector): (&str, &Labels)| {
            !cache.watches_namespace(namespace) || !cache.select_pods(namespace, selector).is_empty()
        };
        if let Some((_, selector)) = places.first().filter(|_| !places.iter().copied().any(has_pods)) {
            warnings.push(format!("the group {name}: no pod has the labels {} yet", selector_text(selector)));
        }
    }
    if before.is_some_and(|before| before.spec.replicas > 0 && pod::has_new_inputs(before, after)) {
        warnings.push(match after.spec.update_strategy.r#type {
            UpdateType::OnDelete => {
                "this changes the pods; each takes it, and loses its cache, when you delete it".into()
            }
            _ => "this restarts the pods one by one, and they lose their cache".into(),
        });
    }
    Verdict { errors: advice::errors(after).into_iter().map(|problem| problem.message).collect(), warnings }
}
