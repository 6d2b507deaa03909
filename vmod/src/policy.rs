//! The choice among members. None of the policies keeps a table, so a change of members costs them nothing.

use crate::{feed::Balancing, load::Load};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// Before we look at every member.
const DRAWS: usize = 8;
/// The most members that `LeastRequests` compares.
const COMPARED: usize = 16;
/// The part of its share that a member starts slowly with.
const FIRST_SHARE: f64 = 0.1;
/// 2^64 divided by the golden ratio. Its multiples fall evenly, however few are taken.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A member. `B` is its backend, deleted when dropped.
pub struct Seat<B> {
    pub backend: Arc<B>,
    pub load: Arc<Load>,
    /// Of its name.
    pub hash: u64,
    pub weight: f64,
    /// None for those that were there from the start.
    pub joined: Option<Instant>,
}

pub struct Seats<B> {
    pub all: Vec<Seat<B>>,
    /// The sum of the weights up to and with each seat. Empty if they are all the same.
    sums: Vec<f64>,
}

pub struct Choice<'a> {
    pub policy: Balancing,
    pub slow_start: Option<Duration>,
    pub now: Instant,
    /// The hash of the request's key.
    pub key: u64,
    /// Counts up.
    pub turn: &'a dyn Fn() -> u64,
}

/// FNV-1a, mixed. Cache pods of two releases must agree on it.
pub fn hash(bytes: &[u8]) -> u64 {
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)))
}

/// The last step of SplitMix64.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Between 0 and 1, and neither.
fn fraction(bits: u64) -> f64 {
    ((bits >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
}

impl<B> Seats<B> {
    pub fn new(all: Vec<Seat<B>>) -> Self {
        let weighted = all.iter().filter(|_| all.len() > 1).any(|seat| seat.weight != all[0].weight);
        let add = |sum: &mut f64, seat: &Seat<B>| {
            *sum += seat.weight;
            Some(*sum)
        };
        Self { sums: if weighted { all.iter().scan(0.0, add).collect() } else { Vec::new() }, all }
    }

    /// The seat whose part of the whole weight holds `bits`.
    fn at(&self, bits: u64) -> &Seat<B> {
        let position = match self.sums.last() {
            Some(total) => self.sums.partition_point(|sum| *sum < fraction(bits) * total),
            None => (fraction(bits) * self.all.len() as f64) as usize,
        };
        &self.all[position.min(self.all.len() - 1)]
    }
}

impl Choice<'_> {
    pub fn among<'s, B>(&self, seats: &'s Seats<B>, accept: impl Fn(&Seat<B>) -> bool) -> Option<&'s Seat<B>> {
        let (all, count) = (&seats.all, u64::try_from(seats.all.len()).ok().filter(|count| *count > 0)?);
        let draw = |turn: u64| match self.policy {
            Balancing::Random => seats.at(mix(turn)),
            _ if seats.sums.is_empty() => &all[(turn % count) as usize],
            _ => seats.at(turn.wrapping_mul(GOLDEN)),
        };
        match self.policy {
            Balancing::Fallback => all.iter().find(|seat| accept(seat)),
            Balancing::Hash => self.rendezvous(all, self.key, accept),
            Balancing::LeastRequests => {
                let (before, after) = all.split_at(((self.turn)() % count) as usize);
                let busy = |seat: &Seat<B>| f64::from(seat.load.outstanding() + 1) / (seat.weight * self.warmth(seat));
                let compared = after.iter().chain(before).filter(|seat| accept(seat)).take(COMPARED);
                compared.min_by(|a, b| busy(a).total_cmp(&busy(b)))
            }
            Balancing::RoundRobin | Balancing::Random => std::iter::repeat_with(self.turn)
                .take(DRAWS)
                .map(|turn| (draw(turn), fraction(mix(!turn))))
                .find_map(|(seat, chance)| (chance < self.warmth(seat) && accept(seat)).then_some(seat))
                .or_else(|| self.rendezvous(all, mix((self.turn)()), accept)),
        }
    }

    /// Each member draws a lot for the key, and the best wins. So a new member takes only the keys that it wins.
    fn rendezvous<'s, B>(
        &self,
        seats: &'s [Seat<B>],
        key: u64,
        accept: impl Fn(&Seat<B>) -> bool,
    ) -> Option<&'s Seat<B>> {
        let (mut winner, mut best) = (None, 0.0);
        for seat in seats {
            let lot = fraction(mix(key ^ seat.hash));
            // -ln(lot) is at least 1 - lot, which rules most out with no logarithm.
            if seat.weight > best * (1.0 - lot) {
                let score = seat.weight * self.warmth(seat) / -lot.ln();
                if score > best && accept(seat) {
                    (winner, best) = (Some(seat), score);
                }
            }
        }
        winner
    }

    /// The part of its share that it gets by now.
    fn warmth<B>(&self, seat: &Seat<B>) -> f64 {
        let Some((ramp, joined)) = self.slow_start.zip(seat.joined) else { return 1.0 };
        (self.now - joined).div_duration_f64(ramp).clamp(FIRST_SHARE, 1.0)
    }
}
