//! A pod's start and end: warming, certificates, and the drain.

use super::{
    origin::Origin,
    pod::{CachePod, live_vcl},
};
use crate::support::{certificate, free_port, signal};
use k8s_openapi::ByteString;
use serde_json::json;
use std::time::Duration;
use varnish_operator::agent::drain;

#[tokio::test]
async fn a_new_pod_warms_up_before_it_is_ready_within_its_deadline_and_only_once() {
    let (origin, mut pod) = (Origin::start("a").await, CachePod::without_agent(&[]));
    origin.script.lock().delay = Duration::from_secs(3600);
    let urls = ["http://shop.example/a?b", "http://shop.example/slow", "https://shop.example"];
    pod.set_settings(json!({"warming": {"urls": urls, "deadline": "3s"}}));
    pod.set_roster([&pod]);
    pod.set_origins(&[&origin]);
    pod.want(&[&live_vcl("")]);
    pod.start_agent();
    eventually!(origin.script.lock().waiting, 1);
    assert_eq!(pod.readiness(), Err("it is warming its cache".into()));
    pod.ready().await;
    assert!(pod.problems()[0].message.contains("2 of 3 URLs; the deadline"));
    assert!(pod.site.send("GET", "/a?b", &[("host", "shop.example")], "").await.is_hit());
    pod.stop_agent().await;
    pod.start_agent();
    pod.ready().await;
    assert_eq!(pod.problems(), []);
}

#[tokio::test]
async fn a_drain_closes_connections_politely_waits_for_a_slow_reply_and_leaves_varnishd_quick_to_stop() {
    let origin = Origin::start("a").await;
    origin.script.lock().delay = Duration::from_secs(9);
    let mut pod = CachePod::serving(&live_vcl(""), &[&origin]).await;
    pod.ready().await;
    let (site, members_dir) = (pod.site.clone(), pod.layout.members_dir());
    let slow = tokio::spawn(async move { site.get("/slow").await });
    eventually!(origin.script.lock().waiting, 1);
    let hook = tokio::task::spawn_blocking(move || drain::wait(&members_dir));
    eventually!(pod.readiness().err(), Some("it is draining".into()));
    eventually!(pod.site.get("/").await.header("connection").to_owned(), "close");
    hook.await.unwrap();
    assert_eq!((slow.is_finished(), slow.await.unwrap().body), (true, "a".into()));

    let pids = pod.admin().await.run(&["pid"]).await.unwrap();
    signal(pids.split_whitespace().nth(1).unwrap().parse().unwrap(), "TERM");
    eventually!(pod.channels.health.borrow().has_stopped, true);
    eventually!(pod.varnishd.try_wait().unwrap().is_some(), true);
    assert!(pod.log().matches("shutdown waiting").count() < 10, "{}", pod.log());

    // As after a failed liveness probe.
    pod.restart_varnishd().await;
    pod.ready().await;
    assert!(pod.site.get("/").await.header("connection") != "close" && !pod.channels.health.borrow().has_stopped);
}

#[tokio::test]
async fn certificates_load_rotate_and_survive_a_bad_one_on_varnish_9_and_an_older_one_says_that_it_cannot() {
    let (origin, port) = (Origin::start("a").await, free_port());
    let probe = CachePod::start(&[]);
    let has_tls = probe.admin().await.version.has_tls();
    let listener = ["-a", &format!("secure=127.0.0.1:{port},HTTPS"), "-p", "feature=+http2"];
    let mut pod = CachePod::start(if has_tls { &listener } else { &[] });
    let put = |pod: &CachePod, name: &str, [certificate, key]: [String; 2]| {
        let keys =
            [("tls.crt", certificate), ("tls.key", key)].map(|(name, pem)| (name.into(), ByteString(pem.into())));
        pod.channels.secrets.send_modify(|found| _ = found.insert(name.into(), Ok(keys.into())));
    };
    put(&pod, "first", certificate("shop.example", "one"));
    put(&pod, "second", certificate("other.example", "other"));
    pod.set_settings(json!({"certificates": {"secure": ["first", "second"]}}));
    pod.set_origins(&[&origin]);
    pod.run(&live_vcl("")).await;
    if !has_tls {
        assert_eq!(eventually!(pod.problems(), |problems| !problems.is_empty())[0].reason, "TLSNotSupported");
        return pod.ready().await;
    }
    let served = async |host: &str| crate::support::served_certificate(&format!("127.0.0.1:{port}"), host).await;
    for (host, unit) in [("shop.example", "one"), ("other.example", "other")] {
        eventually!(served(host).await, unit);
    }
    let child = pod.child().await;
    put(&pod, "first", certificate("shop.example", "two"));
    eventually!(served("shop.example").await, "two");
    put(&pod, "first", [certificate("shop.example", "three")[0].clone(), certificate("a", "b")[1].clone()]);
    assert_eq!(eventually!(pod.problems(), |problems| !problems.is_empty())[0].reason, "CertificateRejected");
    assert_eq!((served("shop.example").await, pod.child().await), ("two".into(), child));

    put(&pod, "renamed", certificate("shop.example", "four"));
    pod.set_settings(json!({"certificates": {"secure": ["renamed"]}}));
    eventually!([served("shop.example").await, served("other.example").await], ["four", ""]);
    pod.kill_child().await;
    eventually!(served("shop.example").await, "four");
    pod.restart_varnishd().await;
    eventually!(served("shop.example").await, "four");
    assert_eq!(pod.problems(), []);
}
