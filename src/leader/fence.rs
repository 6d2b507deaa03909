//! A layer between `kube-leader-election` and the API server. By itself the library lets two candidates win the
//! same takeover, trusts other machines' clocks, and fails for ever on a Lease that lacks a field. So:
//!
//! - Its PATCH gets the resourceVersion of the GET before it.
//! - The Lease that it reads is whole, and looks expired just when we have seen it unchanged for its duration.

use http::{Method, Request, Response, StatusCode};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use tower::BoxError;

/// A malformed Lease must not block all candidates for years.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct Fence {
    identity: String,
    duration: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    leading: bool,
    seen: Option<Sighting>,
}

struct Sighting {
    /// Null if there is no Lease.
    version: Value,
    free_at: Instant,
    last_look: Instant,
}

impl Fence {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, state: Mutex::default() }
    }

    pub fn set_leading(&self, leading: bool) {
        self.state.lock().leading = leading;
    }

    /// When the Lease may be taken, if it stays as we last saw it.
    pub fn free_at(&self) -> Option<Instant> {
        self.state.lock().seen.as_ref().map(|seen| seen.free_at)
    }

    pub fn wrap(self: &Arc<Self>, client: Client) -> Client {
        let (fence, namespace) = (self.clone(), client.default_namespace().to_owned());
        Client::new(tower::service_fn(move |request| fence.clone().call(client.clone(), request)), namespace)
    }

    async fn call(self: Arc<Self>, client: Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (head, mut body) = request.into_parts();
        let method = head.method.clone();
        if method == Method::PATCH {
            let mut patch: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
            let version = self.state.lock().seen.as_ref().map(|seen| seen.version.clone());
            patch["metadata"]["resourceVersion"] = version.filter(Value::is_string).ok_or("no Lease was read first")?;
            body = serde_json::to_vec(&patch)?.into();
        }
        let response = client.send(Request::from_parts(head, body)).await?;
        let lease = match response.status() {
            _ if method != Method::GET => return Ok(response),
            StatusCode::OK => serde_json::from_slice(&response.into_body().collect_bytes().await?)?,
            StatusCode::NOT_FOUND if self.observe(&Value::Null) => return Ok(response),
            StatusCode::NOT_FOUND => Value::Null,
            _ => return Ok(response),
        };
        Ok(Response::new(serde_json::to_vec(&self.present(&lease))?.into()))
    }

    /// Whether we may take `lease`, which is null if there is none.
    fn observe(&self, lease: &Value) -> bool {
        let (version, spec) = (&lease["metadata"]["resourceVersion"], &lease["spec"]);
        let seconds = spec["leaseDurationSeconds"].as_u64().unwrap_or(0);
        let now = Instant::now();
        let mut state = self.state.lock();
        // One absence looks like another, so it counts only while we keep looking.
        let is_same = |seen: &Sighting| {
            seen.version == *version && !(version.is_null() && now - seen.last_look > self.duration / 2)
        };
        if let Some(seen) = state.seen.as_mut().filter(|seen| is_same(seen)) {
            seen.last_look = now;
        } else {
            // This library and client-go both step down so. Anything else, a deleted Lease included, may have a
            // holder whose Term still runs.
            let released = spec["holderIdentity"] == "" && seconds == 1;
            let wait = if released {
                Duration::ZERO
            } else {
                Duration::from_secs(seconds).min(LONGEST_WAIT).max(self.duration)
            };
            state.seen = Some(Sighting { version: version.clone(), free_at: now + wait, last_look: now });
        }
        let unheld = spec["holderIdentity"].as_str().is_none_or(str::is_empty);
        (state.leading && unheld) || state.seen.as_ref().is_some_and(|seen| seen.free_at <= now)
    }

    fn present(&self, lease: &Value) -> Value {
        let free = self.observe(lease) && !lease.is_null();
        let ours = lease["spec"]["holderIdentity"] == *self.identity;
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {},
            "spec": {
                "holderIdentity": if ours { &self.identity } else { "another replica" },
                "leaseDurationSeconds": 1,
                "leaseTransitions": lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) % i64::from(i32::MAX),
                "renewTime": if free { "1970-01-01T00:00:00.000000Z" } else { "9000-01-01T00:00:00.000000Z" },
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::sleep;

    const SECOND: Duration = Duration::from_secs(1);

    fn lease(version: &str, holder: &str, seconds: u64) -> Value {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": "1999-01-01T00:00:00.000000Z"});
        json!({"metadata": {"resourceVersion": version}, "spec": spec})
    }

    async fn seconds_until_free(lease: &Value) -> u64 {
        let (fence, start) = (Fence::new("us".into(), SECOND * 5), Instant::now());
        while !fence.observe(lease) {
            sleep(SECOND).await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_free_after_its_duration_on_our_clock_whatever_its_timestamps() {
        assert_eq!(seconds_until_free(&lease("1", "them", 15)).await, 15);
        assert_eq!(seconds_until_free(&lease("1", "them", 1 << 30)).await, 120);
        assert_eq!(seconds_until_free(&lease("1", "", 1)).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_or_wiped_lease_may_still_have_a_holder() {
        assert_eq!(seconds_until_free(&Value::Null).await, 5);
        assert_eq!(seconds_until_free(&json!({"metadata": {"resourceVersion": "1"}})).await, 5);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_may_have_come_and_gone_while_we_could_not_look() {
        let fence = Fence::new("us".into(), SECOND * 5);
        fence.observe(&Value::Null);
        sleep(SECOND * 6).await;
        assert!(!fence.observe(&Value::Null));
    }

    #[tokio::test(start_paused = true)]
    async fn each_renewal_starts_the_wait_again() {
        let fence = Fence::new("us".into(), SECOND * 5);
        for version in 0..20 {
            assert!(!fence.observe(&lease(&version.to_string(), "them", 5)));
            sleep(SECOND * 4).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_leader_restores_a_deleted_lease_at_once_but_yields_to_another_holder() {
        let fence = Fence::new("us".into(), SECOND * 5);
        fence.set_leading(true);
        assert!(fence.observe(&Value::Null));
        assert!(!fence.observe(&lease("2", "them", 5)));
    }
}
