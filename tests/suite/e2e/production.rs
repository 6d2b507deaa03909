//! The examples, and what a cache pod needs in production: purges, drains, memory, listeners and logs.

use crate::support::{
    certificate,
    http::{Load, Site},
    items,
    kube::{Kube, own_vcl},
    merged, metric,
    pods::{BUSYBOX, fast_backend, is_ready},
    served_certificate, setting, text,
};
use futures::{StreamExt, future::join_all};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const HOST: (&str, &str) = ("host", "www.example.com");

impl Kube {
    /// Returns its three pods, once they serve.
    async fn apply_example(&self, file: &str, cluster: &str) -> Vec<Site> {
        self.start_backend("web", json!({"spec": {"containers": [fast_backend()]}})).await;
        self.kubectl(&["apply", "-f", &format!("deploy/examples/{file}")]).await;
        join_all((0..3).map(async |ordinal| self.pod_site(&format!("{cluster}-varnish-{ordinal}"), 6081).await)).await
    }

    fn host(&self, service: &str) -> String {
        format!("{service}.{}.svc.cluster.local", self.namespace)
    }

    /// The status of a request from inside a pod.
    async fn send_from(&self, pod: &str, service: &str, head: &str) -> String {
        let script = format!(
            "exec 3<>/dev/tcp/{service}/80 && printf '{head}\\r\\nconnection: close\\r\\n\\r\\n' >&3 && head -c 12 <&3"
        );
        self.try_kubectl(&["exec", pod, "--", "bash", "-c", &script]).await.unwrap_or_default().replace("HTTP/1.1 ", "")
    }

    async fn access_log(&self, pod: &str) -> Vec<Value> {
        let log = self.kubectl(&["logs", pod, "-c", "varnish-controller"]).await;
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["status"].is_number())
            .collect()
    }
}

/// Of the backend's reply, as each pod has it.
async fn serials(sites: &[Site], path: &str) -> Vec<String> {
    let mut serials = Vec::new();
    for site in sites {
        serials.push(site.send("GET", path, &[HOST], "").await.header("serial").to_owned());
    }
    serials
}

#[tokio::test]
async fn the_cms_example_bans_by_tag_on_every_pod_and_rolls_under_keep_alive_load_with_no_failure() {
    let kube = Kube::shared().await;
    let sites = kube.apply_example("cms.yaml", "cms-cache").await;
    let are_hits = async || {
        join_all(sites.iter().map(async |site| site.send("GET", "/", &[HOST, ("cookie", "ad=1")], "").await.is_hit()))
            .await
    };
    assert_eq!(are_hits().await, [true; 3]);
    let gate = Site::new(kube.host("cms-cache-invalidate"));
    eventually!(gate.send("BAN", "/", &[("cache-tags", "site")], "").await.status, 403);
    eventually!(kube.send_from("web", "cms-cache-invalidate", "BAN / HTTP/1.1\\r\\ncache-tags: other").await, "200");
    assert_eq!(are_hits().await, [true; 3]);
    assert_eq!(kube.send_from("web", "cms-cache-invalidate", "BAN / HTTP/1.1\\r\\ncache-tags: a site").await, "200");
    assert_eq!(are_hits().await, [false; 3]);
    assert_eq!(kube.send_from("web", "cms-cache", "BAN / HTTP/1.1\\r\\nhost: a\\r\\ncache-tags: site").await, "405");

    let service = Site::new(kube.host("cms-cache"));
    let load = Load::join(
        [("GET", ""), ("GET", ""), ("POST", "a=b")].map(|(method, body)| service.load_of(method, body, Duration::ZERO)),
    );
    for round in 0.. {
        let (mark, before) = (round.to_string(), load.sent());
        kube.patch("VarnishCluster", "cms-cache", json!({"spec": {"podAnnotations": {"round": mark}}})).await;
        for ordinal in (0..3).rev() {
            let is_new = |pod: &Value| is_ready(pod) && pod["metadata"]["annotations"]["round"] == mark;
            eventually!(kube.get("Pod", &format!("cms-cache-varnish-{ordinal}")).await, |pod| is_new(pod));
        }
        assert!(load.sent() > before);
        if load.sent() >= 100_000 {
            break;
        }
    }
    load.assert_no_failure().await;
    kube.delete("Namespace", &kube.namespace).await;
}

