//! Several groups, their policies and their settings.

use super::{
    origin::Origin,
    pod::{CachePod, group, groups, live_vcl, vcl},
};
use crate::support::free_port;
use futures::future::join_all;
use serde_json::{Value, json};
use std::{collections::BTreeSet, process::Stdio, time::Duration};
use tokio::process::Command;
use varnish_operator::api::exchange::{Backends, Group, Host, Member};

const BY_PATH: &str =
    r#"sub vcl_recv { if (req.url ~ "^/api") { set req.backend_hint = group_my-api.backend(); } return (pass); }"#;

async fn serving(backends: Backends, rest: &str) -> CachePod {
    let pod = CachePod::start(&[]);
    pod.publish(backends);
    pod.run(&live_vcl(rest)).await;
    pod
}

/// The names that answer, one letter each.
async fn answers(pod: &CachePod, count: usize, request: impl Fn(usize) -> (String, String)) -> String {
    let mut names = String::new();
    for (path, user) in (0..count).map(request) {
        names += &pod.site.send("GET", &path, &[("cookie", "a=b"), ("x-user", &user)], "").await.body;
    }
    names
}

fn same(_: usize) -> (String, String) {
    ("/".into(), "a".into())
}

fn distinct(names: &str) -> usize {
    names.chars().collect::<BTreeSet<_>>().len()
}

#[tokio::test]
async fn groups_come_and_go_and_an_empty_one_stops_no_other() {
    let [a, b] = [Origin::start("a").await, Origin::start("b").await];
    let pod = serving(groups([("default", group(&[&a], json!({})))]), "").await;
    let routed = live_vcl(BY_PATH);
    pod.want(&[&routed]);
    assert!(pod.rejects(&routed).await.message.contains("group_my-api"));

    let three = groups([
        ("default", group(&[&a], json!({}))),
        ("my-api", group(&[&b], json!({}))),
        ("empty", Group::default()),
    ]);
    pod.publish(three.clone());
    pod.runs(&routed).await;
    assert_eq!([pod.site.get("/").await.body, pod.site.get("/api").await.body], ["a", "b"]);

    let main = r#"vcl 4.1; backend default none; sub vcl_recv { return (synth(200)); } sub vcl_synth {
        set resp.body = "{{ range index .Groups "my-api" }}{{ .PodName }}{{ end }} {{ len .Groups.empty }}"; return (deliver); }"#;
    pod.run(&vcl(&[("main.vcl.tmpl", main)])).await;
    assert_eq!(pod.site.get("/").await.body, "b 0");
}

#[tokio::test]
async fn each_policy_chooses_as_it_says_and_a_change_of_policy_needs_no_compile() {
    let origins = join_all(["a", "b", "c"].map(Origin::start)).await;
    let [a, b, c] = [0, 1, 2].map(|at| &origins[at]);
    let pod = serving(groups([("default", group(&[a], json!({})))]), "").await;
    let loaded = pod.active_vcl();
    let set = |settings: Value| pod.publish(groups([("default", group(&[c, a, b], settings))]));
    let by_url = |number: usize| (format!("/{number}"), "a".to_owned());

    set(json!({"policy": "Random"}));
    eventually!(answers(&pod, 30, same).await, |names| distinct(names) == 3 && names[..27] != names[3..]);
    set(json!({"policy": "Hash"}));
    eventually!(distinct(&answers(&pod, 30, same).await), 1);
    let spread = answers(&pod, 30, by_url).await;
    assert!(distinct(&spread) == 3 && spread == answers(&pod, 30, by_url).await);
    set(json!({"policy": "Hash", "hashHeader": "X-User"}));
    eventually!(distinct(&answers(&pod, 30, by_url).await), 1);
    assert_eq!(distinct(&answers(&pod, 30, |number| ("/".into(), number.to_string())).await), 3);
    set(json!({"policy": "Fallback"}));
    eventually!(answers(&pod, 30, |number| ("/".into(), number.to_string())).await, "a".repeat(30));

    for settings in [json!({"policy": "LeastRequests"}), json!({"maxConnections": 1})] {
        set(json!({"policy": "Fallback"}));
        eventually!(answers(&pod, 3, same).await, "aaa");
        set(settings);
        eventually!(distinct(&answers(&pod, 9, same).await), 3);
        for origin in &origins {
            let mut script = origin.script.lock();
            (script.delay, script.waiting) = (Duration::from_secs(3), 0);
        }
        let meanwhile = async {
            eventually!(origins.iter().any(|origin| origin.script.lock().waiting > 0), true);
            answers(&pod, 10, same).await
        };
        let (slow, others) = tokio::join!(pod.site.send("GET", "/slow", &[("cookie", "a=b")], ""), meanwhile);
        assert!(others.len() == 10 && !others.contains(&slow.body), "{} was busy: {others}", slow.body);
    }
    assert_eq!(pod.active_vcl(), loaded);
}

