//! Asks Kubernetes whether it would take a pod, before a new template replaces any. It takes a
//! StatefulSet whose pods it then refuses, and a rolling update would have deleted one by then.

use crate::{
    api::{Cluster, Kind, advice, status::Problem},
    manifests::workload::Workload,
    reconcile::{Context, refusal},
    write,
};
use serde_json::json;

pub async fn check(
    context: &Context,
    cluster: &Cluster,
    workload: &Workload,
    replaces: bool,
) -> write::Result<Option<Problem>> {
    let clash = advice::port_clash(cluster).filter(|_| workload.has_new_template);
    if clash.is_some() || (cluster.spec.pod_template.is_empty() && !replaces) || !workload.has_new_template {
        return Ok(clash);
    }
    let (key, spec) = (&workload.stateful_set.key, &workload.stateful_set.body["spec"]);
    let mut pod = spec["template"].clone();
    pod["metadata"]["generateName"] = json!(format!("{}-", key.name()));
    for name in spec["volumeClaimTemplates"].as_array().into_iter().flatten().map(|claim| &claim["metadata"]["name"]) {
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        crate::manifests::overlay::merge(&mut pod, &json!({"spec": {"volumes": [volume]}}));
    }
    let problem = refusal(context.writer.try_create(Kind::Pod, key, &pod).await)?;
    // A new pod will take an old one's share.
    let problem = problem.filter(|problem| !problem.message.contains("exceeded quota"));
    Ok(problem.map(|it| {
        Problem::new(
            "PodTemplateRefused",
            format!("Kubernetes would refuse the new pods, so the old ones stay: {}", it.message),
        )
    }))
}
