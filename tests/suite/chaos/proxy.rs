//! Stands between one replica and the API server, and does harm on request. Into the `User-Agent`, and so into the
//! audit log, it writes who has sent each request and when.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tower::BoxError;

pub const RETRY_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// No request gets through.
    CutOff,
    /// Writes, the Lease's too, arrive when the mode ends, whether their sender still waits or not.
    HoldWrites,
    /// Only the Lease is out of reach.
    HideLease,
    /// Some requests are answered with this status, and do not arrive.
    Fail(u16),
    /// Every write but the Lease's is answered with 429.
    Throttle,
    /// Some writes arrive, and their connection is closed in place of a reply.
    LoseReplies,
    /// Watches begin at a version that the API server has forgotten, and lists are slow.
    Expire,
}

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    upstream: Client,
    mode: watch::Sender<Mode>,
    state: Mutex<State>,
    /// Requests on their way to the API server.
    forwarding: TaskTracker,
}

#[derive(Default)]
struct State {
    sender: String,
    random: fastrand::Rng,
    strips_preconditions: bool,
    watches: Watches,
    throttled: Vec<Instant>,
}

/// The watches that have begun since the last harm to watches.
#[derive(Clone, Default)]
pub struct Watches {
    silent: CancellationToken,
    broken: CancellationToken,
    open: TaskTracker,
}

impl Watches {
    pub fn close(&self) {
        self.broken.cancel();
    }

    /// Returns when the replica has given up on them all.
    pub async fn abandoned(&self) {
        assert!(!self.open.is_empty());
        self.open.close();
        self.open.wait().await;
    }
}

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

impl Proxy {
    pub async fn start(upstream: Client, seed: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Mutex::new(State { random: fastrand::Rng::with_seed(seed), ..State::default() });
        let shared =
            Arc::new(Shared { upstream, mode: watch::Sender::default(), state, forwarding: TaskTracker::new() });
        let (address, served) = (listener.local_addr().unwrap(), shared.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                let shared = served.clone();
                let service = service_fn(move |request| shared.clone().answer(request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, shared, _server: AbortOnDropHandle::new(server) }
    }

    /// Names the process behind this proxy.
    pub fn set_sender(&self, sender: String) {
        self.shared.state.lock().sender = sender;
    }

    pub fn set_mode(&self, mode: Mode) {
        self.shared.mode.send_replace(mode);
    }

    /// Returns once what was held has arrived.
    pub async fn heal(&self) {
        self.set_mode(Mode::Pass);
        eventually!(self.shared.forwarding.len(), 0);
    }

    /// The open watches deliver nothing more, and stay open. New ones work.
    pub fn silence_watches(&self) -> Watches {
        let watches = std::mem::take(&mut self.shared.state.lock().watches);
        watches.silent.cancel();
        watches
    }

    /// When it has answered with 429 under [`Mode::Throttle`].
    pub fn take_throttled(&self) -> Vec<Instant> {
        std::mem::take(&mut self.shared.state.lock().throttled)
    }

    /// Takes the fencing out, to show that the suite would notice.
    pub fn strip_preconditions(&self) {
        self.shared.state.lock().strips_preconditions = true;
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, BoxError> {
        let (mut head, body) = request.into_parts();
        let stamp = format!("{} {}", self.state.lock().sender, Timestamp::now());
        head.headers.insert(header::USER_AGENT, stamp.try_into()?);
        let mut body = body.collect().await?.to_bytes();
        if head.method == Method::PATCH && self.state.lock().strips_preconditions {
            body = without_precondition(serde_json::from_slice(&body)?).to_string().into();
        }
        for name in [header::HOST, header::CONTENT_LENGTH] {
            head.headers.remove(name);
        }

        let (uri, is_write, mode) = (head.uri.to_string(), head.method != Method::GET, *self.mode.borrow());
        let (is_watch, is_lease, unlucky) =
            (uri.contains("watch=true"), uri.contains("/leases"), self.state.lock().random.bool());
        match mode {
            Mode::CutOff | Mode::HideLease if is_lease || mode == Mode::CutOff => {
                self.mode_ends(mode).await;
                return Err("cut off".into());
            }
            Mode::Fail(code) if unlucky && (is_write || code != 409) => return Ok(refusal(code, 1)),
            Mode::Throttle if is_write && !is_lease => {
                self.state.lock().throttled.push(Instant::now());
                return Ok(refusal(429, RETRY_AFTER.as_secs()));
            }
            // If its cache of pods was the first to start, a young API server has forgotten no version of them.
            Mode::Expire if is_watch && head.uri.path().ends_with("/pods") => return Ok(refusal(410, 0)),
            // Of two values for a parameter, the API server takes the first.
            Mode::Expire if is_watch => head.uri = uri.replacen('?', "?resourceVersion=1&", 1).parse()?,
            Mode::Expire if uri.contains("continue=") => tokio::time::sleep(Duration::from_millis(700)).await,
            _ => {}
        }

        let (shared, watches) = (self.clone(), self.state.lock().watches.clone());
        let forward = self.forwarding.spawn(async move {
            if is_write && mode == Mode::HoldWrites {
                shared.mode_ends(mode).await;
            }
            shared.upstream.send(Request::from_parts(head, body.into())).await
        });
        let response = forward.await??;
        if is_write && mode == Mode::LoseReplies && unlucky {
            return Err("the reply is lost".into());
        }
        Ok(response
            .map(|body| if is_watch { harmable(body, watches) } else { body.map_err(Into::into).boxed_unsync() }))
    }

    async fn mode_ends(&self, mode: Mode) {
        _ = self.mode.subscribe().wait_for(|now| *now != mode).await;
    }
}

fn harmable(body: kube::client::Body, Watches { silent, broken, open }: Watches) -> UnsyncBoxBody<Bytes, BoxError> {
    let frames = BodyStream::new(body).err_into::<BoxError>().take_until(silent.clone().cancelled_owned());
    let open = open.token();
    let end = stream::once(async move {
        let _open = open;
        silent.is_cancelled().then_some(broken.cancelled())?.await;
        Some(Err("the watch is cut".into()))
    });
    StreamBody::new(frames.chain(end.filter_map(std::future::ready))).boxed_unsync()
}

fn refusal(code: u16, retry_after: u64) -> Reply {
    let details = json!({"retryAfterSeconds": retry_after});
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "code": code, "details": details});
    let body = Full::from(status.to_string()).map_err(Into::into).boxed_unsync();
    Response::builder().status(code).header(header::RETRY_AFTER, retry_after).body(body).unwrap()
}

fn without_precondition(mut patch: Value) -> Value {
    match &mut patch {
        Value::Array(steps) => steps.retain(|step| step["path"] != "/metadata/resourceVersion"),
        object => _ = object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion")),
    }
    patch
}
