//! Every request of a reconciler. A [`Writer`] exists only for a [`Term`], and sends nothing once that has ended.
//!
//! A write that is already under way then is harmless: a create is a POST, an update names the resourceVersion
//! and a delete the UID, so it cannot overwrite what a successor has written.

mod apply;
mod compare;
mod status;
mod throttle;

pub use apply::renumbered_ports;
pub use compare::{covers, shape};
use throttle::Throttle;

use crate::{
    api::{Key, Kind, names, status::Problem},
    leader::Term,
    watch::{Cache, Entry, Object, Owned},
};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::Client;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::sync::Semaphore;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store was behind, and is fresh now.
    #[error("the object has changed")]
    Conflict,
    #[error("this replica no longer leads")]
    Deposed,
    /// Only the user can mend it.
    #[error("{}", .0.message)]
    Refused(Problem),
    #[error("{0}")]
    Transient(String),
}

pub type Result<T = ()> = std::result::Result<T, Error>;

pub struct Writer {
    term: Term,
    client: Client,
    cache: Arc<Cache>,
    in_flight: Semaphore,
    throttle: Arc<Throttle>,
}

/// One request about one object.
struct Call<'a> {
    kind: Kind,
    key: &'a Key,
    method: Method,
    path: String,
    content_type: &'static str,
    body: Option<&'a Value>,
}

impl<'a> Call<'a> {
    fn new(method: Method, kind: Kind, key: &'a Key, body: Option<&'a Value>) -> Self {
        let path = if method == Method::POST { kind.collection_path(key.namespace()) } else { kind.path(key) };
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        Self { kind, key, method, path, content_type, body }
    }
}

enum Answer {
    Body(String),
    /// 404 or 409: the object is not as we believed.
    Mismatch(Box<kube::core::Status>),
}

impl Writer {
    pub fn new(term: Term, client: Client, cache: Arc<Cache>, most_in_flight: usize) -> Self {
        Self { term, client, cache, in_flight: Semaphore::new(most_in_flight), throttle: Arc::default() }
    }

    /// One that counts its own requests in flight, and pauses together with this one.
    pub fn sibling(&self, most_in_flight: usize) -> Self {
        let sibling = Self::new(self.term.clone(), self.client.clone(), self.cache.clone(), most_in_flight);
        Self { throttle: self.throttle.clone(), ..sibling }
    }

