//! A small HTTP server for probes and scrapes. It reads no request bodies.

use anyhow::Context;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    collections::VecDeque,
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

const MAX_CONNECTIONS: usize = 64;
/// Then a connection is closed after its reply, and after as long again whether that has been read or not.
const LIFETIME: Duration = Duration::from_secs(30);
/// Also how long an idle connection stays.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 16 << 10;
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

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

pub async fn accept(listener: &TcpListener) -> (TcpStream, std::net::SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            // Out of file descriptors, most likely; that passes.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Answers each GET with what `route` makes of its path.
pub async fn serve<F>(listener: TcpListener, route: impl Fn(String) -> F + Clone + Send + Sync + 'static)
where
    F: Future<Output = Reply> + Send + 'static,
{
    let mut connections = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let (stream, _) = accept(&listener).await;
        connections.retain(|connection| !connection.is_finished());
        // The oldest goes, and not the newest: or idle connections could keep a probe out, and fail the pod.
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front();
        }
        connections.push_back(AbortOnDropHandle::new(tokio::spawn(converse(stream, route.clone()))));
        // Each gets to read its request before more can push it out.
        tokio::task::yield_now().await;
    }
}

async fn converse<F: Future<Output = Reply> + Send + 'static>(stream: TcpStream, route: impl Fn(String) -> F) {
    let service = service_fn(move |request: Request<Incoming>| {
        let reply = match *request.method() {
            _ if !request.body().is_end_stream() => Err((StatusCode::PAYLOAD_TOO_LARGE, "no body is taken\n".into())),
            Method::GET | Method::HEAD => Ok(route(request.uri().path().to_owned())),
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "only GET\n".into())),
        };
        async move {
            let (status, body) = match reply {
                Ok(reply) => reply.await,
                Err(refusal) => refusal,
            };
            Response::builder().status(status).header(CONTENT_TYPE, TEXT).body(Full::new(Bytes::from(body)))
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFETIME, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(LIFETIME, connection).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    async fn server() -> impl AsyncFn(&str) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let body = |path: String| if path == "/large" { "x".repeat(32 << 20) } else { path };
        tokio::spawn(serve(listener, move |path| std::future::ready((StatusCode::OK, body(path)))));
        async move |request| {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            stream
        }
    }

    /// All that comes until the server closes the connection.
    async fn reply(mut stream: TcpStream) -> String {
        let mut bytes = Vec::new();
        _ = stream.read_to_end(&mut bytes).await;
        String::from_utf8(bytes).unwrap()
    }

    #[tokio::test]
    async fn bodies_and_large_headers_are_refused_without_waiting_for_them() {
        let send = server().await;
        for (request, status) in [
            ("GET / HTTP/1.1\r\ncontent-length: 1000000000\r\n\r\n".to_owned(), "413"),
            ("GET / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n".to_owned(), "413"),
            (format!("GET / HTTP/1.1\r\na: {}", "b".repeat(MAX_HEADER_BYTES)), "431"),
            ("DELETE / HTTP/1.0\r\n\r\n".to_owned(), "405"),
        ] {
            assert_eq!(&reply(send(&request).await).await[9..12], status);
        }
    }

    #[tokio::test]
    async fn a_probe_gets_in_past_any_number_of_idle_connections() {
        let (send, mut idle) = (server().await, Vec::new());
        for _ in 0..MAX_CONNECTIONS {
            idle.push(send("GET /idle HTTP/1.0\r\n").await);
        }
        assert!(reply(send("GET /readyz HTTP/1.0\r\n\r\n").await).await.ends_with("/readyz"));
        let mut replies = Vec::new();
        for mut stream in idle {
            _ = stream.write_all(b"\r\n").await;
            replies.push(reply(stream).await.ends_with("/idle"));
        }
        assert!(!replies[0] && replies[1..].iter().all(|answered| *answered));
    }

    #[tokio::test]
    async fn a_client_that_does_not_finish_its_header_or_read_its_reply_is_cut_off() {
        let send = server().await;
        let (silent, mut deaf) = (send("GET / HTTP/1.1\r\n").await, send("GET /large HTTP/1.1\r\n\r\n").await);
        deaf.read_u8().await.unwrap();
        tokio::time::pause();
        tokio::time::sleep(LIFETIME * 3).await;
        tokio::time::resume();
        assert!(!reply(silent).await.contains("200") && reply(deaf).await.len() < 32 << 20);
    }
}
