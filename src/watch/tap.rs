//! Sits on the connection of one watch, so that a new leader can prove the watch alive and current with no relist.
//!
//! On request it cuts the connection. The watcher resumes from its last version, and we make that watch last one
//! second. When the server ends it cleanly and the watcher comes back for more, all before the request is in
//! the store. A list that is cut starts again, and is its own proof.

use futures::{StreamExt, stream};
use http::{HeaderValue, Request, Response, header::ACCEPT};
use http_body_util::{BodyExt, BodyStream, Empty, StreamBody, combinators::UnsyncBoxBody};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::Poll,
    time::Duration,
};
use tokio::sync::watch;
use tower::BoxError;

/// A watch that has not begun by then was sent on a dead connection.
const START_TIMEOUT: Duration = Duration::from_secs(10);

type Reply = Response<UnsyncBoxBody<bytes::Bytes, kube::Error>>;

#[derive(Default)]
pub struct Tap {
    /// Requests for proof are numbered.
    requested: watch::Sender<u64>,
    /// The last request that is answered; none before the first list is done.
    proved: watch::Sender<Option<u64>>,
    /// The last request for which a backoff was left out.
    hurried: AtomicU64,
    attempt: Mutex<Attempt>,
    /// The client of the last request for proof, which has no old connections that might be dead too.
    replacement: Mutex<Option<Client>>,
}

/// The list or watch under way.
#[derive(Default)]
struct Attempt {
    request: u64,
    failed: bool,
    ended_cleanly: bool,
}

impl Tap {
    pub fn is_synced(&self) -> bool {
        self.proved.borrow().is_some()
    }

    pub async fn synced(&self) {
        _ = self.proved.subscribe().wait_for(Option::is_some).await;
    }

    pub async fn catch_up(&self, client: Client) {
        *self.replacement.lock() = Some(client);
        self.requested.send_modify(|requested| *requested += 1);
        let request = *self.requested.borrow();
        _ = self.proved.subscribe().wait_for(|proved| *proved >= Some(request)).await;
    }

    pub(super) fn list_begins(&self) {
        self.begin();
    }

    pub(super) fn list_done(&self) {
        self.proved.send_replace(Some(self.attempt.lock().request));
    }

    pub(super) fn failed(&self) {
        self.attempt.lock().failed = true;
    }

    /// A backoff, cut short by a request for proof. The first failure after that has none: it is most likely a
    /// version that has expired meanwhile, and a new leader waits.
    pub(super) async fn pause(&self, delay: Duration) {
        let request = self.attempt.lock().request;
        let is_awaited = self.proved.borrow().is_some_and(|proved| proved < request);
        let is_fresh = is_awaited && self.hurried.swap(request, Ordering::Relaxed) < request;
        let delay = if is_fresh { Duration::ZERO } else { delay };
        _ = tokio::time::timeout(delay, self.newer_request(request)).await;
    }

    /// Starts an attempt, and returns the one before.
    fn begin(&self) -> Attempt {
        let mut attempt = self.attempt.lock();
        let next = Attempt { request: *self.requested.borrow(), ..Attempt::default() };
        std::mem::replace(&mut attempt, next)
    }

    fn newer_request(&self, request: u64) -> impl Future<Output = ()> + use<> {
        let mut requested = self.requested.subscribe();
        async move { _ = requested.wait_for(|requested| *requested > request).await }
    }

    pub(super) fn wrap(self: &Arc<Self>, client: Client, metadata_only: bool) -> Client {
        let (tap, namespace) = (self.clone(), client.default_namespace().to_owned());
        Client::new(
            tower::service_fn(move |request| tap.clone().call(client.clone(), request, metadata_only)),
            namespace,
        )
    }

    async fn call(
        self: Arc<Self>,
        client: Client,
        mut request: Request<Body>,
        metadata_only: bool,
    ) -> Result<Reply, BoxError> {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        if metadata_only {
            let kind = if is_watch { "PartialObjectMetadata" } else { "PartialObjectMetadataList" };
            request
                .headers_mut()
                .insert(ACCEPT, HeaderValue::try_from(format!("application/json;as={kind};g=meta.k8s.io;v=v1"))?);
        }
        if is_watch && let Attempt { request, failed: false, ended_cleanly: true } = self.begin() {
            self.proved.send_replace(Some(request));
        }
        let number = self.attempt.lock().request;
        let client = self.replacement.lock().clone().unwrap_or(client);
        if is_watch && *self.proved.borrow() < Some(number) {
            // Of two values for a parameter, the API server takes the first.
            *request.uri_mut() = request.uri().to_string().replacen('?', "?timeoutSeconds=1&", 1).parse()?;
        }
        let response = tokio::select! {
            response = tokio::time::timeout(if is_watch { START_TIMEOUT } else { Duration::MAX }, client.send(request)) => response??,
            () = self.newer_request(number) => return Ok(Response::new(Empty::new().map_err(|never| match never {}).boxed_unsync())),
        };
        let (accepted, cut, on_error) =
            (is_watch && response.status().is_success(), self.newer_request(number), self.clone());
        let end = stream::poll_fn(move |_| {
            self.attempt.lock().ended_cleanly = accepted;
            Poll::Ready(None)
        });
        Ok(response.map(|body| {
            let frames = BodyStream::new(body.inspect_err(move |_| on_error.failed()));
            StreamBody::new(frames.chain(end).take_until(cut)).boxed_unsync()
        }))
    }
}
