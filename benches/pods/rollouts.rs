//! A VCL edit on its way to three pods, beside the compiles that it cannot do without; and the way back.

use crate::{
    row,
    stage::{Stage, milliseconds},
    support::{
        DEADLINE,
        http::Site,
        kube::{Kube, own_vcl},
        merged, text,
    },
    within,
};
use futures::future::join_all;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use varnish_operator::varnish::admin::Admin;

const GUARD_SECONDS: u32 = 1;
const PODS: [&str; 3] = ["cache-varnish-0", "cache-varnish-1", "cache-varnish-2"];

fn vcl(edit: usize) -> Value {
    let main = format!("vcl 4.1; include \"backends.vcl\"; sub vcl_deliver {{ set resp.http.edit = \"{edit}\"; }}");
    json!({"data": {"main.vcl": main}})
}

/// Milliseconds from the start of `action` until each site shows `edit`.
async fn until_live(sites: &[Site], edit: usize, action: impl Future) -> f64 {
    let start = Instant::now();
    action.await;
    for site in sites {
        while site.get("/").await.header("edit") != edit.to_string() {
            assert!(start.elapsed() < DEADLINE, "edit {edit} never came");
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }
    milliseconds(start)
}

/// Of the same files, on these pods at once.
async fn compile(admins: &mut [Admin], name: &str) -> f64 {
    let start = Instant::now();
    join_all(
        admins.iter_mut().map(async |admin| admin.run(&["vcl.load", name, "/etc/varnish/main.vcl"]).await.unwrap()),
    )
    .await;
    milliseconds(start)
}

pub async fn run(kube: Kube, trials: usize) -> bool {
    kube.create("ConfigMap", "vcl", vcl(0)).await;
    kube.create("Secret", "admin", json!({"stringData": {"secret": "bench"}})).await;
    let rollout = json!({"guard": {"seconds": GUARD_SECONDS}});
    let spec = json!({"replicas": 3, "vcl": {"rollout": rollout}, "varnish": {"admAuth": {"secretName": "admin"}}});
    kube.create_cluster(merged(own_vcl(), spec)).await;
    let (stage, sites) = (Stage::new(kube.clone()).await, join_all(PODS.map(|pod| kube.pod_site(pod, 6081))).await);
    let connect = async |pod| {
        let address = format!("{}:6082", text(&kube.get("Pod", pod).await["status"]["podIP"]));
        Admin::connect(address.parse().unwrap(), b"bench").await.unwrap()
    };
    let (mut admins, rest) =
        (join_all(PODS.map(connect)).await, async || tokio::time::sleep(Duration::from_secs(2)).await);
    let (mut compiles, mut edits, mut aborts) = (Vec::new(), Vec::new(), Vec::new());
    for trial in 1..=trials {
        eprint!("\rVCL edit: trial {trial} of {trials}");
        rest().await;
        let name = format!("bench{trial}");
        compiles.push(compile(&mut admins[..1], &name).await + compile(&mut admins[1..], &name).await);
        edits.push(until_live(&sites, trial, kube.patch("ConfigMap", "vcl", vcl(trial))).await);
    }

    kube.expect("VCLReady", "Loaded").await;
    kube.change_cluster(json!({"vcl": {"rollout": {"steps": [{"pods": "100%", "untilPromoted": true}]}}})).await;
    for trial in 1..=trials {
        eprint!("\rVCL abort: trial {trial} of {trials}");
        until_live(&sites, trials + trial, kube.patch("ConfigMap", "vcl", vcl(trials + trial))).await;
        kube.expect("VCLReady", "Paused").await;
        let revision = kube.settled().await["vcl"]["revisions"][0]["id"].take();
        let abort = json!({"metadata": {"annotations": {"caching.ibm.com/abort": revision}}});
        aborts.push(until_live(&sites, trials, kube.patch("VarnishCluster", "cache", abort)).await);
    }
    stage.remove().await;

    let unavoidable = row("a compile on one pod, and then on two", compiles) + f64::from(GUARD_SECONDS * 1000);
    let over = row("a VCL edit, to all of 3 pods, with a guard of 1 s", edits) - unavoidable;
    within("milliseconds beyond compiles and guard", over, 100.0)
        & within("milliseconds", row("an abort, to the old VCL on all of 3 pods", aborts), 1000.0)
}
