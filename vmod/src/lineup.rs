//! A group as fetches see it between two changes, and which of its members come into question for one.

use crate::{
    feed::{Balancing, Peers, Span, Tuning},
    load::Fetch,
    policy::{self, Choice, Seat, Seats},
};
use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

const DEFAULT_RETRIES: i32 = 2;

pub struct Lineup<B> {
    pub tuning: Tuning,
    pub peers: Option<Peers>,
    slow_start: Option<Duration>,
    ready: Seats<B>,
    draining: Seats<B>,
    /// Backends that have just been replaced. Under a VCL's `probe default`, the new ones start sick.
    pub outgoing: Seats<B>,
    pub turns: AtomicU64,
}

/// What we put up with in a healthy member. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Flaw {
    None,
    Full,
    Resting,
    Tried,
}

impl<B> Lineup<B> {
    pub fn new(tuning: Tuning, peers: Option<Peers>, ready: Vec<Seat<B>>, draining: Vec<Seat<B>>, turn: u64) -> Self {
        let (ready, draining, turns) = (Seats::new(ready), Seats::new(draining), AtomicU64::new(turn));
        Self {
            slow_start: Span::duration(&tuning.slow_start),
            tuning,
            peers,
            ready,
            draining,
            outgoing: Seats::new(Vec::new()),
            turns,
        }
    }

    pub fn any(&self, test: impl Fn(&B) -> bool) -> bool {
        self.ready.all.iter().chain(&self.draining.all).chain(&self.outgoing.all).any(|seat| test(&seat.backend))
    }

    /// Chooses a member, and begins a try on it. Among peers, none if the key is our own.
    pub fn pick<'k>(
        &self,
        fetch: &mut Fetch,
        key: impl FnOnce() -> &'k [u8],
        now: Instant,
        healthy: impl Fn(&B) -> bool,
    ) -> Option<&B> {
        let key = if self.tuning.policy == Some(Balancing::Hash) { key() } else { &[] };
        let seat = match self.peers {
            Some(_) => self.other_owner(key, now, &healthy),
            None => self.best(fetch, key, now, &healthy),
        }?;
        let mut others = self.ready.all.iter().chain(&self.draining.all).filter(|other| !std::ptr::eq(*other, seat));
        let is_last = !others.any(|other| !fetch.has_tried(&other.load) && healthy(&other.backend));
        fetch.begin(&seat.load, is_last, self.tuning.retries.unwrap_or(DEFAULT_RETRIES) as usize, now);
        if self.peers.is_some() {
            fetch.mark_as_hop(policy::hash(key));
        }
        Some(&seat.backend)
    }

    fn best(&self, fetch: &Fetch, key: &[u8], now: Instant, healthy: impl Fn(&B) -> bool) -> Option<&Seat<B>> {
        let limit = self.tuning.connection.max_connections.map_or(u32::MAX, |limit| limit as u32);
        let flaw = |Seat { load, .. }: &Seat<B>| match () {
            () if fetch.has_tried(load) => Flaw::Tried,
            () if load.is_resting(now) => Flaw::Resting,
            () if load.outstanding() >= limit => Flaw::Full,
            () => Flaw::None,
        };
        let (ready, draining) = (&self.ready, &self.draining);
        let rounds = [
            (ready, Flaw::None),
            (ready, Flaw::Full),
            (draining, Flaw::Full),
            (ready, Flaw::Resting),
            (ready, Flaw::Tried),
            (draining, Flaw::Tried),
            (&self.outgoing, Flaw::Tried),
        ];
        rounds.into_iter().find_map(|(seats, allowed)| {
            self.choose(seats, key, now, |seat| flaw(seat) <= allowed && healthy(&seat.backend))
        })
    }

    /// The peer that fetches for `key`, unless that is this pod. One that cannot be reached has no keys.
    pub fn other_owner(&self, key: &[u8], now: Instant, healthy: impl Fn(&B) -> bool) -> Option<&Seat<B>> {
        let own = policy::hash(self.peers.as_ref()?.own.as_bytes());
        let reachable = |seat: &Seat<B>| seat.hash == own || (!seat.load.is_resting(now) && healthy(&seat.backend));
        self.choose(&self.ready, key, now, reachable).filter(|seat| seat.hash != own)
    }

    fn choose<'s>(
        &self,
        seats: &'s Seats<B>,
        key: &[u8],
        now: Instant,
        accept: impl Fn(&Seat<B>) -> bool,
    ) -> Option<&'s Seat<B>> {
        let (policy, turn) = (self.tuning.policy.unwrap_or_default(), &|| self.turns.fetch_add(1, Ordering::Relaxed));
        Choice { policy, slow_start: self.slow_start, now, key: policy::hash(key), turn }.among(seats, accept)
    }
}
