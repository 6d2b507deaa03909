//! What the parts beside the loader have to say about the pod.

use super::State;
use crate::api::status::Problem;
use std::collections::BTreeMap;
use tokio::sync::watch;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// The other pods know of this one, and it has the invalidations that it missed.
    pub has_joined: bool,
    pub is_warm: bool,
    /// Or knows that it cannot have them.
    pub has_certificates: bool,
    pub is_draining: bool,
    /// It has drained, and varnishd is gone.
    pub has_stopped: bool,
    pub problems: BTreeMap<String, Problem>,
}

impl Health {
    /// Replaces what `part` has said before.
    pub fn tell(health: &watch::Sender<Self>, part: &str, problem: Option<Problem>) {
        health.send_if_modified(|health| {
            let is_news = health.problems.remove(part) != problem;
            problem.iter().filter(|_| is_news).for_each(|it| tracing::warn!(reason = it.reason, "{}", it.message));
            health.problems.extend(problem.map(|problem| (part.to_owned(), problem)));
            is_news
        });
    }

    pub fn readiness(&self, state: &State) -> Result<(), String> {
        let needs = [
            (state.serving, "varnishd does not serve the cluster's VCL"),
            (!self.is_draining, "it is draining"),
            (self.has_joined, "it is catching up on invalidations"),
            (self.has_certificates, "it is loading certificates"),
            (self.is_warm, "it is warming its cache"),
        ];
        needs.into_iter().try_for_each(|(holds, otherwise)| holds.then_some(()).ok_or_else(|| otherwise.to_owned()))
    }
}
