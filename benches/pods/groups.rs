//! What a group costs: a change at several sizes, each policy beside static backends, and failed requests.

use crate::{
    row,
    stage::{Stage, add_fillers},
    support::{
        kube::{Kube, own_vcl},
        merged,
    },
    within,
};
use futures::future::join_all;
use serde_json::json;
use std::time::{Duration, Instant};

const POLICIES: [&str; 5] = ["RoundRobin", "Random", "Hash", "LeastRequests", "Fallback"];
/// Short, so that the machine's moods meet every policy alike.
const SLICE: Duration = Duration::from_millis(50);
const CLIENTS: usize = 4;

/// From the watch event of a new member to its first response. Trials at the sizes alternate.
pub async fn changes(kube: &Kube, sizes: &[usize], trials: usize) -> bool {
    let mut stages = Vec::new();
    for size in sizes {
        let kube = kube.another_namespace().await;
        kube.create_cluster(json!({})).await;
        let stage = Stage::new(kube).await;
        add_fillers(&stage.kube, 2..*size, "").await;
        // So that it gets the next request, however many others there are.
        stage
            .kube
            .patch("Pod", "subject", json!({"metadata": {"annotations": {"caching.ibm.com/weight": "65535"}}}))
            .await;
        eventually!(stage.kube.settled().await["backends"][0]["ready"], *size);
        stages.push((stage, Vec::new()));
    }
    for trial in 1..=trials {
        eprint!("\rmembers: trial {trial} of {trials}");
        for (stage, times) in &mut stages {
            stage.remove_subject().await;
            let (event, response) = stage.add_subject(Duration::from_micros(200)).await;
            times.push(response - event);
        }
    }
    let mut medians = Vec::new();
    for ((stage, times), size) in stages.into_iter().zip(sizes) {
        medians.push(row(&format!("live, {size} members: watch event to first response"), times));
        stage.remove().await;
    }
    medians.len() < 2 || within("the second size to the first", medians[1] / medians[0], 2.0)
}

/// Requests past the cache, through one varnishd that has the same two pods as static backends and in a group per policy.
pub async fn policies(kube: Kube, rounds: usize) -> bool {
    let names = POLICIES.map(str::to_lowercase);
    let route = |name| format!("if (req.url ~ \"^/{name}\") {{ set req.backend_hint = group_{name}.backend(); }}");
    let main = format!(
        r#"vcl 4.1; import directors;
        sub vcl_backend_response {{ if (bereq.url ~ "^/static") {{ return (deliver); }} }}
        include "backends.vcl";
        {{{{ range .Backends }}}} backend static_{{{{ .PodName }}}} {{ .host = "{{{{ .IP }}}}"; .port = "8080"; }} {{{{ end }}}}
        sub vcl_init {{
            new group_static = directors.round_robin();
            {{{{ range .Backends }}}} group_static.add_backend(static_{{{{ .PodName }}}}); {{{{ end }}}}
        }}
        sub vcl_recv {{ {} {} return (pass); }}"#,
        route("static"),
        names.iter().map(|name| route(name)).collect::<String>(),
    );
    kube.create("ConfigMap", "vcl", json!({"data": {"main.vcl.tmpl": main}})).await;
    let group = |(name, policy)| json!({"name": name, "selector": {"app": "web"}, "port": "http", "policy": policy});
    kube.create_cluster(merged(
        own_vcl(),
        json!({"backends": names.iter().zip(POLICIES).map(group).collect::<Vec<_>>()}),
    ))
    .await;
    let stage = Stage::new(kube).await;
    for pod in ["steady", "subject"] {
        eventually!(stage.site.get("/static").await.body, pod);
    }

    let mut routes: Vec<_> = names.iter().map(String::as_str).chain(["static"]).map(|name| (name, 0.0)).collect();
    for round in 1..=rounds {
        eprint!("\rpolicies: round {round} of {rounds}");
        fastrand::shuffle(&mut routes);
        for (name, rate) in &mut routes {
            let start = Instant::now();
            let client = async |_| {
                let mut sent = 0;
                while start.elapsed() < SLICE {
                    assert_eq!(stage.site.get(&format!("/{name}/{sent}")).await.status, 200);
                    sent += 1;
                }
                f64::from(sent)
            };
            *rate += join_all((0..CLIENTS).map(client)).await.iter().sum::<f64>()
                / start.elapsed().as_secs_f64()
                / rounds as f64;
        }
    }
    stage.remove().await;
    let rate = |wanted: &str| routes.iter().find(|(name, _)| *name == wanted).unwrap().1;
    println!("\r{:<52}{:>9.0}", "requests a second to static backends", rate("static"));
    let met = names
        .each_ref()
        .map(|name| within(&format!("percent fewer with {name}"), 100.0 - 100.0 * rate(name) / rate("static"), 3.0));
    met == [true; 5]
}

/// It panics if a request fails.
pub async fn rollout(kube: Kube) {
    println!("a Deployment rolls, and then a pod of it is killed:");
    kube.roll_and_kill_backends_under_load().await;
    kube.delete("Namespace", &kube.namespace).await;
    eventually!(kube.list("Pod").await.len(), 0);
}
