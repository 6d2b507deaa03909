//! Roster, lineup and policies together. A member's name is one letter, and stands in for its backend.

use crate::{
    feed::{Feed, Peers, Target},
    load::{Fetch, REST},
    roster::{GRACE, Roster},
};
use serde_json::{Value, json};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

const POLICIES: [&str; 5] = ["RoundRobin", "Random", "Hash", "LeastRequests", "Fallback"];

/// A capital letter is a draining member.
fn feed(tuning: &Value, names: &str) -> Feed {
    let member = |name: char| Target {
        name: name.into(),
        address: "10.0.0.1:80".parse().unwrap(),
        weight: 1.0,
        draining: name.is_uppercase(),
        host: String::new(),
    };
    Feed {
        tuning: serde_json::from_value(tuning.clone()).unwrap(),
        peers: None,
        members: names.chars().map(member).collect(),
    }
}

struct Group {
    roster: Roster<char>,
    now: Instant,
    sick: &'static str,
}

impl Group {
    fn of(feed: &Feed) -> Self {
        let group = Self { roster: Roster::new(), now: Instant::now(), sick: "" };
        group.update(feed);
        group
    }

    fn new(policy: &str, names: &str) -> Self {
        Self::of(&feed(&json!({"policy": policy}), names))
    }

    fn update(&self, feed: &Feed) {
        self.roster.update(feed, self.now, |member| member.name.chars().next()).unwrap();
    }

    /// `-` for none.
    fn pick(&self, fetch: &mut Fetch, key: usize) -> char {
        let key = format!("/{key}");
        *self
            .roster
            .lineup()
            .pick(fetch, || key.as_bytes(), self.now, |name| !self.sick.contains(*name))
            .unwrap_or(&'-')
    }

    fn picks(&self, count: usize) -> String {
        (0..count).map(|key| self.pick(&mut Fetch::default(), key)).collect()
    }

    fn assert_shares(&self, expected: &[(char, f64)]) {
        let picks = self.picks(40_000);
        for (name, share) in expected {
            let found = picks.matches(*name).count() as f64 / 40_000.0;
            assert!((found - share).abs() < 0.015, "{name} has {found}, not {share}");
        }
    }
}

#[test]
fn round_robin_is_exact_with_a_sick_member_too() {
    let mut group = Group::new("RoundRobin", "abc");
    assert!("abcabcab".contains(&group.picks(6)));
    group.sick = "b";
    assert!("acacaca".contains(&group.picks(6)));
}

#[test]
fn weights_decide_the_shares_and_traffic_spills_over_when_the_heavy_members_fail() {
    for policy in &POLICIES[..3] {
        let mut weighted = feed(&json!({"policy": policy}), "abc");
        (weighted.members[0].weight, weighted.members[1].weight) = (96.0, 3.0);
        let mut group = Group::of(&weighted);
        group.assert_shares(&[('a', 0.96), ('b', 0.03), ('c', 0.01)]);
        group.sick = "a";
        group.assert_shares(&[('b', 0.75), ('c', 0.25)]);
    }
}

#[test]
fn a_new_member_takes_its_share_of_the_keys_and_no_other_key_moves() {
    let (before, after) = (Group::new("Hash", "abcd").picks(10_000), Group::new("Hash", "edcba").picks(10_000));
    let moved: String = before.chars().zip(after.chars()).filter(|(old, new)| old != new).map(|(_, new)| new).collect();
    assert!((1900..2100).contains(&moved.len()) && moved.chars().all(|name| name == 'e'), "{}", moved.len());
    assert_eq!(&before[..12], "bcaddcbcdbbb", "pods of two releases must agree");
}

#[test]
fn least_requests_avoids_the_busy_and_fallback_keeps_the_order() {
    let (group, mut fetches) = (Group::new("LeastRequests", "abc"), [(); 2].map(|()| Fetch::default()));
    let busy = fetches.each_mut().map(|fetch| group.pick(fetch, 0));
    assert!(busy[0] != busy[1] && !group.picks(9).contains(busy));
    drop(fetches);
    group.assert_shares(&[('a', 0.333), ('b', 0.333)]);

    let mut group = Group::new("Fallback", "cab");
    assert_eq!(group.picks(2), "cc");
    group.sick = "c";
    assert_eq!(group.picks(2), "aa");
}

#[test]
fn a_new_member_starts_slowly() {
    for policy in &POLICIES[..3] {
        let tuning = json!({"policy": policy, "slowStart": "100s"});
        let mut group = Group::of(&feed(&tuning, "a"));
        group.update(&feed(&tuning, "ab"));
        for share in [0.1 / 1.1, 0.5 / 1.5, 0.5, 0.5] {
            group.assert_shares(&[('b', share)]);
            group.now += Duration::from_secs(50);
        }
    }
}

