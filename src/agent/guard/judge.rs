//! Decides whether a new revision fails more requests than the old one. No I/O.
//!
//! Failures alone prove nothing: they may be the backends'. So when they rise, the pod goes back to the old revision
//! for a moment. Only if that cures them, twice, is the new one to blame. This needs no second pod and no operator,
//! and the site is well again from the first suspicion on.

use crate::api::{
    exchange::{Judgement, Outcome, Tally},
    vcl::Guard,
};
use std::time::Duration;
use tokio::time::Instant;

/// New failures that it takes to compare before a window's end.
const SUSPICIOUS: u64 = 5;
const SHORTEST_COMPARISON: Duration = Duration::from_millis(500);
/// Standard deviations between the two shares, beyond which it is not chance.
const CERTAINTY: f64 = 3.0;

pub struct Judge {
    limits: Guard,
    /// Absent until the new revision is active.
    window: Option<Instant>,
    comparison: Option<Comparison>,
    new: Tally,
    old: Tally,
    /// How many of the new revision's failures the last comparison has dealt with.
    explained: u64,
    slowest_failure: Duration,
    /// The tallies of a comparison that went against the new revision.
    strike: Option<(Tally, Tally)>,
    crashes: u32,
    pub judgement: Option<Judgement>,
}

struct Comparison {
    since: Instant,
    enough: u64,
}

impl Judge {
    pub fn new(limits: Guard) -> Self {
        let (new, old, explained, slowest_failure, crashes) = Default::default();
        let (window, comparison, strike, judgement) = (None, None, None, None);
        Self { limits, window, comparison, new, old, explained, slowest_failure, strike, crashes, judgement }
    }

    pub fn wants_old(&self) -> bool {
        self.comparison.is_some() || self.has_tripped()
    }

    pub fn runs_new(&self) -> bool {
        self.window.is_some() && !self.wants_old()
    }

    fn has_tripped(&self) -> bool {
        self.judgement.is_some_and(|it| matches!(it.outcome, Outcome::Tripped | Outcome::Crashed))
    }

    pub fn begin(&mut self, now: Instant) {
        self.window.get_or_insert(now);
    }

    pub fn count(&mut self, is_new: bool, failed: bool, took: Duration) {
        let tally = if is_new { &mut self.new } else { &mut self.old };
        *tally = Tally { requests: tally.requests + 1, failed: tally.failed + u64::from(failed) };
        if is_new && failed {
            self.slowest_failure = self.slowest_failure.max(took);
        }
    }

    /// One crash may be chance.
    pub fn crash(&mut self, now: Instant) {
        (self.crashes, self.window) = (self.crashes + 1, Some(now));
        if self.crashes >= 2 && !self.has_tripped() {
            self.find(Outcome::Crashed);
        }
    }

    /// No more requests will be counted.
    pub fn go_blind(&mut self) {
        if self.window.is_some() && !self.has_tripped() {
            self.comparison = None;
            self.find(if self.strike.is_some() { Outcome::Tripped } else { Outcome::Blind });
        }
    }

    pub fn advance(&mut self, now: Instant) {
        let Some(window) = self.window.filter(|_| !self.has_tripped()) else { return };
        let length = Duration::from_secs(self.limits.seconds.into());
        let is_over = now >= window + length;
        let Some(Comparison { since, enough }) = self.comparison else {
            let unexplained = self.new.failed - self.explained;
            // At the end, against no failures: the backends may have recovered since we last looked.
            let suspect = (unexplained >= SUSPICIOUS && self.new.exceeds(self.old, &self.limits))
                || (is_over && unexplained > 0 && self.new.exceeds(Tally::default(), &self.limits));
            if suspect {
                self.comparison = Some(Comparison { since: now, enough: self.old.requests + self.least() });
            } else if is_over {
                self.end_window(now);
            }
            return;
        };
        // A failure by timeout takes as long to show under the old revision.
        let long_enough = now >= since + SHORTEST_COMPARISON.max(self.slowest_failure * 4);
        if !long_enough || (self.old.requests < enough && now < since + length) {
            return;
        }
        (self.comparison, self.explained) = (None, self.new.failed);
        match (self.is_worse(), self.strike) {
            (true, Some(_)) => self.find(Outcome::Tripped),
            (true, None) => {
                self.strike = Some((self.new, self.old));
                // What has passed before must not be promoted now.
                self.judgement.is_some().then(|| self.find(Outcome::TooLittleTraffic));
                self.start_over(now);
            }
            (false, _) if is_over => self.end_window(now),
            (false, _) => {}
        }
    }

    fn least(&self) -> u64 {
        self.limits.min_requests.unsigned_abs().into()
    }

    /// The test for two proportions.
    fn is_worse(&self) -> bool {
        let (new, old) = (self.new, self.old);
        let both = Tally { requests: new.requests + old.requests, failed: new.failed + old.failed }.share();
        let deviation = (both * (1.0 - both) * (1.0 / new.requests as f64 + 1.0 / old.requests as f64)).sqrt();
        new.exceeds(old, &self.limits) && new.share() - old.share() > CERTAINTY * deviation
    }

