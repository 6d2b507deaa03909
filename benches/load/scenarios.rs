//! What happens to the operator. Each scenario ends with a check of every cluster.

use crate::{
    Options, ceiling,
    fleet::{Cluster, Fleet, set_up},
    process::Contender,
    report::{OURS, Row},
    rig::Rig,
    support::signal,
};
use futures::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::time::{interval, sleep};

pub mod row {
    pub const CREATE: &str = "create";
    pub const CREATE_MORE: &str = "create ten times as many";
    pub const CHANGE: &str = "change all";
    pub const CREATE_DISTANT: &str = "create, with latency";
    pub const CHANGE_DISTANT: &str = "change all, with latency";
    pub const CREATE_STEADY: &str = "create the steady fleet";
    pub const REST: &str = "at rest";
    pub const RESTART: &str = "restart";
    pub const ONE_IDLE: &str = "one change, idle";
    pub const ONE_RESYNC: &str = "one change, in a resync";
    pub const ONE_FLAPPING: &str = "one change, beside trouble";
    pub const CROWD: [&str; 2] = ["start in a tenth of the crowd", "start in the crowd"];
    pub const GROUP: [&str; 2] = ["a tenth of the backends join", "backends join one cluster"];
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
    /// Create clusters, change them all, repair drift, edit their VCL, and replace a backend pod of each
    Lifecycle,
    /// Create ten times as many
    Growth,
    /// Create and change clusters with latency added to each request
    Distant,
    /// Rest and restart with many clusters; change one while idle, in a resync, and beside a failing and a flapping one
    Steady,
    /// Start among many unrelated pods, ConfigMaps and Secrets
    Crowd,
    /// Many backend pods join one cluster
    Group,
    /// Stop the leader with SIGTERM, then with SIGKILL, while clusters change
    Failover,
}

impl Scenario {
    pub async fn run(self, contender: &Contender, options: &Options) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut on_new_rig = async |scenario: &dyn for<'r> Fn(&'r mut Rig<'_>) -> Work<'r>| {
            let mut rig = Rig::start(contender, options).await;
            scenario(&mut rig).await;
            rows.append(&mut rig.rows);
        };
        let (size, is_ours) = (options.clusters, contender.name == OURS);
        match self {
            Self::Lifecycle => on_new_rig(&|rig| Box::pin(lifecycle(rig))).await,
            Self::Growth => on_new_rig(&|rig| Box::pin(growth(rig))).await,
            Self::Distant => on_new_rig(&|rig| Box::pin(distant(rig))).await,
            Self::Steady => on_new_rig(&|rig| Box::pin(steady(rig))).await,
            Self::Crowd => on_new_rig(&|rig| Box::pin(crowd(rig))).await,
            Self::Failover => on_new_rig(&|rig| Box::pin(failover(rig))).await,
            Self::Group => {
                for (name, pods) in row::GROUP.into_iter().zip([options.group_pods / 10, options.group_pods]) {
                    on_new_rig(&|rig| Box::pin(group(rig, name, pods))).await;
                }
            }
        }
        match self {
            Self::Lifecycle if is_ours => {
                on_new_rig(&|rig| Box::pin(ceiling::measure(rig, size, row::CREATE, Some(row::CHANGE)))).await
            }
            Self::Growth if is_ours => {
                on_new_rig(&|rig| Box::pin(ceiling::measure(rig, size * 10, row::CREATE_MORE, None))).await
            }
            _ => {}
        }
        rows
    }
}

type Work<'r> = futures::future::LocalBoxFuture<'r, ()>;

async fn create(rig: &mut Rig<'_>, name: &str, size: usize) -> Fleet {
    let fleet = rig.with_fleet(size).await;
    rig.measure_all(name, &fleet, Fleet::create).await;
    fleet
}

async fn lifecycle(rig: &mut Rig<'_>) {
    let mut fleet = create(rig, row::CREATE, rig.options.clusters).await;
    rig.measure_all(row::CHANGE, &fleet, Fleet::change).await;
    rig.measure_all("repair drift", &fleet, Fleet::drift).await;
    rig.measure_all("edit VCL", &fleet, Fleet::edit_vcl).await;
    set_up(fleet.clusters.iter().flat_map(|cluster| [cluster.add_backend(0), cluster.add_backend(1)])).await;
    rig.settle().await;
    fleet.observer.follow_backends().await;
    rig.measure_all("replace a backend pod", &fleet, Fleet::churn).await;
    fleet.assert_right().await;
}

