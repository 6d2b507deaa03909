//! `purge` and `ban`: through a port-forward to one pod, with the cluster's token.

use super::shared::{
    output::{GREEN, Output, RED, paint, table},
    remote::{Connection, Remote},
};
use crate::{
    api::{Key, Kind, names},
    watch::{Object, pod_of},
};
use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header::CONNECTION};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use k8s_openapi::{ByteString, api::core::v1::Pod};
use serde_json::{Value, json};
use std::{process::ExitCode, time::Duration};

/// A pod takes 64 from callers that it does not know by their address.
const MOST_CONNECTIONS: usize = 16;
const URLS_WORTH_A_CONNECTION: usize = 8;
const RETRIES: usize = 3;

type Gate = SendRequest<Empty<Bytes>>;

#[derive(clap::Args)]
pub struct Purge {
    /// The cluster
    name: String,
    /// With the host that clients use, such as http://shop.example/cart
    #[arg(required = true, value_name = "URL", value_parser = url)]
    urls: Vec<Uri>,
    /// Serve the old object for its grace, while a fetch renews it
    #[arg(long)]
    soft: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["tags", "url", "host", "headers"]).required(true).multiple(true))]
pub struct Ban {
    /// The cluster
    name: String,
    /// Replies with this tag in Cache-Tags; any number of times
    #[arg(long = "tag", value_name = "TAG", conflicts_with_all = ["url", "host"])]
    tags: Vec<String>,
    /// Objects whose URL matches, such as ^/images/
    #[arg(long, value_name = "REGEX")]
    url: Option<String>,
    /// Objects whose host matches
    #[arg(long, value_name = "REGEX")]
    host: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// A header for your own VCL, as 'Name: value'; any number of times
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Another method, of spec.invalidation.methods
    #[arg(short = 'X', long)]
    method: Option<Method>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

fn url(text: &str) -> anyhow::Result<Uri> {
    text.parse()
        .ok()
        .filter(|url: &Uri| url.scheme().is_some())
        .context("give a whole URL, such as http://shop.example/cart")
}

fn header(text: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("give it as 'Name: value'")?;
    Ok((name.parse()?, value.trim().parse()?))
}

impl Purge {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        self.common.send(&self.name, "PURGE", &self.urls, &[("soft-purge", self.soft.then(|| "1".into()))])
    }
}

impl Ban {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let tags = (!self.tags.is_empty()).then(|| self.tags.join(" "));
        let headers = [("cache-tags", tags), ("x-url", self.url), ("x-host", self.host)];
        self.common.send(&self.name, "BAN", &[Uri::from_static("http://localhost/")], &headers)
    }
}

