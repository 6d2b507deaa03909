//! When a failure may be tried again.

use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Doubles with each failure. The jitter keeps keys that failed together from coming back together.
    pub fn delay(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

/// A token bucket for the retries of all keys together, so that an outage does not end in a stampede.
pub struct RetryLimit {
    interval: Duration,
    burst: Duration,
    /// When the bucket would be full again.
    full_at: Mutex<Instant>,
}

impl RetryLimit {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        Self { interval, burst: interval * burst, full_at: Mutex::new(Instant::now()) }
    }

    /// Takes a token. Returns the time from which it is valid, unless that is now.
    pub(super) fn reserve(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut full_at = self.full_at.lock();
        *full_at = now.max(*full_at) + self.interval;
        (*full_at > now + self.burst).then(|| *full_at - self.burst)
    }
}
