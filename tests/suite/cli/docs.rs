//! The examples in the manual.

use super::check::check;
use crate::support::{kube, merged};
use serde_json::{Value, json};
use std::fs;

/// The fenced blocks of one language, each with the last YAML before it on its page.
fn blocks(language: &str) -> Vec<(String, String)> {
    let pages = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let mut found = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let (text, mut yaml) = (fs::read_to_string(page).unwrap(), "");
        for (tag, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            yaml = if tag == "yaml" { block } else { yaml };
            found.extend((tag == language).then(|| (block.to_owned(), yaml.to_owned())));
        }
    }
    assert!(!found.is_empty());
    found
}

/// With what an example leaves out.
fn whole(yaml: &str) -> Vec<Value> {
    let complete = |part: Value| {
        if part["kind"] == "ConfigMap" {
            return part;
        }
        let mut cluster = merged(
            kube::cluster(json!({})),
            json!({"apiVersion": "caching.ibm.com/v1alpha1", "kind": "VarnishCluster", "metadata": {"name": "cache"}}),
        );
        if part["spec"]["backend"].is_object() {
            cluster["spec"]["backend"] = json!({});
        }
        merged(
            if part["spec"]["vcl"].is_object() { merged(cluster, json!({"spec": kube::own_vcl()})) } else { cluster },
            part,
        )
    };
    serde_saphyr::from_multiple(yaml).unwrap().into_iter().map(complete).collect()
}

fn assert_sound(objects: Vec<Value>) {
    check(json!({"kind": "List", "items": objects}).to_string()).expect(0, &["errors: 0"]);
}

#[test]
fn every_manifest_passes_check() {
    blocks("yaml").iter().for_each(|(yaml, _)| assert_sound(whole(yaml)));
    for example in ["cms", "quick-start", "sharded-api"] {
        check(fs::read(format!("deploy/examples/{example}.yaml")).unwrap()).expect(0, &["errors: 0, warnings: 0"]);
    }
}

#[test]
fn every_vcl_compiles_with_the_manifest_before_it() {
    for (vcl, yaml) in blocks("vcl") {
        let vcl = if vcl.starts_with("vcl ") {
            vcl
        } else {
            format!("vcl 4.1; include \"backends.vcl\"; sub vcl_backend_response {{\n{vcl}}}")
        };
        let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "vcl"}, "data": {"main.vcl.tmpl": vcl}});
        assert_sound(vec![merged(whole(&yaml).remove(0), json!({"spec": kube::own_vcl()})), config_map]);
    }
}

#[test]
fn every_command_line_is_one_that_we_take() {
    let text: String = blocks("sh").into_iter().map(|(block, _)| block).collect();
    let lines: Vec<_> = text.lines().filter(|line| line.starts_with("varnish-operator ")).collect();
    assert!(lines.len() > 10);
    for line in lines {
        let pieces = line.split(" #").next().unwrap().split('\'').enumerate();
        let words =
            pieces.flat_map(|(at, piece)| if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
        varnish_operator::cli::Command::of(words.map(Into::into).collect())
            .map(drop)
            .unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}

#[test]
fn every_alert_has_a_test_and_an_entry_in_the_runbook() {
    let [alerts, tests, runbook] = ["metrics/alerts.yaml", "metrics/alerts.test.yaml", "docs/runbook.md"]
        .map(|path| fs::read_to_string(path).unwrap());
    let names: Vec<_> = alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(names, runbook.lines().filter_map(|line| line.strip_prefix("## ")).collect::<Vec<_>>());
    assert!(names.len() > 5 && names.iter().all(|name| tests.contains(&format!("- alertname: {name}\n"))));
}
