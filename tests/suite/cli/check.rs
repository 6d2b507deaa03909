//! `check` and `render -f`.

use crate::support::{
    command::{Ran, command, run},
    items, varnish_program,
};
use serde_json::{Value, json};
use std::fs;

pub fn check(manifests: impl AsRef<[u8]>) -> Ran {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    run(command(&["check", "-f", "-", "--varnishd"]).arg(varnish_program(dir.path(), "sbin/varnishd")), manifests)
}

const CLUSTER: &str = "\
apiVersion: caching.ibm.com/v1alpha1
kind: VarnishCluster
metadata: {name: cache}
spec:
  backend: {selector: {app: web}, port: 80}
  service: {port: 80}
  vcl: {configMapName: vcl, entrypointFileName: main.vcl, secrets: {api: keys}}
";

/// Its first line is line 14 of the file.
fn with_vcl(key: &str, vcl: &str) -> String {
    format!(
        "{CLUSTER}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: vcl}}\ndata:\n  {key}: |\n    {}\n",
        vcl.replace('\n', "\n    ")
    )
}

#[test]
fn each_mistake_has_its_file_and_line() {
    let head = "vcl 4.1;\ninclude \"/etc/varnish/backends.vcl\";\n";
    let listed = "vcl 4.1;\n{{ range .Backends }}\nbackend b { .host = \"{{ .IP }}\"; }\n{{ end }}";
    for (manifests, expected) in [
        (
            CLUSTER.replace("  service:", "  replica: 2\n  service:"),
            "<stdin>:6: error: spec.replica: is not a known field; did you mean replicas?",
        ),
        (
            CLUSTER.replace("{port: 80}", "\n    port: eighty"),
            "<stdin>:7: error: spec.service.port: must be a whole number",
        ),
        (
            CLUSTER.replace("  service:", "  varnish:\n    args: [-f, a]\n  service:"),
            "<stdin>:7: error: spec.varnish.args: remove -f",
        ),
        (CLUSTER.replace("name: cache", "name: My_Cache"), "use at most 44 lowercase letters"),
        (CLUSTER.replace("name: cache", "name: a, lables: {a: b}"), "did you mean labels?"),
        (with_vcl("main.vcl", &format!("{head}sub vcl_recv {{ call resolve_it; }}")), "<stdin>:16: error:"),
        (CLUSTER.replace("kind: VarnishCluster", "kind: VarnishClustr"), "<stdin>:2: error: give apiVersion"),
        (CLUSTER.replace("  service:", "\tservice:"), "<stdin>:6"),
        (with_vcl("other.vcl", ""), "<stdin>:12: error: there is no key main.vcl"),
        (
            with_vcl("main.vcl", &format!("{head}sub vcl_recv {{ retrun (pass); }}")),
            "<stdin>:16: error: Symbol not found: 'retrun'",
        ),
        (
            with_vcl("main.vcl.tmpl", &format!("{head}{{{{ range 5 }}}}\n{{{{ end }}}}\ntypo")),
            "<stdin>:18: error: Expected one of",
        ),
        (
            with_vcl("main.vcl.tmpl", &format!("{head}{{{{ .Backend }}}}")),
            "<stdin>:16: error: main.vcl.tmpl:3: map has no entry",
        ),
        (with_vcl("main.vcl.tmpl", listed), "<stdin>:16: error: with three backends:"),
        (
            with_vcl(
                "main.vcl.tmpl",
                &listed.replace("b {", "{{ .PodName }} {").replace(".Backends", "slice .Backends 0 1"),
            ),
            "with no backend:",
        ),
        ("kind: Pod".into(), "there is no VarnishCluster"),
    ] {
        check(manifests).expect(1, &[expected]);
    }
    let secret = format!("{head}sub vcl_recv {{ set req.http.a = {{{{ index .Secrets.api \"a.b\" | quote }}}}; }}");
    check(with_vcl("main.vcl.tmpl", &secret)).expect(0, &["errors: 0, warnings: 0; compiled with"]);
    check(with_vcl("main.vcl", &format!("{head}import theirs;")))
        .expect(0, &["<stdin>:16: warning: it cannot be compiled on this machine"]);
    let pool = format!("{head}# {{{{ range .Backends }}}}{{{{ .NodeLabels.pool }}}}{{{{ end }}}}");
    check(with_vcl("main.vcl.tmpl", &pool)).expect(0, &["<stdin>:16: warning:", "no VCL was compiled"]);
    check(CLUSTER).expect(0, &["<stdin>:7: warning: the ConfigMap is not among the files"]);
}

