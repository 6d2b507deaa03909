//! A backend on a loopback address of its own. It answers with its name.

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;
use varnish_operator::api::exchange::Member;

pub struct Origin {
    pub member: Member,
    pub script: Arc<Mutex<Script>>,
    server: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Script {
    /// 200 if absent.
    pub status: Option<u16>,
    pub headers: Vec<(&'static str, &'static str)>,
    /// Only for the path `/slow`.
    pub delay: Duration,
    /// `METHOD PATH BODY` of each request.
    pub seen: Vec<String>,
    pub last_headers: http::HeaderMap,
    /// By path, in place of the name.
    pub bodies: Vec<(&'static str, &'static str)>,
    /// Requests for `/slow` that have begun.
    pub waiting: usize,
}

impl Origin {
    pub async fn start(name: &str) -> Self {
        Self::start_at(name, (Ipv4Addr::new(127, 1, fastrand::u8(..), fastrand::u8(1..255)), 0).into()).await
    }

    pub async fn start_at(name: &str, address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let member = Member::new(name.into(), address);
        let script = Arc::<Mutex<Script>>::default();
        let (name, shared) = (name.to_owned(), script.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (name, script) = (name.clone(), shared.clone());
                let service = service_fn(move |request| answer(name.clone(), script.clone(), request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { member, script, server: AbortOnDropHandle::new(server) }
    }

    /// Closes the port and every connection.
    pub async fn kill(&mut self) {
        self.server.abort();
        _ = (&mut self.server).await;
    }

    /// Of the last request.
    pub fn header(&self, name: &str) -> String {
        self.script.lock().last_headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
    }

    pub fn requests(&self) -> usize {
        self.script.lock().seen.len()
    }
}

async fn answer(
    name: String,
    script: Arc<Mutex<Script>>,
    request: http::Request<Incoming>,
) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
    if head.uri == "/slow" {
        script.lock().waiting += 1;
        let delay = script.lock().delay;
        tokio::time::sleep(delay).await;
    }
    let mut script = script.lock();
    script.seen.push(format!("{} {} {body}", head.method, head.uri));
    let name = script.bodies.iter().find(|(path, _)| head.uri == *path).map_or(name, |(_, body)| (*body).to_owned());
    script.last_headers = head.headers;
    let response = Response::builder().status(script.status.unwrap_or(200));
    Ok(script
        .headers
        .iter()
        .fold(response, |response, (name, value)| response.header(*name, *value))
        .body(name.into())?)
}
