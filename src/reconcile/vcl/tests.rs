//! Plans and rollouts, played with pods that do as they are told.

use super::{Reporter, plan, rollout};
use crate::{
    api::{
        Pod,
        exchange::{Failure, Halt, Judgement, Outcome, Plan, Report, Revision, RevisionId, Source, Tally},
        status::Problem,
        vcl::{Request, Rollout},
    },
    watch::Entry,
};
use serde_json::json;
use std::time::Duration;

fn id(id: &str) -> RevisionId {
    RevisionId(id.into())
}

fn revision(name: &str) -> Revision {
    Revision { id: id(name), object: name.into(), config_map_version: Some("1".into()), ..Revision::default() }
}

struct Play {
    plan: Plan,
    settings: Rollout,
    pods: Vec<(Entry<Pod>, Report)>,
    now: i64,
}

impl Play {
    /// With pods `0`, `1` and so on, which run the revision `a`.
    fn new(pods: usize, settings: serde_json::Value) -> Self {
        let pod = |number: usize| {
            let value = Pod::example("shop", &number.to_string(), "10.0.0.1");
            let report = Report { revision: Some(id("a")), level: 1, ..Report::default() };
            (Entry { key: value.key.clone(), version: 1, value }, report)
        };
        let plan = Plan { revisions: vec![revision("a")], stable: Some(id("a")), ..Plan::default() };
        Self {
            plan,
            settings: serde_json::from_value(settings).unwrap(),
            pods: (0..pods).map(pod).collect(),
            now: 1 << 40,
        }
    }

    fn advance(&mut self) -> Option<Duration> {
        let pods: Vec<_> = self.pods.iter().map(|(pod, it)| Reporter { pod, report: Some(it.clone()) }).collect();
        let wait = rollout::advance(&mut self.plan, &self.settings, &pods, self.now);
        let settled = self.plan.clone();
        rollout::advance(&mut self.plan, &self.settings, &pods, self.now);
        assert_eq!(self.plan, settled, "a second look at the same state must change nothing");
        wait
    }

    fn edit(&mut self, name: &str) -> String {
        plan::propose(&mut self.plan, revision(name));
        self.wanted()
    }

    fn ask(&mut self, request: Request, name: &str) -> String {
        (0..2).for_each(|_| plan::grant(&mut self.plan, request, &id(name)).unwrap());
        self.wanted()
    }

    /// A letter per pod: the revision that it is to run.
    fn wanted(&mut self) -> String {
        self.advance();
        self.pods.iter().map(|(pod, _)| self.plan.wanted_by(pod.key.name()).next().unwrap().id.to_string()).collect()
    }

    /// Each pod loads what it should, and those that try the candidate find `outcome`.
    fn obey(&mut self, outcome: Option<Outcome>, failed: u64) -> String {
        for (pod, report) in &mut self.pods {
            let wanted = &self.plan.wanted_by(pod.key.name()).next().unwrap().id;
            let attempt = self.plan.candidate.as_ref().filter(|it| it.revision == *wanted).map(|it| it.attempt);
            let judgement = |outcome| Judgement { outcome, new: Tally { requests: 9, failed }, old: Tally::default() };
            let judgement = outcome.filter(|_| attempt.is_some()).map(judgement);
            let (revision, attempt) = (Some(wanted.clone()), attempt.unwrap_or(0));
            *report = Report { revision, attempt, judgement, level: report.level, ..Report::default() };
        }
        self.wanted()
    }

    fn pass(&mut self) -> String {
        self.obey(Some(Outcome::Passed), 0)
    }

    fn fail_to_load(&mut self, pod: usize, may_pass: bool) -> String {
        let candidate = self.plan.candidate.as_ref().unwrap();
        self.pods[pod].1.attempt = candidate.attempt;
        self.pods[pod].1.failure =
            Some(Failure { revision: candidate.revision.clone(), problem: Problem::new("", ""), may_pass });
        self.wanted()
    }
}

#[test]
fn one_pod_goes_first_and_the_others_follow_only_after_the_guard() {
    let mut play = Play::new(3, json!({}));
    assert_eq!([play.edit("b"), play.obey(None, 0), play.pass()], ["baa", "baa", "bbb"]);
    assert_eq!((&play.plan.stable, &play.plan.earlier), (&Some(id("b")), &vec![id("a")]));
}

#[test]
fn steps_have_counts_shares_and_pauses() {
    let steps = json!([{"pods": 2, "pause": "1m"}, {"pods": "70%", "untilPromoted": true}]);
    let mut play = Play::new(5, json!({"steps": steps}));
    assert_eq!([play.edit("b"), play.pass(), play.pass()], ["baaaa", "bbaaa", "bbaaa"]);
    play.now += 59_000;
    assert_eq!(play.advance(), Some(Duration::from_secs(1)));
    play.now += 1000;
    assert_eq!([play.wanted(), play.pass(), play.ask(Request::Promote, "b")], ["bbbba", "bbbba", "bbbbb"]);
}

#[test]
fn a_revision_that_does_not_load_stays_with_its_pod_even_when_that_dies_and_goes_on_if_the_fault_passes() {
    let mut play = Play::new(3, json!({}));
    assert_eq!([play.edit("b"), play.fail_to_load(0, false)], ["baa", "baa"]);
    let first = play.pods.remove(0);
    play.now += 1_000_000;
    assert_eq!(play.wanted(), "aa");
    play.pods.insert(0, first);
    assert_eq!(play.pass(), "bbb");
}

#[test]
fn a_fault_that_may_pass_moves_on_when_its_pod_goes() {
    let mut play = Play::new(3, json!({}));
    assert_eq!([play.edit("b"), play.fail_to_load(0, true)], ["baa", "baa"]);
    play.pods.remove(0);
    assert_eq!(play.wanted(), "ba");
}

