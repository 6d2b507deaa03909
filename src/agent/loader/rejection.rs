//! Why varnishd refused a VCL, and whether trying again can help.

use crate::{api::status::Problem, queue::Backoff, varnish::admin::status, vcl::is_failed_lookup};
use std::time::Duration;
use tokio::time::Instant;

const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// It may wait for a file or a server, but more often it is just wrong.
const ATTEMPTS_AT_VCL_INIT: u32 = 6;
pub struct Rejection {
    pub problem: Problem,
    digest: String,
    attempts: u32,
    crashes: u32,
    retry_at: Option<Instant>,
}

impl Rejection {
    /// `text` is varnishd's own, and `shown` is that with no Secret in it.
    pub fn new(code: u16, [text, shown]: [&str; 2], digest: &str, earlier: Option<&Self>) -> Self {
        let attempts = 1 + earlier.filter(|earlier| earlier.digest == digest).map_or(0, |earlier| earlier.attempts);
        let crashes = u32::from(code == status::CHILD_DIED) + earlier.map_or(0, |earlier| earlier.crashes);
        // The status is the same for a typo and for a host that does not resolve yet, so here the words decide.
        let is_mistake = (code == status::PARAMETER && text.contains("VCC-compiler") && !is_failed_lookup(text))
            || (text.contains("Failed initialization") && attempts >= ATTEMPTS_AT_VCL_INIT);
        let crash = (code == status::CHILD_DIED).then_some("varnishd's child process died while it loaded the VCL.");
        // Varnish 7.1 gives no reason when its child does not start.
        let silence = shown.is_empty().then_some("varnishd did not start with it; the log of its container says why.");
        let message = crash.or(silence).into_iter().chain(shown.lines()).collect::<Vec<_>>().join("\n");
        Self {
            problem: Problem::new(
                if code == status::PARAMETER { "VCLCompilationError" } else { "ReloadError" },
                message,
            ),
            digest: digest.to_owned(),
            attempts,
            crashes,
            retry_at: (!is_mistake).then(|| Instant::now() + BACKOFF.delay(attempts)),
        }
    }

    pub fn may_pass(&self) -> bool {
        self.retry_at.is_some() && self.crashes == 0
    }

    /// Whether a rendering with this digest is not worth a load now. One crash may be chance; after a second,
    /// each further try would only empty the cache again, if there is one.
    pub fn stands(&self, digest: &str, has_cache: bool) -> bool {
        (self.crashes >= 2 && has_cache)
            || (self.digest == digest && self.retry_at.is_none_or(|at| Instant::now() < at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn is_retried(code: u16, text: &str, times: usize) -> bool {
        let rejection =
            (0..times).fold(None, |earlier, _| Some(Rejection::new(code, [text, ""], "a", earlier.as_ref()))).unwrap();
        assert!(rejection.stands("a", true));
        tokio::time::sleep(BACKOFF.longest).await;
        !rejection.stands("a", true)
    }

    #[tokio::test(start_paused = true)]
    async fn only_faults_that_may_pass_are_retried() {
        assert!(!is_retried(106, "Message from VCC-compiler:\nExpected ';'", 1).await);
        assert!(is_retried(106, "Message from VCC-compiler:\nBackend host could not be resolved", 50).await);
        assert!(is_retried(106, "Running C-compiler failed, signal 9", 50).await);
        assert!(
            is_retried(300, "Failed initialization", 5).await && !is_retried(300, "Failed initialization", 6).await
        );
        assert!(is_retried(400, "", 1).await && !is_retried(400, "", 2).await);
    }
}
