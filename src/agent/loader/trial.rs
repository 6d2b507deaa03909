//! The loader's part in a rollout. While a revision is on trial, the last good one stays loaded beside it and gets
//! fresh backends too, so that going back takes no compile.

use super::Loader;
use crate::{
    agent::{Choice, Wanted, guard::Trial},
    api::exchange::{Backends, RevisionId},
    varnish::admin::{Admin, Error},
};
use std::sync::Arc;

impl Loader {
    pub(super) fn follow_rollout(&mut self, wanted: &Wanted) {
        let on_trial = wanted.revisions.first().filter(|_| wanted.attempt != 0).map(|choice| &choice.id);
        if std::mem::replace(&mut self.attempt, wanted.attempt) != wanted.attempt {
            self.trial = None;
            on_trial.map(|id| self.rejections.remove(id));
        }
        let guarded = on_trial.zip(wanted.guard).filter(|_| wanted.revisions.len() > 1);
        if self.trial.as_ref().map(|trial| (&trial.revision, trial.limits)) != guarded {
            self.trial = guarded.map(|(id, limits)| Trial::start(&self.layout, id.clone(), limits));
        }
    }

    pub(super) async fn tell_guard(&mut self, admin: &mut Admin) -> Result<(), Error> {
        if let Some(trial) = &mut self.trial {
            let is_active = self.active.as_ref().is_some_and(|active| active.choice.id == trial.revision);
            trial.observe(admin.child().await?, is_active);
        }
        Ok(())
    }

    /// Best first. A new pod begins with the last good revision, to have it to go back to.
    pub(super) fn in_order(&mut self, wanted: &Wanted) -> Vec<Choice> {
        let mut choices = wanted.revisions.clone();
        let wants_old = self.trial.as_mut().map(|trial| trial.standing.borrow_and_update().wants_old);
        let is_untried = |id: &RevisionId| !self.renderings.contains_key(id);
        if wants_old == Some(true)
            || (wanted.attempt != 0 && choices.get(1).is_some_and(|stable| is_untried(&stable.id)))
        {
            choices.swap(0, 1);
        }
        choices
    }

    pub(super) async fn keep_standby(
        &mut self,
        admin: &mut Admin,
        wanted: &Wanted,
        backends: &Arc<Backends>,
    ) -> Result<(), Error> {
        self.standby.take_if(|standby| wanted.revisions.iter().all(|choice| choice.id != standby.choice.id));
        if let ([candidate, stable], Some(active)) = (&wanted.revisions[..], &self.active)
            && active.choice.id == candidate.id
            && admin.child_runs().await?
        {
            _ = self.try_revision(admin, stable, backends, super::Purpose::StandBy).await?;
        }
        Ok(())
    }
}
