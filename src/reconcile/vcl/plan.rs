//! Which revisions a plan has, and what the user's edits and requests make of them.

use crate::api::{
    exchange::{Candidate, Halt, Plan, Progress, REVISION_SLOTS, Revision, RevisionId},
    vcl::Request,
};

/// The other slots are for the stable revision, the candidate, the undone one, and the next edit.
const EARLIER: usize = REVISION_SLOTS - 4;

/// Drops revisions whose ConfigMap is gone. Returns whether the latest was among them.
pub fn forget_lost(plan: &mut Plan, is_stored: impl Fn(&Revision) -> bool) -> bool {
    let latest = plan.latest().cloned();
    plan.revisions.retain(is_stored);
    let is_lost = |id: &RevisionId| plan.revisions.iter().all(|revision| revision.id != *id);
    plan.stable.take_if(|id| is_lost(id));
    plan.undone.take_if(|id| is_lost(id));
    plan.candidate.take_if(|candidate| is_lost(&candidate.revision));
    plan.earlier.retain(|id| !is_lost(id));
    plan.latest() != latest.as_ref()
}

/// A new edit supersedes whatever was under way.
pub fn propose(plan: &mut Plan, revision: Revision) {
    let id = revision.id.clone();
    match plan.revisions.iter_mut().find(|known| known.id == id) {
        // An edit of the ConfigMap's labels is no new revision, and costs no write to the pods.
        Some(known)
            if known.vcl_version == revision.vcl_version
                && known.config_map_version.is_some() == revision.config_map_version.is_some() => {}
        Some(known) => {
            (known.vcl_version, known.config_map_version) = (revision.vcl_version, revision.config_map_version)
        }
        None => plan.revisions.push(revision),
    }
    if plan.latest() != Some(&id) {
        plan.undone = None;
        aim_at(plan, &id, false);
    }
}

fn aim_at(plan: &mut Plan, id: &RevisionId, hurried: bool) {
    let progress = Progress { hurried, ..Progress::default() };
    let candidate = Candidate { revision: id.clone(), progress, ..Candidate::default() };
    plan.candidate = (plan.stable.as_ref() != Some(id)).then_some(candidate);
    drop_unused(plan);
}

pub fn make_stable(plan: &mut Plan, note: String) {
    let Some(Candidate { revision: id, .. }) = plan.candidate.take() else { return };
    plan.revisions.iter_mut().filter(|revision| revision.id == id).for_each(|revision| revision.note.clone_from(&note));
    plan.earlier.retain(|earlier| *earlier != id);
    plan.earlier.splice(..0, plan.stable.replace(id));
    plan.earlier.truncate(EARLIER);
    drop_unused(plan);
}

/// Granting one twice is the same as once. The error says why it cannot be granted.
pub fn grant(plan: &mut Plan, request: Request, id: &RevisionId) -> Result<(), &'static str> {
    let (is_stable, was_good) = (plan.stable.as_ref() == Some(id), plan.earlier.contains(id));
    let is_undoing = plan.undone.is_some();
    match (request, plan.candidate.as_mut().filter(|candidate| candidate.revision == *id)) {
        (Request::Promote, Some(candidate)) => {
            candidate.progress.hurried = true;
            // That begins another attempt.
            candidate.pods.take_if(|_| candidate.progress.halt.is_some());
        }
        (Request::Promote, None) if is_stable => {}
        (Request::Abort, Some(_)) if plan.stable.is_none() => return Err("there is no good revision to go back to"),
        (Request::Abort, Some(_)) if is_undoing && plan.undone == plan.stable => {
            (plan.candidate, plan.undone) = (None, None)
        }
        (Request::Abort, Some(candidate)) => {
            (candidate.progress.halt, candidate.pods) = (Some(Halt::User), Some(Vec::new()))
        }
        (Request::Abort, None) if is_stable => {
            return Err("it is on all pods already; undo goes back to an earlier one");
        }
        (Request::Promote | Request::Abort, None) => return Err("that revision is not being rolled out"),
        (Request::Undo, Some(candidate)) if is_undoing && candidate.progress.halt.is_none() => {}
        (Request::Undo, _) if is_stable || was_good || plan.undone.as_ref() == Some(id) => {
            plan.undone = plan.latest().filter(|latest| *latest != id).cloned();
            aim_at(plan, id, was_good);
        }
        (Request::Undo, _) => return Err("that is none of the good revisions in status.vcl.revisions"),
    }
    Ok(())
}

fn drop_unused(plan: &mut Plan) {
    let used = [plan.newest().cloned(), plan.stable.clone(), plan.undone.clone()];
    plan.revisions.retain(|revision| used.iter().flatten().chain(&plan.earlier).any(|id| *id == revision.id));
}