impl Common {
    fn send(
        &self,
        cluster: &str,
        method: &str,
        urls: &[Uri],
        headers: &[(&'static str, Option<String>)],
    ) -> anyhow::Result<ExitCode> {
        let mut fields: HeaderMap = self.headers.iter().cloned().collect();
        for (name, value) in headers.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?))) {
            fields.entry(name).or_insert(value.parse().with_context(|| format!("{value:?} does not fit a header"))?);
        }
        let verb = self.method.clone().map_or_else(|| method.parse(), Ok)?;
        let replies = self.connection.run(async |remote| {
            let (pod, token) = tokio::try_join!(ready_pod(&remote, cluster), token(&remote, cluster))?;
            fields.entry("x-invalidation-token").or_insert(HeaderValue::from_bytes(&token)?);
            let shares = urls.chunks(urls.len().div_ceil(MOST_CONNECTIONS).max(URLS_WORTH_A_CONNECTION));
            let mut replies =
                try_join_all(shares.map(|urls| send_all(&remote, &pod, &verb, urls, &fields))).await?.concat();
            for (reply, url) in replies.iter_mut().zip(urls) {
                reply["request"] = json!(if method == "BAN" { "ban".into() } else { url.to_string() });
            }
            Ok(replies)
        })?;
        self.output.show(&replies, || replies.iter().map(describe).collect())?;
        Ok(if replies.iter().all(|reply| reply["result"] == "done") { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// On one connection, or a new one if the pod has no room or has closed it.
async fn send_all(
    remote: &Remote,
    pod: &Key,
    method: &Method,
    urls: &[Uri],
    fields: &HeaderMap,
) -> anyhow::Result<Vec<Value>> {
    let (mut gate, mut replies, mut retries) = (forward(remote, pod).await?, Vec::new(), 0);
    while let Some(url) = urls.get(replies.len()) {
        let mut fields = fields.clone();
        // A port-forward outlives its user by a second, and so would take the next command's room.
        fields.extend((replies.len() + 1 == urls.len()).then_some((CONNECTION, HeaderValue::from_static("close"))));
        match exchange(&mut gate, method, url, fields).await {
            Ok(reply) => replies.push(reply),
            Err(error) if retries == RETRIES => {
                replies.push(json!({"result": "failed", "message": format!("{error:#}")}))
            }
            Err(_) => {
                retries += 1;
                tokio::time::sleep(Duration::from_secs(1)).await;
                gate = forward(remote, pod).await.unwrap_or(gate);
            }
        }
    }
    Ok(replies)
}

async fn exchange(gate: &mut Gate, method: &Method, url: &Uri, fields: HeaderMap) -> anyhow::Result<Value> {
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let request = Request::builder().method(method).uri(path);
    let mut request = request.header("host", url.authority().map_or("", |host| host.as_str())).body(Empty::new())?;
    request.headers_mut().extend(fields);
    gate.ready().await.context("the pod has closed the connection")?;
    let (head, body) = gate.send_request(request).await.context("the pod does not answer")?.into_parts();
    ensure!(head.status != StatusCode::TOO_MANY_REQUESTS, "the pod is busy; send it again");
    Ok(serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or(json!({"result": head.status.to_string()})))
}

fn describe(reply: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let pod = |(name, it): (&String, &Value)| {
        [name.clone(), it.get("error").map_or_else(|| format!("{} {}", it["status"], text(&it["reason"])), text)]
    };
    let details = reply["pods"].as_object().map_or_else(
        || format!("  {}\n", text(&reply["message"])),
        |pods| table(["POD", "RESULT"], pods.iter().map(pod)),
    );
    format!(
        "{}: {}\n{details}",
        text(&reply["request"]),
        paint(if reply["result"] == "done" { GREEN } else { RED }, &text(&reply["result"]))
    )
}

async fn token(remote: &Remote, cluster: &str) -> anyhow::Result<Vec<u8>> {
    let key = remote.key(&names::invalidation(cluster));
    let Some(mut secret) = remote.get(Kind::Secret, &key).await? else {
        remote.cluster(cluster).await?;
        bail!("there is no Secret {key}");
    };
    Ok(serde_json::from_value::<ByteString>(secret["data"][names::TOKEN_KEY].take())?.0.trim_ascii().to_vec())
}

async fn ready_pod(remote: &Remote, cluster: &str) -> anyhow::Result<Key> {
    let labels = format!("{}={cluster},{}={}", names::OWNER, names::COMPONENT, names::component::VARNISH);
    let pods = remote.list(Kind::Pod, &remote.namespace, &labels).await?;
    let mut pods = pods.iter().filter_map(|pod| pod_of(&Object::of(pod).ok()?));
    let Some(pod) = pods
        .find(|pod| pod.ready && !pod.leaving && pod.named_ports.iter().any(|(name, _)| **name == *names::INVALIDATE))
    else {
        remote.cluster(cluster).await?;
        bail!("{cluster} has no ready pod that takes invalidations");
    };
    Ok(pod.key)
}

async fn forward(remote: &Remote, pod: &Key) -> anyhow::Result<Gate> {
    let api = kube::Api::<Pod>::namespaced(remote.client.clone(), &remote.namespace);
    let mut forwarder = api
        .portforward(pod.name(), &[names::INVALIDATION_PORT])
        .await
        .with_context(|| format!("cannot port-forward to {pod}"))?;
    let stream = forwarder.take_stream(names::INVALIDATION_PORT).context("the port-forward has no stream")?;
    let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(async move { (connection.await, forwarder) });
    Ok(sender)
}
