//! The commands that need no cluster.

mod check;
mod docs;

use serde_json::Value;
use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

fn run(arguments: &[&str], settings: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varnish-operator"));
    command
        .args(arguments)
        .env_clear()
        .env("KUBECONFIG", "/nonexistent")
        .envs(settings.iter().copied())
        .output()
        .unwrap()
}

fn render(template: &Path) -> Output {
    run(&["render", template.to_str().unwrap(), "--data", "tests/data/templates/data.json"], &[])
}

#[test]
fn templates_render_as_in_go_or_fail_on_the_same_line() {
    let files = fs::read_dir("tests/data/templates").unwrap().map(|entry| entry.unwrap().path());
    let templates: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "tmpl")).collect();
    assert!(templates.len() > 50);
    for template in templates {
        let output = render(&template);
        let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        if let Ok(expected) = fs::read_to_string(template.with_extension("out")) {
            assert_eq!((stdout, &*stderr), (expected, ""), "{template:?}");
            continue;
        }
        let go = fs::read_to_string(template.with_extension("err")).unwrap();
        // For an action that is never closed, Go names the end of the file and we name the action.
        let line = if go.contains("unexpected EOF") { "" } else { go.split(':').nth(2).unwrap() };
        assert!(!output.status.success() && stdout.is_empty(), "{template:?}");
        assert!(stderr.starts_with(&format!("error: {}:{line}", template.display())), "{stderr} but Go says {go}");
    }
}

#[test]
fn a_template_saved_on_windows_renders_and_one_in_another_encoding_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}{{ .TargetPort -}}\r\n").unwrap();
    assert_eq!(render(file.path()).stdout, b"8080");
    fs::write(&file, b"caf\xe9").unwrap();
    assert!(String::from_utf8_lossy(&render(file.path()).stderr).contains("save it as UTF-8"));
}

#[test]
fn a_bad_setting_stops_run_and_is_named() {
    let taken = std::net::TcpListener::bind("0.0.0.0:0").unwrap();
    let (taken, free) = (taken.local_addr().unwrap().port().to_string(), crate::support::free_port().to_string());
    for (name, value) in [
        ("METRICS_PORT", "http"),
        ("HEALTH_PORT", &taken),
        ("LOGLEVEL", "loud"),
        ("LOGFORMAT", "xml"),
        ("CLUSTER_WORKERS", "0"),
        ("WATCH_NAMESPACES", "a,B/c"),
        ("LEADERELECTION_ENABLED", "maybe"),
        ("LEASE_SECONDS", "1"),
        ("LEASE_NAME", "a/b"),
        ("CLUSTER_SELECTOR", "a in b"),
        ("CONTAINER_IMAGE", ""),
        ("POD_USER", "0"),
        ("KUBECONFIG", "/nonexistent"),
    ] {
        let output =
            run(&["run"], &[("CONTAINER_IMAGE", "a"), ("HEALTH_PORT", &free), ("METRICS_PORT", &free), (name, value)]);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(name), "{name}: {stderr}");
    }
}

#[test]
fn the_crd_has_every_field_of_the_go_operators() {
    let crd = varnish_operator::api::crd::definition();
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    for line in include_str!("../../data/go-operator-fields.txt").lines().skip(1) {
        let [path, kind, values @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let schema = path.split('.').fold(root, |schema, step| match step {
            "[]" => &schema["items"],
            "*" => &schema["additionalProperties"],
            name => &schema["properties"][name],
        });
        let ours =
            if schema["x-kubernetes-int-or-string"] == true { Some("int-or-string") } else { schema["type"].as_str() };
        let allowed: Vec<_> = crate::support::items(&schema["enum"]).iter().filter_map(Value::as_str).collect();
        assert_eq!((ours, allowed.len()), (Some(*kind), values.len()), "{path}");
        assert!(values.iter().all(|value| allowed.contains(value)), "{path}");
    }
}
