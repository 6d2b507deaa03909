use super::shared::{
    output::{BOLD, Format, GREEN, Output, RED, YELLOW, paint, print, table},
    remote::{Connection, Remote},
};
use crate::{
    api::{Key, Kind, Pod, names, status::Status as Stored},
    reconcile::report_of,
    watch::{
        Object,
        stream::{self, Target},
    },
};
use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;
use std::{collections::HashMap, io::IsTerminal, sync::Arc, time::Duration};
use tokio::{sync::Notify, time::timeout};

/// Hit rates and pods' reports change with no event of the cluster's.
const REFRESH: Duration = Duration::from_secs(2);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Status {
    /// The cluster; all of the namespace if absent
    name: Option<String>,
    /// Go on, and show each change
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    cluster: String,
    status: Stored,
    pods: Vec<PodView>,
    problems: Vec<Trouble>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodView {
    name: String,
    state: &'static str,
    revision: Option<String>,
    varnish: Option<String>,
    /// Since varnishd started. Absent where the API server cannot reach the pod for us.
    hits: Option<u64>,
    misses: Option<u64>,
}

#[derive(PartialEq, Serialize)]
struct Trouble {
    reason: String,
    message: String,
    advice: &'static str,
}

/// Other reasons have it in their message.
fn advice(reason: &str) -> &'static str {
    match reason {
        "VCLCompilationError" | "InvalidVCLConfigMap" | "ReloadError" => {
            "Mend the ConfigMap; `check -f` finds most mistakes before you apply."
        }
        "RolledBack" => {
            "Mend the ConfigMap; the pod's access log or varnishlog shows what failed. `promote` overrules the guard."
        }
        "ConfigMapMissing" | "SecretMissing" | "ServiceNotFound" => "Create it, or mend its name in the spec.",
        "NoBackends" | "PortNotFound" => "Compare the group's selector and port with your pods'.",
        "NoReadyBackends" | "OnlyTerminatingBackends" => "Look at your backend pods.",
        "PodsNotReady" => "If it lasts: kubectl describe pod, and the log of the container varnish-controller.",
        "NotObserved" => "If it lasts, no operator runs or watches this cluster; `preflight` checks its installation.",
        _ => "",
    }
}

impl Status {
    pub fn execute(self) -> anyhow::Result<()> {
        self.connection.run(async |remote| {
            let (changed, target) = (Arc::new(Notify::new()), Target::new(Kind::VarnishCluster, &remote.namespace));
            let notify = changed.clone();
            self.watch.then(|| {
                tokio::spawn(stream::follow(remote.client.clone(), target, Arc::default(), move |_| {
                    notify.notify_one()
                }))
            });
            let mut shown = None;
            loop {
                match self.look(&remote).await {
                    Ok(views) if shown.as_ref() == Some(&views) => {}
                    Ok(views) => {
                        if self.watch && self.output.format == Format::Text {
                            print(if std::io::stdout().is_terminal() {
                                "\x1b[H\x1b[2J"
                            } else if shown.is_some() {
                                "\n"
                            } else {
                                ""
                            })?;
                        }
                        let json =
                            if self.name.is_some() { serde_json::json!(views[0]) } else { serde_json::json!(views) };
                        self.output.show(&json, || views.iter().map(View::text).collect::<Vec<_>>().join("\n"))?;
                        shown = Some(views);
                    }
                    Err(error) if shown.is_none() => return Err(error),
                    Err(error) => eprintln!("error: {error:#}"),
                }
                if !self.watch {
                    return Ok(());
                }
                _ = timeout(REFRESH, changed.notified()).await;
            }
        })
    }

    async fn look(&self, remote: &Remote) -> anyhow::Result<Vec<View>> {
        let owner = self.name.as_ref().map(|name| format!(",{}={name}", names::OWNER)).unwrap_or_default();
        let [pods, reports] = [names::component::VARNISH, names::component::REPORTS]
            .map(|it| format!("{}={it}{owner}", names::COMPONENT));
        let clusters = async {
            match &self.name {
                Some(name) => Ok(vec![remote.cluster(name).await?]),
                None => anyhow::Ok(remote.list(Kind::VarnishCluster, &remote.namespace, "").await?),
            }
        };
        let (clusters, pods, reports) = tokio::join!(
            clusters,
            remote.list(Kind::Pod, &remote.namespace, &pods),
            remote.list(Kind::ConfigMap, &remote.namespace, &reports)
        );
        let (clusters, mut pods_of) = (clusters?, HashMap::<_, Vec<_>>::new());
        anyhow::ensure!(!clusters.is_empty(), "there is no VarnishCluster in the namespace {}", remote.namespace);
        for pod in pods?.iter().filter_map(|pod| crate::watch::pod_of(&Object::of(pod).ok()?)) {
            pods_of.entry(pod.labels.get(names::UID).unwrap_or_default().to_owned()).or_default().push(pod);
        }
        pods_of.values_mut().for_each(|pods| pods.sort_by_key(|pod| (pod.key.name().len(), pod.key.clone())));
        let reports = reports.unwrap_or_default();
        let view = async |cluster: &Value| {
            let uid = &cluster["metadata"]["uid"];
            let reports =
                reports.iter().find(|it| it["metadata"]["labels"][names::UID] == *uid).unwrap_or(&Value::Null);
            let pods = pods_of.get(uid.as_str().unwrap_or_default()).into_iter().flatten();
            View::new(
                remote.key(cluster["metadata"]["name"].as_str().unwrap_or_default()),
                cluster,
                join_all(pods.map(|pod| PodView::new(remote, pod, reports))).await,
            )
        };
        Ok(join_all(clusters.iter().map(view)).await)
    }
}

