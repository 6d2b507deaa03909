//! Loads an operator of the `VarnishCluster` API as a black box, on a real etcd and API server. Run it with
//! `make bench`.
//!
//! ```text
//! fleet ── seeded writes ──► API server ◄── relay (added latency) ◄── process: the operator
//!                             │      └── audit log: its requests
//!                          observer: when each cluster is done
//! ```
//!
//! `scenarios` runs these on a `rig`, and `report`, `targets` and `plot` show the rows that it measures.

#[allow(dead_code)]
#[macro_use]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod ceiling;
mod fleet;
mod observer;
mod plot;
mod process;
mod relay;
mod report;
mod rig;
mod scenarios;
mod targets;

use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};
use process::Contender;
use scenarios::Scenario;
use std::{path::PathBuf, process::ExitCode, time::Duration};

/// Each scenario gives each operator a new etcd and API server.
#[derive(Parser, serde::Serialize)]
#[command(name = "make bench OPTIONS=")]
pub struct Options {
    /// The scenarios to run; all if absent
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Scenario>,
    /// The command of the operator to measure. It gets KUBECONFIG and the settings that the Go operator reads
    #[arg(long, default_value = "\"$VARNISH_OPERATOR_DIST/varnish-operator\" run")]
    command: String,
    /// Its CRD
    #[arg(long, default_value = "deploy/chart/crds/varnishcluster.yaml", value_parser = file)]
    crd: PathBuf,
    /// The command of a second operator, whose runs alternate with the first one's
    #[arg(long, requires = "peer_crd")]
    peer_command: Option<String>,
    /// Its CRD
    #[arg(long, requires = "peer_command", value_parser = file)]
    peer_crd: Option<PathBuf>,
    /// Clusters in most scenarios; `growth` has ten times as many
    #[arg(long, default_value_t = 200, value_parser = count())]
    clusters: usize,
    /// Clusters in `steady`
    #[arg(long, default_value_t = 1000, value_parser = count())]
    steady_clusters: usize,
    /// Unrelated pods in `crowd`, which runs with a tenth of them too
    #[arg(long, default_value_t = 5000, value_parser = count())]
    crowd_pods: usize,
    /// Unrelated ConfigMaps, and as many Secrets, of 20 kB each
    #[arg(long, default_value_t = 1000)]
    crowd_files: usize,
    /// Backend pods of the one cluster in `group`, which runs with a tenth of them too
    #[arg(long, default_value_t = 1000, value_parser = count())]
    group_pods: usize,
    /// Added to each of the operator's requests in `distant`
    #[arg(long, default_value = "5ms", value_parser = humantime::parse_duration)]
    latency: Duration,
    /// Clusters created or changed a second; as fast as the API server takes them if absent
    #[arg(long, value_parser = count())]
    rate: Option<usize>,
    /// Changes a second of the flapping cluster, and during a failover
    #[arg(long, default_value_t = 20, value_parser = count())]
    background_rate: usize,
    /// Single changes behind each p99 in `steady`
    #[arg(long, default_value_t = 200, value_parser = count())]
    samples: usize,
    /// How long the operator is watched at rest
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// How long a cluster may take before the run fails
    #[arg(long, default_value = "15m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Runs of each scenario; each figure is their median
    #[arg(long, default_value_t = 1, value_parser = count())]
    rounds: usize,
    /// Decides the clusters' specs, and which of them change
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The folder for load.txt, load.json and load.svg
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

fn file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    std::fs::create_dir_all(&options.out)?;
    let ours = Contender { name: report::OURS, command: options.command.clone(), crd: options.crd.clone() };
    let peer = options.peer_command.clone().zip(options.peer_crd.clone());
    let contenders: Vec<_> =
        [ours].into_iter().chain(peer.map(|(command, crd)| Contender { name: report::PEER, command, crd })).collect();

    let mut rows = Vec::new();
    for _ in 0..options.rounds {
        for scenario in if options.only.is_empty() { Scenario::value_variants() } else { &options.only } {
            for contender in &contenders {
                rows.extend(scenario.run(contender, &options).await);
            }
        }
    }
    let met = report::write(&options, &rows)?;
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
