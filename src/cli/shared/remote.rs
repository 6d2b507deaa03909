//! The API server, by way of the user's kubeconfig. There is no discovery: we know the kinds that we need, so an API
//! group that is broken does not concern us.

use crate::api::{Key, Kind};
use anyhow::Context;
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::{path::PathBuf, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_IN_FLIGHT: usize = 16;

#[derive(clap::Args)]
pub struct Connection {
    /// The namespace; that of the context if absent
    #[arg(short, long)]
    namespace: Option<String>,
    /// The context in the kubeconfig
    #[arg(long)]
    context: Option<String>,
    /// In place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub struct Remote {
    pub client: Client,
    pub namespace: String,
    in_flight: Semaphore,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server gives no answer: {0}")]
    Unanswered(String),
}

impl Error {
    pub fn code(&self) -> u16 {
        if let Self::Refused(status) = self { status.code } else { 0 }
    }
}

impl Connection {
    pub fn run<T>(&self, work: impl AsyncFnOnce(Remote) -> anyhow::Result<T>) -> anyhow::Result<T> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
            let mut config = match &self.kubeconfig {
                Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await.context("cannot find a cluster")?,
            };
            config.default_retry = false;
            let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
            work(Remote { client: Client::try_from(config)?, namespace, in_flight: Semaphore::new(MOST_IN_FLIGHT) })
                .await
        })
    }
}

pub fn query(value: &str) -> impl std::fmt::Display {
    utf8_percent_encode(value, NON_ALPHANUMERIC)
}

impl Remote {
    pub fn key(&self, name: &str) -> Key {
        Key::new(&self.namespace, name)
    }

    pub async fn text(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<String, Error> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type).body(body);
        let _slot = self.in_flight.acquire().await;
        match timeout(TIMEOUT, self.client.request_text(request.map_err(|error| Error::Unanswered(error.to_string()))?))
            .await
        {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(Error::Unanswered(format!("{:#}", anyhow::Error::from(error)))),
            Err(late) => Err(Error::Unanswered(late.to_string())),
        }
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, Error> {
        let text = self.text(method, path, content_type, body).await?;
        serde_json::from_str(&text).map_err(|error| Error::Unanswered(error.to_string()))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Error> {
        self.send(Method::POST, path, "application/json", body).await
    }

    /// None if there is nothing at `path`.
    pub async fn at(&self, path: &str) -> Result<Option<Value>, Error> {
        match self.send(Method::GET, path, "application/json", &Value::Null).await {
            Err(error) if error.code() == 404 => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn get(&self, kind: Kind, key: &Key) -> Result<Option<Value>, Error> {
        if key.name().is_empty() { Ok(None) } else { self.at(&kind.path(key)).await }
    }

    pub async fn list(&self, kind: Kind, namespace: &str, labels: &str) -> Result<Vec<Value>, Error> {
        self.items(&format!("{}?labelSelector={}", kind.collection_path(namespace), query(labels))).await
    }

    pub async fn items(&self, path: &str) -> Result<Vec<Value>, Error> {
        let items = self.at(path).await?.and_then(|mut list| serde_json::from_value(list["items"].take()).ok());
        Ok(items.unwrap_or_default())
    }

    pub async fn cluster(&self, name: &str) -> anyhow::Result<Value> {
        let cluster = self.get(Kind::VarnishCluster, &self.key(name)).await?;
        cluster.with_context(|| format!("there is no VarnishCluster {name} in the namespace {}", self.namespace))
    }

    /// The document in one of a cluster's published ConfigMaps.
    pub async fn document<T: serde::de::DeserializeOwned>(&self, key: &Key) -> Option<T> {
        let config_map = self.get(Kind::ConfigMap, key).await.ok()??;
        crate::api::exchange::decode(config_map["data"][crate::api::exchange::DOCUMENT].as_str()?).ok()
    }

    /// `attributes` as in a SubjectAccessReview, for `user` or else the caller. The error is why there is no answer.
    pub async fn may(&self, user: Option<(&str, &[String])>, attributes: Value) -> Result<bool, String> {
        let mut review = serde_json::json!({"spec": {"resourceAttributes": attributes}});
        user.inspect(|(name, groups)| {
            (review["spec"]["user"], review["spec"]["groups"]) = ((*name).into(), (*groups).into())
        });
        let path =
            format!("/apis/authorization.k8s.io/v1/{}subjectaccessreviews", if user.is_none() { "self" } else { "" });
        let status = self.post(&path, &review).await.map_err(|error| error.to_string())?["status"].take();
        match status["evaluationError"].as_str() {
            Some(error) if status["allowed"] != true && status["denied"] != true && !error.contains("RBAC:") => {
                Err(error.to_owned())
            }
            _ => Ok(status["allowed"] == true),
        }
    }
}
