//! The conditions `Ready` and `PodsUpToDate`.

use super::updates::is_outdated;
use crate::{
    api::{
        Cluster, Pod, names,
        spec::UpdateType,
        status::{Problem, Verdict},
    },
    manifests::workload::Held,
    reconcile::some_of,
};

pub fn serving(pods: &[&Pod]) -> usize {
    pods.iter().filter(|pod| pod.ready && !pod.leaving).count()
}

pub fn ready(problems: &[Problem], pods: &[&Pod], desired: usize) -> Verdict {
    if let Some(first) = problems.first() {
        let messages: Vec<_> = problems.iter().map(|problem| &*problem.message).collect();
        return Verdict::Failed(Problem::new(&first.reason, messages.join("\n")));
    }
    let count = format!("{} of {desired} pods are ready", serving(pods));
    let obstacle =
        pods.iter().find_map(|pod| Some(format!("; {}: {}", pod.key.name(), pod.cache.as_ref()?.obstacle.as_ref()?)));
    match desired {
        0 => Verdict::Holds("ScaledToZero", "no pods are wanted".into()),
        _ if serving(pods) >= desired => Verdict::Holds("PodsReady", count),
        _ => Verdict::Waiting("PodsNotReady", count + &obstacle.unwrap_or_default()),
    }
}

pub fn up_to_date(cluster: &Cluster, held: Option<Held>, pods: &[&Pod], update_revision: Option<&str>) -> Verdict {
    let (name, namespace) = (cluster.name(), cluster.namespace());
    let outdated = pods.iter().filter(|pod| update_revision.is_some_and(|revision| is_outdated(pod, revision)));
    let outdated: Vec<_> = outdated.map(|pod| pod.key.name()).collect();
    match held {
        Some(Held::ClaimsChanged) => {
            let message = format!(
                "Kubernetes cannot change extraVolumeClaimTemplates in place, so changes to the pods are held back. Undo the \
                 change, or have the StatefulSet made anew, which keeps the volumes; the update strategy \
                 then replaces the pods: \
                 kubectl -n {namespace} delete statefulset {} --cascade=orphan",
                names::stateful_set(name)
            );
            Verdict::Failed(Problem::new("ClaimTemplatesChanged", message))
        }
        Some(Held::Unasked | Held::Refused) => {
            let message = format!(
                "this operator has a newer pod template, which would restart the pods and empty their caches. To apply it: \
                 kubectl -n {namespace} annotate --overwrite vc {name} {}=$(date +%s)",
                names::RESTART
            );
            Verdict::Waiting("RestartNotRequested", message)
        }
        None if update_revision.is_none() && !pods.is_empty() => {
            Verdict::Waiting("Updating", "the StatefulSet has just changed".into())
        }
        None if outdated.is_empty() => Verdict::Holds("UpToDate", "every pod has the latest template".into()),
        None if cluster.spec.update_strategy.r#type == UpdateType::OnDelete => {
            let message = format!(
                "the update strategy is OnDelete; to update a pod, which empties its cache, delete it: {}",
                some_of(&outdated)
            );
            Verdict::Waiting("WaitingForDeletion", message)
        }
        None => Verdict::Waiting("Updating", format!("still to be replaced: {}", some_of(&outdated))),
    }
}