    async fn send(&self, call: &Call<'_>) -> Result<Answer> {
        let Call { kind, key, method, path, .. } = call;
        let failed = |error: &dyn std::fmt::Display| Error::Transient(format!("{method} {kind} {key}: {error}"));
        // Escaping leaves these, and a proxy on the way would take them for a step in the path.
        if let Some(name) = [key.namespace(), key.name()].into_iter().find(|name| matches!(*name, "." | "..")) {
            return Err(Error::Refused(Problem::new("InvalidName", format!("{kind} {key}: {name:?} is not a name"))));
        }
        let separator = if path.contains('?') { '&' } else { '?' };
        // A Service may have the user's overlay, and a mistyped field must not pass for applied.
        let strict = if *kind == Kind::Service { "&fieldValidation=Strict" } else { "" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{path}{separator}fieldManager={}{strict}", names::FIELD_MANAGER))
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .map_err(|error| failed(&error))?;
        let _slot = self.in_flight.acquire().await;
        self.throttle.wait().await;
        // Looked at before each step of the request, so that one which has not left yet never does.
        let mut reply = std::pin::pin!(self.client.request_text(request));
        let reply = std::future::poll_fn(|context| {
            if self.term.is_live() { reply.as_mut().poll(context).map(Some) } else { None.into() }
        });
        match reply.await.ok_or(Error::Deposed)? {
            Ok(body) => Ok(Answer::Body(body)),
            Err(kube::Error::Api(status)) => match status.code {
                404 | 409 => Ok(Answer::Mismatch(status)),
                400 | 403 | 413 | 422 => Err(refused(call, &status.message)),
                // So it says that an apply has an unknown field.
                500 if status.message.contains("typed patch object") => Err(refused(call, &status.message)),
                429 => {
                    let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                    self.throttle.pause(Duration::from_secs(seconds.into()));
                    Err(failed(&status.message))
                }
                _ => Err(failed(&status.message)),
            },
            Err(error) => Err(failed(&error)),
        }
    }

    /// Puts a reply into the store.
    fn absorb(&self, call: &Call<'_>, body: &str) -> Result<Object> {
        let object: Object = serde_json::from_str(body)
            .map_err(|error| Error::Transient(format!("{} {}: {error}", call.kind, call.key)))?;
        self.cache.absorb(call.kind, call.key, Some(&object), 0);
        Ok(object)
    }

    /// `seen` is the version that the store is to forget if the object is gone.
    async fn read(&self, kind: Kind, key: &Key, seen: u64) -> Result<Option<(Object, String)>> {
        let call = Call::new(Method::GET, kind, key, None);
        match self.send(&call).await? {
            Answer::Body(body) => Ok(Some((self.absorb(&call, &body)?, body))),
            Answer::Mismatch(_) => {
                self.cache.absorb(kind, key, None, seen);
                Ok(None)
            }
        }
    }

    /// An object whole, from the API server, with its version.
    pub async fn get(&self, kind: Kind, key: &Key) -> Result<Option<(Value, u64)>> {
        let found = self.read(kind, key, 0).await?;
        Ok(found.map(|(object, body)| (serde_json::from_str(&body).unwrap_or_default(), object.version())))
    }

    /// Sends a write that was decided on the version `seen`; 0 for a create.
    async fn write(&self, call: &Call<'_>, seen: u64) -> Result<Object> {
        let status = match self.send(call).await? {
            Answer::Body(body) => {
                tracing::debug!(method = %call.method, kind = %call.kind, object = %call.key, "wrote");
                return self.absorb(call, &body);
            }
            Answer::Mismatch(status) => status,
        };
        if call.method == Method::POST && status.code == 404 {
            return Err(refused(call, &status.message));
        }
        // The watch may be behind, and a retry on the same state would only conflict again.
        match self.read(call.kind, call.key, seen).await? {
            Some((object, _)) if object.version() == seen => Err(Error::Transient(status.message)),
            _ => Err(Error::Conflict),
        }
    }

    /// Creates an object that is not ours to keep in step.
    pub async fn create(&self, kind: Kind, key: &Key, body: &Value) -> Result {
        self.write(&Call::new(Method::POST, kind, key, Some(body)), 0).await.map(drop)
    }

    /// Creates nothing, but is refused if a create would be, also for a field that Kubernetes does not know.
    pub async fn try_create(&self, kind: Kind, key: &Key, body: &Value) -> Result {
        let mut call = Call::new(Method::POST, kind, key, Some(body));
        call.path.push_str("?dryRun=All&fieldValidation=Strict");
        match self.send(&call).await? {
            Answer::Body(_) => Ok(()),
            Answer::Mismatch(status) => Err(Error::Transient(status.message)),
        }
    }

    /// A JSON merge patch on the version `seen`. Returns the new version.
    pub async fn patch(&self, kind: Kind, key: &Key, seen: u64, mut patch: Value) -> Result<u64> {
        patch["metadata"]["resourceVersion"] = json!(seen.to_string());
        Ok(self.write(&Call::new(Method::PATCH, kind, key, Some(&patch)), seen).await?.version())
    }

    pub async fn delete(&self, kind: Kind, key: &Key, uid: &str, seen: u64) -> Result {
        let options = json!({"preconditions": {"uid": uid, "resourceVersion": seen.to_string()}});
        let call = Call::new(Method::DELETE, kind, key, Some(&options));
        match self.send(&call).await? {
            // A pod stays for a while, marked as terminating.
            Answer::Body(body) if kind == Kind::Pod => drop(self.absorb(&call, &body)?),
            Answer::Mismatch(status) if status.code == 409 => {
                return self.read(kind, key, seen).await.and(Err(Error::Conflict));
            }
            _ => self.cache.absorb(kind, key, None, seen),
        }
        tracing::info!(%kind, object = %key, "deleted");
        Ok(())
    }

    pub async fn prune(&self, unwanted: impl IntoIterator<Item = Arc<Entry<Owned>>>) -> Result {
        for owned in unwanted.into_iter().filter(|owned| !owned.terminating).collect::<Vec<_>>() {
            self.delete(owned.kind, &owned.key, &owned.uid, owned.version).await?;
        }
        Ok(())
    }
}

fn refused(call: &Call<'_>, message: &str) -> Error {
    Error::Refused(Problem::new("RefusedByKubernetes", format!("{} {}: {message}", call.kind, call.key)))
}
