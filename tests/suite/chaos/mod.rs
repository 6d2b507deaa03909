//! Faults, on the embedded cluster: three replicas, each behind a proxy of its own, under a stream of changes, with
//! traffic through a real cache pod. `make test-chaos` plays each fault once, and `make chaos` plays many.
//!
//! ```text
//! changes ──► API server ◄── proxy ◄── replica, three times        faults: done to any of these
//!                 └── audit log ──► verdict: what must never happen; state: what must be so in the end
//! ```

mod changes;
mod faults;
mod proxy;
mod soak;
mod state;
mod verdict;
mod world;

use crate::support::{
    http::{Load, Site},
    text,
};
use faults::Fault;
use std::{collections::BTreeMap, time::Duration};
use world::World;

fn number(setting: &str) -> Option<u64> {
    let text = std::env::var(setting).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{setting} is not a number")))
}

/// Returns the times that the faults have measured, by name.
async fn play(world: &mut World, mut schedule: Vec<Fault>) -> BTreeMap<String, Vec<Duration>> {
    world.random.shuffle(&mut schedule);
    let (pause, longest) = (Duration::from_millis(40), Duration::from_secs(60 * schedule.len() as u64));
    let service = Site::new(format!("{}:80", text(&world.real.get("Service", "cache").await["spec"]["clusterIP"])));
    eventually!(service.pass().await.status, 200);
    let purges =
        world.real.pod_site("cache-varnish-1", 6083).await.repeat(("PURGE", "", "keep-alive"), pause * 5, longest);
    let load = Load::join([world.site.load_for(pause, longest), service.load_with(pause, longest, "close"), purges]);
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for (number, fault) in schedule.iter().enumerate() {
        // A later change would mend what the fault has lost. So at times the changes end while it lasts.
        let last_change = Some(Duration::from_millis(world.random.u64(700..2000))).filter(|_| number % 3 == 0);
        println!("seed {}, fault {} of {}: {fault:?}", world.seed, number + 1, schedule.len());
        world.changes.run_for(last_change);
        for (name, time) in fault.play(world).await {
            println!("  {name}: {time:.2?}");
            times.entry(format!("{fault:?}: {name}")).or_default().push(time);
        }
        world.heal().await;
        if last_change.is_some() || number + 1 == schedule.len() {
            world.changes.run_for(Some(Duration::ZERO));
            state::assert_converges(world).await;
            world.changes.run_for(None);
        }
        assert_eq!(world.verdict().violations, [""; 0], "with CHAOS_SEED={}", world.seed);
    }
    load.assert_no_failure().await;
    let verdict = world.verdict();
    println!("{verdict}");
    assert!(verdict.refused_late_writes > 0 && verdict.member_lists > 0 && verdict.skewed_renewals > 0);
    for (name, times) in &mut times {
        times.sort();
        println!(
            "{name}: {} times, median {:.2?}, longest {:.2?}",
            times.len(),
            times[times.len() / 2],
            times[times.len() - 1]
        );
    }
    times
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_fault_once_breaks_no_rule_and_without_the_fencing_one_does() {
    let mut world = World::start(number("CHAOS_SEED").unwrap_or(1)).await;
    play(&mut world, [Fault::ON_LEADER, Fault::OTHERS].concat()).await;

    world.replicas.iter().for_each(|replica| replica.proxy.strip_preconditions());
    Fault::WritesHeld.play(&mut world).await;
    eventually!(world.verdict().violations, |found| found.iter().any(|violation| violation.contains("overwrote")));
    world.remove().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "half an hour: make chaos"]
async fn many_faults_break_no_rule_and_failover_keeps_its_times() {
    let mut world = World::start(number("CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000))).await;
    let on_leader = Fault::ON_LEADER.iter().cycle().take(number("CHAOS_FAULTS").unwrap_or(200) as usize);
    let times = play(&mut world, on_leader.chain(Fault::OTHERS).chain(Fault::OTHERS).copied().collect()).await;
    for (name, most) in [
        ("Terminated: to the next write", 1.5),
        ("Killed: to the next write", 7.0),
        ("ApiServerStalls: to the next write", 7.0),
        ("WatchesHang: to the operator's noticing", 60.0),
        ("WatchesHang: to the agent's noticing", 60.0),
    ] {
        assert!(times[name].iter().all(|time| time.as_secs_f64() <= most), "{name} took more than {most} s");
    }
    world.remove().await;
}
