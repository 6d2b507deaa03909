//! The Kubernetes client, with every request counted.

use super::{clock, metrics::METRICS};
use http::{Request, Uri};
use kube::{Client, Config, client::Body};
use std::time::Duration;
use tokio::time::Instant;

/// Longer than a watch lasts, so only a dead connection is silent for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(58);

/// From `KUBECONFIG`, or the pod's service account.
pub async fn connect() -> anyhow::Result<Client> {
    let mut config = Config::infer().await?;
    // The client's own retries go on for minutes, past the end of any Term. Callers back off themselves.
    config.default_retry = false;
    config.read_timeout = Some(READ_TIMEOUT);
    config.connect_timeout = Some(Duration::from_secs(5));
    config
        .headers
        .push((http::header::USER_AGENT, concat!("varnish-operator/", env!("CARGO_PKG_VERSION")).try_into()?));
    Ok(Client::try_from(config)?)
}

pub fn counted(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let call = move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());
            let method = if is_watch { "WATCH" } else { method.as_str() };
            let response = client.send(request).await;
            response.iter().for_each(|response| clock::hear(response.headers()));
            let status = response.as_ref().ok().map(|response| response.status());
            let code = status.as_ref().map_or("none", |status| status.as_str());
            METRICS.api_requests.with_label_values(&[method, resource(&uri), code]).inc();
            METRICS.api_duration.with_label_values(&[method]).observe(started.elapsed().as_secs_f64());
            response
        }
    };
    Client::new(tower::service_fn(call), namespace)
}

fn resource(uri: &Uri) -> &str {
    let mut segments = uri.path().split('/').skip(if uri.path().starts_with("/apis/") { 4 } else { 3 });
    match segments.next() {
        Some("namespaces") => segments.nth(1).unwrap_or("namespaces"),
        other => other.unwrap_or("discovery"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_has_the_resource_and_no_name() {
        for (path, expected) in [
            ("/api/v1/nodes?watch=true", "nodes"),
            ("/api/v1/namespaces/shop/pods/web-0", "pods"),
            ("/apis/caching.ibm.com/v1alpha1/namespaces/shop/varnishclusters/a/status", "varnishclusters"),
            ("/apis/security.openshift.io/v1", "discovery"),
        ] {
            assert_eq!(resource(&path.parse().unwrap()), expected);
        }
    }
}
