//! An API server that answers 429 gets a pause from all our workers, and not only from the one that it answered.

use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Well below the time that a reconcile has.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Throttle {
    paused_until: Mutex<Option<Instant>>,
}

impl Throttle {
    /// `asked` is the server's `Retry-After`, or zero.
    pub fn pause(&self, asked: Duration) {
        let until = Instant::now() + asked.clamp(Duration::from_secs(1), LONGEST_PAUSE);
        let mut paused_until = self.paused_until.lock();
        *paused_until = paused_until.max(Some(until));
    }

    pub async fn wait(&self) {
        while let Some(until) = self.pause_ends() {
            // Those that have waited do not all come back in the same instant.
            sleep_until(until + Duration::from_millis(fastrand::u64(0..250))).await;
        }
    }

    fn pause_ends(&self) -> Option<Instant> {
        self.paused_until.lock().filter(|until| *until > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_longest_pause_that_was_asked_for_holds_within_bounds() {
        for (asked, expected) in [(&[][..], 0), (&[0], 1), (&[3, 1], 3), (&[3600], 10)] {
            let (throttle, start) = (Throttle::default(), Instant::now());
            asked.iter().for_each(|seconds| throttle.pause(Duration::from_secs(*seconds)));
            throttle.wait().await;
            assert_eq!(start.elapsed().as_secs(), expected);
        }
    }
}
