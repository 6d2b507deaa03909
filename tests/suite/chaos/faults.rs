//! Each fault: its harm, and the wait until it is over.

use super::{
    changes,
    proxy::{Mode, RETRY_AFTER},
    world::{self, World, chaos_cluster, node_file},
};
use crate::support::{http::Site, merged, signal, text};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use std::{
    process::Command,
    time::{Duration, Instant},
};
use tokio::time::sleep;
use varnish_operator::leader::LEASE_NAME;

/// Of a fault that nothing else ends.
const A_WHILE: Duration = Duration::from_secs(4);
const NEXT_WRITE: &str = "to the next write";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Terminated,
    Killed,
    Frozen,
    CutOff,
    WritesHeld,
    LeaseHidden,
    ClocksJump,
    LeaseDeleted,
    LeaseMalformed,
    ApiServerStalls,
    ApiServerRestarts,
    EtcdRestarts,
    Compacted,
    WatchesHang,
    Refused(u16),
    Throttled,
    RepliesLost,
    RightsWithdrawn,
    ClusterRecreated,
    NamespaceTerminates,
}

type Times = Vec<(&'static str, Duration)>;

impl Fault {
    /// Each of these deposes the leader.
    pub const ON_LEADER: &[Self] = &[
        Self::Terminated,
        Self::Killed,
        Self::Frozen,
        Self::Terminated,
        Self::CutOff,
        Self::WritesHeld,
        Self::LeaseHidden,
    ];
    pub const OTHERS: &[Self] = &[
        Self::ClocksJump,
        Self::LeaseDeleted,
        Self::LeaseMalformed,
        Self::ApiServerStalls,
        Self::ApiServerRestarts,
        Self::EtcdRestarts,
        Self::Compacted,
        Self::WatchesHang,
        Self::Refused(409),
        Self::Refused(429),
        Self::Refused(500),
        Self::Throttled,
        Self::RepliesLost,
        Self::RightsWithdrawn,
        Self::ClusterRecreated,
        Self::NamespaceTerminates,
    ];

    /// The caller ends what the proxies still do.
    pub async fn play(self, world: &mut World) -> Times {
        match self {
            Self::Terminated | Self::Killed | Self::Frozen | Self::CutOff | Self::WritesHeld | Self::LeaseHidden => {
                return vec![(NEXT_WRITE, self.depose(world).await)];
            }
            Self::ApiServerStalls => return vec![(NEXT_WRITE, stall(world).await)],
            Self::WatchesHang => return hang_watches(world).await,
            Self::ClocksJump => {
                // They stay so, under the faults that follow.
                for (replica, sign) in world.replicas.iter().zip([1, -1, 1]) {
                    replica.set_clock(sign * world.random.i64(3600..30 * 86_400));
                }
                sleep(A_WHILE).await;
            }
            Self::LeaseDeleted => harm_lease(world, "DELETE", Value::Null).await,
            Self::LeaseMalformed => {
                let future = json!({"holderIdentity": "nobody", "renewTime": "2999-01-01T00:00:00.000000Z"});
                for spec in [Value::Null, merged(future, json!({"leaseTransitions": i32::MAX}))] {
                    harm_lease(world, "PATCH", json!({"spec": spec})).await;
                }
            }
            Self::ApiServerRestarts => restart(world, "kube-apiserver").await,
            Self::EtcdRestarts => restart(world, "etcd").await,
            Self::Compacted => compact(world).await,
            Self::Refused(code) => harm_all(world, Mode::Fail(code)).await,
            Self::RepliesLost => harm_all(world, Mode::LoseReplies).await,
            Self::Throttled => throttle(world).await,
            Self::RightsWithdrawn => {
                world::withdraw_rights(&world.home).await;
                harm_all(world, Mode::Pass).await;
                sleep(A_WHILE).await;
                world::grant_rights(&world.home).await;
            }
            Self::ClusterRecreated => recreate(world).await,
            Self::NamespaceTerminates => terminate_namespace(world).await,
        }
        Vec::new()
    }

    async fn depose(self, world: &mut World) -> Duration {
        let number = working_leader(world).await;
        let (leader, start) = (&world.replicas[number], Timestamp::now());
        let (name, mut silenced) = (leader.name.clone(), None);
        match self {
            Self::Terminated => leader.operator.signal("TERM"),
            Self::Killed => leader.operator.signal("KILL"),
            Self::Frozen => leader.operator.signal("STOP"),
            Self::CutOff => {
                leader.proxy.set_mode(Mode::CutOff);
                silenced = Some(leader.proxy.silence_watches());
            }
            Self::WritesHeld => leader.proxy.set_mode(Mode::HoldWrites),
            _ => leader.proxy.set_mode(Mode::HideLease),
        }
        let time = next_write(world, start, &name).await;
        silenced.inspect(|watches| watches.close());
        let leader = &mut world.replicas[number];
        match self {
            Self::Terminated | Self::Killed => {
                let exit = eventually!(leader.operator.process.try_wait().unwrap(), |exit| exit.is_some());
                assert_eq!(exit.unwrap().success(), self == Self::Terminated);
                world.restart(number);
            }
            Self::Frozen => {
                world.thaws.push((name, Timestamp::now()));
                leader.operator.signal("CONT");
            }
            _ => {
                // Time for the successor to redo all that is held.
                sleep(Duration::from_millis(400)).await;
                leader.proxy.heal().await;
            }
        }
        time
    }
}

/// Gives every leader something to write, whether the stream of changes runs or not. It leaves the stream's clusters
/// alone, where it would mend what a fault has lost.
async fn poke(world: &World) {
    let patch = json!({"spec": {"podAnnotations": {"change": Timestamp::now().to_string()}}});
    _ = world.busy.attempt("PATCH", "VarnishCluster", "poked", &patch).await;
}

/// One that holds the Lease and has begun to write.
async fn working_leader(world: &mut World) -> usize {
    next_write(world, Timestamp::now(), "").await;
    world.leader().await
}

/// The time from `start` to the first write that a replica other than `except` has sent since.
async fn next_write(world: &mut World, start: Timestamp, except: &str) -> Duration {
    let mut first = async || {
        poke(world).await;
        let recent = world.requests().iter().rev().take_while(|request| request.answered > start);
        let writes = recent.filter(|request| request.is_write() && request.succeeded());
        writes.filter(|write| write.sender().0 != except && write.sender().1 > start).map(|write| write.received).min()
    };
    eventually!(first().await, |first| first.is_some()).unwrap().duration_since(start).unsigned_abs()
}

/// Open watches break too, so that the mode meets lists and new watches.
async fn harm_all(world: &World, mode: Mode) {
    for replica in &world.replicas {
        replica.proxy.set_mode(mode);
        replica.proxy.silence_watches().close();
    }
    sleep(A_WHILE).await;
}

async fn harm_lease(world: &mut World, method: &str, body: Value) {
    working_leader(world).await;
    world.home.send(method, "Lease", LEASE_NAME, &body).await.unwrap();
    world.leader().await;
}

fn daemon(name: &str) -> u32 {
    std::fs::read_to_string(node_file(&format!("{name}.pid"))).unwrap().trim().parse().unwrap()
}

/// For longer than the Lease lasts. The time counts from the stall's end.
async fn stall(world: &mut World) -> Duration {
    working_leader(world).await;
    signal(daemon("kube-apiserver"), "STOP");
    sleep(Duration::from_millis(world.random.u64(5500..8000))).await;
    signal(daemon("kube-apiserver"), "CONT");
    next_write(world, Timestamp::now(), "").await
}

/// The node starts it again.
async fn restart(world: &mut World, name: &str) {
    let old = daemon(name);
    // Not SIGKILL, which could leave a write out of the audit log.
    signal(old, "TERM");
    eventually!(daemon(name), |now| *now != old);
    let writable = async || world.home.attempt("PATCH", "Namespace", world::CHAOS, &json!({})).await.is_ok();
    eventually!(writable().await, true);
}

/// The replicas miss changes, and find that the history which held them is gone.
async fn compact(world: &mut World) {
    let silenced: Vec<_> = world.replicas.iter().map(|replica| replica.proxy.silence_watches()).collect();
    sleep(Duration::from_secs(1)).await;
    let newest = world
        .home
        .patch("Namespace", world::CHAOS, json!({"metadata": {"labels": {"a": fastrand::u32(..).to_string()}}}))
        .await;
    let request = json!({"revision": newest["metadata"]["resourceVersion"]}).to_string();
    assert_eq!(Site::new("127.0.0.1:6444").send("POST", "/v3/kv/compaction", &[], &request).await.status, 200);
    let start = Timestamp::now();
    world.replicas.iter().for_each(|replica| replica.proxy.set_mode(Mode::Expire));
    silenced.iter().for_each(|watches| watches.close());
    sleep(A_WHILE).await;
    let relisted =
        |request: &crate::support::audit::Request| request.received > start && request.uri.contains("continue=");
    eventually!(world.requests().iter().any(relisted), true);
}

/// Those of every replica, and by a firewall those of the real pod's agent.
async fn hang_watches(world: &mut World) -> Times {
    let pod = text(&world.real.get("Pod", "cache-varnish-0").await["status"]["podIP"]).to_owned();
    let run = |program: &str, arguments: String| {
        let output = Command::new(program).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{program} {arguments}");
        String::from_utf8(output.stdout).unwrap()
    };
    let ports = || -> Vec<String> {
        let connections = run("ss", format!("-Htn state established sport = :6443 and dst {pod}"));
        connections.lines().map(|line| line.rsplit(':').next().unwrap().trim().to_owned()).collect()
    };
    let (dead, start) = (ports(), Instant::now());
    let firewall = |action: &str| {
        for port in &dead {
            run("iptables", format!("-w {action} OUTPUT -p tcp -d {pod} --sport 6443 --dport {port} -j DROP"));
        }
    };
    firewall("-I");
    let silenced: Vec<_> = world.replicas.iter().map(|replica| replica.proxy.silence_watches()).collect();
    let operator = async {
        let all = futures::future::join_all(silenced.iter().map(|watches| watches.abandoned()));
        tokio::time::timeout(crate::support::DEADLINE, all).await.expect("the replicas give up on their watches");
        start.elapsed()
    };
    let agent = async {
        // Of its plan, its backends and its report.
        while ports().iter().filter(|port| !dead.contains(port)).count() < 3 {
            assert!(start.elapsed() < crate::support::DEADLINE, "the agent has kept its dead watches");
            sleep(Duration::from_millis(500)).await;
        }
        start.elapsed()
    };
    let (operator, agent) = tokio::join!(operator, agent);
    firewall("-D");
    vec![("to the operator's noticing", operator), ("to the agent's noticing", agent)]
}

/// After a 429, no worker sends until the time that it names.
async fn throttle(world: &mut World) {
    let leader = working_leader(world).await;
    let proxy = &world.replicas[leader].proxy;
    proxy.set_mode(Mode::Throttle);
    poke(world).await;
    sleep(RETRY_AFTER + Duration::from_secs(1)).await;
    let refused = proxy.take_throttled();
    let pause = refused[0] + RETRY_AFTER / 3..refused[0] + RETRY_AFTER;
    assert_eq!(refused.iter().filter(|at| pause.contains(*at)).count(), 0);
}

/// While the leader's watches are behind.
async fn recreate(world: &mut World) {
    let (name, leader) = (changes::CLUSTERS[1], world.leader().await);
    let spec =
        changes::with_own_vcl(name, merged(changes::dashboard_in(&world.abroad.namespace), json!({"replicas": 0})));
    world.busy.patch("VarnishCluster", name, json!({"spec": spec})).await;
    sleep(Duration::from_millis(300)).await;
    let watches = world.replicas[leader].proxy.silence_watches();
    world.busy.delete("VarnishCluster", name).await;
    world.busy.create("VarnishCluster", name, chaos_cluster(spec)).await;
    sleep(Duration::from_millis(world.random.u64(0..1500))).await;
    watches.close();
}

/// With a cluster in it that has objects in two other namespaces.
async fn terminate_namespace(world: &mut World) {
    let doomed = world.busy.another_namespace().await;
    let spec = json!({"replicas": 0, "backend": {"namespaces": [world.busy.namespace]}});
    doomed
        .create("VarnishCluster", "cache", chaos_cluster(merged(spec, changes::dashboard_in(&world.abroad.namespace))))
        .await;
    doomed.settled().await;
    doomed.delete("Namespace", &doomed.namespace).await;
    // Nothing new may be made there now.
    doomed.patch("VarnishCluster", "cache", json!({"spec": {"podDisruptionBudget": {"maxUnavailable": 1}}})).await;
    eventually!(doomed.get("VarnishCluster", "cache").await.is_null(), true);
}
