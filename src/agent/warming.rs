//! Fills a new pod's cache before it turns Ready.

use super::{CurrentSettings, Health, Layout, State};
use crate::api::{feed::Span, status::Problem};
use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio::{net::TcpStream, sync::watch};

const AT_ONCE: usize = 4;
const USUAL_DEADLINE: Duration = Duration::from_secs(60);

pub async fn warm(
    layout: &Layout,
    mut settings: watch::Receiver<CurrentSettings>,
    mut state: watch::Receiver<State>,
    health: &watch::Sender<Health>,
) {
    // A restart of the agent must not take the pod out of service.
    let marker = layout.run_dir.join("warm");
    if !marker.exists() {
        let warming = settings
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|it| it.as_ref()?.warming.clone())
            .unwrap_or_default();
        _ = state.wait_for(|state| state.serving).await.map(drop);
        // Or it could miss an invalidation of what it fetches.
        _ = health.subscribe().wait_for(|health| health.has_joined).await.map(drop);
        let fetches = warming.urls.clone().into_iter().map(|url| async move { fetch(layout, &url).await.context(url) });
        let deadline = tokio::time::sleep(Span::duration(&warming.deadline).unwrap_or(USUAL_DEADLINE));
        let results: Vec<_> =
            futures::stream::iter(fetches).buffer_unordered(AT_ONCE).take_until(deadline).collect().await;
        let (fetched, all) = (results.iter().flatten().count(), warming.urls.len());
        let cause =
            results.into_iter().find_map(Result::err).map_or("the deadline came".into(), |error| format!("{error:#}"));
        let problem = Problem::new("WarmingIncomplete", format!("it has fetched {fetched} of {all} URLs; {cause}"));
        Health::tell(health, "warming", (fetched < all).then_some(problem));
        _ = std::fs::write(marker, "");
    }
    health.send_modify(|health| health.is_warm = true);
}

async fn fetch(layout: &Layout, url: &str) -> anyhow::Result<()> {
    let url: Uri = url.parse()?;
    let request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, url.authority().context("it has no host")?.as_str())
        .header(header::ACCEPT_ENCODING, "gzip")
        .header(header::USER_AGENT, "varnish-operator-warming");
    // As from the ingress that ends TLS, for VCLs that hash on it.
    let request =
        if url.scheme_str() == Some("https") { request.header("x-forwarded-proto", "https") } else { request };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(layout.http).await?)).await?;
    let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
    let mut response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
    while response.frame().await.transpose()?.is_some() {}
    ensure!(response.status().as_u16() < 400, "status {}", response.status());
    Ok(())
}
