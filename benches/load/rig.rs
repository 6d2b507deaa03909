//! A new etcd and API server for one operator, and the measuring of what that does there.

use crate::{
    Options,
    fleet::{Cluster, Fleet},
    process::{Contender, LEASE_NAMESPACE, Process},
    relay,
    report::Row,
    support::{audit::AuditLog, kube::Kube},
};
use futures::{StreamExt, stream::FuturesUnordered};
use indicatif::{ProgressBar, ProgressStyle};
use kube::config::Kubeconfig;
use serde_json::json;
use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};
use tokio::time::sleep;
use varnish_operator::leader::LEASE_NAME;

/// The namespace in which the audit log has the bodies of requests.
pub const RECORDED: &str = "recorded";
/// No request for this long, and next to no CPU, means that the operator has finished.
const QUIET: Duration = Duration::from_millis(700);

pub struct Rig<'a> {
    pub kube: Kube,
    pub audit: AuditLog,
    pub options: &'a Options,
    pub operator: Option<Process>,
    pub operator_kubeconfig: PathBuf,
    pub rows: Vec<Row>,
    contender: &'a Contender,
    /// Last, so that the operator stops first.
    _control_plane: ControlPlane,
}

/// It ends when its standard input does, and so with us, however we end.
struct ControlPlane(Child);

impl Drop for ControlPlane {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

impl<'a> Rig<'a> {
    pub async fn start(contender: &'a Contender, options: &'a Options) -> Self {
        let mut child = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/local/control-plane"))
            .args(["sh", "-c", r#"printf '%s\n' "$TEST_KUBECONFIG" "$OPERATOR_KUBECONFIG" "$AUDIT_LOG" && exec cat"#])
            .env("OTHER_CRD", &contender.crd)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let _control_plane = ControlPlane(child);
        let [admin, operator, audit] = [(); 3].map(|()| lines.next().expect("the control plane starts").unwrap());
        let kube = Kube::connect(&admin).await;
        kube.create("Namespace", RECORDED, json!({})).await;
        kube.in_namespace(LEASE_NAMESPACE).create("Lease", LEASE_NAME, json!({})).await;
        let (audit, operator_kubeconfig) = (AuditLog::open(audit), operator.into());
        Self { kube, audit, options, operator: None, operator_kubeconfig, rows: Vec::new(), contender, _control_plane }
    }

    /// For operators that start from now on.
    pub fn add_latency(&mut self, latency: Duration) {
        let mut config = Kubeconfig::read_from(&self.operator_kubeconfig).unwrap();
        let server = config.clusters[0].cluster.as_mut().and_then(|cluster| cluster.server.as_mut()).unwrap();
        *server = format!("https://{}", relay::start(server.trim_start_matches("https://").parse().unwrap(), latency));
        std::fs::write(&self.operator_kubeconfig, json!(config).to_string()).unwrap();
    }

    pub fn replica(&self) -> Process {
        Process::start(self.contender, &self.operator_kubeconfig)
    }

    /// Stops the operator and frees the Lease, so that the next one need not wait for it.
    pub async fn stop_operator(&mut self) {
        self.operator = None;
        let released = json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}});
        self.kube.in_namespace(LEASE_NAMESPACE).patch("Lease", LEASE_NAME, released).await;
    }

    pub async fn restart_operator(&mut self) {
        self.stop_operator().await;
        self.operator = Some(self.replica());
    }

    /// A cluster beside the fleet, not yet created.
    pub async fn outsider(&self, fleet: &Fleet, ordinal: usize) -> Cluster {
        Cluster::prepare(&self.kube, RECORDED, fleet.clusters.len() + ordinal, self.options.seed).await
    }

    /// A fleet of which nothing is created yet, and an operator that has proved on another cluster that it works.
    pub async fn with_fleet(&mut self, size: usize) -> Fleet {
        let fleet = Fleet::prepare(&self.kube, size, self.options).await;
        let first = self.outsider(&fleet, 0).await;
        self.restart_operator().await;
        self.supervise(fleet.create(&first)).await;
        self.settle().await;
        fleet
    }

    /// Fails at once if the operator exits during `work`.
    pub async fn supervise<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_secs(1), &mut work).await {
                Ok(output) => return output,
                Err(_) => self.operator.iter_mut().for_each(Process::assert_runs),
            }
        }
    }

    pub fn cpu_ms(&self) -> f64 {
        self.operator.as_ref().map_or(0.0, Process::cpu_ms)
    }

    /// Waits until the operator has finished. Returns its requests and its writes since the last call, less those
    /// for the Lease and its watches.
    pub async fn settle(&mut self) -> (usize, usize) {
        let (mut requests, mut writes, deadline) = (0, 0, Instant::now() + self.options.timeout);
        for round in 0.. {
            let cpu = self.cpu_ms();
            sleep(if round == 0 { Duration::ZERO } else { QUIET }).await;
            let mut news = self.audit.news();
            news.retain(|request| !request.is_about_lease() && request.verb != "watch");
            requests += news.len();
            writes += news.iter().filter(|request| request.is_write()).count();
            if round > 0 && news.is_empty() && self.cpu_ms() - cpu <= 20.0 {
                break;
            }
            assert!(Instant::now() < deadline, "the operator did not come to rest within --timeout");
        }
        (requests, writes)
    }

    /// Adds a row for `work`, which gives the time of each thing that it has waited for.
    pub async fn measure(&mut self, name: &str, size: usize, work: impl Future<Output = Vec<Duration>>) -> &mut Row {
        let (cpu, start) = (self.cpu_ms(), Instant::now());
        let times = self.supervise(work).await;
        let elapsed = start.elapsed();
        self.record(name, size, cpu, elapsed, times).await
    }

    /// The operator had used `cpu` before.
    pub async fn record(
        &mut self,
        name: &str,
        size: usize,
        cpu: f64,
        elapsed: Duration,
        times: Vec<Duration>,
    ) -> &mut Row {
        let (requests, writes) = self.settle().await;
        let row = Row {
            requests: Some(requests as f64),
            writes: Some(writes as f64),
            cpu_ms: self.operator.as_ref().map(|operator| operator.cpu_ms() - cpu),
            peak_mib: self.operator.as_ref().map(Process::peak_mib),
            ..Row::timed(name, self.contender.name, size, elapsed, times)
        };
        eprintln!("{row}");
        self.rows.push(row);
        self.rows.last_mut().unwrap()
    }

    /// Adds a row for doing `action` to every cluster.
    pub async fn measure_all<T: Into<Option<Duration>>>(
        &mut self,
        name: &str,
        fleet: &Fleet,
        action: impl AsyncFn(&Fleet, &Cluster) -> T,
    ) {
        let (size, interval) = (fleet.clusters.len(), self.options.rate.map(|rate| 1.0 / rate as f64));
        let (progress, action) = (self.progress(name, size), &action);
        let start = |(number, cluster)| async move {
            sleep(Duration::from_secs_f64(number as f64 * interval.unwrap_or(0.0))).await;
            action(fleet, cluster).await.into()
        };
        let all: FuturesUnordered<_> = fleet.clusters.iter().enumerate().map(start).collect();
        self.measure(name, size, all.inspect(move |_| progress.inc(1)).filter_map(std::future::ready).collect()).await;
    }

    pub fn progress(&self, name: &str, steps: usize) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {elapsed}").unwrap();
        ProgressBar::new(steps as u64).with_style(style).with_message(format!("{name}: {}", self.contender.name))
    }
}
