//! Each command as a process, on a small and a large input.

use crate::{
    row,
    stage::{Stage, milliseconds},
    support::{
        command,
        kube::{Kube, cluster, own_vcl},
        merged, setting,
    },
};
use serde_json::{Value, json};
use std::time::Instant;

/// Clusters with no pods, each with a template of its own.
fn manifests(count: usize, edit: usize) -> Value {
    let pair = |number| {
        let name = format!("many-{number}");
        let rules: String = (0..100)
            .map(|rule| format!("    if (req.url ~ \"^/{number}/{rule}/{edit}\") {{ return (pass); }}\n"))
            .collect();
        let main =
            format!("vcl 4.1;\ninclude \"backends.vcl\";\n# {{{{ len .Backends }}}}\nsub vcl_recv {{\n{rules}}}\n");
        let spec = merged(
            own_vcl(),
            json!({"replicas": 0, "vcl": {"configMapName": name}, "podAnnotations": {"edit": edit.to_string()}}),
        );
        [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"main.vcl.tmpl": main}}),
            merged(
                cluster(spec),
                json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": name}}),
            ),
        ]
    };
    json!({"apiVersion": "v1", "kind": "List", "items": (0..count).flat_map(pair).collect::<Vec<_>>()})
}

fn time(name: &str, program: &str, arguments: &[&str], input: &str, code: i32) {
    let once = |_| {
        let (start, mut process) = (Instant::now(), std::process::Command::new(program));
        command::run(process.env("KUBECONFIG", setting("TEST_KUBECONFIG")).args(arguments), input).expect(code, &[]);
        milliseconds(start)
    };
    row(name, (0..5).map(once).collect());
}

pub async fn run(kube: Kube, sizes: &[usize]) {
    kube.create_cluster(json!({"replicas": 2})).await;
    let (stage, ours) = (Stage::new(kube.clone()).await, setting("VARNISH_OPERATOR_DIST") + "/varnish-operator");
    kube.expect("Ready", "PodsReady").await;
    let ours = |name: &str, arguments: &[&str], input: &str, code| {
        time(name, &ours, &[arguments, &["-n", &kube.namespace]].concat(), input, code)
    };
    let urls: Vec<_> = (0..1000).map(|number| format!("http://shop.example/{number}")).collect();
    for count in [1, urls.len()] {
        ours(
            &format!("purge, {count} URLs"),
            &["purge", "cache"].into_iter().chain(urls[..count].iter().map(String::as_str)).collect::<Vec<_>>(),
            "",
            0,
        );
    }
    ours("ban", &["ban", "cache", "--tag", "a"], "", 0);
    ours("status, 2 pods", &["status", "cache"], "", 0);
    for size in sizes {
        kube.kubectl_with(&["apply", "--server-side", "-f", "-"], manifests(*size, 0)).await.expect(0, &[]);
        let is_settled = |cluster: &Value| cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"];
        eventually!(kube.list("VarnishCluster").await.iter().all(is_settled), true);
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let edited = manifests(*size, 1).to_string();
        for (name, code) in [("render", 0), ("check", 0), ("diff", 1)] {
            ours(&format!("{name}, {size} clusters"), &[name, "-f", "-"], &edited, code);
        }
        time(
            "  kubectl diff, which shows no children",
            "kubectl",
            &["diff", "--server-side", "-f", "-", "-n", &kube.namespace],
            &edited,
            1,
        );
        ours(&format!("status, {size} clusters"), &["status"], "", 0);
        ours(&format!("preflight, {size} clusters"), &["preflight"], "", 0);
    }
    stage.remove().await;
}