#[tokio::test]
async fn the_api_example_fetches_once_purges_everywhere_and_logs_across_a_restart_of_the_child() {
    let kube = Kube::shared().await;
    let sites = kube.apply_example("sharded-api.yaml", "api-cache").await;
    let is_one = |serials: &[String]| serials.iter().all(|serial| *serial == serials[0]);
    let fresh =
        async || join_all((0..9).map(async |_| serials(&sites, &format!("/{}", fastrand::u64(..))).await)).await;
    eventually!(fresh().await, |all| all.iter().all(|serials| is_one(serials)));
    let before = serials(&sites, "/items?a=1&b=2").await;
    assert_eq!(serials(&sites, "/items?b=2&a=1").await, before);

    kube.start_backend(
        "importer",
        json!({"metadata": {"labels": {"app": "importer"}}, "spec": {"containers": [fast_backend()]}}),
    )
    .await;
    eventually!(
        kube.send_from("importer", "api-cache-invalidate", "PURGE /items?b=2&a=1 HTTP/1.1\\r\\nhost: www.example.com")
            .await,
        "200"
    );
    let after = serials(&sites, "/items?a=1&b=2").await;
    assert!(is_one(&after) && after != before);
    let token = kube
        .kubectl(&["get", "secret", "api-cache-invalidate", "-o", "go-template={{.data.token | base64decode}}"])
        .await;
    let gate = kube.pod_site("api-cache-varnish-1", 6083).await;
    eventually!(gate.send("PURGE", "/", &[("x-invalidation-token", &token)], "").await.status, 200);

    let (pod, odd) = ("api-cache-varnish-0", "a \"b\" \\");
    for path in ["/before", "/after"] {
        let logged = async || {
            sites[0].send("PURGE", path, &[("user-agent", odd)], "").await;
            kube.access_log(pod).await
        };
        let lines = eventually!(logged().await, |lines| lines.iter().any(|line| line["path"] == path));
        assert!(lines.iter().all(|line| line["status"] == 405 && line["userAgent"] == odd), "{lines:?}");
        let admin = "varnishadm -T 127.0.0.1:6082 -S /etc/varnish-secret/secret";
        kube.in_varnish(pod, &format!("kill -9 $({admin} pid | sed -n 's/^Worker: *//p')")).await.unwrap();
    }
    kube.patch("VarnishCluster", "api-cache", json!({"spec": {"accessLog": {"filter": "NoSuchTag"}}})).await;
    let warnings = async || kube.get("VarnishCluster", "api-cache").await["status"]["warnings"].to_string();
    eventually!(warnings().await, |warnings| warnings.contains("AccessLogFailed") && warnings.contains("NoSuchTag"));
    kube.delete("Namespace", &kube.namespace).await;
}