#[test]
fn retries_meet_every_member_whatever_others_pick_and_then_end() {
    for policy in POLICIES {
        let (group, mut fetch) = (Group::new(policy, "abc"), Fetch::default());
        let mut tries = [(); 3].map(|()| (group.pick(&mut fetch, 0), fetch.fail(group.now), group.picks(2)).clone());
        assert_eq!(tries.each_ref().map(|(_, again, _)| *again), [true, true, false]);
        tries.sort();
        assert_eq!(tries.map(|(name, ..)| name), ['a', 'b', 'c']);
        assert!(!fetch.fail(group.now));
    }
}

#[test]
fn a_member_gets_a_fetch_again_only_after_a_quick_failure() {
    for (names, seconds, again) in [("a", 1, true), ("a", 60, false), ("ab", 60, true), ("as", 60, false)] {
        let (group, mut fetch) = (Group { sick: "s", ..Group::new("Random", names) }, Fetch::default());
        group.pick(&mut fetch, 0);
        assert_eq!(fetch.fail(group.now + Duration::from_secs(seconds)), again);
    }
}

#[test]
fn a_member_that_keeps_failing_rests_and_one_fetch_tries_it_again() {
    let mut group = Group::new("Fallback", "ab");
    let fail = |group: &Group| {
        let mut fetch = Fetch::default();
        (group.pick(&mut fetch, 0), fetch.fail(group.now)).0
    };
    assert_eq!(
        (fail(&group), fail(&group), group.picks(1), fail(&group), fail(&group)),
        ('a', 'a', "a".into(), 'a', 'a')
    );
    assert_eq!((fail(&group), group.picks(2)), ('a', "bb".into()));
    group.now += REST;
    let mut trial = Fetch::default();
    assert_eq!((group.pick(&mut trial, 0), group.picks(1)), ('a', "b".into()));
    drop(trial);
    assert_eq!(group.picks(2), "aa");
}

#[test]
fn draining_members_serve_only_when_no_other_does_and_a_full_member_is_passed_over() {
    for policy in POLICIES {
        let mut group = Group::of(&feed(&json!({"policy": policy, "maxConnections": 1}), "Zab"));
        let mut fetches = [(); 3].map(|()| Fetch::default());
        let [first, second, third] = fetches.each_mut().map(|fetch| group.pick(fetch, 0));
        assert!(first != second && ![first, second, third].contains(&'Z'));
        group.sick = "ab";
        assert_eq!(group.picks(2), "ZZ");
        group.sick = "abZ";
        assert!(group.picks(1) == "-" && !Group::new(policy, "").roster.lineup().any(|_| true));
    }
}

#[test]
fn peers_agree_on_the_owner_and_take_over_the_keys_of_one_that_is_sick() {
    let seen_by = |own: char, sick| {
        let peers = Some(Peers { own: own.into(), token: "a".into() });
        let group = Group { sick, ..Group::of(&Feed { peers, ..feed(&json!({"policy": "Hash"}), "abc") }) };
        group.picks(300).replace('-', &own.to_string())
    };
    assert_eq!(seen_by('a', "a"), seen_by('b', ""));
    assert_eq!(seen_by('a', "c"), Group::new("Hash", "ab").picks(300));
}

#[test]
fn a_backend_is_deleted_after_the_grace_period_when_its_member_or_its_settings_go() {
    let (roster, alive, start) = (Roster::new(), Arc::new(()), Instant::now());
    let update = |tuning, names| {
        roster.update(&feed(&tuning, names), start, |_| Some(alive.clone())).unwrap();
        Arc::strong_count(&alive) - 1
    };
    assert_eq!(
        [update(json!({}), "ab"), update(json!({"policy": "Hash"}), "aa"), update(json!({"maxConnections": 1}), "a")],
        [2, 2, 3]
    );
    roster.sweep(start + GRACE / 2);
    assert_eq!(Arc::strong_count(&alive), 4);
    roster.sweep(start + GRACE);
    assert_eq!(Arc::strong_count(&alive), 3);
    roster.sweep(start + GRACE * 2);
    assert_eq!(Arc::strong_count(&alive), 2);
    roster.clear();
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn a_refused_backend_keeps_the_old_members() {
    let group = Group::new("Fallback", "a");
    assert!(group.roster.update(&feed(&json!({}), "b"), group.now, |_| None).is_err());
    assert_eq!(group.picks(2), "aa");
}