#[tokio::test]
async fn zones_and_weights_apply_with_no_vcl_and_a_new_member_starts_slowly() {
    let [mut a, b, c] = [Origin::start("a").await, Origin::start("b").await, Origin::start("c").await];
    let mut zoned = group(&[&a, &b], json!({"slowStart": "1h"}));
    (zoned.members[0].node, zoned.members[1].node, zoned.members[1].weight) = ("here".into(), "there".into(), Some(2));
    zoned.policy.as_mut().unwrap().zone_balancing = serde_json::from_value(json!({"type": "auto"})).unwrap();
    let nodes =
        ["here", "there"].map(|name| (name.into(), [("topology.kubernetes.io/zone".into(), name.into())].into()));
    let backends = |group: &Group| Backends { nodes: nodes.clone().into(), ..groups([("default", group.clone())]) };
    let pod = serving(backends(&zoned), "").await;
    assert!((98..=102).contains(&answers(&pod, 120, same).await.matches('a').count()));
    a.kill().await;
    assert_eq!(answers(&pod, 20, same).await, "b".repeat(20));

    zoned.members = vec![b.member.clone(), c.member.clone()];
    pod.publish(backends(&zoned));
    eventually!(pod.site.pass().await.body, "c");
    assert!((15..80).contains(&answers(&pod, 500, same).await.matches('c').count()));
}

#[tokio::test]
async fn under_any_vcl_a_get_is_retried_on_another_member_and_a_post_or_a_chosen_error_is_not() {
    let [a, mut b, mut c] = [Origin::start("a").await, Origin::start("b").await, Origin::start("c").await];
    let refuse = r#"sub vcl_backend_response { if (bereq.url == "/app/refused") { return (error); } }
        sub vcl_backend_fetch { set bereq.url = "/app" + bereq.url; }"#;
    let pod = serving(groups([("default", group(&[&a, &b, &c], json!({})))]), refuse).await;
    assert_eq!((pod.site.get("/refused").await.status, a.requests() + b.requests() + c.requests()), (503, 1));
    b.kill().await;
    c.kill().await;
    let posts = async || {
        let replies = join_all([(); 3].map(|()| pod.site.send("POST", "/", &[], ""))).await;
        replies.iter().filter(|reply| reply.status == 200).count()
    };
    assert_eq!(posts().await, 1);
    // Side by side, so that the shared cursor moves between a fetch's tries.
    for answers in join_all([(); 8].map(|()| pod.site.answering())).await {
        assert_eq!(answers, ["a"]);
    }
    assert!(a.script.lock().seen.iter().all(|request| !request.contains("/app/app")));
    // By now the dead ones rest.
    eventually!(posts().await, 3);
    pod.publish(groups([("default", group(&[&a, &b], json!({"retries": 0})))]));
    eventually!(pod.site.pass().await.status, 503);
}

