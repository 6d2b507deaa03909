//! What the reports say beside the VCL.

use super::Reporter;
use crate::api::{
    Cluster,
    exchange::Report,
    status::{LISTENERS_READY, Problem, Verdict},
};

fn problems<'a>(pods: &'a [Reporter<'_>]) -> impl Iterator<Item = (&'a str, Problem)> {
    pods.iter().flat_map(|pod| {
        let found = pod.report.iter().flat_map(|report| &report.problems);
        found.map(|(part, it)| (&**part, Problem::new(&it.reason, format!("{}: {}", pod.name(), it.message))))
    })
}

/// One pod's word on each.
pub fn warnings(cluster: &Cluster, pods: &[Reporter<'_>]) -> Vec<Problem> {
    let mut found: Vec<_> =
        problems(pods).filter(|(part, _)| *part != Report::CERTIFICATES).map(|(_, it)| it).collect();
    found.sort_by(|a, b| a.reason.cmp(&b.reason));
    found.dedup_by(|later, first| later.reason == first.reason);
    if cluster.spec.access_log.is_some() && pods.iter().filter_map(|pod| pod.report.as_ref()).any(|it| it.level == 0) {
        found.push(Problem::new("AgentTooOld", "some pods' agents are too old for access logs; see PodsUpToDate"));
    }
    found
}

pub fn listeners(cluster: &Cluster, pods: &[Reporter<'_>]) -> Option<(&'static str, Verdict)> {
    let lacks = |name: &&String| {
        !pods.iter().any(|it| it.pod.ready && it.pod.named_ports.iter().any(|(port, _)| **port == ***name))
    };
    let verdict = match problems(pods).find(|(part, _)| *part == Report::CERTIFICATES) {
        _ if cluster.spec.listeners.is_empty() => return None,
        Some((_, problem)) => Verdict::Failed(problem),
        None if let Some(name) = cluster.spec.listeners.iter().map(|listener| &listener.name).find(lacks) => {
            Verdict::Waiting("NoPods", format!("no ready pod has the listener {name}; see PodsUpToDate"))
        }
        None => Verdict::Holds("Listening", "every listener is served".into()),
    };
    Some((LISTENERS_READY, verdict))
}
