//! The time from a backend pod's change in the API to the first response from it, beside the time that the same
//! write takes to reach a watcher. Run it with `make bench`.

#[allow(dead_code)]
#[macro_use]
#[path = "../tests/suite/support/mod.rs"]
mod support;

use clap::Parser;
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use kube_runtime::{WatchStreamExt, watcher};
use serde_json::json;
use std::{
    process::ExitCode,
    time::{Duration, Instant},
};
use support::{http::Site, kube::Kube};

const TARGET: f64 = 3.0;
const SUBJECT: &str = "subject";

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 100, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    trials: usize,
}

struct Bench {
    kube: Kube,
    site: Site,
    events: BoxStream<'static, watcher::Result<Pod>>,
}

impl Bench {
    /// Returns when the write is answered and our own watch has shown the label.
    async fn label(&mut self, label: &str, value: &str) {
        let write = self.kube.patch("Pod", SUBJECT, json!({"metadata": {"labels": {label: value}}}));
        let seen = async {
            while self.events.next().await.unwrap().unwrap().labels().get(label).is_none_or(|seen| seen != value) {}
        };
        tokio::join!(write, seen);
    }

    /// Milliseconds for a write that concerns nobody, for the one that adds the backend, and until its response.
    async fn trial(&mut self, number: usize) -> [f64; 3] {
        let milliseconds = |start: Instant| start.elapsed().as_secs_f64() * 1000.0;
        // Endpoints, kube-proxy and the status follow each change, and must be done before the next.
        let settle = || tokio::time::sleep(Duration::from_millis(fastrand::u64(1100..1300)));
        self.label("app", "out").await;
        eventually!(self.site.answering().await, ["steady"]);
        settle().await;

        let start = Instant::now();
        self.label("trial", &number.to_string()).await;
        let quiet = milliseconds(start);
        tokio::time::sleep(Duration::from_millis(100)).await;

        let start = Instant::now();
        self.label("app", "web").await;
        let event = milliseconds(start);
        while self.site.pass().await.body != SUBJECT {
            assert!(start.elapsed() < support::DEADLINE, "the new backend never answered");
        }
        [quiet, event, milliseconds(start)]
    }
}

/// A backend that answers at once and keeps its connections: varnishd, with its pod's name as every reply.
async fn start_backend(kube: &Kube, name: &str) {
    let vcl = format!(
        "vcl 4.1; backend default none; sub vcl_recv {{ return (synth(200)); }} sub vcl_synth {{ set resp.body = \"{name}\"; return (deliver); }}"
    );
    let script =
        format!("echo '{vcl}' >/tmp/main.vcl && exec varnishd -F -j none -n /tmp/work -a :8080 -f /tmp/main.vcl");
    let container = json!({
        "name": "web",
        "image": "localhost/varnish:bookworm",
        "command": ["sh", "-c", script],
        "ports": [{"name": "http", "containerPort": 8080}],
        "startupProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 60},
    });
    kube.start_backend(name, json!({"spec": {"containers": [container]}})).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let kube = Kube::shared().await;
    kube.create_cluster(json!({})).await;
    tokio::join!(start_backend(&kube, "steady"), start_backend(&kube, SUBJECT));
    let site = kube.pod_site("cache-varnish-0", 6081).await;
    let pods = Api::namespaced(kube.client.clone(), &kube.namespace);
    let events =
        watcher(pods, watcher::Config::default().fields(&format!("metadata.name={SUBJECT}"))).applied_objects().boxed();
    let mut bench = Bench { kube, site, events };

    let mut series: [Vec<f64>; 3] = Default::default();
    for number in 1..=options.trials {
        series.iter_mut().zip(bench.trial(number).await).for_each(|(times, time)| times.push(time));
        eprint!("\rtrial {number} of {}", options.trials);
    }
    bench.kube.delete("Namespace", &bench.kube.namespace).await;

    println!("\n{:<52}{:>9}{:>9}{:>9}", "milliseconds", "median", "p90", "max");
    let names = [
        "a write to the pod, to its watch event",
        "the write that adds the backend, to its watch event",
        "that write, to the backend's first response",
    ];
    let medians = std::array::from_fn::<_, 3, _>(|at| {
        series[at].sort_by(f64::total_cmp);
        let [median, p90, max] = [50, 90, 100].map(|percent| series[at][(options.trials - 1) * percent / 100]);
        println!("{:<52}{median:>9.1}{p90:>9.1}{max:>9.1}", names[at]);
        median
    });
    let ratio = medians[2] / medians[0];
    println!("first response / first row: {ratio:.2} (target: at most {TARGET})");
    if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
