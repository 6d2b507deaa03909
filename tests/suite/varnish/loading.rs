//! Which VCL runs, after good edits, bad ones and crashes.

use super::{
    origin::Origin,
    pod::{CachePod, live_vcl, vcl},
};
use std::{fs, time::Duration};
use varnish_operator::varnish::admin::Admin;

pub async fn is_cached(pod: &CachePod) -> bool {
    pod.site.get("/cached").await.is_hit()
}

#[tokio::test]
async fn nothing_is_served_until_both_vcl_and_members_are_there() {
    let (pod, source) = (CachePod::start(&[]), live_vcl(""));
    pod.want(&[&source]);
    eventually!(pod.state.borrow().version.number.is_empty(), false);
    assert_eq!((pod.state.borrow().serving, pod.loaded().await, pod.site.get("/").await.status), (false, 0, 0));
    let a = Origin::start("a").await;
    pod.set_origins(&[&a]);
    eventually!(pod.state.borrow().serving, true);
    assert_eq!(pod.site.get("/").await.body, "a");
    assert!(Admin::connect(pod.layout.admin, b"wrong").await.is_err());
}

#[tokio::test]
async fn a_bad_revision_is_explained_and_the_last_good_one_goes_on_with_its_cache() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let good = live_vcl("");
    let pod = CachePod::serving(&good, &[&a]).await;
    let load = pod.site.load(Duration::ZERO);
    is_cached(&pod).await;
    for (bad, reason, explanation) in [
        (live_vcl("sub vcl_recv { set req.url = ; }"), "VCLCompilationError", "main.vcl:3:"),
        (
            vcl(&[("main.vcl.tmpl", "vcl 4.1;{{ range 9 }}\n{{ end }}\n\ttypo")]),
            "VCLCompilationError",
            "main.vcl.tmpl:3",
        ),
        (live_vcl("import nosuchvmod;"), "VCLCompilationError", "nosuchvmod"),
        (live_vcl("sub vcl_init { return (fail); }"), "ReloadError", "Failed initialization"),
        (
            live_vcl("acl a { \"10.1.2.3\"/16; } sub vcl_recv { if (client.ip ~ a) {} }"),
            "VCLCompilationError",
            "-pedantic",
        ),
        (vcl(&[("main.vcl.tmpl", "\n{{ .Nope }}")]), "InvalidVCLConfigMap", "main.vcl.tmpl:2"),
    ] {
        pod.want(&[&bad, &good]);
        let problem = pod.rejects(&bad).await;
        assert!(problem.reason == reason && problem.message.contains(explanation), "{problem:?}");
        let on_disk = fs::read_to_string(pod.layout.vcl_dir.join("main.vcl")).unwrap();
        assert_eq!(on_disk.replace(" include \"./..first.vcl\";", "").as_bytes(), good.files["main.vcl"]);
    }
    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    load.assert_no_failure().await;
    assert!(is_cached(&pod).await);
    pod.want(&[&good]);
    eventually!(pod.report().failure, None);
}

#[tokio::test]
async fn a_new_pod_falls_back_from_a_revision_that_does_not_compile_start_or_survive() {
    let (a, good) = (Origin::start("a").await, live_vcl(""));
    for bad in ["typo", "sub vcl_init { return (fail); }", "import vtc; sub vcl_init { vtc.panic(\"on purpose\"); }"]
        .map(live_vcl)
    {
        let pod = CachePod::start(&[]);
        pod.set_origins(&[&a]);
        pod.want(&[&bad, &good]);
        pod.rejects(&bad).await;
        pod.runs(&good).await;
        eventually!(pod.site.answering().await, ["a"]);
    }
}

#[tokio::test]
async fn a_load_that_failed_for_a_passing_reason_is_retried() {
    let a = Origin::start("a").await;
    let pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    let flag = pod.layout.run_dir.join("flag");
    let next =
        live_vcl(&format!("import std; sub vcl_init {{ if (!std.file_exists({flag:?})) {{ return (fail); }} }}"));
    pod.want(&[&next]);
    pod.rejects(&next).await;
    fs::write(flag, "").unwrap();
    assert_eq!(pod.runs(&next).await.failure, None);
}

#[tokio::test]
async fn vcl_and_members_come_back_after_any_crash_and_the_agents_costs_no_cache() {
    let (a, b, source) = (Origin::start("a").await, Origin::start("b").await, live_vcl(""));
    let mut pod = CachePod::serving(&source, &[&a]).await;
    let vcl = pod.active_vcl();
    is_cached(&pod).await;
    pod.stop_agent().await;
    assert_eq!(pod.site.answering().await, ["a"]);
    pod.set_origins(&[&b]);
    pod.start_agent();
    pod.runs(&source).await;
    eventually!(pod.site.answering().await, ["b"]);
    assert_eq!((is_cached(&pod).await, pod.active_vcl()), (true, vcl));

    let child = pod.child().await;
    pod.kill_child().await;
    eventually!(pod.child().await, |now| !now.is_empty() && *now != child);
    eventually!(pod.site.answering().await, ["b"]);

    pod.restart_varnishd().await;
    pod.runs(&source).await;
    eventually!(pod.site.answering().await, ["b"]);
}

#[tokio::test]
async fn files_load_as_people_save_them_and_only_our_own_are_removed() {
    let a = Origin::start("a").await;
    let pod = CachePod::start(&[]);
    let dir = pod.layout.vcl_dir.display();
    fs::write(pod.layout.vcl_dir.join("mounted"), "").unwrap();
    let main = format!(
        "\u{feff}vcl 4.1;\r\n# café {{{{ not a template }}}}\r\nimport std;\r\ninclude \"{dir}/backends.vcl\";\r\ninclude \"./more.vcl\";\r\n"
    );
    let more = format!("sub vcl_deliver {{ set resp.http.note = std.fileread(\"{dir}/note.txt\"); }}");
    pod.set_origins(&[&a]);
    pod.run(&vcl(&[("main.vcl", &main), ("more.vcl", &more), ("note.txt", "hello")])).await;
    assert_eq!(pod.site.get("/").await.header("note"), "hello");
    pod.run(&vcl(&[("main.vcl", &main), ("more.vcl", &more), ("note.txt", "edited")])).await;
    assert_eq!(pod.site.get("/").await.header("note"), "edited");

    pod.run(&live_vcl("")).await;
    pod.run(&live_vcl("# and the copy for std.fileread goes with the edit after that")).await;
    let mut left: Vec<_> = fs::read_dir(&pod.layout.vcl_dir).unwrap().map(|file| file.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["..first.vcl", "backends.vcl", "main.vcl", "mounted"]);
}
