//! The live path, beside the time that one write takes to reach a watcher.

use crate::{row, stage::Stage, support::kube::Kube, within};
use serde_json::json;
use std::time::Duration;

pub async fn run(kube: Kube, trials: usize) -> bool {
    kube.create_cluster(json!({})).await;
    let mut stage = Stage::new(kube).await;
    let (mut quiet, mut events, mut responses) = (Vec::new(), Vec::new(), Vec::new());
    for trial in 1..=trials {
        eprint!("\rlive: trial {trial} of {trials}");
        stage.remove_subject().await;
        quiet.push(stage.label("trial", &trial.to_string()).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
        let (event, response) = stage.add_subject(Duration::from_micros(200)).await;
        events.push(event);
        responses.push(response);
    }
    stage.remove().await;

    let one_write = row("a write that concerns nobody, to its watch event", quiet);
    row("the write that adds a backend, to its watch event", events);
    within("to the first row", row("live: that write, to the backend's first response", responses) / one_write, 3.0)
}
