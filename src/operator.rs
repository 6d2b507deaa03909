//! One replica's life: serve probes, fill the cache, then stand by or lead until told to stop.

use crate::{
    api::{Key, crd},
    leader::{Election, Term},
    manifests::pod::Platform,
    queue::{Backoff, Bus, RetryLimit, Topic},
    reconcile,
    telemetry::{
        client,
        http::{self, not_found, verdict},
        metrics::{self, METRICS},
    },
    watch::{Cache, Scope, Watches},
    webhook::{self, Certificates},
    write::Writer,
};
use ::http::{Request, StatusCode};
use anyhow::{Context, bail};
use futures::{FutureExt, future::OptionFuture};
use kube::Client;
use serde_json::Value;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::time::{sleep, timeout};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(30) };

pub struct Settings {
    pub scope: Scope,
    pub leadership: Option<Leadership>,
    pub metrics_port: u16,
    pub health_port: u16,
    pub retries_per_second: u32,
    pub pod_user: PodUser,
    /// Its Service, and its port.
    pub webhook: Option<(Key, u16)>,
    pub work: reconcile::Settings,
}

pub struct Leadership {
    pub lease: Key,
    pub pod_name: String,
    pub duration: Duration,
}

#[derive(Clone, Copy)]
pub enum PodUser {
    Detect,
    Assigned,
    Fixed(u32),
}

/// What the HTTP endpoints show.
struct Replica {
    cache: Arc<Cache>,
    watches: OnceLock<Watches>,
    term: parking_lot::Mutex<Option<Term>>,
}

pub async fn run(mut settings: Settings, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let stop = stop.shared();
    let bus = Bus::new(BACKOFF, RetryLimit::new(settings.retries_per_second, settings.retries_per_second * 5));
    let cache = Arc::new(Cache::new(bus, settings.scope.clone()));
    let replica = Arc::new(Replica { cache: cache.clone(), watches: OnceLock::new(), term: None.into() });
    replica.serve(&settings).await?;
    let client = client::counted(client::connect().await.context("KUBECONFIG: cannot find a cluster")?);

    let start = async {
        // On a worker, whose heap goes on to hold the stores. This thread's would keep the schemas' 4 MiB unused.
        tokio::spawn(require_crd(client.clone())).await??;
        let user = match settings.pod_user {
            PodUser::Fixed(uid) => Some(uid),
            PodUser::Assigned => None,
            PodUser::Detect => {
                look_up(&client, "/apis/security.openshift.io").await.is_err().then_some(Platform::VARNISH_UID)
            }
        };
        let watches = replica.watches.get_or_init(|| cache.start(&client));
        watches.synced().await;
        anyhow::Ok((watches, user))
    };
    let watches;
    (watches, settings.work.platform.user) = tokio::select! {
        started = start => started?,
        () = stop.clone() => return Ok(()),
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), clusters = cache.clusters.size(), "ready");

    let mut certificates = None;
    // Only now: with stores that are not whole, it would warn of what is there.
    if let Some((service, port)) = settings.webhook.clone() {
        let certificates = certificates.insert(Arc::new(Certificates::follow(&client, service))).clone();
        tokio::spawn(webhook::serve(http::bind(port, "WEBHOOKS_PORT").await?, certificates, cache.clone()));
    }

    let lead = async |term: Term, client: Client| {
        *replica.term.lock() = Some(term.clone());
        tracing::info!("leading");
        let writer = Writer::new(term.clone(), client.clone(), cache.clone(), 1);
        let end = async {
            tokio::select! {
                () = term.ended() => {}
                () = stop.clone() => {}
                Some(()) = OptionFuture::from(certificates.as_ref().map(|it| it.keep_valid(&writer))) => {}
            }
        };
        reconcile::lead(term.clone(), client, cache.clone(), &settings.work, end).await;
    };
    let Some(Leadership { lease, pod_name, duration }) = &settings.leadership else {
        lead(Term::unopposed(), client).await;
        return Ok(());
    };
    // Connections of its own, so that a renewal never waits on one that a burst of writes has left dead.
    let election = Arc::new(Election::new(client::counted(client::connect().await?), lease, pod_name, *duration));
    let candidate = election.clone();
    let campaign = tokio::spawn(async move { candidate.campaign().await });
    loop {
        let take_office = async {
            let term = election.term().await;
            // Whatever ended the last leader may have left our connections dead too.
            let client = client::connect().await.map_or_else(|_| client.clone(), client::counted);
            tokio::select! {
                () = watches.catch_up(&client) => {}
                () = term.ended() => {}
            }
            (term, client)
        };
        tokio::select! {
            biased;
            () = stop.clone() => break,
            (term, client) = take_office => if term.is_live() { lead(term, client).await },
        }
        tracing::info!("no longer leading");
    }
    campaign.abort();
    _ = campaign.await;
    election.hand_over().await;
    Ok(())
}

