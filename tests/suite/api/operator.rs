//! An operator process that works in one test's namespaces.

use crate::support::{
    audit::{AuditLog, Request},
    free_port,
    http::Site,
    kube::Kube,
    metric, setting, signal,
};
use std::{
    fs,
    process::{Child, Command},
    time::Duration,
};

pub struct Operator {
    pub process: Child,
    pub site: Site,
    log: tempfile::NamedTempFile,
}

impl Operator {
    pub fn spawn(kube: &Kube, settings: &[(&str, &str)]) -> Self {
        let (port, log) = (free_port().to_string(), tempfile::NamedTempFile::new().unwrap());
        let process = Command::new(env!("CARGO_BIN_EXE_varnish-operator"))
            .arg("run")
            // Never unset, which would mean the developer's own cluster.
            .env("KUBECONFIG", std::env::var("OPERATOR_KUBECONFIG").unwrap_or("/dev/null".into()))
            .envs([("NAMESPACE", &kube.namespace), ("WATCH_NAMESPACES", &kube.namespace)])
            .envs([("HEALTH_PORT", &port), ("METRICS_PORT", &port)])
            .envs([
                ("CONTAINER_IMAGE", "operator:1"),
                ("VARNISH_IMAGE", "varnish:1"),
                ("LEADERELECTION_ENABLED", "false"),
            ])
            .envs(settings.iter().copied())
            .stderr(log.reopen().unwrap())
            .spawn();
        Self { process: process.unwrap(), site: Site::new(format!("127.0.0.1:{port}")), log }
    }

    pub async fn start(kube: &Kube, settings: &[(&str, &str)]) -> Self {
        let operator = Self::spawn(kube, settings);
        eventually!(operator.site.get("/readyz").await.status, 200);
        operator
    }

    /// Working in `other` too.
    pub async fn start_in_both(kube: &Kube, other: &Kube) -> Self {
        Self::start(kube, &[("WATCH_NAMESPACES", &format!("{},{}", kube.namespace, other.namespace))]).await
    }

    pub async fn metric(&self, prefix: &str) -> f64 {
        metric(&self.site.get("/metrics").await.body, &format!("varnish_operator_{prefix}"))
    }

    /// Returns once it has reconciled, and then done nothing for longer than it puts a status write off.
    pub async fn idle(&self) {
        let rests = async || {
            let before = self.metric("queue_wait_seconds_count").await;
            tokio::time::sleep(Duration::from_millis(500)).await;
            before > 0.0
                && before == self.metric("reconciles_total").await
                && before == self.metric("queue_wait_seconds_count").await
        };
        eventually!(rests().await, true);
    }

    pub fn signal(&self, name: &str) {
        signal(self.process.id(), name);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the operator's last words:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// What operators have asked for in the namespace, but for lists, watches and the Lease, as the API server
/// logged it: `VERB RESOURCE/NAME`.
pub fn requests(kube: &Kube) -> Vec<String> {
    let describe = |request: Request| {
        let (verb, object) = (&*request.verb, &request.object_ref);
        let path = [&*object.resource, &object.name, &object.subresource].join("/");
        (request.uri.contains(&kube.namespace) && !["list", "watch"].contains(&verb) && !request.is_about_lease())
            .then(|| format!("{verb} {}", path.trim_end_matches('/')))
    };
    AuditLog::open(setting("AUDIT_LOG")).news().into_iter().filter_map(describe).collect()
}

/// The requests that `action` causes.
pub async fn requests_for(kube: &Kube, operator: &Operator, action: impl Future) -> Vec<String> {
    operator.idle().await;
    let before = requests(kube).len();
    action.await;
    operator.idle().await;
    requests(kube).split_off(before)
}

/// Replaces `operator`, and checks that its successor finds nothing to do.
pub async fn assert_restart_is_silent(kube: &Kube, operator: Operator) {
    operator.idle().await;
    drop(operator);
    let before = requests(kube).len();
    Operator::start(kube, &[]).await.idle().await;
    assert_eq!(requests(kube)[before..], [""; 0]);
}