#[tokio::test]
async fn a_retry_keeps_what_the_vcl_has_made_of_the_request_wherever_the_include_stands() {
    let [mut a, b] = [Origin::start("a").await, Origin::start("b").await];
    b.script.lock().delay = Duration::from_secs(15);
    a.kill().await;
    let main = r#"vcl 4.1;
        sub vcl_backend_fetch {
            if (bereq.retries == 0) { set bereq.url = "/slow"; }
            if (bereq.http.hurry) { set bereq.first_byte_timeout = 300ms; }
        }
        sub vcl_backend_error { return (deliver); }
        include "backends.vcl";"#;
    for (header, timeout) in [("hurry", "1h"), ("x-retry-first-byte", "300ms")] {
        let pod = CachePod::start(&[]);
        pod.publish(groups([(
            "default",
            group(&[&a, &b], json!({"policy": "Fallback", "retries": 1, "firstByteTimeout": timeout})),
        )]));
        pod.run(&vcl(&[("main.vcl", main)])).await;
        assert_eq!(pod.site.send("GET", "/", &[(header, "99")], "").await.status, 503);
    }
    assert_eq!(b.script.lock().waiting, 2);
}

#[tokio::test]
async fn a_draining_member_finishes_its_requests_and_gets_new_ones_only_when_it_is_the_last() {
    let [a, b] = [Origin::start("a").await, Origin::start("b").await];
    a.script.lock().delay = Duration::from_secs(5);
    let pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    let draining = Member { ready: false, draining: true, ..a.member.clone() };
    let changes = async {
        eventually!(a.script.lock().waiting, 1);
        for (members, expected) in
            [(vec![draining.clone(), b.member.clone()], "b"), (vec![draining], "a"), (Vec::new(), "503")]
        {
            pod.set_members(members);
            eventually!(pod.site.answering().await, [expected]);
        }
    };
    assert_eq!(tokio::join!(pod.site.get("/slow"), changes).0.body, "a");
}

#[tokio::test]
async fn a_group_has_its_own_host_header_timeout_and_probe() {
    let [a, b, c] = [Origin::start("a").await, Origin::start("b").await, Origin::start("c").await];
    (b.script.lock().delay, c.script.lock().status) = (Duration::from_secs(15), Some(500));
    let probe = json!({"path": "/health?a=%s", "interval": "200ms"});
    let settings = json!({"hostHeader": "api.example", "firstByteTimeout": "300ms", "retries": 0, "probe": probe});
    let late = r#"sub vcl_backend_fetch { if (bereq.url != "/") { set bereq.backend = group_my-api.backend(); } }
        sub vcl_backend_response { set beresp.http.for-bans = bereq.http.host; }"#;
    let pod =
        serving(groups([("default", group(&[&a], json!({}))), ("my-api", group(&[&b, &c], settings))]), late).await;
    let api = |_| ("/api".to_owned(), "a".to_owned());
    eventually!(answers(&pod, 6, api).await, "bbbbbb");
    assert!(c.script.lock().seen.contains(&"GET /health?a=%s ".to_owned()));
    pod.site.send("GET", "/", &[("host", "www.example")], "").await;
    assert_eq!([a.header("host"), b.header("host"), c.header("host")], ["www.example", "api.example", "api.example"]);
    assert_eq!(pod.site.send("GET", "/api", &[("host", "www.example")], "").await.header("for-bans"), "www.example");
    assert_eq!(pod.site.get("/slow").await.status, 503);
    c.script.lock().status = None;
    eventually!(distinct(&answers(&pod, 6, api).await), 2);
}