    fn end_window(&mut self, now: Instant) {
        self.window = Some(now);
        let (is_doubtful, has_passed) =
            (self.new.exceeds(self.old, &self.limits), self.judgement.is_some_and(|it| it.outcome == Outcome::Passed));
        // It has had its second chance, and has served.
        self.strike.take_if(|_| !is_doubtful && self.new.requests >= SUSPICIOUS);
        if self.new.requests >= self.least() && !is_doubtful && self.strike.is_none() {
            // The report must not change with each window of a long pause.
            (!has_passed).then(|| self.find(Outcome::Passed));
            self.start_over(now);
        } else if is_doubtful || !has_passed {
            self.find(Outcome::TooLittleTraffic);
        }
    }

    fn start_over(&mut self, now: Instant) {
        self.window = Some(now);
        (self.new, self.old, self.explained, self.slowest_failure) = Default::default();
    }

    fn find(&mut self, outcome: Outcome) {
        let (new, old) = self.strike.unwrap_or((self.new, self.old));
        self.judgement = Some(Judgement { outcome, new, old });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `rate` requests a second until a judgement that ends the wait. `fails` gets whether the new revision is active and
    /// the seconds so far, and gives the chance of a failure. Returns the judgement and its second.
    fn play(rate: f64, seed: u64, fails: impl Fn(bool, f64) -> f64) -> (Judgement, f64) {
        let (mut judge, start, mut random) =
            (Judge::new(Guard::default()), Instant::now(), fastrand::Rng::with_seed(seed));
        judge.begin(start);
        for millisecond in 0..100_000 {
            let (is_new, second) = (!judge.wants_old(), f64::from(millisecond) / 1000.0);
            for _ in (second * rate) as u64..((second + 0.001) * rate) as u64 {
                judge.count(is_new, random.f64() < fails(is_new, second), Duration::ZERO);
            }
            judge.advance(start + Duration::from_secs_f64(second));
            let holds =
                |it: &Judgement| it.outcome == Outcome::TooLittleTraffic && it.new.exceeds(it.old, &Guard::default());
            if let Some(judgement) = judge.judgement.filter(|it| !holds(it)) {
                return (judgement, second);
            }
        }
        panic!("no judgement")
    }

    fn outcomes(rates: &[f64], fails: impl Fn(bool, f64) -> f64 + Copy) -> Vec<Outcome> {
        let mut all: Vec<_> =
            rates.iter().flat_map(|rate| (0..20).map(move |seed| play(*rate, seed, fails).0.outcome)).collect();
        all.dedup();
        all
    }

    #[test]
    fn a_sound_revision_passes_after_exactly_the_window() {
        let (judgement, second) = play(100.0, 0, |_, _| 0.01);
        assert_eq!((judgement.outcome, second), (Outcome::Passed, 5.0));
    }

    #[test]
    fn a_failing_revision_trips_it_at_any_rate_and_fails_few_requests() {
        assert_eq!(outcomes(&[0.4, 2.0, 30.0, 5000.0], |is_new, _| f64::from(is_new)), [Outcome::Tripped]);
        assert_eq!(outcomes(&[30.0, 5000.0], |is_new, _| if is_new { 0.3 } else { 0.02 }), [Outcome::Tripped]);
        let (judgement, second) = play(1000.0, 0, |is_new, _| f64::from(is_new));
        assert!(judgement.new.failed <= 2 * SUSPICIOUS && second < 1.1, "{judgement:?} at {second}");
    }

    #[test]
    fn failures_of_the_backends_do_not_count_against_it() {
        let during = |from: f64, to: f64| move |_, second| f64::from((from..to).contains(&second));
        assert_eq!(outcomes(&[30.0, 2000.0], |_, _| 0.3), [Outcome::Passed]);
        for (from, to) in [(0.0, 99.0), (2.0, 99.0), (1.0, 3.0), (0.0, 0.3), (4.0, 4.2), (4.9, 99.0)] {
            assert_eq!(outcomes(&[30.0, 2000.0], during(from, to)), [Outcome::Passed], "{from} to {to}");
        }
    }

    #[test]
    fn an_outage_that_ends_does_not_hide_a_failing_revision() {
        assert_eq!(outcomes(&[100.0], |is_new, second| f64::from(is_new || second < 2.0)), [Outcome::Tripped]);
    }

    #[test]
    fn too_little_traffic_is_said_so_also_after_a_short_outage() {
        assert_eq!(outcomes(&[0.0, 2.0], |_, _| 0.0), [Outcome::TooLittleTraffic]);
        assert_eq!(outcomes(&[3.0], |_, second| f64::from(second < 1.7)), [Outcome::TooLittleTraffic]);
    }

    #[test]
    fn the_second_crash_trips_it() {
        let (mut judge, now) = (Judge::new(Guard::default()), Instant::now());
        judge.crash(now);
        assert!(!judge.wants_old());
        judge.crash(now);
        assert!(judge.wants_old() && judge.judgement.unwrap().outcome == Outcome::Crashed);
    }
}
