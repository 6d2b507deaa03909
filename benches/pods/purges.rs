//! Purges to five pods: one at a time, and as many as they take.

use crate::{
    row,
    stage::{Stage, milliseconds},
    support::{
        http::{Load, Site},
        kube::Kube,
        metric,
    },
    within,
};
use futures::future::join_all;
use serde_json::json;
use std::time::{Duration, Instant};

const PODS: usize = 5;
const CALLERS: usize = 128;

/// CPU seconds so far of the processes with such a name.
fn cpu_of(is_it: impl Fn(&procfs::process::Process, &str) -> bool) -> f64 {
    let processes = procfs::process::all_processes().unwrap().flatten();
    let ticks = processes.filter_map(|process| process.stat().ok().filter(|stat| is_it(&process, &stat.comm)));
    ticks.map(|stat| stat.utime + stat.stime).sum::<u64>() as f64 / procfs::ticks_per_second() as f64
}

/// Of varnishd, the agents, and this load.
fn cpu() -> [f64; 3] {
    [
        cpu_of(|_, name| name == "cache-main"),
        cpu_of(|process, _| process.cmdline().is_ok_and(|words| words.get(1).is_some_and(|word| word == "agent"))),
        cpu_of(|process, _| process.pid() as u32 == std::process::id()),
    ]
}

pub async fn run(kube: Kube, seconds: u64) -> bool {
    kube.create_cluster(json!({"replicas": PODS, "invalidation": {"allowFrom": [{"cidr": "0.0.0.0/0"}]}})).await;
    let stage = Stage::new(kube.clone()).await;
    let on_each = async |port| {
        join_all((0..PODS).map(async |it| kube.pod_site(&format!("cache-varnish-{it}"), port).await)).await
    };
    let (gate, agents) = (on_each(6083).await.remove(0), on_each(8235).await);
    eventually!(gate.send("PURGE", "/", &[], "").await.body.matches("Purged").count(), PODS);

    let mut met = true;
    for sharding in [false, true] {
        kube.change_cluster(json!({"sharding": {"enabled": sharding}})).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let (name, mut times) = (if sharding { "a purge to 5 sharded pods" } else { "a purge to 5 pods" }, Vec::new());
        for number in 0..2000 {
            let start = Instant::now();
            assert_eq!(gate.send("PURGE", &format!("/{number}"), &[], "").await.status, 200);
            times.push(milliseconds(start));
        }
        row(name, times.clone());
        times.sort_by(f64::total_cmp);
        met &= within("p99", times[times.len() * 99 / 100], 10.0);

        let (rate, cpu) = flood(&gate, seconds).await;
        println!("  a second: {rate:.0} (target: at least 5000); cores for varnishd, agents, load: {cpu:.2?}");
        // Or the profile shows that varnishd is the limit.
        met &= rate >= 5000.0 || cpu[0] > cpu[1] + cpu[2];
    }
    let resident = async |agent: &Site| {
        metric(&agent.get("/metrics").await.body, "process_resident_memory_bytes") / f64::from(1 << 20)
    };
    let largest = join_all(agents.iter().map(resident)).await.into_iter().fold(0.0, f64::max);
    stage.remove().await;
    met & within("MiB of the largest agent after that", largest, 20.0)
}

async fn flood(gate: &Site, seconds: u64) -> (f64, [f64; 3]) {
    let (before, load) = (cpu(), Load::join((0..CALLERS).map(|_| gate.load_of("PURGE", "", Duration::ZERO))));
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    let (sent, after) = (load.sent(), cpu());
    load.assert_no_failure().await;
    (sent as f64 / seconds as f64, [0, 1, 2].map(|at| (after[at] - before[at]) / seconds as f64))
}
