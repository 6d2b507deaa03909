//! A revision on trial, beside the last good one.

use super::{
    loading::is_cached,
    origin::Origin,
    pod::{CachePod, live_vcl, vcl},
};
use crate::support::http::Load;
use std::time::Duration;
use varnish_operator::{
    api::{
        exchange::{Judgement, Outcome},
        vcl::Guard,
    },
    vcl::Source,
};

const ANSWERS_503: &str = "sub vcl_recv { return (synth(503)); }";

impl CachePod {
    fn try_out(&self, candidate: &Source, good: &Source, seconds: u16) {
        self.want_with(&[candidate, good], Some(Guard { seconds, ..Guard::default() }), &Default::default());
    }

    /// Under traffic, for as long as that takes to be enough.
    async fn judgement(&self, candidate: &Source, good: &Source) -> Judgement {
        let before = self.report().attempt;
        self.try_out(candidate, good, 2);
        let load: Load = self.site.load(Duration::from_millis(2));
        let is_final = |judgement: Judgement| judgement.outcome != Outcome::TooLittleTraffic;
        let report = eventually!(self.report(), |it| it.attempt != before && it.judgement.is_some_and(is_final));
        load.failures().await;
        report.judgement.unwrap()
    }
}

#[tokio::test]
async fn a_revision_that_fails_requests_is_taken_back_with_no_compile_and_the_cache_kept() {
    let (a, b, good) = (Origin::start("a").await, Origin::start("b").await, live_vcl(""));
    let pod = CachePod::serving(&good, &[&a]).await;
    let before = pod.active_vcl();
    is_cached(&pod).await;
    let after_restart = "sub vcl_recv { if (req.restarts == 0) { return (restart); } return (synth(503)); }";
    let caches_errors = "sub vcl_recv { unset req.http.cookie; } \
                         sub vcl_backend_response { set beresp.status = 500; set beresp.ttl = 1h; }";
    for bad in [
        ANSWERS_503,
        "sub vcl_deliver { return (fail); }",
        "sub vcl_recv { return (restart); }",
        after_restart,
        caches_errors,
    ] {
        let judgement = pod.judgement(&live_vcl(bad), &good).await;
        assert_eq!((judgement.outcome, judgement.old.failed, pod.active_vcl()), (Outcome::Tripped, 0, before.clone()));
        assert!(is_cached(&pod).await && pod.site.get("/").await.status == 200);
        pod.admin().await.run(&["ban", "req.url", "==", "/"]).await.unwrap();
    }
    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    pod.want(&[&good]);
    eventually!(pod.loaded().await, 1);
}

#[tokio::test]
async fn a_sound_revision_passes_also_while_the_backends_fail_and_no_traffic_is_said_so() {
    let (a, good) = (Origin::start("a").await, live_vcl(""));
    let pod = CachePod::serving(&good, &[&a]).await;
    pod.try_out(&live_vcl("# idle"), &good, 1);
    eventually!(pod.report().judgement.map(|it| (it.outcome, it.new.requests)), Some((Outcome::TooLittleTraffic, 0)));

    let judgement = pod.judgement(&live_vcl("# sound"), &good).await;
    assert!(judgement.outcome == Outcome::Passed && judgement.new.requests >= 20 && judgement.new.failed == 0);

    a.script.lock().status = Some(502);
    let judgement = pod.judgement(&live_vcl("# sound too"), &good).await;
    assert!(judgement.outcome == Outcome::Passed && judgement.old.failed > 0, "{judgement:?}");
}

#[tokio::test]
async fn a_revision_that_kills_the_child_when_it_serves_is_taken_back() {
    let (a, good) = (Origin::start("a").await, live_vcl(""));
    let pod = CachePod::serving(&good, &[&a]).await;
    let bad = live_vcl("import vtc; sub vcl_recv { vtc.panic(\"on purpose\"); }");
    assert_eq!(pod.judgement(&bad, &good).await.outcome, Outcome::Crashed);
    pod.runs(&good).await;
    eventually!(pod.site.answering().await, ["a"]);
}

#[tokio::test]
async fn the_last_good_template_stands_by_with_fresh_backends_on_a_new_pod_and_across_an_agents_restart() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let template = |mark: &str| {
        let backends =
            "{{ range .Backends }}backend {{ .PodName }} { .host = \"{{ .IP }}\"; .port = \"{{ .Port }}\"; }{{ end }}";
        vcl(&[("main.vcl.tmpl", &format!("vcl 4.1; {backends} # {mark}"))])
    };
    let (good, next, mut pod) = (template("good"), template("next"), CachePod::start(&[]));
    pod.set_origins(&[&a]);
    pod.try_out(&next, &good, 3600);
    pod.runs(&next).await;
    pod.set_origins(&[&b]);
    let standing_by = async |pod: &CachePod| {
        let list = pod.admin().await.run(&["backend.list", "*.b"]).await.unwrap();
        let mut names = list.split_whitespace().filter_map(|word| word.strip_suffix(".b"));
        names.find(|name| name.starts_with(&good.id().vcl_prefix())).map(str::to_owned)
    };
    let standby = eventually!(standing_by(&pod).await, |name| name.is_some()).unwrap();
    pod.stop_agent().await;
    pod.start_agent();
    pod.runs(&next).await;
    pod.run(&good).await;
    assert_eq!((pod.active_vcl(), pod.site.answering().await), (standby, vec!["b".to_owned()]));
}

#[tokio::test]
async fn without_varnishlog_the_guard_says_that_it_is_blind() {
    let (a, good) = (Origin::start("a").await, live_vcl(""));
    let pod = CachePod::serving(&good, &[&a]).await;
    std::fs::remove_file(pod.layout.programs.join("varnishlog")).unwrap();
    assert_eq!(pod.judgement(&live_vcl("# next"), &good).await.outcome, Outcome::Blind);
}
