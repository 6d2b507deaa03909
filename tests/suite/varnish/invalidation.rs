//! Purges and bans among several pods.

use super::{
    origin::Origin,
    pod::{CachePod, group, groups, live_vcl, vcl},
};
use crate::support::{
    free_port,
    http::{Reply, Site},
    signal,
};
use futures::future::join_all;
use serde_json::{Value, json};
use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use varnish_operator::{api::exchange::Backends, vcl::Source};

const HOST: (&str, &str) = ("host", "shop.example");

struct Pods {
    all: Vec<CachePod>,
    origin: Origin,
}

impl CachePod {
    fn gate(&self) -> Site {
        Site::new(format!("127.0.0.1:{}", self.layout.callers_port))
    }

    async fn purge(&self, path: &str) -> Reply {
        self.gate().send("PURGE", path, &[HOST], "").await
    }

    async fn has(&self, path: &str) -> bool {
        self.site.send("GET", path, &[HOST], "").await.is_hit()
    }
}

fn result(reply: &Reply) -> (u16, String) {
    (
        reply.status,
        serde_json::from_str::<Value>(&reply.body).unwrap_or_default()["result"].as_str().unwrap_or(&reply.body).into(),
    )
}

impl Pods {
    async fn start(count: usize, source: &Source, sharding: bool) -> Self {
        let (mut all, origin): (Vec<_>, _) =
            ((0..count).map(|_| CachePod::without_agent(&[])).collect(), Origin::start("a").await);
        let peers: Vec<_> = all.iter().map(|pod| pod.member.clone()).collect();
        all.iter().for_each(|pod| pod.set_roster(&all));
        for pod in &mut all {
            pod.set_settings(json!({"networks": ["127.0.0.1/32"], "methods": ["URIBAN"]}));
            pod.publish(Backends {
                peers: peers.clone(),
                sharding,
                ..groups([("default", group(&[&origin], json!({})))])
            });
            pod.want(&[source]);
            pod.start_agent();
        }
        let pods = Self { all, origin };
        pods.all_answer().await;
        pods
    }

    async fn builtin(count: usize) -> Self {
        Self::start(count, &Source::builtin("main.vcl"), false).await
    }

    async fn all_answer(&self) {
        for pod in &self.all {
            pod.ready().await;
            eventually!(result(&pod.purge("/first").await).1, |result| result != "partial" && result != "failed");
        }
    }

    /// Whether each pod had it, which it then has.
    async fn have(&self, path: &str) -> Vec<bool> {
        join_all(self.all.iter().map(|pod| pod.has(path))).await
    }

    /// Between the last pod and the others.
    fn cut(&self) {
        let last = &self.all[self.all.len() - 1].member.name;
        for pod in &self.all {
            pod.channels.roster.send_modify(|roster| {
                let across =
                    roster.iter_mut().flatten().filter(|(name, _)| (*name == last) != (pod.member.name == *last));
                across.for_each(|(_, presence)| presence.address.set_port(free_port()));
            });
        }
    }
}

#[tokio::test]
async fn the_built_in_vcl_takes_what_each_cms_sends_on_every_pod_and_nothing_else_goes() {
    let pods = Pods::builtin(3).await;
    let tagged = vec![
        ("x-magento-tags", "cat_p_7,store"),
        ("cache-tags", "/books/1,node:7 a.b"),
        ("purge-cache-tags", "node:7"),
        ("x-cache-tags", "t7"),
        ("xkey", "k7"),
        ("xkey", "k8"),
        ("typo3-pid", "7"),
    ];
    pods.have("/other").await;
    pods.origin.script.lock().headers = tagged;
    let gate = pods.all[0].gate();
    for (method, path, header, hits) in [
        ("PURGE", "/page", ("x", ""), true),
        ("PURGE", "/", ("x-magento-tags-pattern", "((^|,)cat_p_7(,|$))"), true),
        ("PURGE", "/", ("x-magento-tags-pattern", "x && obj.status == 200 \" \\ a"), false),
        ("PURGE", "/pa.*", ("x-purge-method", "regex"), true),
        ("PURGE", "/", ("xkey", "k1 k8"), true),
        ("BAN", "/", ("apiplatform-ban-regex", "(^|\\,)\\/books\\/1($|\\,)"), true),
        ("BAN", "/", ("cache-tags", "node:1|node:7"), true),
        ("BAN", "/", ("cache-tags", "node a.* ("), false),
        ("BAN", "/", ("purge-cache-tags", "node:7 config:x"), true),
        ("BAN", "/", ("x-cache-tags", "(t7|t9)(,.+)?$"), true),
        ("BAN", "/", ("varnish-ban-typo3-pid", "7"), true),
        ("BAN", "/", ("x-url", "^/p"), true),
        ("BAN", "/", ("x-host", "elsewhere"), false),
    ] {
        pods.have("/page").await;
        let reply = gate.send(method, path, &[HOST, header], "").await;
        assert_eq!(
            (reply.status, reply.body.matches("\"status\":200").count()),
            (200, 3),
            "{header:?}: {}",
            reply.body
        );
        assert_eq!(
            (pods.have("/page").await, pods.have("/other").await),
            (vec![!hits; 3], vec![true; 3]),
            "{header:?}"
        );
    }
    let bans = pods.all[1].admin().await.run(&["ban.list"]).await.unwrap();
    assert!(bans.contains("obj.http.") && !bans.contains("req."), "{bans}");

    let fetches = pods.origin.requests();
    assert_eq!(gate.send("PURGE", "/page", &[HOST, ("soft-purge", "1")], "").await.status, 200);
    assert_eq!(pods.have("/page").await, [true; 3]);
    eventually!(pods.origin.requests(), fetches + 3);

    for header in [("x", ""), ("x-url", "(")] {
        assert_eq!(result(&gate.send("BAN", "/", &[header], "").await), (400, "refused".into()));
    }
    let direct = pods.all[0].site.send("PURGE", "/other", &[HOST], "").await;
    assert!(direct.status == 405 && direct.body.contains("NAME-invalidate") && pods.all[0].has("/other").await);
}