#[test]
fn no_cluster_is_judged_by_the_files_or_parameters_of_another() {
    let one = |number: usize, arguments: &str, key: &str, vcl: &str| {
        with_vcl(key, &format!("vcl 4.0;\nbackend b none;\n{vcl}"))
            .replace("name: cache", &format!("name: c{number}"))
            .replace("ame: vcl", &format!("ame: vcl{number}"))
            .replace("  service:", &format!("  varnish: {{args: [{arguments}]}}\n  service:"))
            + "---\n"
    };
    let cases = |number| {
        let include = format!("include \"more.vcl\"; # {number}");
        let unused = format!("acl unused_{number} {{}}");
        [
            one(number, "", "main.vcl", &include).replace("data:\n", "data:\n  more.vcl: '#'\n"),
            one(number + 1, "", "main.vcl", &include),
            one(number + 2, "-p, vcc_feature=-err_unref", "main.vcl", &unused),
            one(number + 3, "", "main.vcl", &unused),
        ]
    };
    let ran = check((0..5).flat_map(|round| cases(round * 4)).collect::<String>()).expect(1, &["errors: 10,"]);
    assert_eq!(["Cannot read file 'more.vcl'", "Unused acl"].map(|words| ran.out.matches(words).count()), [5, 5]);
    check(one(0, "-p, vcc_typo=on", "main.vcl", "")).expect(1, &["Unknown parameter \"vcc_typo\""]);
}

#[test]
fn manifests_read_the_same_however_they_were_saved() {
    let clean = fs::read_to_string("deploy/examples/cms.yaml").unwrap();
    let render = |input: &[u8]| run(&mut command(&["render", "-f", "-", "-o", "json"]), input).expect(0, &[]).json();
    let (expected, objects) = (render(clean.as_bytes()), serde_saphyr::from_multiple::<Value>(&clean).unwrap());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let anchors = clean
        .replace("name: cms-cache\n", "name: cms-cache\n  annotations: &none {}\n")
        .replace("{port: 80}", "{<<: *none, port: 80}");
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = format!("---\n# nothing\n---\napiVersion: v1\nkind: Pod\n---\n{clean}...\n");
    let stream: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for text in [list.to_string(), format!("{list:#}").replace("\n  ", "\n\t"), stream, anchors, others, windows] {
        assert!(render(text.as_bytes()) == expected, "{text}");
    }
    assert!(render(&utf16) == expected);
    let kinds: Vec<_> = items(&expected["items"]).iter().map(|item| item["kind"].as_str().unwrap()).collect();
    assert_eq!((kinds[0], kinds.len()), ("StatefulSet", 12));
    assert!(expected["items"][11]["data"]["main.vcl"].as_str().unwrap().contains("!~ \"(^|; *)SESS\""));
}

#[test]
fn a_folder_is_read_a_missing_varnishd_is_said_and_a_pipe_gets_no_colour() {
    let ran = run(command(&["check", "-f", "deploy/examples", "-o", "json"]).env("VARNISHD", "/nonexistent"), "")
        .expect(1, &["cannot run /nonexistent"]);
    assert_eq!(ran.json()["clusters"], 3);
    let ran =
        run(command(&["check", "-f", "deploy/examples"]).env_remove("VARNISHD").env("PATH", ""), "").expect(0, &[]);
    assert!(
        !ran.out.contains('\x1b')
            && ran.out.contains("no varnishd was found") != std::path::Path::new("/usr/sbin/varnishd").exists()
    );
}

#[test]
fn under_kubectls_name_it_speaks_of_kubectl_and_it_completes() {
    let dir = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_varnish-operator"), dir.path().join("kubectl-varnish")).unwrap();
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.env("PATH", format!("{}:{}", dir.path().display(), std::env::var("PATH").unwrap()));
    run(kubectl.args(["varnish", "-n", "status", "status", "--help"]), "")
        .expect(0, &["Usage: kubectl varnish status"]);
    run(&mut command(&["completions", "zsh"]), "").expect(0, &["--field-manager"]);
}
