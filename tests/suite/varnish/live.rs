//! Backends through the vmod.

use super::{
    origin::Origin,
    pod::{CachePod, live_vcl, vcl},
};
use std::{fs, time::Duration};
use varnish_operator::{
    agent::install::find_vmod,
    api::exchange::{Member, Mode},
};

#[tokio::test]
async fn members_change_with_no_compile_and_share_the_requests() {
    let (a, b, c) =
        (Origin::start("a").await, Origin::start("b").await, Origin::start_at("c", "[::1]:0".parse().unwrap()).await);
    let pod = CachePod::serving(&live_vcl(""), &[&a, &b]).await;
    let vcl = pod.active_vcl();
    assert_eq!(pod.site.answering().await, ["a", "b"]);
    assert_eq!((a.requests(), b.requests(), pod.report().mode), (6, 6, Mode::Live));

    pod.set_members(vec![Member { ready: false, ..a.member.clone() }, b.member.clone(), c.member.clone()]);
    eventually!(pod.site.answering().await, ["b", "c"]);
    pod.set_origins(&[]);
    eventually!(pod.site.answering().await, ["503"]);
    eventually!(
        pod.admin().await.probed_health(&vcl).await.unwrap().into_keys().collect::<Vec<_>>(),
        ["group_default"]
    );
    assert_eq!(pod.active_vcl(), vcl);
}

#[tokio::test]
async fn an_ordinary_vcl_needs_only_the_include_wherever_it_stands() {
    let a = Origin::start("a").await;
    let main = r#"vcl 4.0;
        import std;
        sub vcl_recv {
            if (req.url == "/pipe") { return (pipe); }
            if (!std.healthy(req.backend_hint)) { return (synth(599)); }
            return (pass);
        }
        include "backends.vcl";
        sub vcl_backend_fetch { set bereq.backend = default; }"#;
    let pod = CachePod::serving(&vcl(&[("main.vcl", main)]), &[&a]).await;
    assert_eq!([pod.site.get("/").await.body, pod.site.get("/pipe").await.body], ["a", "a"]);
    pod.set_origins(&[]);
    eventually!(pod.site.get("/").await.status, 599);
}

#[tokio::test]
async fn members_take_varnishds_timeouts_and_the_vcls_default_probe() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    a.script.lock().delay = Duration::from_secs(15);
    b.script.lock().status = Some(500);
    let pod = CachePod::start(&["-p", "first_byte_timeout=1"]);
    pod.set_origins(&[&a, &b]);
    pod.run(&live_vcl("probe default { .url = \"/probe\"; .interval = 0.2s; }")).await;
    assert_eq!(pod.site.answering().await, ["a"]);
    assert_eq!(pod.site.get("/slow").await.status, 503);
    b.script.lock().status = None;
    eventually!(pod.site.answering().await, ["a", "b"]);
}

#[tokio::test]
async fn members_change_while_a_compile_blocks_the_admin_cli() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    let [waiting, go] = ["waiting", "go"].map(|name| pod.layout.run_dir.join(name).display().to_string());
    let gated = format!("touch {waiting}; timeout 60 sh -c 'until [ -e {go} ]; do sleep 0.1; done'; %D");
    pod.admin().await.run(&["param.set", "cc_command", &gated]).await.unwrap();
    let next = live_vcl("# edited");
    pod.want(&[&next]);
    eventually!(fs::exists(&waiting).unwrap(), true);

    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    assert_ne!(pod.report().revision, Some(next.id()));
    fs::write(go, "").unwrap();
    pod.runs(&next).await;
    assert_eq!(pod.site.answering().await, ["b"]);
}

#[tokio::test]
async fn a_vcl_that_goes_cold_warm_and_away_takes_its_thread_and_backends_along() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let mut pod = CachePod::serving(&live_vcl("probe default { .initial = 3; }"), &[&a]).await;
    let (child, mut admin) = (pod.child().await, pod.admin().await);
    let followers = || {
        let threads = fs::read_dir(format!("/proc/{child}/task")).unwrap().flatten();
        threads
            .filter(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "members\n"))
            .count()
    };
    admin.run(&["vcl.load", "manual", pod.layout.vcl_dir.join("main.vcl").to_str().unwrap()]).await.unwrap();
    eventually!(followers(), 2);
    admin.run(&["vcl.state", "manual", "cold"]).await.unwrap();
    eventually!(followers(), 1);
    pod.set_origins(&[&b]);
    eventually!(admin.run(&["vcl.state", "manual", "warm"]).await.is_ok(), true);
    eventually!(admin.probed_health("manual").await.unwrap(), |backends| backends.contains_key("b")
        && !backends.contains_key("a"));
    admin.run(&["vcl.discard", "manual"]).await.unwrap();
    eventually!(admin.vcls().await.unwrap().len(), 1);
    pod.stop_agent().await;
    assert_eq!((followers(), pod.child().await, pod.site.answering().await), (1, child.clone(), vec!["b".into()]));
}

#[tokio::test]
async fn a_malformed_members_file_keeps_the_old_members_and_fails_a_new_vcl_cleanly() {
    let a = Origin::start("a").await;
    let mut pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    let child = pod.child().await;
    pod.stop_agent().await;
    fs::write(pod.layout.run_dir.join("members/default.json"), "{\"members\": [\nnonsense").unwrap();
    eventually!(pod.log(), |log| log.contains("keeping the old members") && log.contains("line 2"));
    let refused =
        pod.admin().await.run(&["vcl.load", "next", pod.layout.vcl_dir.join("main.vcl").to_str().unwrap()]).await;
    assert!(refused.unwrap_err().to_string().contains("line 2"));
    assert_eq!((pod.site.answering().await, pod.child().await), (vec!["a".into()], child));
}

#[tokio::test]
async fn with_no_vmod_or_one_that_does_not_load_backends_vcl_is_generated() {
    for damaged in [None, Some("not a library")] {
        let (a, b) = (Origin::start("a").await, Origin::start("b").await);
        let mut pod = CachePod::start(&[]);
        pod.stop_agent().await;
        let vmod = find_vmod(&pod.layout.run_dir, &pod.admin().await.version).unwrap();
        damaged
            .map_or_else(|| fs::remove_dir_all(pod.layout.run_dir.join("vmods")), |content| fs::write(&vmod, content))
            .unwrap();
        pod.start_agent();
        pod.set_origins(&[&a]);
        pod.run(&live_vcl("")).await;
        assert_eq!((pod.report().mode, pod.site.answering().await), (Mode::Generated, vec!["a".into()]));
        pod.set_origins(&[&b]);
        eventually!(pod.site.answering().await, ["b"]);
    }
}