#[tokio::test]
async fn it_is_closed_to_strangers_passes_requests_on_unchanged_and_is_no_proxy() {
    let origin = Origin::start("secret content").await;
    let main = format!(
        r#"vcl 4.0; backend a {{ .host = "{}"; .port = "{}"; }} acl own {{ "localhost"; }}
        sub vcl_recv {{
            if (req.method == "PURGE" && client.ip ~ own && req.url != "/mine") {{
                return (synth(200, req.url + "|" + req.http.host + "|" + req.http.a + "|" + req.http.authorization + req.http.content-length));
            }}
            if (req.method == "PURGE") {{ return (synth(403, "Not that")); }}
            if (req.method == "BAN") {{ return (hash); }}
        }}"#,
        origin.member.ip, origin.member.port
    );
    let pods = Pods::start(2, &vcl(&[("main.vcl", &main)]), false).await;
    let (pod, gate) = (&pods.all[0], pods.all[0].gate());

    let reply = gate.send("PURGE", "/a%20b?c=|", &[HOST, ("a", "100%41"), ("authorization", "Basic x")], "body").await;
    assert_eq!(reply.body.matches("\"/a%20b?c=||shop.example|100%41|Basic x\"").count(), 2, "{}", reply.body);
    assert!(
        pod.purge("/mine").await.body.contains("Not that")
            && result(&pod.purge("/mine").await) == (403, "refused".into())
    );
    for (method, status) in [("URIBAN", 501), ("GET", 405), ("POST", 405), ("OTHER", 405)] {
        assert_eq!((gate.send(method, "/", &[], "").await.status, origin.requests()), (status, 0), "{method}");
    }
    let unhandled = gate.send("BAN", "/", &[], "").await;
    assert!(unhandled.status == 501 && !unhandled.body.contains("secret"));
    assert!(
        gate.send("PURGE", "/", &[("a", &"x".repeat(20_000))], "").await.status >= 400
            && pod.purge("/").await.status == 200
    );

    pod.set_settings(json!({}));
    for token in ["", "token"] {
        std::fs::write(&pod.layout.token_file, token).unwrap();
        for wrong in ["", "Bearer ", "Bearer tok"] {
            assert_eq!(result(&gate.send("PURGE", "/", &[("authorization", wrong)], "").await), (403, "denied".into()));
        }
    }
    for header in [("authorization", "Bearer token"), ("x-invalidation-token", "token")] {
        let reply = gate.send("PURGE", "/", &[header], "").await;
        assert!(reply.status == 200 && !reply.body.contains("token"), "{reply:?}");
    }
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((pods.origin.member.ip, 0).into()).unwrap();
    let mut from_backend = socket.connect(([127, 0, 0, 1], pod.layout.callers_port).into()).await.unwrap();
    let mut reply = String::new();
    from_backend.write_all(b"PURGE / HTTP/1.0\r\n\r\n").await.unwrap();
    from_backend.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains(" 200 OK"), "{reply}");

    // A pod with another secret is no peer.
    std::fs::write(&pods.all[1].layout.secret_file, "other").unwrap();
    pods.cut();
    gate.send("PURGE", "/", &[("x-invalidation-token", "token")], "").await;
    pod.set_roster(&pods.all);
    let reply = gate.send("PURGE", "/", &[("x-invalidation-token", "token")], "").await;
    assert!(result(&reply) == (503, "partial".into()) && reply.body.contains("another secret"), "{reply:?}");
}