#[tokio::test]
async fn a_memory_limit_is_mostly_cache_and_holds_when_full_and_a_slow_download_outlives_its_pod() {
    const LIMIT: f64 = (384 << 20) as f64;
    let kube = Kube::shared().await;
    let main = "vcl 4.1; include \"backends.vcl\"; \
                sub vcl_backend_response { if (bereq.url ~ \"short\") { set beresp.ttl = 9s; set beresp.grace = 0s; } }";
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    let spec = json!({"varnish": {"resources": {"limits": {"memory": "384Mi"}}}, "vcl": {"rollout": {"guard": {"enabled": false}}}});
    kube.create_cluster(merged(own_vcl(), spec)).await;
    let script = "cd /tmp && echo a >index.html && head -c 1048576 /dev/zero >big && head -c 6291456 /dev/zero >bigger && exec httpd -f -p 8080";
    let container = json!({"name": "web", "image": BUSYBOX, "command": ["sh", "-c", script], "ports": [{"name": "http", "containerPort": 8080}]});
    kube.start_backend("a", json!({"spec": {"containers": [container]}})).await;
    let (site, metrics) = (kube.serving().await, kube.pod_site("cache-varnish-0", 9131).await);
    let paths = (0..500).map(|number| format!("/big?{}{number}", if number < 450 { "long" } else { "short" }));
    let get = async |path: String| assert_eq!(site.get(&path).await.status, 200, "{path}");
    futures::stream::iter(paths).for_each_concurrent(2, get).await;
    let counters = metrics.get("/metrics").await.body;
    kube.patch(
        "ConfigMap",
        "vcl",
        json!({"data": {"main.vcl": format!("{main} sub vcl_deliver {{ set resp.http.new = \"yes\"; }}")}}),
    )
    .await;
    eventually!(site.get("/").await.header("new").to_owned(), "yes");
    let share = |storage: &str| metric(&counters, &format!("varnish_sma_g_bytes{{type=\"{storage}\"}}")) / LIMIT;
    println!("of the limit, the cache has {:.2} and Transient {:.2}", share("s0"), share("transient"));
    assert!(share("s0") > 0.5 && (0.03..0.07).contains(&share("transient")) && site.get("/big?long449").await.is_hit());
    assert_eq!(kube.get("Pod", "cache-varnish-0").await["status"]["containerStatuses"][0]["restartCount"], 0);

    let mut download = TcpStream::connect((kube.host("cache"), 80)).await.unwrap();
    download.write_all(b"GET /bigger HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
    let mut piece = vec![0; 128 << 10];
    download.read_exact(&mut piece).await.unwrap();
    kube.delete("VarnishCluster", "cache").await;
    for _ in 1..48 {
        tokio::time::sleep(Duration::from_millis(300)).await;
        download.read_exact(&mut piece).await.unwrap();
    }
    eventually!(kube.pod_uids().await.len(), 0);
}

#[tokio::test]
async fn listeners_are_in_the_service_and_tls_rotates_or_is_said_to_be_impossible() {
    let kube = Kube::shared().await;
    let secret = |unit| {
        let [certificate, key] = certificate("shop.example", unit);
        json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": certificate, "tls.key": key}})
    };
    kube.create("Secret", "shop", secret("one")).await;
    let main =
        "vcl 4.1; include \"backends.vcl\"; sub vcl_deliver { set resp.http.seen = client.ip + \" \" + local.socket; }";
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl": main}})).await;
    let listeners = json!([
        {"name": "proxy", "port": 81, "protocol": "PROXY"},
        {"name": "h2", "port": 82, "protocol": "HTTP2"},
        {"name": "secure", "port": 443, "protocol": "HTTPS", "secretNames": ["shop"]},
    ]);
    let sidecar =
        json!({"name": "mine", "image": BUSYBOX, "command": ["sh", "-c", "trap exit TERM; sleep 999 & wait"]});
    kube.create_cluster(merged(
        own_vcl(),
        json!({"listeners": listeners, "podTemplate": {"spec": {"containers": [sidecar]}}}),
    ))
    .await;
    kube.start_backend("a", json!({})).await;
    kube.serving().await;
    assert_eq!(items(&kube.get("Pod", "cache-varnish-0").await["status"]["containerStatuses"]).len(), 2);

    let (mut stream, mut reply) = (TcpStream::connect((kube.host("cache"), 81)).await.unwrap(), String::new());
    stream.write_all(b"PROXY TCP4 192.0.2.7 192.0.2.1 1 80\r\nGET / HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("seen: 192.0.2.7 proxy"), "{reply}");
    let mut curl = tokio::process::Command::new("curl");
    curl.args(["-si", "--http2-prior-knowledge", &format!("http://{}:82/", kube.host("cache"))]);
    assert!(curl.output().await.unwrap().stdout.starts_with(b"HTTP/2 200"));

    if setting("VARNISH_IMAGE").contains(":9") {
        kube.expect("ListenersReady", "Listening").await;
        let address = kube.host("cache") + ":443";
        assert_eq!(served_certificate(&address, "shop.example").await, "one");
        kube.patch("Secret", "shop", secret("two")).await;
        eventually!(served_certificate(&address, "shop.example").await, "two");
    } else {
        assert!(kube.expect("ListenersReady", "TLSNotSupported").await.contains("takes 9.0"));
    }
    assert_eq!(text(&kube.settled().await["conditions"][0]["status"]), "True");
    kube.delete("VarnishCluster", "cache").await;
}
