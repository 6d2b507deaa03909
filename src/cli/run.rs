use super::{Logging, termination};
use crate::{
    api::{Key, LabelSelector},
    leader::LEASE_NAME,
    manifests::pod::Platform,
    operator::{self, Leadership, PodUser, Settings},
    reconcile,
    watch::Scope,
};
use clap::{ArgAction, builder::BoolishValueParser, value_parser};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Run {
    /// The namespace of the Lease
    #[arg(long, env = "NAMESPACE", default_value = "default", value_parser = namespace)]
    namespace: String,
    /// Namespaces to work in, separated by commas; all if empty
    #[arg(long, env = "WATCH_NAMESPACES", default_value = "", value_parser = namespaces)]
    watch_namespaces: std::vec::Vec<String>,
    /// Work only on the clusters that this label selector matches
    #[arg(long, env = "CLUSTER_SELECTOR", default_value = "", value_name = "CLUSTER_SELECTOR")]
    cluster_selector: LabelSelector,
    /// Without nodes, templates have no NodeLabels and zones no weights
    #[arg(long, env = "WATCH_NODES", default_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    watch_nodes: bool,
    /// This operator's own image, from which cache pods copy the agent
    #[arg(long, env = "CONTAINER_IMAGE", value_parser = image, value_name = "CONTAINER_IMAGE")]
    container_image: String,
    /// The Varnish image of new clusters that name none
    #[arg(long, env = "VARNISH_IMAGE", default_value = Platform::VARNISH_IMAGE, value_parser = image, value_name = "VARNISH_IMAGE")]
    varnish_image: String,
    /// The UID of cache pods: a number; "assigned" to leave it to the platform; or "auto", which is "assigned" on
    /// OpenShift and 1000 elsewhere
    #[arg(long, env = "POD_USER", default_value = "auto", value_parser = pod_user)]
    pod_user: PodUser,
    /// Turn this off only for a single replica
    #[arg(long, env = "LEADERELECTION_ENABLED", default_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    leaderelection_enabled: bool,
    /// Installations that split the clusters among them need a Lease each
    #[arg(long, env = "LEASE_NAME", default_value = LEASE_NAME, value_parser = lease_name, value_name = "LEASE_NAME")]
    lease_name: String,
    /// How long after a leader's crash a standby takes over
    #[arg(long, env = "LEASE_SECONDS", default_value_t = 5, value_parser = value_parser!(u64).range(2..=120))]
    lease_seconds: u64,
    /// This replica's name in the Lease
    #[arg(long, env = "POD_NAME", default_value = "varnish-operator")]
    pod_name: String,
    /// The port of /metrics
    #[arg(long, env = "METRICS_PORT", default_value_t = 8329, value_parser = value_parser!(u16).range(1..))]
    metrics_port: u16,
    /// The port of /healthz and /readyz
    #[arg(long, env = "HEALTH_PORT", default_value_t = 8234, value_parser = value_parser!(u16).range(1..))]
    health_port: u16,
    /// Workers of the cluster reconciler
    #[arg(long, env = "CLUSTER_WORKERS", default_value_t = 16, value_parser = count())]
    cluster_workers: u16,
    /// Workers of the vcl reconciler
    #[arg(long, env = "VCL_WORKERS", default_value_t = 8, value_parser = count())]
    vcl_workers: u16,
    /// Workers of the backends reconciler
    #[arg(long, env = "BACKENDS_WORKERS", default_value_t = 8, value_parser = count())]
    backends_workers: u16,
    /// Workers that write status
    #[arg(long, env = "STATUS_WORKERS", default_value_t = 8, value_parser = count())]
    status_workers: u16,
    /// The most requests that each pool of workers has under way at once
    #[arg(long, env = "MAX_REQUESTS", default_value_t = 32, value_parser = count())]
    max_requests: u16,
    /// The most retries of failed reconciles a second, all clusters together
    #[arg(long, env = "RETRIES_PER_SECOND", default_value_t = 20, value_parser = count())]
    retries_per_second: u16,
    /// Serve the admission webhook. Defaults and validation are in the CRD, and do not need it
    #[arg(long, env = "WEBHOOKS_ENABLED", default_value = "false", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    webhooks_enabled: bool,
    /// Its port
    #[arg(long, env = "WEBHOOKS_PORT", default_value_t = 7340, value_parser = value_parser!(u16).range(1..))]
    webhooks_port: u16,
    /// Its Service and Secret in NAMESPACE. Its configuration is NAME.NAMESPACE
    #[arg(long, env = "WEBHOOKS_NAME", default_value = "varnish-operator-webhook", value_parser = namespace, value_name = "WEBHOOKS_NAME")]
    webhooks_name: String,
    #[command(flatten)]
    logging: Logging,
}

fn count() -> clap::builder::RangedI64ValueParser<u16> {
    value_parser!(u16).range(1..=1024)
}

fn namespace(text: &str) -> Result<String, String> {
    let valid =
        (1..=63).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    valid.then(|| text.to_owned()).ok_or_else(|| format!("{text:?} is not the name of a namespace"))
}

fn namespaces(text: &str) -> Result<Vec<String>, String> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(namespace);
    Ok(names.collect::<Result<std::collections::BTreeSet<_>, _>>()?.into_iter().collect())
}

fn lease_name(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 253 && text.split(['.', '-']).all(|word| namespace(word).is_ok());
    valid.then(|| text.to_owned()).ok_or("give lowercase letters and digits, with single dashes or dots between them")
}

fn image(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && !text.contains(char::is_whitespace))
        .then(|| text.to_owned())
        .ok_or("give an image, such as NAME:TAG")
}

fn pod_user(text: &str) -> Result<PodUser, &'static str> {
    match text {
        "auto" => Ok(PodUser::Detect),
        "assigned" => Ok(PodUser::Assigned),
        _ => {
            text.parse().ok().filter(|uid| *uid > 0).map(PodUser::Fixed).ok_or("give auto, assigned, or a UID above 0")
        }
    }
}

impl Run {
    pub fn execute(self) -> anyhow::Result<()> {
        self.logging.init();
        let lease = Key::new(&self.namespace, &self.lease_name);
        let leadership =
            Leadership { lease, pod_name: self.pod_name, duration: Duration::from_secs(self.lease_seconds) };
        let settings = Settings {
            scope: Scope {
                namespaces: self.watch_namespaces,
                clusters: self.cluster_selector,
                without_nodes: !self.watch_nodes,
            },
            leadership: self.leaderelection_enabled.then_some(leadership),
            metrics_port: self.metrics_port,
            health_port: self.health_port,
            retries_per_second: self.retries_per_second.into(),
            pod_user: self.pod_user,
            webhook: self
                .webhooks_enabled
                .then(|| (Key::new(&self.namespace, &self.webhooks_name), self.webhooks_port)),
            work: reconcile::Settings {
                workers: [self.cluster_workers, self.vcl_workers, self.backends_workers, self.status_workers]
                    .map(usize::from),
                most_requests: self.max_requests.into(),
                platform: Platform {
                    operator_image: self.container_image,
                    varnish_image: self.varnish_image,
                    user: None,
                },
            },
        };
        // The API server is the limit long before four threads are, and each thread has a heap of its own.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        runtime.block_on(async { operator::run(settings, termination()?).await })
    }
}
