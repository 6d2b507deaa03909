//! The template path at several sizes, beside another operator's if there is one.

use crate::{
    row,
    stage::{NODE, Stage, add_fillers},
    support::kube::{Kube, own_vcl},
    within,
};
use serde_json::json;
use std::time::Duration;

/// Every backend is declared and in a director, but requests go to the subject as soon as it is there: waiting
/// for its turn among 300 would hide the time that we want.
const BACKENDS: &str = r#"import directors;
backend default none;
{{ range .Backends }}backend {{ .PodName }} { .host = "{{ .IP }}"; .port = "{{ $.TargetPort }}"; }
{{ end }}
sub vcl_init {
    new pool = directors.round_robin();
{{ range .Backends }}    pool.add_backend({{ .PodName }});
{{ end }}}
sub vcl_backend_fetch {
{{ range .Backends }}{{ if eq .PodName "subject" }}    set bereq.backend = subject;{{ end }}{{ end }}
}
"#;

pub async fn run(kube: Kube, peer: Option<Kube>, sizes: &[usize], trials: usize) -> bool {
    let files = json!({"data": {"main.vcl": include_str!("../../tests/data/main.vcl"), "backends.vcl.tmpl": BACKENDS}});
    kube.create("ConfigMap", "vcl", files.clone()).await;
    kube.create_cluster(own_vcl()).await;
    let mut stages = vec![("ours", Stage::new(kube.clone()).await)];
    if let Some(peer) = peer {
        peer.patch("ConfigMap", "vcl", files).await;
        stages.push(("peer", Stage::new(peer).await));
    }

    let (mut size_so_far, mut met) = (2, true);
    for size in sizes {
        for (_, stage) in &mut stages {
            add_fillers(&stage.kube, size_so_far..*size, NODE).await;
            stage.remove_subject().await;
        }
        size_so_far = size_so_far.max(*size);
        let mut times = vec![Vec::new(); stages.len()];
        for trial in 1..=trials {
            eprint!("\rtemplate, {size} backends: trial {trial} of {trials}");
            for ((_, stage), times) in stages.iter_mut().zip(&mut times) {
                times.push(stage.add_subject(Duration::from_millis(2)).await.1);
                stage.remove_subject().await;
                // The removal's own compile, which may go on after the backend has stopped answering.
                tokio::time::sleep(Duration::from_millis(*size as u64 * 2)).await;
            }
        }
        let medians: Vec<_> = stages
            .iter()
            .zip(times)
            .map(|((name, _), times)| row(&format!("template, {size} backends: {name}"), times))
            .collect();
        if let [ours, peer] = medians[..] {
            met &= within("ours to the peer's", ours / peer, 0.5);
        }
    }
    kube.delete("Namespace", &kube.namespace).await;
    met
}
