//! The API server's time. We compare with timestamps that Kubernetes has written, and a wrong clock of our own
//! must not shorten the wait between two pods' replacements.

use http::{HeaderMap, header::DATE};
use k8s_openapi::jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use parking_lot::Mutex;
use tokio::time::Instant;

static LAST_HEARD: Mutex<Option<(Timestamp, Instant)>> = Mutex::new(None);

pub(super) fn hear(reply: &HeaderMap) {
    if let Some(date) = reply.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()) {
        let mut last_heard = LAST_HEARD.lock();
        // The header has whole seconds, so the first reply of a second tells the most.
        if last_heard.is_none_or(|(last, _)| last != date) {
            *last_heard = Some((date, Instant::now()));
        }
    }
}

/// Up to a second behind.
pub fn now() -> Timestamp {
    LAST_HEARD.lock().map_or_else(Timestamp::now, |(date, heard)| date + heard.elapsed())
}
