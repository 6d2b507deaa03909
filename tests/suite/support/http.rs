//! An HTTP client with keep-alive, and a steady load.

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};
use tokio::task::JoinHandle;

/// Status 0 stands for no answer, with the cause as the body.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    /// A backend that is a Varnish has sent the header too.
    pub fn is_hit(&self) -> bool {
        self.headers.get_all("x-varnish").iter().any(|value| value.as_bytes().contains(&b' '))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Clone)]
pub struct Site {
    client: Client<HttpConnector, Full<Bytes>>,
    address: String,
}

impl Site {
    pub fn new(address: impl Display) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self { client: Client::builder(TokioExecutor::new()).build(connector), address: address.to_string() }
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let exchange = async {
            let (head, body) = self.client.request(request.body(body.to_owned().into())?).await?.into_parts();
            let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).trim_end().to_owned();
            anyhow::Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
        };
        let result = tokio::time::timeout(Duration::from_secs(20), exchange).await;
        result
            .unwrap_or_else(|late| Err(late.into()))
            .unwrap_or_else(|error| Reply { body: format!("{error:#}"), ..Reply::default() })
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").await
    }

    /// With a cookie, which takes it past the cache.
    pub async fn pass(&self) -> Reply {
        self.send("GET", "/", &[("cookie", "a=b")], "").await
    }

    /// The distinct bodies of a dozen requests past the cache: the names of the backends that answer.
    pub async fn answering(&self) -> Vec<String> {
        let mut bodies = std::collections::BTreeSet::new();
        for _ in 0..12 {
            let reply = self.pass().await;
            bodies.insert(if reply.status == 200 { reply.body } else { reply.status.to_string() });
        }
        bodies.into_iter().collect()
    }

    /// Requests past the cache, one after another, for at most five minutes.
    pub fn load(&self, pause: Duration) -> Load {
        self.load_for(pause, Duration::from_secs(300))
    }

    pub fn load_for(&self, pause: Duration, longest: Duration) -> Load {
        self.load_with(pause, longest, "keep-alive")
    }

    /// Each request asks the Service anew which pod to go to.
    pub fn load_on_new_connections(&self, pause: Duration) -> Load {
        self.load_with(pause, Duration::from_secs(300), "close")
    }

    pub fn load_with(&self, pause: Duration, longest: Duration, connection: &'static str) -> Load {
        self.repeat(("GET", "", connection), pause, longest)
    }

    pub fn load_of(&self, method: &'static str, body: &'static str, pause: Duration) -> Load {
        self.repeat((method, body, "keep-alive"), pause, Duration::from_secs(300))
    }

    pub fn repeat(
        &self,
        (method, body, connection): (&'static str, &'static str, &'static str),
        pause: Duration,
        longest: Duration,
    ) -> Load {
        let (site, tally, start) = (self.clone(), Arc::new(Tally::default()), Instant::now());
        let shared = tally.clone();
        let task = tokio::spawn(async move {
            let mut failed = Vec::new();
            while !shared.stop.load(Ordering::Relaxed) && start.elapsed() < longest {
                let reply = site.send(method, "/", &[("cookie", "a=b"), ("connection", connection)], body).await;
                failed.extend(Some(reply).filter(|reply| reply.status != 200));
                shared.sent.fetch_add(1, Ordering::Relaxed);
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
            failed
        });
        Load(vec![(tally, task)])
    }
}

#[derive(Default)]
struct Tally {
    stop: AtomicBool,
    sent: AtomicUsize,
}

pub struct Load(Vec<(Arc<Tally>, JoinHandle<Vec<Reply>>)>);

impl Load {
    pub fn join(loads: impl IntoIterator<Item = Self>) -> Self {
        Self(loads.into_iter().flat_map(|load| load.0).collect())
    }

    pub fn sent(&self) -> usize {
        self.0.iter().map(|(tally, _)| tally.sent.load(Ordering::Relaxed)).sum()
    }

    /// Stops it.
    pub async fn failures(mut self) -> Vec<Reply> {
        let mut failed = Vec::new();
        for (tally, task) in &mut self.0 {
            tally.stop.store(true, Ordering::Relaxed);
            failed.extend(task.await.unwrap());
        }
        println!("{} of {} requests failed", failed.len(), self.sent());
        assert!(self.sent() > 0);
        failed
    }

    pub async fn assert_no_failure(self) {
        let failed = self.failures().await;
        assert!(failed.is_empty(), "{} requests failed, the first with {:?}", failed.len(), failed.first());
    }
}