impl PodView {
    async fn new(remote: &Remote, pod: &Pod, reports: &Value) -> Self {
        let path = format!("{}:{}/proxy/metrics", Kind::Pod.path(&pod.key), names::VARNISH_METRICS_PORT);
        let scrape = async {
            if pod.ready { remote.text(http::Method::GET, &path, "text/plain", &Value::Null).await.ok() } else { None }
        };
        let metrics = timeout(SCRAPE_TIMEOUT, scrape).await.ok().flatten().unwrap_or_default();
        let counter = |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let report = report_of(reports, pod);
        Self {
            name: pod.key.name().to_owned(),
            state: if pod.leaving {
                "draining"
            } else if pod.ready {
                "ready"
            } else {
                "not ready"
            },
            revision: report.as_ref().and_then(|report| report.revision.clone()).map(|id| id.0),
            varnish: report.map(|report| report.varnish_version),
            hits: counter("varnish_main_cache_hit "),
            misses: counter("varnish_main_cache_miss "),
        }
    }
}

fn hit_rate<'a>(pods: impl IntoIterator<Item = &'a PodView>) -> String {
    let (hits, misses) = pods
        .into_iter()
        .filter_map(|pod| pod.hits.zip(pod.misses))
        .fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    if hits + misses == 0 { "-".into() } else { format!("{:.1}%", hits as f64 * 100.0 / (hits + misses) as f64) }
}

impl View {
    fn new(key: Key, cluster: &Value, pods: Vec<PodView>) -> Self {
        let status: Stored = serde_json::from_value(cluster["status"].clone()).unwrap_or_default();
        let is_stale = cluster["metadata"]["generation"] != status.observed_generation;
        let stale = is_stale.then_some(("NotObserved", "the operator has not acted on the latest spec yet"));
        let unmet = status.conditions.iter().filter(|it| it.status != "True").map(|it| (&*it.reason, &*it.message));
        let all = stale.into_iter().chain(unmet).chain(status.warnings.iter().map(|it| (&*it.reason, &*it.message)));
        let problems = all
            .map(|(reason, message)| Trouble { reason: reason.into(), message: message.into(), advice: advice(reason) })
            .collect();
        Self { cluster: key.to_string(), status, pods, problems }
    }

    fn text(&self) -> String {
        let (status, or_dash) =
            (&self.status, |text: &Option<String>| text.clone().filter(|it| !it.is_empty()).unwrap_or("-".into()));
        let conditions = status
            .conditions
            .iter()
            .map(|it| paint(if it.status == "True" { GREEN } else { RED }, &format!("{}={}", it.r#type, it.status)));
        let pods = self
            .pods
            .iter()
            .map(|it| [it.name.clone(), it.state.into(), or_dash(&it.revision), or_dash(&it.varnish), hit_rate([it])]);
        let revisions =
            status.vcl.revisions.iter().map(|it| {
                [it.id.clone(), it.state.clone(), it.pods.to_string(), or_dash(&it.version), it.created.clone()]
            });
        let groups = status
            .backends
            .iter()
            .map(|it| [it.name.clone(), format!("{}/{}", it.ready, it.total), it.message.clone()]);
        let problems = self.problems.iter().map(|it| {
            let lines = it.message.lines().chain(it.advice.lines()).map(|line| format!("    {line}\n"));
            format!("\n  {}\n{}", paint(YELLOW, &it.reason), lines.collect::<String>())
        });
        format!(
            "{}  {}  hit rate {}\n\n{}\n{}\n{}{}",
            paint(BOLD, &self.cluster),
            conditions.collect::<Vec<_>>().join(" "),
            hit_rate(&self.pods),
            table(["POD", "STATE", "REVISION", "VARNISH", "HIT RATE"], pods),
            table(["REVISION", "STATE", "PODS", "VERSION", "CREATED"], revisions),
            table(["GROUP", "READY", ""], groups),
            problems.collect::<String>(),
        )
    }
}
