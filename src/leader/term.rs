use std::{sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

/// The right to write. It ends on our own monotonic clock, before anyone else may take the Lease, and an
/// ended Term never comes back.
#[derive(Clone)]
pub struct Term {
    deadline: Arc<watch::Sender<Instant>>,
}

impl Term {
    pub(super) fn until(deadline: Instant) -> Self {
        Self { deadline: Arc::new(watch::Sender::new(deadline)) }
    }

    /// For a single replica whose user has turned the election off.
    pub fn unopposed() -> Self {
        Self::until(Instant::now() + Duration::from_secs(20 * 365 * 24 * 3600))
    }

    pub fn is_live(&self) -> bool {
        Instant::now() < *self.deadline.borrow()
    }

    pub async fn ended(&self) {
        let mut changes = self.deadline.subscribe();
        while self.is_live() {
            let deadline = *changes.borrow_and_update();
            _ = timeout_at(deadline, changes.changed()).await;
        }
    }

    /// False if it has ended already.
    pub(super) fn extend(&self, to: Instant) -> bool {
        self.deadline.send_if_modified(|deadline| {
            let live = Instant::now() < *deadline;
            if live {
                *deadline = to;
            }
            live
        })
    }

    pub(super) fn end(&self) {
        self.deadline.send_modify(|deadline| *deadline = Instant::now().min(*deadline));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn it_ends_by_itself_at_its_latest_deadline_and_stays_ended() {
        let start = Instant::now();
        let term = Term::until(start + SECOND);
        assert!(term.extend(start + SECOND * 4));
        term.ended().await;
        assert_eq!(start.elapsed(), SECOND * 4);
        assert!(!term.extend(start + SECOND * 9) && !term.is_live());
    }

    #[tokio::test(start_paused = true)]
    async fn it_can_be_ended_early() {
        let (start, term) = (Instant::now(), Term::unopposed());
        tokio::join!(term.ended(), async { term.end() });
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