async fn growth(rig: &mut Rig<'_>) {
    create(rig, row::CREATE_MORE, rig.options.clusters * 10).await.assert_right().await;
}

async fn distant(rig: &mut Rig<'_>) {
    rig.add_latency(rig.options.latency);
    let fleet = create(rig, row::CREATE_DISTANT, rig.options.clusters).await;
    rig.measure_all(row::CHANGE_DISTANT, &fleet, Fleet::change).await;
    fleet.assert_right().await;
}

/// The clusters in an order that comes from the seed, again and again.
fn shuffled<'a>(fleet: &'a Fleet, options: &Options) -> impl Iterator<Item = &'a Cluster> + use<'a> {
    let mut clusters: Vec<_> = fleet.clusters.iter().collect();
    fastrand::Rng::with_seed(options.seed).shuffle(&mut clusters);
    clusters.into_iter().cycle()
}

async fn one_by_one(fleet: &Fleet, clusters: impl Iterator<Item = &Cluster>) -> Vec<Duration> {
    futures::stream::iter(clusters).then(|cluster| fleet.change(cluster)).collect().await
}

/// Changes clusters at a fixed rate until one is done. Returns those that are still under way.
async fn until_one_is_done<'a>(
    fleet: &'a Fleet,
    mut clusters: impl Iterator<Item = &'a Cluster>,
    rate: usize,
) -> FuturesUnordered<impl Future<Output = Duration>> {
    let (mut under_way, mut ticks) = (FuturesUnordered::new(), interval(Duration::from_secs(1) / rate as u32));
    loop {
        tokio::select! {
            _ = ticks.tick() => under_way.push(fleet.change(clusters.next().unwrap())),
            Some(_) = under_way.next() => return under_way,
        }
    }
}

/// Starts the operator anew, and waits until it holds the Lease and has finished.
async fn restart(rig: &mut Rig<'_>, name: &str, size: usize) {
    rig.restart_operator().await;
    let lease = rig.kube.in_namespace(crate::process::LEASE_NAMESPACE);
    let holder =
        async || lease.get("Lease", varnish_operator::leader::LEASE_NAME).await["spec"]["holderIdentity"].take();
    rig.supervise(async { eventually!(holder().await, |holder| holder != "") }).await;
    // A new leader may look before it writes.
    sleep(Duration::from_secs(2)).await;
    rig.record(name, size, 0.0, Duration::ZERO, Vec::new()).await;
}

async fn steady(rig: &mut Rig<'_>) {
    /// Few enough to be over before the resync is.
    const CHANGES_PER_RESYNC: usize = 10;
    let (options, size) = (rig.options, rig.options.steady_clusters);
    let fleet = create(rig, row::CREATE_STEADY, size).await;
    let mut clusters = shuffled(&fleet, options);
    rig.measure(row::REST, size, async { (sleep(options.duration).await, Vec::new()).1 }).await;
    rig.measure(row::ONE_IDLE, options.samples, one_by_one(&fleet, clusters.by_ref().take(options.samples))).await;

    let (failing, flapping) = (rig.outsider(&fleet, 1).await, rig.outsider(&fleet, 2).await);
    // The CRD takes it, and Kubernetes refuses the StatefulSet.
    failing.submit(json!({"spec": {"podAnnotations": {"not a name": ""}}})).await;
    fleet.create(&flapping).await;
    let beside_trouble = async {
        let mut ticks = interval(Duration::from_secs(1) / options.background_rate as u32);
        let trouble = async {
            loop {
                tokio::join!(ticks.tick(), flapping.scale());
            }
        };
        tokio::select! {
            times = one_by_one(&fleet, clusters.by_ref().take(options.samples)) => times,
            never = trouble => never,
        }
    };
    let (cpu, start) = (rig.cpu_ms(), Instant::now());
    let (times, elapsed) = (rig.supervise(beside_trouble).await, start.elapsed());
    failing.kube.delete("VarnishCluster", &failing.name).await;
    rig.record(row::ONE_FLAPPING, options.samples, cpu, elapsed, times).await;

    restart(rig, row::RESTART, size).await;
    // A resync can be had from outside only by a restart. It is under way once the operator does anything.
    let (mut times, progress) = (Vec::new(), rig.progress(row::ONE_RESYNC, options.samples));
    while times.len() < options.samples {
        rig.restart_operator().await;
        _ = rig.supervise(until_one_is_done(&fleet, std::iter::repeat(&flapping), options.background_rate)).await;
        let changes = one_by_one(&fleet, clusters.by_ref().take(CHANGES_PER_RESYNC));
        times.extend(rig.supervise(changes).await);
        progress.set_position(times.len() as u64);
    }
    let row = rig.record(row::ONE_RESYNC, options.samples, 0.0, Duration::ZERO, times).await;
    (row.requests, row.writes, row.cpu_ms) = (None, None, None);
    fleet.assert_right().await;
}

