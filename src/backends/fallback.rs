//! Lets a pod follow its backends through DNS while no operator publishes them.
//!
//! DNS is cached, so even beside a healthy operator it lags by up to its TTL. It may therefore overrule the
//! published list only on an address about which it has the later news, or one that takes no connection.

use crate::api::exchange::{Group, Member, usual_port};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::{IpAddr, SocketAddr},
    time::Duration,
};
use tokio::time::Instant;

/// Far longer than a running operator takes: the next lookup must still disagree.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Longer than cluster DNS keeps an answer, which is 30 s by default.
const MAX_DNS_LAG: Duration = Duration::from_secs(40);

#[derive(Default)]
pub struct Fallback {
    has_answer: bool,
    addresses: HashMap<IpAddr, Address>,
    /// Addresses on which DNS has its way: ready (true) or gone.
    overruled: HashMap<IpAddr, bool>,
}

struct Address {
    published: bool,
    resolved: bool,
    /// From when DNS has its way, if the two still disagree then.
    due: Instant,
}

impl Fallback {
    /// `answer` is the latest DNS answer that could be had, and `dead` those of [`Self::doubts`] that take no connection.
    pub fn observe(&mut self, group: &Group, answer: &BTreeSet<IpAddr>, dead: &HashSet<SocketAddr>, now: Instant) {
        let ready: HashSet<_> = group.members.iter().filter(|member| member.ready).map(|member| member.ip).collect();
        // The first answer may hold what the operator has just removed.
        let informed = if self.has_answer { now } else { now + MAX_DNS_LAG };
        self.has_answer |= !answer.is_empty();
        for ip in ready.iter().chain(answer) {
            let agreed = ready.contains(ip) && answer.contains(ip);
            let due = if agreed { now } else { informed };
            self.addresses.entry(*ip).or_insert(Address { published: agreed, resolved: agreed, due });
        }
        for (ip, address) in &mut self.addresses {
            // No answer at all may be a fault of DNS, so it is no news.
            let resolved = if answer.is_empty() { address.resolved } else { answer.contains(ip) };
            let published = ready.contains(ip);
            if published != address.published {
                address.due = now + MAX_DNS_LAG;
            } else if resolved != address.resolved {
                address.due = address.due.max(now + PATIENCE);
            }
            (address.published, address.resolved) = (published, resolved);
        }
        self.addresses.retain(|_, address| address.published || address.resolved || address.due > now);
        let may_overrule = |ip: &IpAddr| !answer.is_empty() || self.overruled.contains_key(ip);
        let dead: HashSet<_> = dead.iter().map(SocketAddr::ip).collect();
        // Then even an old answer is the better one.
        let is_stranded = !ready.is_empty() && ready.is_subset(&dead);
        let disputed = self.addresses.iter().filter(|(ip, address)| {
            address.published != address.resolved && (address.due <= now || is_stranded || dead.contains(ip))
        });
        self.overruled =
            disputed.filter(|(ip, _)| may_overrule(ip)).map(|(ip, address)| (*ip, address.resolved)).collect();
    }

    /// The members that DNS lacks, where that may be its lag.
    pub fn doubts<'a>(&'a self, group: &'a Group, now: Instant) -> impl Iterator<Item = SocketAddr> {
        let is_doubted = move |address: &Address| address.published && !address.resolved && address.due > now;
        let doubted = group.members.iter().filter(move |member| self.addresses.get(&member.ip).is_some_and(is_doubted));
        doubted.filter(|_| self.has_answer).map(Member::address)
    }

    pub fn is_overruling(&self) -> bool {
        !self.overruled.is_empty()
    }

    pub fn apply(&self, name: &str, group: &mut Group) {
        if !self.is_overruling() {
            return;
        }
        let port = group.policy.as_ref().and_then(|policy| policy.port).or_else(|| usual_port(&group.members));
        let mut unlisted = self.overruled.clone();
        group.members.retain_mut(|member| {
            unlisted.remove(&member.ip);
            let verdict = self.overruled.get(&member.ip).copied();
            member.ready = verdict.unwrap_or(member.ready);
            member.draining &= !member.ready;
            verdict != Some(false)
        });
        let unlisted: BTreeSet<_> =
            unlisted.into_iter().filter_map(|(ip, ready)| Some((ip, port.filter(|_| ready)?))).collect();
        group.members.extend(unlisted.into_iter().map(|address| Member::at(name, address.into())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a time in seconds, the published members and the DNS answer, as last digits of addresses.
    fn members_after(steps: &[(u64, &str, &str)]) -> String {
        members_with_dead("", steps)
    }

    fn members_with_dead(dead: &str, steps: &[(u64, &str, &str)]) -> String {
        let ip = |digit: char| format!("10.0.0.{digit}").parse::<IpAddr>().unwrap();
        let (start, mut fallback, mut group) = (Instant::now(), Fallback::default(), Group::default());
        for (seconds, published, answer) in steps {
            let member = |digit: char| Member::new(digit.into(), (ip(digit), 80).into());
            group.members = published.chars().map(member).collect();
            let now = start + Duration::from_secs(*seconds);
            let dead =
                fallback.doubts(&group, now).filter(|doubt| dead.chars().any(|it| ip(it) == doubt.ip())).collect();
            fallback.observe(&group, &answer.chars().map(ip).collect(), &dead, now);
        }
        fallback.apply("default", &mut group);
        group.members.iter().map(|member| &*member.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn dns_takes_over_once_it_has_disagreed_for_a_while() {
        assert_eq!(members_after(&[(0, "12", "12"), (60, "12", "23"), (61, "12", "23")]), "1 2");
        assert_eq!(members_after(&[(0, "12", "12"), (60, "12", "23"), (62, "12", "23")]), "2 at__10-0-0-3_80");
        assert_eq!(members_after(&[(0, "1", "1"), (2, "1", "2"), (4, "1", "2")]), "at__10-0-0-2_80");
    }

    #[test]
    fn dns_need_not_wait_out_its_lag_against_members_that_take_no_connection() {
        let stale = [(0, "12", "3"), (1, "12", "3")];
        assert_eq!(["", "1", "12"].map(|dead| members_with_dead(dead, &stale)), ["1 2", "2", "at__10-0-0-3_80"]);
    }

    #[test]
    fn stale_dns_neither_brings_back_a_removed_member_nor_drops_a_new_one() {
        assert_eq!(members_after(&[(0, "1", "1"), (61, "2", "1"), (95, "2", "1")]), "2");
        assert_eq!(members_after(&[(0, "2", "1"), (30, "2", "1")]), "2");
        assert_eq!(
            members_after(&[(0, "1", "1"), (61, "2", "1"), (62, "3", "1"), (69, "3", "2"), (95, "3", "2")]),
            "3"
        );
    }

    #[test]
    fn the_operator_has_the_last_word_when_it_returns() {
        assert_eq!(members_after(&[(0, "1", "1"), (60, "1", "2"), (70, "1", "2"), (71, "2", "2")]), "2");
    }

    #[test]
    fn an_empty_answer_keeps_the_members() {
        assert_eq!(members_after(&[(0, "1", "1"), (10, "1", ""), (500, "1", "")]), "1");
        assert_eq!(members_after(&[(0, "1", "1"), (10, "", ""), (500, "", "")]), "");
        let overruled = [(0, "1", "1"), (60, "1", "2"), (70, "1", "2"), (72, "1", ""), (74, "1", "2")];
        assert_eq!([members_after(&overruled[..4]), members_after(&overruled)], ["at__10-0-0-2_80"; 2]);
    }
}
