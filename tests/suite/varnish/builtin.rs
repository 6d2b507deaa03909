//! The VCL of a cluster that brings none.

use super::{origin::Origin, pod::CachePod};
use varnish_operator::vcl::Source;

async fn builtin(origins: &[&Origin]) -> CachePod {
    CachePod::serving(&Source::builtin("main.vcl"), origins).await
}

#[tokio::test]
async fn it_caches_what_is_public_and_nothing_else() {
    let a = Origin::start("a").await;
    let pod = builtin(&[&a]).await;
    let twice = async |path: &str, headers: &[(&str, &str)]| {
        let first = pod.site.send("GET", path, headers, "").await;
        [first, pod.site.send("GET", path, headers, "").await].map(|reply| reply.header("x-varnish-cache").to_owned())
    };
    assert_eq!(twice("/", &[]).await, ["MISS", "HIT"]);
    assert_eq!(twice("/", &[("authorization", "Basic YTpi")]).await, ["MISS", "MISS"]);
    assert_eq!(twice("/", &[("cookie", "a=b")]).await, ["MISS", "MISS"]);
    for (path, header) in [("/login", ("set-cookie", "a=b")), ("/private", ("cache-control", "private"))] {
        a.script.lock().headers = vec![header];
        assert_eq!(twice(path, &[]).await, ["MISS", "MISS"]);
    }
    pod.site.send("POST", "/", &[], "order=1").await;
    assert_eq!(a.script.lock().seen.last().unwrap(), "POST / order=1");
}

#[tokio::test]
async fn heartbeat_always_answers_and_liveness_needs_a_backend() {
    let pod = builtin(&[]).await;
    assert_eq!([pod.site.get("/heartbeat").await.status, pod.site.get("/liveness").await.status], [200, 503]);
    let a = Origin::start("a").await;
    pod.set_origins(&[&a]);
    eventually!(pod.site.get("/liveness").await.status, 200);
    assert_eq!(a.requests(), 0);
}

#[tokio::test]
async fn an_expired_object_is_served_only_when_its_backend_fails() {
    let mut a = Origin::start("a").await;
    let version = |a: &Origin, tag| {
        a.script.lock().headers = vec![("cache-control", "max-age=1, stale-while-revalidate=0"), ("x-version", tag)]
    };
    let pod = builtin(&[&a]).await;
    let expire = || tokio::time::sleep(std::time::Duration::from_millis(1200));
    version(&a, "1");
    pod.site.get("/").await;
    version(&a, "2");
    expire().await;
    let forged = pod.site.send("GET", "/", &[("x-varnish-stale", "needed")], "").await;
    assert_eq!([forged.header("x-version"), forged.header("x-varnish-grace")], ["2", ""]);

    version(&a, "3");
    a.script.lock().status = Some(500);
    expire().await;
    let stale = async || {
        Some(pod.site.get("/").await).map(|reply| (reply.status, reply.header("x-version").to_owned())).unwrap()
    };
    assert_eq!([stale().await, stale().await], [(200, "2".into()), (200, "2".into())]);
    assert_eq!(pod.site.get("/never-cached").await.status, 500);
    a.kill().await;
    assert_eq!(stale().await, (200, "2".into()));
    pod.set_origins(&[]);
    eventually!(pod.site.get("/liveness").await.status, 503);
    assert_eq!(stale().await, (200, "2".into()));
}

#[tokio::test]
async fn clients_of_an_expired_object_do_not_wait_in_line_for_a_hung_backend() {
    let a = Origin::start("a").await;
    a.script.lock().headers = vec![("cache-control", "max-age=1, stale-while-revalidate=0")];
    let pod = builtin(&[&a]).await;
    pod.site.get("/slow").await;
    a.script.lock().status = Some(504);
    a.script.lock().delay = std::time::Duration::from_secs(2);
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    // One after another, the last of these would outlast its client's patience.
    let replies = futures::future::join_all([(); 15].map(|()| pod.site.get("/slow"))).await;
    assert!(replies.iter().all(|reply| reply.status == 200), "{replies:?}");
}