#[tokio::test]
async fn new_settings_fail_no_request_while_a_slow_probe_starts_over() {
    let a = Origin::start("a").await;
    a.script.lock().delay = Duration::from_millis(400);
    let pod = serving(groups([("default", group(&[&a], json!({})))]), r#"probe default { .url = "/slow"; }"#).await;
    eventually!(pod.site.pass().await.status, 200);
    let load = pod.site.load(Duration::from_millis(5));
    pod.publish(groups([("default", group(&[&a], json!({"hostHeader": "new"})))]));
    eventually!(a.script.lock().waiting > 2, true);
    load.assert_no_failure().await;
}

#[tokio::test]
async fn names_are_resolved_and_a_failed_lookup_keeps_the_last_answer_across_a_restart() {
    let [a, b] = [Origin::start("a").await, Origin::start("b").await];
    let host = |name: &str, origin: &Origin| Host { name: name.into(), port: origin.member.port, weight: 1 };
    let mut named = group(&[], json!({"policy": "Fallback"}));
    // No resolver is asked for a name with an empty label.
    named.policy.as_mut().unwrap().hosts = vec![host("a..invalid", &a), host(&b.member.ip.to_string(), &b)];
    let mut pod = serving(groups([("default", named)]), "").await;
    assert_eq!(pod.site.answering().await, ["b"]);

    pod.stop_agent().await;
    std::fs::write(pod.layout.run_dir.join("answers.json"), json!({"a..invalid": [a.member.ip]}).to_string()).unwrap();
    pod.start_agent();
    let lookup = || pod.resolved.borrow().lookups["default"].clone();
    eventually!(lookup(), |lookup| lookup.members == 2
        && lookup.error.as_ref().is_some_and(|it| it.starts_with("a..invalid: ")));
    eventually!(pod.site.answering().await, ["a"]);
}

#[tokio::test]
async fn tls_checks_the_certificate_on_varnish_9_and_never_becomes_plain_text() {
    let (a, port, mut pod) = (Origin::start("a").await, free_port(), CachePod::start(&[]));
    let openssl = |arguments: String| {
        let mut command = Command::new("openssl");
        command.args(arguments.split(' ')).current_dir(&pod.layout.run_dir).stdout(Stdio::null()).stderr(Stdio::null());
        command.kill_on_drop(true).spawn().unwrap()
    };
    let certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=api.example -keyout key.pem -out cert.pem";
    assert!(openssl(certificate.into()).wait().await.unwrap().success());
    let _server = openssl(format!("s_server -www -key key.pem -cert cert.pem -accept 127.0.0.1:{port}"));
    let secure = Member::new("secure".into(), ([127, 0, 0, 1], port).into());
    let set = |pod: &CachePod, member: &Member, settings: Value| {
        let api = Group { members: vec![member.clone()], ..group(&[], settings) };
        pod.publish(groups([("default", group(&[&a], json!({}))), ("my-api", api)]));
    };
    set(&pod, &a.member, json!({"tls": {"insecureSkipVerify": true}}));
    pod.run(&live_vcl(BY_PATH)).await;
    assert_eq!((pod.site.get("/api").await.status, a.requests(), pod.site.get("/").await.status), (503, 0, 200));
    if pod.report().varnish_version.as_str() < "9" {
        return;
    }

    let expect = async |pod: &CachePod, settings: Value, status: u16| {
        set(pod, &secure, settings);
        eventually!(pod.site.get("/api").await.status, status);
    };
    expect(&pod, json!({"tls": {"insecureSkipVerify": true}}), 200).await;
    expect(&pod, json!({"tls": {"serverName": "api.example"}}), 503).await;
    pod.command.env("SSL_CERT_FILE", pod.layout.run_dir.join("cert.pem"));
    pod.restart_varnishd().await;
    expect(&pod, json!({"tls": {"serverName": "api.example"}}), 200).await;
    expect(&pod, json!({"tls": {"serverName": "other.example"}}), 503).await;
    expect(&pod, json!({"tls": {}, "hostHeader": "api.example:8443"}), 200).await;
}

#[tokio::test]
async fn ten_thousand_members_work() {
    let [a, b] = [Origin::start("a").await, Origin::start("b").await];
    let mut large = group(&[], json!({"policy": "Hash"}));
    large.members = (0..10_000).map(|number| Member { name: format!("m{number}"), ..a.member.clone() }).collect();
    let pod = serving(groups([("default", large.clone())]), "").await;
    assert_eq!(pod.site.answering().await, ["a"]);
    large.members.push(b.member.clone());
    large.policy = None;
    pod.publish(groups([("default", large)]));
    eventually!(answers(&pod, 1000, same).await, |names| names.contains('b'));
}
