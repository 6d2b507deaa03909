//! Several cache pods as one cache.

use super::{
    origin::Origin,
    pod::{CachePod, group, groups, live_vcl, vcl},
};
use crate::support::signal;
use futures::future::join_all;
use serde_json::json;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use varnish_operator::{
    api::exchange::{Backends, Member},
    vcl::Source,
};

struct Shards {
    pods: Vec<CachePod>,
    web: Origin,
    api: Origin,
}

impl Shards {
    async fn start(count: usize, source: &Source) -> Self {
        let pods = (0..count).map(|_| CachePod::start(&[])).collect();
        let shards = Self { pods, web: Origin::start("web").await, api: Origin::start("api").await };
        // As at the very start: no peer is ready yet.
        shards.pods.iter().for_each(|pod| shards.tell(pod, []));
        join_all(shards.pods.iter().map(|pod| pod.run(source))).await;
        join_all(shards.pods.iter().map(|pod| shards.introduce(pod, &shards.pods))).await;
        shards
    }

    fn tell(&self, pod: &CachePod, peers: impl IntoIterator<Item = Member>) {
        let groups = groups([("default", group(&[&self.web], json!({}))), ("api", group(&[&self.api], json!({})))]);
        pod.publish(Backends { sharding: true, peers: peers.into_iter().collect(), ..groups });
    }

    async fn introduce(&self, pod: &CachePod, peers: &[CachePod]) {
        self.tell(pod, peers.iter().map(|peer| peer.member.clone()));
        eventually!(healthy_peers(pod).await, peers.len());
    }

    /// Asks every pod for each URL, and returns how many fetches that took.
    async fn fetches_for(&self, pods: &[CachePod], urls: std::ops::Range<usize>) -> usize {
        let before = self.web.requests();
        for url in urls {
            for reply in join_all(pods.iter().map(async |pod| get(pod, &format!("/{url}")).await)).await {
                assert_eq!((reply.status, &*reply.body), (200, "web"));
            }
        }
        self.web.requests() - before
    }
}

async fn healthy_peers(pod: &CachePod) -> usize {
    let health = pod.admin().await.probed_health(&pod.active_vcl()).await.unwrap();
    health.iter().filter(|(name, healthy)| name.starts_with("peer_") && **healthy).count()
}

async fn get(pod: &CachePod, path: &str) -> crate::support::http::Reply {
    pod.site.send("GET", path, &[("host", "site")], "").await
}

