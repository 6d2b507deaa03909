//! Times on real pods: from a backend's change in the API to its first response, what groups cost, a pod's start, and scrapes. Run
//! it with `make bench-pods`.

#[allow(dead_code)]
#[macro_use]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod commands;
mod groups;
mod live;
mod purges;
mod rollouts;
mod stage;
mod start;
mod templates;

use clap::Parser;
use std::process::ExitCode;
use support::kube::Kube;

#[derive(Parser)]
struct Options {
    /// Trials on the live path
    #[arg(long, default_value_t = 60)]
    trials: usize,
    /// Trials on the live path, for each of the sizes below
    #[arg(long, default_value_t = 21)]
    member_trials: usize,
    /// Numbers of members on the live path
    #[arg(long, default_value = "30,1000", value_delimiter = ',')]
    member_sizes: Vec<usize>,
    /// Rounds of 50 ms of requests to each policy
    #[arg(long, default_value_t = 330)]
    policy_rounds: usize,
    /// Leaves out the rollout under load
    #[arg(long)]
    no_rollout: bool,
    /// VCL edits, and as many aborts
    #[arg(long, default_value_t = 9)]
    edits: usize,
    /// Of each flood of purges
    #[arg(long, default_value_t = 15)]
    purge_seconds: u64,
    /// Numbers of clusters for the commands, smallest first; 0 leaves them out
    #[arg(long, default_value = "1,100", value_delimiter = ',')]
    command_sizes: Vec<usize>,
    /// Trials on the template path, for each size
    #[arg(long, default_value_t = 11)]
    template_trials: usize,
    /// Numbers of backends on the template path, smallest first
    #[arg(long, default_value = "3,30,300", value_delimiter = ',')]
    sizes: Vec<usize>,
    /// Pod starts, for each size
    #[arg(long, default_value_t = 5)]
    starts: usize,
    /// Numbers of backends for pod starts and scrapes, smallest first
    #[arg(long, default_value = "3,1000", value_delimiter = ',')]
    start_sizes: Vec<usize>,
    /// A namespace in which the cluster `cache` has one pod from another operator, the backends `app=web` on port
    /// `http`, and main.vcl in the ConfigMap `vcl`. Its trials on the template path alternate with ours
    #[arg(long)]
    peer: Option<String>,
}

/// Prints a row of milliseconds, and returns their median.
fn row(name: &str, mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    let [median, p90, max] = [50, 90, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("\r{name:<52}{median:>9.1}{p90:>9.1}{max:>9.1}");
    median
}

fn within(name: &str, ratio: f64, target: f64) -> bool {
    println!("  {name}: {ratio:.2} (target: at most {target})");
    ratio <= target
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let kube = Kube::shared().await;
    println!("{:<52}{:>9}{:>9}{:>9}", "milliseconds", "median", "p90", "max");
    let live = options.trials == 0 || live::run(kube.another_namespace().await, options.trials).await;
    let members =
        options.member_trials == 0 || groups::changes(&kube, &options.member_sizes, options.member_trials).await;
    let policies =
        options.policy_rounds == 0 || groups::policies(kube.another_namespace().await, options.policy_rounds).await;
    if !options.no_rollout {
        groups::rollout(kube.another_namespace().await).await;
    }
    let edits = options.edits == 0 || rollouts::run(kube.another_namespace().await, options.edits).await;
    let purges = options.purge_seconds == 0 || purges::run(kube.another_namespace().await, options.purge_seconds).await;
    let peer = options.peer.map(|namespace| kube.in_namespace(&namespace));
    kube.create("Node", stage::NODE, serde_json::json!({})).await;
    let templates = options.template_trials == 0
        || templates::run(kube.another_namespace().await, peer, &options.sizes, options.template_trials).await;
    if options.starts > 0 {
        start::run(kube.clone(), &options.start_sizes, options.starts).await;
    }
    kube.delete("Node", stage::NODE).await;
    if options.command_sizes != [0] {
        commands::run(kube.another_namespace().await, &options.command_sizes).await;
    }
    if live && members && policies && edits && purges && templates { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