impl Replica {
    async fn serve(self: &Arc<Self>, settings: &Settings) -> anyhow::Result<()> {
        let mut ports = vec![(settings.health_port, "HEALTH_PORT"), (settings.metrics_port, "METRICS_PORT")];
        ports.dedup_by_key(|(port, _)| *port);
        for (port, setting) in ports {
            let replica = self.clone();
            tokio::spawn(http::serve(http::bind(port, setting).await?, move |path| {
                std::future::ready(replica.answer(&path))
            }));
        }
        Ok(())
    }

    fn answer(&self, path: &str) -> http::Reply {
        match path {
            "/healthz" => verdict(Ok(())),
            // A standby is ready too: it can take over at any moment.
            "/readyz" => verdict(match self.watches.get().map(Watches::unsynced) {
                None => Err("waiting for the API server and the CRD".into()),
                Some(0) => Ok(()),
                Some(unsynced) => Err(format!("{unsynced} watches have not listed yet")),
            }),
            "/metrics" => {
                METRICS.leader.set(self.term.lock().as_ref().is_some_and(Term::is_live).into());
                METRICS.clusters.set(self.cache.clusters.size() as i64);
                METRICS.conditions.reset();
                for cluster in self.cache.clusters.all() {
                    let unmet = cluster.status.conditions.iter().filter(|condition| condition.status != "True");
                    unmet.for_each(|it| METRICS.conditions.with_label_values(&[&it.r#type, &it.reason]).inc());
                }
                for topic in Topic::ALL {
                    METRICS.for_reconciler(topic.name()).queue_depth.set(self.cache.bus.queue(topic).depth() as i64);
                }
                (StatusCode::OK, metrics::exposition())
            }
            _ => not_found(),
        }
    }
}

/// The object at `path`, or the status 403 or 404. Waits out every other failure.
async fn look_up(client: &Client, path: &str) -> Result<Value, u16> {
    loop {
        let request = Request::get(path).body(Vec::new()).expect("the path is one of ours");
        match timeout(Duration::from_secs(10), client.request(request)).await {
            Ok(Ok(object)) => return Ok(object),
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404) => return Err(status.code),
            Ok(Err(error)) => tracing::warn!(%error, "cannot reach the API server"),
            Err(_) => tracing::warn!("the API server does not answer"),
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Waits for a CRD that is applied together with us, and refuses one that would prune our fields. It reads the
/// schema that the API server publishes, which takes no right.
async fn require_crd(client: Client) -> anyhow::Result<()> {
    // The published schema follows a change of the CRD a moment later.
    let mut chances = 3;
    loop {
        match look_up(&client, crd::OPENAPI_PATH).await.map(|published| crd::first_missing_field(&published)) {
            Ok(None) => return Ok(()),
            Ok(Some(_)) if chances > 0 => chances -= 1,
            Ok(Some(field)) => bail!(
                "the installed CRD {} is the Go operator's or an older one, and would drop fields such as {field}. Helm does \
                 not upgrade CRDs; run: {}",
                crd::NAME,
                crd::UPGRADE
            ),
            Err(404) => tracing::warn!("waiting for the CRD {}", crd::NAME),
            Err(_) => tracing::warn!("waiting for permission to read {}", crd::OPENAPI_PATH),
        }
        sleep(Duration::from_secs(1)).await;
    }
}
