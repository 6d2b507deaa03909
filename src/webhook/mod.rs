//! The admission webhook. It only helps: the API server goes on without it, and the reconcilers do not count on it.
//! Every replica serves it, with the certificate that the leader keeps in a Secret.

mod certificate;
mod review;

pub use certificate::{Certificates, objects};

use crate::{telemetry::http, watch::Cache};
use ::http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};

/// An object and its earlier version, each as large as the API server takes.
const MAX_REVIEW: usize = 7 << 20;
/// The chart gives the API server as long.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 64;
/// Each may hold a whole review, and render a template for a second.
static REVIEWS: Semaphore = Semaphore::const_new(2);

pub async fn serve(listener: TcpListener, certificates: Arc<Certificates>, cache: Arc<Cache>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let (stream, _) = http::accept(&listener).await;
        if let (Ok(permit), Some(acceptor)) = (room.clone().try_acquire_owned(), certificates.acceptor()) {
            let conversation = converse(stream, acceptor, cache.clone());
            tokio::spawn(async move { drop((conversation.await, permit)) });
        }
    }
}

async fn converse(stream: TcpStream, acceptor: tokio_rustls::TlsAcceptor, cache: Arc<Cache>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(TIMEOUT, acceptor.accept(stream)).await??;
    let service = service_fn(|request| {
        let reply = timeout(TIMEOUT, answer(request, cache.clone()));
        async {
            let (status, body) = match reply.await {
                Ok(Ok(review)) => (StatusCode::OK, review.to_string()),
                Ok(Err(error)) => (StatusCode::BAD_REQUEST, json!({"message": error.to_string()}).to_string()),
                Err(_) => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
            };
            Response::builder()
                .status(status)
                .header(CONTENT_TYPE, "application/json")
                .body(Full::new(Bytes::from(body)))
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(30));
    Ok(server.serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(request: Request<Incoming>, cache: Arc<Cache>) -> anyhow::Result<Value> {
    let turn = REVIEWS.acquire().await?;
    let body =
        Limited::new(request.into_body(), MAX_REVIEW).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    let decide = move || {
        let request = serde_json::from_slice::<Value>(&body)?.get_mut("request").map(Value::take).unwrap_or_default();
        let review::Verdict { errors, warnings } = review::decide(&cache, &request);
        let status =
            (!errors.is_empty()).then(|| json!({"code": 422, "reason": "Invalid", "message": errors.join("; ")}));
        // Each becomes a header.
        let warnings: Vec<_> =
            warnings.iter().map(|it| crate::api::shorten(&it.replace(char::is_control, " "), 256)).collect();
        let response =
            json!({"uid": request["uid"], "allowed": errors.is_empty(), "status": status, "warnings": warnings});
        drop(turn);
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    tokio::task::spawn_blocking(decide).await?
}