async fn crowd(rig: &mut Rig<'_>) {
    let (options, fleet) = (rig.options, rig.with_fleet(1).await);
    fleet.create(&fleet.clusters[0]).await;
    let (others, filler) = (rig.kube.another_namespace().await, "x".repeat(20_000));
    let (mut pods, mut files) = (0, 0);
    for (name, share) in row::CROWD.into_iter().zip([10, 1]) {
        rig.stop_operator().await;
        let (more_pods, more_files) = (pods..options.crowd_pods / share, files..options.crowd_files / share);
        (pods, files) = (more_pods.end, more_files.end);
        let progress = rig.progress(name, more_pods.len() + more_files.len());
        set_up(more_pods.map(async |number| {
            let app = format!("app-{}", number / 10);
            let labels =
                json!({"app": app, "team": format!("team-{}", number % 30), "pod-template-hash": "7d9c5b8f64"});
            let ip = std::net::Ipv4Addr::from((11 << 24) + number as u32).to_string();
            others.put_pod(&format!("{app}-7d9c5b8f64-{number}"), &ip, json!({"metadata": {"labels": labels}})).await;
            progress.inc(1);
        }))
        .await;
        set_up(more_files.map(async |number| {
            others.create("ConfigMap", &format!("file-{number}"), json!({"data": {"file": filler}})).await;
            others.create("Secret", &format!("file-{number}"), json!({"stringData": {"file": filler}})).await;
            progress.inc(1);
        }))
        .await;
        rig.settle().await;
        restart(rig, name, pods).await;
    }
    rig.supervise(fleet.change(&fleet.clusters[0])).await;
    fleet.assert_right().await;
}

async fn group(rig: &mut Rig<'_>, name: &str, pods: usize) {
    let fleet = rig.with_fleet(1).await;
    let cluster = &fleet.clusters[0];
    fleet.create(cluster).await;
    rig.settle().await;
    rig.measure(name, pods, async { (set_up((0..pods).map(|pod| cluster.add_backend(pod))).await, Vec::new()).1 })
        .await;
    let ready = &fleet.observer.seen(&cluster.name).status["backends"][0]["ready"];
    assert!(ready.is_null() || *ready == pods, "the status has {ready} backends of {pods}");
    fleet.assert_right().await;
}

/// The time is that from the signal to the successor's first write.
async fn failover(rig: &mut Rig<'_>) {
    let (options, fleet) = (rig.options, rig.with_fleet(rig.options.clusters).await);
    set_up(fleet.clusters.iter().map(|cluster| fleet.create(cluster))).await;
    let mut clusters = shuffled(&fleet, options);
    for name in ["TERM", "KILL"] {
        let mut standby = rig.replica();
        // Time for it to fill its caches.
        sleep(Duration::from_secs(3)).await;
        rig.settle().await;
        let mut leader = rig.operator.take().unwrap();
        let stopped = Timestamp::now();
        signal(leader.id(), name);
        eventually!(leader.has_exited(), true);
        let gone = Timestamp::now();
        // An operator with a fixed port cannot stand by on the same machine, and gets a cold start.
        rig.operator = Some(if standby.has_exited() { rig.replica() } else { standby });
        let cpu = rig.cpu_ms();
        rig.supervise(async { until_one_is_done(&fleet, &mut clusters, options.background_rate).await.count().await })
            .await;
        let mut requests = rig.audit.news().into_iter();
        let first = requests.find(|request| request.is_write() && request.received > gone).unwrap();
        let time = first.received.duration_since(stopped).unsigned_abs();
        let row =
            rig.record(&format!("failover after SIG{name}"), options.clusters, cpu, Duration::ZERO, vec![time]).await;
        (row.requests, row.writes, row.p99_ms) = (None, None, None);
    }
    fleet.assert_right().await;
}