#[test]
fn a_revision_that_was_taken_back_stays_so_when_the_last_good_one_is_lost() {
    let mut play = Play::new(2, json!({}));
    assert_eq!([play.edit("b"), play.obey(Some(Outcome::Tripped), 9)], ["ba", "aa"]);
    plan::forget_lost(&mut play.plan, |revision| revision.object == "b");
    play.advance();
    assert_eq!(play.plan.wanted_by("0").count(), 0);
}

#[test]
fn a_trip_in_any_step_takes_it_off_all_pods_until_the_guard_is_skipped() {
    let mut play = Play::new(3, json!({"steps": [{"pods": 2, "untilPromoted": true}]}));
    assert_eq!(
        [play.edit("b"), play.pass(), play.obey(Some(Outcome::Tripped), 9), play.pass()],
        ["baa", "bba", "aaa", "aaa"]
    );
    play.plan.source = Some(Source { skips_guard: true, ..Source::default() });
    assert_eq!([play.wanted(), play.obey(None, 0)], ["baa", "bba"]);
}

#[test]
fn too_little_traffic_holds_it_only_if_asked_or_if_some_failed() {
    let after = |guard, failed| {
        let mut play = Play::new(2, json!({"guard": guard}));
        play.edit("b");
        play.obey(Some(Outcome::TooLittleTraffic), failed) + &play.plan.revisions[1].note
    };
    assert_eq!(after(json!({}), 0), "bbthe guard had too little traffic to judge it: 9 requests");
    assert_eq!([after(json!({}), 2), after(json!({"requireTraffic": true}), 0)], ["ba", "ba"]);
}

#[test]
fn a_dead_or_silent_pod_is_passed_over_but_not_one_pod_after_another() {
    let mut play = Play::new(6, json!({}));
    play.pods[0].0.value.ready = false;
    assert_eq!(play.edit("b"), "abaaaa");
    play.now += play.advance().unwrap().as_millis() as i64;
    assert_eq!(play.wanted(), "aabaaa");
    for (dying, wanted) in [(2, "aaabaa"), (3, "aaabaa")] {
        play.pods[dying].0.value.ready = false;
        assert_eq!(play.wanted(), wanted);
    }
}

#[test]
fn where_no_pod_is_ready_one_still_gets_the_edit_and_with_none_it_waits() {
    let mut play = Play::new(2, json!({}));
    play.pods.iter_mut().for_each(|(pod, _)| pod.value.ready = false);
    assert_eq!([play.edit("b"), play.pass()], ["ba", "bb"]);
    let mut play = Play::new(0, json!({}));
    play.edit("b");
    assert_eq!((play.advance(), &play.plan.stable), (None, &Some(id("a"))));
}

#[test]
fn an_older_agent_goes_first_only_if_there_is_no_other_and_never_with_values() {
    let mut play = Play::new(2, json!({}));
    play.pods[0].1.level = 0;
    assert_eq!(play.edit("b"), "ab");
    play.pods[1].1.level = 0;
    assert_eq!([play.edit("c"), play.obey(None, 0)], ["ca", "cc"]);
    plan::propose(&mut play.plan, Revision { level: 1, ..revision("d") });
    assert_eq!(play.wanted(), "cc");
}

#[test]
fn an_edit_supersedes_a_rollout_and_an_abort_holds_until_a_promotion() {
    let mut play = Play::new(3, json!({"steps": [{"pods": 2, "untilPromoted": true}]}));
    assert_eq!([play.edit("b"), play.pass(), play.edit("c"), play.pass()], ["baa", "bba", "caa", "cca"]);
    assert_eq!([play.ask(Request::Abort, "c"), play.edit("c"), play.pass()], ["aaa"; 3]);
    assert_eq!(play.plan.candidate.as_ref().unwrap().progress.halt, Some(Halt::User));
    assert_eq!([play.ask(Request::Promote, "c"), play.obey(None, 0)], ["caa", "ccc"]);
    assert_eq!(play.plan.revisions.len(), 2);
}

#[test]
fn an_undo_holds_until_the_content_changes_and_few_revisions_are_kept() {
    let mut play = Play::new(2, json!({}));
    for name in ["b", "c", "d", "e", "f", "g"] {
        play.edit(name);
        play.pass();
    }
    assert_eq!(play.plan.earlier, ["f", "e", "d", "c"].map(id));
    assert!(plan::grant(&mut play.plan, Request::Undo, &id("b")).is_err());
    assert_eq!([play.ask(Request::Undo, "d"), play.obey(None, 0), play.edit("g")], ["dg", "dd", "dd"]);
    assert_eq!([play.ask(Request::Undo, "g"), play.obey(None, 0)], ["gd", "gg"]);
    assert_eq!(play.plan.undone, None);
    play.ask(Request::Undo, "d");
    assert_eq!(play.edit("h"), "hg");
}

#[test]
fn an_edit_of_metadata_changes_the_revision_only_for_its_vcl_version() {
    let mut play = Play::new(1, json!({}));
    let before = play.plan.clone();
    plan::propose(&mut play.plan, Revision { config_map_version: Some("2".into()), ..revision("a") });
    assert_eq!(play.plan, before);
    plan::propose(&mut play.plan, Revision { vcl_version: Some("v2".into()), ..revision("a") });
    assert_eq!((play.plan.revisions[0].vcl_version.as_deref(), &play.plan.candidate), (Some("v2"), &None));
}

#[test]
fn a_lost_revision_leaves_the_plan() {
    let mut play = Play::new(1, json!({}));
    let before = play.plan.clone();
    play.edit("b");
    assert!(plan::forget_lost(&mut play.plan, |revision| revision.object == "a"));
    assert_eq!(play.plan, before);
}
