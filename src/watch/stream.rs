//! One list-and-watch that goes on for ever, for the operator and for the agent.

use super::{Object, tap::Tap};
use crate::{api::Kind, queue::Backoff};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    core::{ApiResource, DynamicResourceScope},
};
use kube_runtime::watcher;
use serde::Deserialize;
use std::{borrow::Cow, sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::Instant};
use tokio_stream::StreamExt;

/// The server ends each watch after this long. A connection that is silent for 5 s more is dead.
const WATCH_SECONDS: u32 = 40;
const PAGE_SIZE: u32 = 150;
/// Lists are the API server's heaviest requests, and their pages are our largest use of memory.
static LISTS: Semaphore = Semaphore::const_new(3);
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

pub enum Event {
    Listing,
    Listed(Object),
    ListDone,
    /// In place of `ListDone`, for a kind that this Kubernetes may lack.
    NotServed,
    Changed(Object),
    Deleted(Object),
    /// The watch starts again by itself.
    Failed,
    /// After `Failed`: we may not read this one namespace. That must not hold up the others.
    Forbidden,
}

pub struct Target {
    kind: Kind,
    /// Empty for all.
    namespace: String,
    metadata_only: bool,
    config: watcher::Config,
}

impl Target {
    pub fn new(kind: Kind, namespace: &str) -> Self {
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        Self { kind, namespace: namespace.to_owned(), metadata_only: false, config }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { config: self.config.labels(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { config: self.config.fields(&format!("metadata.name={name}")), ..self }
    }
}

pub async fn follow(client: Client, target: Target, tap: Arc<Tap>, mut deliver: impl FnMut(Event)) {
    let (client, resource) = (tap.wrap(client, target.metadata_only), target.kind.resource());
    let api: Api<Item> = match &*target.namespace {
        "" => Api::all_with(client, &resource),
        namespace => Api::namespaced_with(client, namespace, &resource),
    };
    let start = || Box::pin(watcher(api.clone(), target.config.clone()));
    let mut events = start();
    let (mut failures, mut last_failure, mut listing) = (0, Instant::now(), None);
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => {
                drop(listing.take());
                listing = Some(LISTS.acquire().await);
                tap.list_begins();
                deliver(Event::Listing);
            }
            Ok(watcher::Event::InitApply(item)) => deliver(Event::Listed(item.object)),
            Ok(watcher::Event::InitDone) => {
                listing = None;
                deliver(Event::ListDone);
                tap.list_done();
            }
            Ok(watcher::Event::Apply(item)) => deliver(Event::Changed(item.object)),
            Ok(watcher::Event::Delete(item)) => deliver(Event::Deleted(item.object)),
            Err(error) => {
                failures = if last_failure.elapsed() > BACKOFF.longest * 3 { 1 } else { failures + 1 };
                last_failure = Instant::now();
                let (code, listing) = (status_code(&error), listing.take().is_some());
                if listing && target.kind == Kind::ServiceMonitor && matches!(code, Some(403 | 404)) {
                    deliver(Event::NotServed);
                    tap.list_done();
                } else {
                    tracing::warn!(kind = %target.kind, namespace = target.namespace, %error, "watch failed");
                    tap.failed();
                    deliver(Event::Failed);
                    if listing && code == Some(403) && !target.namespace.is_empty() {
                        deliver(Event::Forbidden);
                        tap.list_done();
                    }
                }
                // The watcher would ask for the same version again, which cannot work after these.
                if matches!(code, Some(403 | 404 | 410 | 504)) {
                    events = start();
                }
                tap.pause(BACKOFF.delay(failures)).await;
            }
        }
    }
}

fn status_code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// An [`Object`] in the shape that the watcher wants. It reads only the resourceVersion.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
struct Item {
    metadata: ObjectMeta,
    object: Object,
}

impl From<Object> for Item {
    fn from(object: Object) -> Self {
        let resource_version = Some(object.metadata.resource_version.clone());
        Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object }
    }
}

impl Resource for Item {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
