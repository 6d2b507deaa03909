//! Backends through the user's Go templates.

use super::{
    origin::Origin,
    pod::{CachePod, vcl},
};
use std::time::Duration;
use varnish_operator::{
    api::{Pod, PodLabels, exchange::Mode, group::Port},
    backends::select,
    vcl::Source,
};

fn templated(in_backend: &str) -> Source {
    let backends = include_str!("../../data/backends.vcl.tmpl").replace("# more", in_backend);
    vcl(&[("main.vcl", include_str!("../../data/main.vcl")), ("backends.vcl.tmpl", &backends)])
}

#[tokio::test]
async fn a_removed_backend_gets_no_request_even_if_no_compile_follows() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let pod = CachePod::serving(&templated(""), &[&a, &b]).await;
    assert_eq!((pod.site.answering().await, pod.report().mode), (vec!["a".into(), "b".into()], Mode::Template));
    let vcl = pod.active_vcl();
    pod.admin().await.run(&["param.set", "cc_command", "exit 1"]).await.unwrap();
    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    pod.set_origins(&[&a, &b]);
    eventually!(pod.site.answering().await, ["a", "b"]);
    assert_eq!(pod.active_vcl(), vcl);
}

#[tokio::test]
async fn a_burst_of_changes_costs_few_compiles_and_old_vcls_are_discarded() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    let pod = CachePod::serving(&templated(""), &[&a]).await;
    let [command, default] = pod.admin().await.parameter("cc_command").await.unwrap();
    assert!(command.contains("-O0") && command != default);
    let compiles = pod.layout.run_dir.join("compiles");
    pod.admin()
        .await
        .run(&["param.set", "cc_command", &format!("printf x >>{}; sleep 1; %D", compiles.display())])
        .await
        .unwrap();
    for change in 0..100 {
        pod.set_members(vec![
            a.member.clone(),
            varnish_operator::api::exchange::Member { name: format!("m{change}"), ..a.member.clone() },
        ]);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    assert!(std::fs::read(compiles).unwrap().len() <= 5);
    eventually!(pod.loaded().await, 1);
}

#[tokio::test]
async fn a_reload_waits_for_slow_probes() {
    let (a, b) = (Origin::start("a").await, Origin::start("b").await);
    for origin in [&a, &b] {
        origin.script.lock().delay = Duration::from_millis(400);
    }
    let pod = CachePod::serving(&templated(".probe = { .url = \"/slow\"; }"), &[&a]).await;
    let load = pod.site.load(Duration::ZERO);
    pod.set_origins(&[&a, &b]);
    eventually!(pod.site.answering().await, ["a", "b"]);
    load.assert_no_failure().await;
}

#[tokio::test]
async fn a_template_keeps_getting_fresh_backends_behind_a_typo() {
    let (a, b, good, bad) = (Origin::start("a").await, Origin::start("b").await, templated(""), templated("typo"));
    let pod = CachePod::serving(&good, &[&a]).await;
    pod.want(&[&bad, &good]);
    pod.rejects(&bad).await;
    pod.set_origins(&[&b]);
    eventually!(pod.site.answering().await, ["b"]);
    assert!(pod.report().failure.is_some());
}

#[tokio::test]
async fn every_pod_name_compiles() {
    let a = Origin::start("a").await;
    let long = "x".repeat(253);
    let names = [
        "web-0",
        "web-0",
        "web.0",
        "0web",
        "backend",
        "req",
        "now",
        "std",
        "directors",
        "vcl.x",
        "server",
        "pass",
        &long,
    ];
    let pod = |(at, name): (usize, &&str)| Pod {
        weight: 1,
        key: varnish_operator::api::Key::new(&format!("n{at}"), name),
        labels: PodLabels::default(),
        ip: Some(a.member.ip),
        node: "".into(),
        named_ports: Box::new([]),
        created: 0,
        ready: true,
        leaving: false,
        cache: None,
    };
    let members =
        select("default", &names.iter().enumerate().map(pod).collect::<Vec<_>>(), &Port::Number(a.member.port)).members;
    assert_eq!(members.len(), names.len());
    let pod = CachePod::start(&[]);
    pod.set_members(members);
    pod.run(&templated("")).await;
    assert_eq!(pod.site.answering().await, ["a"]);
}

#[tokio::test]
async fn a_read_only_compiler_setting_and_a_file_that_cannot_be_written_stop_no_pod() {
    let (a, good, pod) = (Origin::start("a").await, templated(""), CachePod::start(&["-r", "cc_command"]));
    pod.set_origins(&[&a]);
    pod.run(&good).await;
    std::fs::create_dir(pod.layout.vcl_dir.join("taken")).unwrap();
    let mut bad = good.clone();
    bad.files.insert("taken".into(), Vec::new());
    pod.want(&[&bad, &good]);
    assert!(pod.rejects(&bad).await.message.contains("cannot write"));
    assert_eq!(pod.site.answering().await, ["a"]);
    assert!(pod.state.borrow().serving);
}