#[tokio::test]
async fn a_pod_catches_up_after_a_cut_or_a_restart_from_any_peer_and_flushes_only_past_the_log() {
    let mut pods = Pods::builtin(3).await;
    for path in ["/a", "/b", "/c", "/kept"] {
        pods.have(path).await;
    }
    pods.cut();
    assert_eq!(result(&pods.all[0].purge("/a").await), (503, "partial".into()));
    assert!(pods.all[2].has("/a").await && !pods.all[1].has("/a").await);
    // The pod that has accepted it dies.
    drop(pods.all.remove(0));
    pods.all.iter().for_each(|pod| pod.set_roster(&pods.all));
    eventually!(pods.all[1].has("/a").await, false);

    pods.all[1].stop_agent().await;
    assert_eq!(pods.all[0].purge("/b").await.status, 503);
    pods.all[1].start_agent();
    pods.all[1].ready().await;
    assert_eq!(
        (pods.all[1].has("/b").await, pods.have("/kept").await, pods.all[1].problems()),
        (false, vec![true; 2], vec![])
    );

    pods.cut();
    pods.all[0].purge("/c").await;
    for _ in 0..40 {
        pods.all[0].purge(&format!("/{}", "x".repeat(4000))).await;
    }
    pods.all.iter().for_each(|pod| pod.set_roster(&pods.all));
    assert_eq!(eventually!(pods.all[1].problems(), |problems| !problems.is_empty())[0].reason, "CacheFlushed");
    assert_eq!((pods.all[1].has("/c").await, pods.have("/kept").await), (false, vec![true, false]));
}

#[tokio::test]
async fn a_new_pod_is_reached_before_the_others_have_read_its_report_and_an_older_agent_is_named() {
    let mut pods = Pods::builtin(1).await;
    let mut new = CachePod::without_agent(&[]);
    new.set_settings(json!({}));
    new.set_roster([&pods.all[0], &new]);
    new.set_origins(&[&pods.origin]);
    new.want(&[&Source::builtin("main.vcl")]);
    new.start_agent();
    new.ready().await;
    pods.all.push(new);
    pods.have("/a").await;
    assert_eq!(
        (pods.all[0].purge("/a").await.status, pods.have("/a").await, pods.all[1].problems()),
        (200, vec![false; 2], vec![])
    );

    let older = varnish_operator::api::exchange::Member::new("older".into(), ([127, 0, 0, 1], 1).into());
    pods.all[0].publish(Backends { peers: vec![older], ..groups([("default", group(&[], json!({})))]) });
    eventually!(pods.all[0].purge("/a").await, |reply| reply.status == 503 && reply.body.contains("too old"));
}

#[tokio::test]
async fn a_flood_with_a_frozen_peer_is_pushed_back_and_what_was_accepted_arrives() {
    let pods = Pods::builtin(2).await;
    pods.have("/0").await;
    let child = pods.all[1].child().await.parse().unwrap();
    signal(child, "STOP");
    let first = pods.all[0].purge("/0").await;
    let replies =
        join_all((0..250).map(async |number| pods.all[0].purge(&format!("/{number}/{}", "x".repeat(50))).await)).await;
    signal(child, "CONT");
    assert_eq!(result(&first), (503, "partial".into()));
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert!(count(200) == 0 && count(503) > 0 && count(429) + count(0) > 0, "{:?}", [count(503), count(429), count(0)]);
    pods.all_answer().await;
    assert_eq!((pods.have("/0").await, pods.all[1].problems()), (vec![false; 2], vec![]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_sharding_no_pod_refills_from_an_owner_that_is_not_yet_purged() {
    let source = live_vcl("sub vcl_recv { if (req.method == \"PURGE\") { return (purge); } }");
    let (pods, is_done) = (Pods::start(3, &source, true).await, AtomicBool::new(false));
    let bodies =
        async || join_all(pods.all.iter().map(async |pod| pod.site.send("GET", "/page", &[HOST], "").await.body)).await;
    // Until the ring is whole.
    for number in 0.. {
        let before = pods.origin.requests();
        pods.have(&format!("/{number}")).await;
        if pods.origin.requests() == before + 1 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert!(number < 1000);
    }
    let readers = join_all((0..3).map(async |_| {
        while !is_done.load(Ordering::Relaxed) {
            bodies().await;
        }
    }));
    let purger = async {
        for (round, body) in ["x", "y"].into_iter().cycle().take(300).enumerate() {
            pods.origin.script.lock().bodies = vec![("/page", body)];
            assert_eq!(pods.all[round % 3].purge("/page").await.status, 200);
            assert_eq!(bodies().await, [body; 3], "in round {round}");
        }
        is_done.store(true, Ordering::Relaxed);
    };
    tokio::join!(readers, purger);
}
