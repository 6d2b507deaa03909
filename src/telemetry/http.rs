//! A small HTTP server for probes and scrapes. It reads no request bodies.

use anyhow::Context;
use bytes::Bytes;
use http::{Method, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    convert::Infallible,
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};
use tokio::{net::TcpListener, sync::Semaphore};

const MAX_CONNECTIONS: usize = 256;
/// Also how long an idle connection stays.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 16 << 10;

pub type Reply = (StatusCode, String);

pub fn verdict(result: Result<(), String>) -> Reply {
    result.map_or_else(|why| (StatusCode::SERVICE_UNAVAILABLE, why + "\n"), |()| (StatusCode::OK, "ok\n".into()))
}

pub fn not_found() -> Reply {
    (StatusCode::NOT_FOUND, "not found\n".into())
}

/// Listens on every address, of both families where the machine has IPv6. `setting` names the port in an error.
pub async fn bind(port: u16, setting: &str) -> anyhow::Result<TcpListener> {
    let listener = match TcpListener::bind((IpAddr::V6(Ipv6Addr::UNSPECIFIED), port)).await {
        Err(error) if error.kind() != ErrorKind::AddrInUse => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
        bound => bound,
    };
    listener.with_context(|| format!("{setting}: cannot listen on port {port}"))
}

/// Answers each GET with what `route` makes of its path.
pub async fn serve<F>(listener: TcpListener, route: impl Fn(String) -> F + Clone + Send + Sync + 'static)
where
    F: Future<Output = Reply> + Send + 'static,
{
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely; that passes.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let route = route.clone();
        let service = service_fn(move |request| {
            let reply =
                matches!(*request.method(), Method::GET | Method::HEAD).then(|| route(request.uri().path().to_owned()));
            async move {
                let (status, body) = match reply {
                    Some(reply) => reply.await,
                    None => (StatusCode::METHOD_NOT_ALLOWED, "only GET\n".into()),
                };
                let mut response = Response::new(Full::new(Bytes::from(body)));
                *response.status_mut() = status;
                response
                    .headers_mut()
                    .insert(CONTENT_TYPE, http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
                Ok::<_, Infallible>(response)
            }
        });
        tokio::spawn(async move {
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
            _ = server.serve_connection(TokioIo::new(stream), service).await;
            drop(slot);
        });
    }
}