/// The whole reply, to a client with this address.
async fn get_from(client: [u8; 4], pod: &CachePod, path: &str) -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((client, 0).into()).unwrap();
    let (mut stream, mut reply) = (socket.connect(pod.member.address()).await.unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nhost: site\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

#[tokio::test]
async fn each_object_is_fetched_once_and_one_more_pod_takes_only_its_share() {
    let shards = Shards::start(4, &Source::builtin("main.vcl")).await;
    let (three, all) = (&shards.pods[..3], &shards.pods);
    join_all(three.iter().map(|pod| shards.introduce(pod, three))).await;
    assert_eq!(shards.fetches_for(three, 0..1000).await, 1000);
    join_all(all.iter().map(|pod| shards.introduce(pod, all))).await;
    assert!((200..300).contains(&shards.fetches_for(&all[3..], 0..1000).await));
}

#[tokio::test]
async fn a_peer_that_hangs_or_is_gone_is_bypassed() {
    let mut shards = Shards::start(3, &live_vcl("")).await;
    let frozen = shards.pods[2].child().await.parse().unwrap();
    signal(frozen, "STOP");
    for pod in &shards.pods[..2] {
        eventually!(healthy_peers(pod).await, 2);
    }
    assert_eq!(shards.fetches_for(&shards.pods[..2], 0..60).await, 60);
    shards.pods.truncate(1);
    assert_eq!(shards.fetches_for(&shards.pods, 60..120).await, 60);
}

#[tokio::test]
async fn pods_that_take_each_other_for_the_owner_make_one_hop_and_do_not_wait_for_each_other() {
    let name_owner = "sub vcl_backend_fetch { set bereq.http.owner = server.ip + \":\" + std.port(server.ip); }";
    let shards = Shards::start(2, &live_vcl(&format!("import std; {name_owner}"))).await;
    let (one, two) = (&shards.pods[0], &shards.pods[1]);
    tokio::join!(shards.introduce(one, &shards.pods[1..]), shards.introduce(two, &shards.pods[..1]));
    get(one, "/").await;
    assert_eq!((shards.web.requests(), shards.web.header("owner")), (1, two.member.address().to_string()));
    assert!((200..=400).contains(&shards.fetches_for(&shards.pods, 0..200).await));
}

#[tokio::test]
async fn a_new_copy_from_one_peer_is_not_passed_on_to_another() {
    let shards = Shards::start(3, &live_vcl("")).await;
    let [first, second, owner] = &shards.pods[..] else { unreachable!() };
    tokio::join!(shards.introduce(first, &shards.pods[1..2]), shards.introduce(second, &shards.pods[2..]));
    shards.introduce(owner, &shards.pods[2..]).await;
    assert_eq!((get(second, "/").await.header("x-shard-copied"), shards.web.requests()), ("", 1));
    assert_eq!((get(first, "/").await.status, shards.web.requests()), (200, 2));
}

#[tokio::test]
async fn a_users_vcl_runs_once_per_side_with_the_clients_address_and_esi() {
    let main = r#"# The include comes last.
        vcl 4.0;
        sub vcl_recv {
            if (req.url ~ "^/fragment" && req.esi_level == 0) { return (synth(403)); }
            set req.url = regsub(req.url, "\?.*", "");
            set req.http.trail = req.http.trail + "recv ";
            if (req.url ~ "^/api/") {
                set req.url = regsub(req.url, "^/api", "");
                set req.backend_hint = group_api.backend();
            }
            return (hash);
        }
        sub vcl_backend_fetch { set bereq.http.client = client.ip; return (fetch); }
        sub vcl_backend_response {
            set beresp.http.trail = beresp.http.trail + "response,";
            set beresp.do_esi = bereq.url == "/page";
            set beresp.do_gzip = true;
            set beresp.ttl = 77m;
            return (deliver);
        }
        sub vcl_deliver { set resp.http.trail = resp.http.trail + "deliver"; set resp.http.ttl = obj.ttl; return (deliver); }
        include "backends.vcl";"#;
    for syntax in ["4.0", "4.1"] {
        let shards = Shards::start(3, &vcl(&[("main.vcl", &main.replace("4.0", syntax))])).await;
        let page = r#"<p><esi:include src="/fragment-1"/> <esi:include src="/fragment-2"/></p>"#;
        shards.web.script.lock().bodies = vec![("/page", page), ("/fragment-1", "one"), ("/fragment-2", "two")];
        for (number, pod) in shards.pods.iter().enumerate() {
            let reply = get(pod, &format!("/page?visitor={number}")).await;
            assert_eq!([&reply.body, reply.header("trail")], ["<p>one two</p>", "response,deliver"]);
            assert!((4600.0..4621.0).contains(&reply.header("ttl").parse::<f64>().unwrap()), "{reply:?}");
            assert!(reply.headers.keys().all(|name| !name.as_str().starts_with("x-shard")));
            assert_eq!(get(pod, "/fragment-1").await.status, 403);
        }
        assert_eq!(shards.web.requests(), 3);

        for number in 2..30 {
            assert!(get_from([127, 9, 9, number], &shards.pods[0], &format!("/api/{number}")).await.ends_with("api"));
            let client = format!("127.9.9.{number}");
            assert_eq!(
                ["client", "x-forwarded-for", "trail"].map(|name| shards.api.header(name)),
                [&client, &client, "recv"]
            );
            assert!(shards.api.script.lock().last_headers.keys().all(|name| !name.as_str().starts_with("x-shard")));
            get(&shards.pods[1], &format!("/api/{number}")).await;
        }
        assert_eq!(shards.api.requests(), 28);
    }
}

#[tokio::test]
async fn no_client_poses_as_a_peer_or_gets_what_was_meant_for_another() {
    let by_level = "sub vcl_recv { set req.http.n = req.restarts; if (req.restarts == 0 && req.http.again) { return (restart); } } \
                    sub vcl_hash { hash_data(req.restarts); } sub vcl_backend_response { set beresp.http.n = bereq.http.n; }";
    let shards = Shards::start(2, &live_vcl(by_level)).await;
    for token in ["", "wrong", &"0".repeat(64)] {
        let posing = [("x-shard-token", token), ("x-shard-client", "192.0.2.1"), ("x-shard-group", "api")];
        assert_eq!(shards.pods[0].site.send("GET", "/", &posing, "").await.status, 403);
    }
    assert_eq!(shards.web.requests() + shards.api.requests(), 0);

    // This vcl_hash gives the owner another result.
    assert_eq!(shards.fetches_for(&shards.pods, 0..20).await, 20);
    for url in 0..20 {
        let headers = [("host", "site"), ("again", "1"), ("x-shard-group", "api")];
        let reply = shards.pods[0].site.send("GET", &format!("/{url}"), &headers, "").await;
        assert_eq!([&reply.body, reply.header("n")], ["web", "1"]);
    }
    shards.web.script.lock().headers = vec![("cache-control", "private")];
    assert_eq!(shards.fetches_for(&shards.pods, 20..40).await + shards.fetches_for(&shards.pods, 20..40).await, 80);
}

#[tokio::test]
async fn a_variant_by_a_header_of_the_backend_side_reaches_no_other_client() {
    let device = "sub vcl_backend_fetch { set bereq.http.device = bereq.http.agent; } \
                  sub vcl_backend_response { set beresp.http.device = bereq.http.device; }";
    let shards = Shards::start(2, &live_vcl(device)).await;
    shards.web.script.lock().headers = vec![("vary", "device")];
    for (url, agent) in (0..20).flat_map(|url| [(url, "phone"), (url, "desk")]) {
        let reply = shards.pods[0].site.send("GET", &format!("/{url}"), &[("agent", agent)], "").await;
        assert_eq!(reply.header("device"), agent);
    }
    shards.web.script.lock().headers = vec![("vary", "accept-language")];
    assert_eq!(shards.fetches_for(&shards.pods, 20..40).await + shards.fetches_for(&shards.pods, 20..40).await, 20);
}

#[tokio::test]
async fn a_slow_fetch_leaves_both_copies_the_same_time_to_live() {
    let rules = "sub vcl_recv { set req.ttl = 1h; } sub vcl_deliver { set resp.http.ttl = obj.ttl; }";
    let shards = Shards::start(2, &live_vcl(rules)).await;
    shards.introduce(&shards.pods[0], &shards.pods[1..]).await;
    shards.web.script.lock().delay = Duration::from_secs(3);
    get(&shards.pods[0], "/slow").await;
    let ttls =
        join_all(shards.pods.iter().map(async |pod| get(pod, "/slow").await.header("ttl").parse::<f64>().unwrap()))
            .await;
    assert!((ttls[0] - ttls[1]).abs() < 1.5, "{ttls:?}");
    shards.introduce(&shards.pods[0], &shards.pods).await;
    assert_eq!(shards.fetches_for(&shards.pods, 0..20).await, 20);
}

#[tokio::test]
async fn what_has_expired_is_fetched_once_more_and_is_served_stale_only_when_the_backend_fails() {
    let shards = Shards::start(2, &Source::builtin("main.vcl")).await;
    let version = |tag| {
        shards.web.script.lock().headers = vec![("cache-control", "max-age=2, stale-while-revalidate=0"), ("v", tag)]
    };
    let versions = async || {
        tokio::time::sleep(Duration::from_millis(2100)).await;
        let mut seen = String::new();
        for (url, pod) in (0..8).flat_map(|url| shards.pods.iter().map(move |pod| (url, pod))) {
            seen += get(pod, &format!("/{url}")).await.header("v");
        }
        seen
    };
    version("1");
    shards.fetches_for(&shards.pods, 0..8).await;
    version("2");
    assert_eq!((versions().await, shards.web.requests()), ("2".repeat(16), 16));
    version("3");
    shards.web.script.lock().status = Some(500);
    assert_eq!(versions().await, "2".repeat(16));
}

#[tokio::test]
async fn sharding_is_turned_off_and_on_under_load() {
    let shards = Shards::start(2, &live_vcl("sub vcl_recv { set req.url = \"/\" + req.xid; return (hash); }")).await;
    let load = shards.pods[0].site.load(Duration::from_millis(2));
    for sharding in [false, true] {
        for pod in &shards.pods {
            let (before, peers) = (pod.active_vcl(), shards.pods.iter().map(|pod| pod.member.clone()));
            if sharding {
                shards.tell(pod, peers)
            } else {
                pod.set_origins(&[&shards.web])
            }
            eventually!(pod.active_vcl(), |now| *now != before);
        }
    }
    load.assert_no_failure().await;
}
