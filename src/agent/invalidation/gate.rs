//! The port for callers: who may invalidate, and what they are told.

use super::{
    Node, RESULTS,
    deliver::{Accepted, Delivery},
    head::Head,
};
use crate::telemetry::http::accept;
use bytes::Bytes;
use http::{
    HeaderName, Request, Response, StatusCode,
    header::{ALLOW, AUTHORIZATION, CONNECTION, CONTENT_TYPE, RETRY_AFTER},
    request::Parts,
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use std::{net::IpAddr, sync::Arc, time::Duration};
use subtle::ConstantTimeEq;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

pub const MAX_WAITING: usize = 128;
/// From known addresses, and from others: those cannot keep the backends out.
const MAX_CONNECTIONS: [usize; 2] = [192, 64];
/// varnishd's own default.
const MAX_HEAD: usize = 32 << 10;
/// Also how long an idle connection stays.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-invalidation-token");

/// The status, a word for it, and the rest of the body.
type Verdict = (StatusCode, &'static str, Value);

pub async fn serve(listener: TcpListener, node: Arc<Node>, queue: mpsc::Sender<Accepted>) {
    let ([known, others], mut connections) =
        (MAX_CONNECTIONS.map(|most| Arc::new(Semaphore::new(most))), JoinSet::new());
    loop {
        let (stream, caller) = accept(&listener).await;
        let caller = caller.ip().to_canonical();
        while connections.try_join_next().is_some() {}
        let Ok(permit) = if node.knows(caller) { &known } else { &others }.clone().try_acquire_owned() else {
            RESULTS.with_label_values(&["busy"]).inc();
            let reply =
                b"HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
            _ = stream.into_std().and_then(|mut stream| std::io::Write::write(&mut stream, reply));
            continue;
        };
        let conversation = converse(stream, caller, node.clone(), queue.clone());
        connections.spawn(async move { drop((conversation.await, permit)) });
    }
}

async fn converse(
    stream: TcpStream,
    caller: IpAddr,
    node: Arc<Node>,
    queue: mpsc::Sender<Accepted>,
) -> hyper::Result<()> {
    _ = stream.set_nodelay(true);
    let (node, queue) = (&node, &queue);
    let service = service_fn(move |request: Request<Incoming>| async move {
        let (request, content) = request.into_parts();
        // If it stayed unread, the connection would be reset, and our reply lost.
        let mut content = Limited::new(content, MAX_HEAD);
        _ = timeout(Duration::from_secs(1), async { while let Some(Ok(_)) = content.frame().await {} }).await;
        let (status, result, mut body) = node.take(request, caller, queue).await;
        RESULTS.with_label_values(&[result]).inc();
        body["result"] = json!(result);
        let mut response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
        response = match result {
            "busy" | "failed" => response.header(RETRY_AFTER, "1"),
            "unsupported" => response.header(ALLOW, "PURGE, BAN"),
            _ => response,
        };
        if result == "denied" || node.inputs.health.borrow().is_draining {
            response = response.header(CONNECTION, "close");
        }
        response.body(Full::new(Bytes::from(body.to_string() + "\n")))
    });
    let mut server = http1::Builder::new();
    // A caller that has sent its request and left still wants it done.
    server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEAD).half_close(true);
    server.serve_connection(TokioIo::new(stream), service).await
}

impl Node {
    /// By its address alone.
    fn knows(&self, caller: IpAddr) -> bool {
        let (backends, settings) = (self.inputs.backends.borrow(), self.inputs.settings.borrow());
        let mut networks =
            settings.iter().flat_map(|settings| &settings.networks).filter_map(|it| it.parse::<ipnet::IpNet>().ok());
        // What a DNS name or a list of addresses gives is no pod of the user's.
        let groups = backends.iter().flat_map(|backends| backends.groups.values());
        let mut pods =
            groups.filter(|it| it.policy.as_ref().is_none_or(|it| it.hosts.is_empty())).flat_map(|it| &it.members);
        pods.any(|member| member.ip == caller)
            || backends.iter().any(|backends| backends.callers.contains(&caller))
            || networks.any(|network| network.contains(&caller))
    }

    /// The header that has it.
    fn token_in(&self, request: &Parts) -> Option<HeaderName> {
        let holds = |name: &HeaderName| {
            let given = request.headers.get(name)?.as_bytes();
            // Read each time: the Secret may have been rotated.
            let token = std::fs::read(&self.layout.token_file).ok().filter(|token| !token.trim_ascii().is_empty())?;
            Some(bool::from(given.strip_prefix(b"Bearer ").unwrap_or(given).ct_eq(token.trim_ascii())))
        };
        [TOKEN_HEADER, AUTHORIZATION].into_iter().find(|name| holds(name) == Some(true))
    }

    async fn take(&self, request: Parts, caller: IpAddr, queue: &mpsc::Sender<Accepted>) -> Verdict {
        let no = |status, result, message: &str| (status, result, json!({"message": message}));
        let settings = self.inputs.settings.borrow().clone();
        let is_informed = self.inputs.roster.borrow().is_some() && self.inputs.backends.borrow().is_some();
        let Some(settings) = settings.filter(|_| is_informed) else {
            return no(
                StatusCode::SERVICE_UNAVAILABLE,
                "failed",
                "this pod has just started, and does not know the others yet",
            );
        };
        let (token, method) = (self.token_in(&request), request.method.as_str());
        if token.is_none() && !self.knows(caller) {
            let message =
                format!("{caller} is no backend pod and not in spec.invalidation.allowFrom, and has no valid token");
            return no(StatusCode::FORBIDDEN, "denied", &message);
        }
        if !matches!(method, "PURGE" | "BAN") && settings.methods.iter().all(|listed| listed != method) {
            return no(
                StatusCode::METHOD_NOT_ALLOWED,
                "unsupported",
                "use PURGE, BAN, or one of spec.invalidation.methods",
            );
        }
        let (done, delivery) = oneshot::channel();
        let accepted = Accepted { head: Head::of(&request, token.as_ref()), done };
        drop(request);
        // Room comes with each batch, unless a pod is slow.
        if queue.send_timeout(accepted, Duration::from_secs(1)).await.is_err() {
            return no(StatusCode::TOO_MANY_REQUESTS, "busy", "too many invalidations are waiting; send it again");
        }
        match timeout(LONGEST_WAIT, delivery).await {
            Ok(Ok(Ok(delivery))) => judge(&delivery),
            Ok(Ok(Err(why))) => no(StatusCode::SERVICE_UNAVAILABLE, "failed", &format!("send it again: {why}")),
            _ => no(StatusCode::SERVICE_UNAVAILABLE, "failed", "it is still waiting for its turn; send it again"),
        }
    }
}

fn judge(delivery: &Delivery) -> Verdict {
    let statuses = || delivery.values().flatten().map(|answer| answer.status);
    let is_success = |status: &u16| (200..300).contains(status);
    // Many VCLs answer 404 where the object was not cached.
    let refusal =
        statuses().find(|status| !is_success(status) && (*status != 404 || !statuses().any(|it| is_success(&it))));
    let pod = |(name, answer): (&String, &Result<_, String>)| {
        (name.clone(), answer.as_ref().map_or_else(|why| json!({"error": why}), |it| json!(it)))
    };
    let body = json!({"pods": delivery.iter().map(pod).collect::<serde_json::Map<_, _>>()});
    match refusal.filter(|status| *status != 404 || delivery.values().all(Result::is_ok)) {
        Some(status) => (
            StatusCode::from_u16(status).ok().filter(|_| status >= 400).unwrap_or(StatusCode::BAD_GATEWAY),
            "refused",
            body,
        ),
        None if delivery.values().any(Result::is_err) => (StatusCode::SERVICE_UNAVAILABLE, "partial", body),
        None => (StatusCode::OK, "done", body),
    }
}
