//! How a plan moves on: a new revision is a candidate until a pod has loaded it.

use crate::api::exchange::{Candidate, Plan, Report, Revision};

/// Drops revisions whose ConfigMap is gone. Returns whether the newest was among them.
pub fn forget_lost(plan: &mut Plan, is_stored: impl Fn(&Revision) -> bool) -> bool {
    let newest = plan.newest().cloned();
    plan.revisions.retain(is_stored);
    plan.stable = plan.stable.take().filter(|id| plan.revision(id).is_some());
    plan.candidate = plan.candidate.take().filter(|candidate| plan.revision(&candidate.revision).is_some());
    plan.newest() != newest.as_ref()
}

pub fn propose(plan: &mut Plan, revision: Revision) {
    let id = revision.id.clone();
    match plan.revisions.iter_mut().find(|known| known.id == id) {
        // An edit of the ConfigMap's labels is no new revision, and costs no write to the pods.
        Some(known)
            if known.vcl_version == revision.vcl_version
                && known.config_map_version.is_some() == revision.config_map_version.is_some() => {}
        Some(known) => *known = revision,
        None => plan.revisions.push(revision),
    }
    if plan.newest() != Some(&id) {
        plan.candidate = (plan.stable.as_ref() != Some(&id)).then_some(Candidate { revision: id, pods: None });
    }
    drop_unused(plan);
}

/// The candidate becomes the last good revision once a pod runs it and none has failed on it.
pub fn promote<'a>(plan: &mut Plan, reports: impl Iterator<Item = &'a Report> + Clone) {
    let Some(Candidate { revision: id, .. }) = &plan.candidate else { return };
    let runs = reports.clone().any(|report| report.revision.as_ref() == Some(id));
    let failed = reports.filter_map(|report| report.failure.as_ref()).any(|failure| failure.revision == *id);
    if runs && !failed {
        plan.stable = plan.candidate.take().map(|candidate| candidate.revision);
        drop_unused(plan);
    }
}

fn drop_unused(plan: &mut Plan) {
    let used = [plan.newest().cloned(), plan.stable.clone()];
    plan.revisions.retain(|revision| used.iter().flatten().any(|id| *id == revision.id));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{
        exchange::{Failure, RevisionId},
        status::Problem,
    };

    fn id(id: &str) -> RevisionId {
        RevisionId(id.into())
    }

    fn revision(name: &str) -> Revision {
        Revision {
            id: id(name),
            object: name.into(),
            entrypoint: "a.vcl".into(),
            config_map_version: Some("1".into()),
            vcl_version: None,
        }
    }

    fn running(name: &str) -> Report {
        Report { revision: Some(id(name)), ..Report::default() }
    }

    fn wanted(plan: &Plan) -> Vec<&str> {
        plan.wanted_by("any").map(|revision| &*revision.id.0).collect()
    }

    fn with_stable_a() -> Plan {
        let mut plan = Plan::default();
        propose(&mut plan, revision("a"));
        promote(&mut plan, [running("a")].iter());
        plan
    }

    #[test]
    fn the_last_good_revision_stays_through_any_number_of_bad_ones() {
        let mut plan = with_stable_a();
        for bad in ["b", "c", "d"] {
            propose(&mut plan, revision(bad));
            let failure = Some(Failure { revision: id(bad), problem: Problem::new("", "") });
            promote(&mut plan, [Report { failure, ..running("a") }, running(bad)].iter());
            assert_eq!((wanted(&plan), plan.revisions.len()), (vec![bad, "a"], 2));
        }
        propose(&mut plan, revision("a"));
        assert_eq!(plan, with_stable_a());
    }

    #[test]
    fn a_revision_that_loads_replaces_it() {
        let mut plan = with_stable_a();
        propose(&mut plan, revision("b"));
        promote(&mut plan, [running("a"), running("b")].iter());
        assert_eq!((wanted(&plan), plan.revisions.len()), (vec!["b"], 1));
    }

    #[test]
    fn an_edit_of_metadata_changes_the_revision_only_for_its_vcl_version() {
        let mut plan = with_stable_a();
        propose(&mut plan, Revision { config_map_version: Some("2".into()), ..revision("a") });
        assert_eq!(plan, with_stable_a());
        propose(&mut plan, Revision { vcl_version: Some("v2".into()), ..revision("a") });
        assert_eq!((plan.revisions[0].vcl_version.as_deref(), &plan.candidate), (Some("v2"), &None));
    }

    #[test]
    fn a_lost_revision_leaves_the_plan() {
        let mut plan = with_stable_a();
        propose(&mut plan, revision("b"));
        assert!(forget_lost(&mut plan, |revision| revision.object == "a"));
        assert_eq!(plan, with_stable_a());
    }
}
