//! Merges the three reconcilers' findings, so that one change costs about one status write.

use super::{Context, Fields, Findings};
use crate::{
    api::{
        Key,
        status::{LISTENERS_READY, Problem, Status, Verdict},
    },
    queue::{Bus, Priority, Topic},
    telemetry::clock,
    watch::{ClusterRecord, Entry},
    write,
};
use dashmap::DashMap;
use std::time::Duration;
use tokio::time::Instant;

/// Pods change in bursts, and a status write must not compete with a backend on its way to the pods. It is also
/// the least time between two writes, so that a flapping cluster takes little of the API server.
const COALESCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Board {
    sheets: DashMap<Key, Box<Sheet>>,
}

#[derive(Clone, Default)]
struct Sheet {
    uid: String,
    parts: [Part; Topic::RECONCILERS.len()],
    written: Option<Instant>,
}

#[derive(Clone, Default, PartialEq)]
struct Part {
    /// The last generation that the reconciler has tried, and the last that it has findings on.
    tried: i64,
    found: i64,
    findings: Findings,
    failure: Option<Problem>,
}

impl Part {
    fn config_map_version(&self) -> Option<&str> {
        if let Fields::Vcl(vcl) = &self.findings.fields { Some(&vcl.config_map_version) } else { None }
    }
}

impl Board {
    pub(super) fn post(&self, bus: &Bus<Key>, cluster: &Entry<ClusterRecord>, topic: Topic, findings: Findings) {
        let findings = Findings { recheck: None, ..findings };
        self.change(bus, cluster, topic, |_| Part {
            tried: cluster.generation,
            found: cluster.generation,
            findings,
            failure: None,
        });
    }

    /// The earlier findings stay, and with them the generation that they describe.
    pub fn post_failure(&self, bus: &Bus<Key>, cluster: &Entry<ClusterRecord>, topic: Topic, failure: Option<Problem>) {
        self.change(bus, cluster, topic, |old| Part { tried: cluster.generation, failure, ..old.clone() });
    }

    fn change(&self, bus: &Bus<Key>, cluster: &Entry<ClusterRecord>, topic: Topic, change: impl FnOnce(&Part) -> Part) {
        let mut sheet = self.sheets.entry(cluster.key.clone()).or_default();
        if sheet.uid != cluster.uid {
            **sheet = Sheet { uid: cluster.uid.clone(), ..Sheet::default() };
        }
        let old = &mut sheet.parts[topic as usize];
        let new = change(old);
        // Whoever has edited the spec or the VCL waits for the answer.
        let answers_user = new.tried != old.tried || new.config_map_version() != old.config_map_version();
        let changed = new != *old;
        *old = new;
        match sheet.is_complete(cluster) {
            true if answers_user => bus.publish(&[Topic::Status], &cluster.key, Priority::High),
            true if changed => bus.queue(Topic::Status).add_after(&cluster.key, COALESCE),
            _ => {}
        }
    }

    pub fn forget(&self, key: &Key) {
        self.sheets.remove(key);
    }
}

impl Sheet {
    fn is_complete(&self, cluster: &ClusterRecord) -> bool {
        self.uid == cluster.uid && self.parts.iter().all(|part| part.tried == cluster.generation)
    }

    /// The new status, and the problems in it that the old one did not have.
    fn merge(self, old: &Status, now: &str) -> (Status, Vec<Problem>) {
        let (mut status, mut news) = (Status { warnings: Vec::new(), ..old.clone() }, Vec::new());
        status.observed_generation =
            self.parts.iter().map(|part| part.found).min().unwrap_or(0).max(old.observed_generation);
        let is_found = |name: &str| self.parts.iter().flat_map(|part| &part.findings.conditions).any(|it| it.0 == name);
        status.conditions.retain(|condition| condition.r#type != LISTENERS_READY || is_found(LISTENERS_READY));
        for part in self.parts {
            for (name, verdict) in part.findings.conditions {
                if let (true, Verdict::Failed(problem)) =
                    (status.set_condition(name, &verdict, part.found, now), verdict)
                    && !news.contains(&problem)
                {
                    news.push(problem);
                }
            }
            part.findings.fields.write_to(&mut status);
            status.warnings.extend(part.findings.warnings.into_iter().chain(part.failure));
        }
        news.extend(status.warnings.iter().filter(|warning| !old.warnings.contains(warning)).cloned());
        (status, news)
    }
}

/// Returns when to come back, if it is too early for another write.
pub async fn reconcile(context: &Context, cluster: &Entry<ClusterRecord>) -> write::Result<Option<Duration>> {
    let sheet =
        context.board.sheets.get(&cluster.key).filter(|sheet| sheet.is_complete(cluster)).map(|sheet| sheet.clone());
    let Some(sheet) = sheet else { return Ok(None) };
    let too_early_by = sheet.written.and_then(|written| COALESCE.checked_sub(written.elapsed()));
    let now = format!("{:.0}", clock::now());
    let (status, news) = sheet.merge(&cluster.status, &now);
    if status == cluster.status {
        return Ok(None);
    }
    if too_early_by.is_none() {
        context.writer.set_status(cluster, &status).await?;
        if let Some(mut sheet) = context.board.sheets.get_mut(&cluster.key) {
            sheet.written = Some(Instant::now());
        }
        for problem in &news {
            context.writer.warn(cluster, problem, &now).await;
        }
    }
    Ok(too_early_by)
}
