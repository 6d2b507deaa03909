//! The pod's readiness, the agent's metrics and Varnish's, each on a port of its own. Readiness asks nothing of
//! the other two, so a fault in metrics never takes a pod out of service.

use super::{Channels, Layout, State};
use crate::{
    api::names,
    telemetry::{
        http::{self, not_found, verdict},
        metrics::exposition,
    },
    varnish::counters,
};
use ::http::StatusCode;
use std::sync::Arc;
use tokio::sync::Mutex;

pub async fn serve(layout: &Layout, channels: &Channels) -> anyhow::Result<()> {
    let (state, probed) = (channels.state.subscribe(), channels.clone());
    let health = http::serve(http::bind(names::HEALTH_PORT, "health").await?, move |path| {
        std::future::ready(match &*path {
            "/healthz" => verdict(Ok(())),
            "/readyz" => verdict(probed.health.borrow().readiness(&probed.state.borrow())),
            _ => not_found(),
        })
    });

    super::register_metrics();
    let reported = state.clone();
    let own = metrics(names::AGENT_METRICS_PORT, move || {
        super::metrics::REJECTED
            .set(reported.borrow().report.as_ref().is_some_and(|report| report.failure.is_some()).into());
        std::future::ready(exposition())
    });

    // One varnishstat at a time, however many scrapes.
    let layout = Arc::new(Mutex::new(layout.clone()));
    let varnish = metrics(names::VARNISH_METRICS_PORT, move || {
        let (layout, state) = (layout.clone(), state.borrow().clone());
        async move { scrape(&*layout.lock().await, state).await }
    });
    tokio::join!(health, own, varnish);
    Ok(())
}

async fn metrics<F: Future<Output = String> + Send + 'static>(
    port: u16,
    scrape: impl Fn() -> F + Clone + Send + Sync + 'static,
) {
    let route = move |path: String| {
        let scrape = (path == "/metrics").then(&scrape);
        async move {
            let Some(scrape) = scrape else { return not_found() };
            (StatusCode::OK, scrape.await)
        }
    };
    match http::bind(port, "metrics").await {
        Ok(listener) => http::serve(listener, route).await,
        Err(error) => tracing::error!("{error:#}"),
    }
}

/// Varnish's counters, in Prometheus' text format.
pub async fn scrape(layout: &Layout, state: State) -> String {
    let json = if state.serving {
        layout.varnishstat(&[]).await.inspect_err(|error| tracing::warn!("{error:#}")).ok()
    } else {
        None
    };
    // Thousands of backends make megabytes, and the agent's one thread has members to deliver.
    let translate = move || counters::exposition(json.as_deref(), &state.active_vcl, &state.version);
    tokio::task::spawn_blocking(translate).await.unwrap_or_default()
}
