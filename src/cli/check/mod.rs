mod compilers;

use super::shared::{
    files::{Document, Files},
    offline::{Finding, Manifests, Parsed},
    output::{GREEN, Output, RED, YELLOW, paint},
};
use crate::{
    api::{Kind, advice, digest, names},
    varnish::compile,
    vcl::{self, Source, samples},
};
use compilers::Compilers;
use futures::{StreamExt, stream};
use serde_json::json;
use std::{collections::HashSet, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    files: Files,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The program that compiles; varnishd from the PATH if absent
    #[arg(long, env = "VARNISHD", value_name = "FILE")]
    varnishd: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// The pods have another image, other mounts and another resolver.
const ONLY_HERE: [&str; 3] = ["Could not load VMOD", "Could not find VMOD", "Cannot read file '/"];

impl Check {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let documents = self.files.read(&self.namespace)?;
        let (manifests, mut findings) = (Manifests::new(&documents), Vec::new());
        let clusters = manifests.clusters(&mut findings);
        let varnishd = self.varnishd.clone().or_else(compile::find);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (_entered, compilers) = (runtime.enter(), Compilers::new(varnishd.as_deref()));
        // One more than the cores, which is rendered while the others compile.
        let at_once = std::thread::available_parallelism().map_or(1, usize::from) + 1;
        let checks = stream::iter(&clusters).map(|it| check(it, &manifests, &compilers)).buffer_unordered(at_once);
        findings.extend(runtime.block_on(checks.concat()));
        let labelled = documents
            .iter()
            .filter(|it| it.is(Kind::ConfigMap) && it.value["metadata"]["labels"][names::VCL_LABEL] == "true");
        let labelled: Vec<_> = labelled.collect();
        let name_in = |it: &Parsed<'_>| Some(it.cluster.key.sibling(&it.cluster.spec.vcl.as_ref()?.config_map_name));
        let used: HashSet<_> = clusters.iter().filter_map(name_in).collect();
        for document in labelled.iter().filter(|it| !used.contains(&it.key())) {
            let source = Source::of_json("", Default::default(), &document.value);
            findings.extend(source.map_or_else(Some, samples::certain_failure).map(|it| in_vcl(document, &it)));
        }
        anyhow::ensure!(
            !(clusters.is_empty() && labelled.is_empty() && findings.is_empty()),
            "there is no VarnishCluster in these files"
        );
        findings.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
        findings.dedup();

        let errors = findings.iter().filter(|finding| finding.severity == "error").count();
        self.output.show(&json!({"clusters": clusters.len(), "varnishd": varnishd, "findings": findings}), || {
            let lines = findings
                .iter()
                .map(|it| paint(if it.severity == "error" { RED } else { YELLOW }, &it.to_string()) + "\n");
            let compiled = match &varnishd {
                Some(_) if !compilers.have_compiled() => "no VCL was compiled".into(),
                Some(varnishd) => format!("compiled with {}", varnishd.display()),
                None => "no varnishd was found, so no VCL was compiled".into(),
            };
            let summary = format!("errors: {errors}, warnings: {}; {compiled}", findings.len() - errors);
            lines.collect::<String>() + &paint(if errors == 0 { GREEN } else { RED }, &summary) + "\n"
        })?;
        Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn check(
    Parsed { document, cluster, .. }: &Parsed<'_>,
    manifests: &Manifests<'_>,
    compilers: &Compilers<'_>,
) -> Vec<Finding> {
    let warn = |path: &[&str], message: &str| Finding::warning(document, document.line(path), message);
    let mut findings: Vec<_> =
        advice::warnings(cluster).iter().map(|problem| warn(&["spec"], &problem.message)).collect();
    let (source, config_map) = match manifests.source(cluster) {
        Some(Ok((source, Some(config_map)))) => (source, config_map),
        Some(Ok(_)) => return findings,
        Some(Err(finding)) => return [findings, vec![finding]].concat(),
        None => {
            return [
                findings,
                vec![warn(&["spec", "vcl"], "the ConfigMap is not among the files, so its VCL is not checked")],
            ]
            .concat();
        }
    };
    let (secrets, mut compiled) = (manifests.secrets(cluster, &source), HashSet::new());
    for (count, words) in samples::SIZES {
        let backends = samples::backends(Some(cluster), count);
        let supply = samples::supply(&backends, &secrets, false);
        let when = if count == samples::SIZES[0].0 { String::new() } else { format!("with {words}: ") };
        let rendered = match vcl::render(&source, &supply) {
            Ok(rendered) => rendered,
            Err(problem) => {
                let mut finding = in_vcl(config_map, &(when + &problem.message));
                // Real nodes have more labels than ours.
                let key = problem.message.split_once("no entry for key \"").and_then(|(_, rest)| rest.split_once('"'));
                if key.is_some_and(|(key, _)| {
                    source
                        .files
                        .values()
                        .any(|file| String::from_utf8_lossy(file).contains(&format!("NodeLabels.{key}")))
                }) {
                    finding.severity = "warning";
                }
                return [findings, vec![finding]].concat();
            }
        };
        // What we supply compiles with any number of backends.
        let theirs = digest(rendered.files.iter().filter(|(name, _)| source.provides(name)).map(|(_, text)| text));
        if !compiled.insert(theirs) {
            continue;
        }
        match compilers.refusal(&rendered, &source.entrypoint, &cluster.spec.varnish.args).await {
            Ok(None) if source.has_templates() => continue,
            Ok(None) => {}
            Ok(Some(refusal)) => {
                let mut finding =
                    in_vcl(config_map, &(when + &vcl::explain(&vcl::without_noise(&refusal), &source, &supply)));
                if (vcl::is_failed_lookup(&refusal) || ONLY_HERE.iter().any(|sign| refusal.contains(sign)))
                    && !refusal.contains(&format!("Cannot read file '{}", names::VCL_DIR))
                {
                    (finding.severity, finding.message) =
                        ("warning", format!("it cannot be compiled on this machine: {}", finding.message));
                }
                findings.push(finding);
            }
            Err(cause) => findings.push(Finding::error(config_map, config_map.line(&["data"]), cause)),
        }
        break;
    }
    findings
}

/// At the first `KEY:LINE` in the message.
fn in_vcl(config_map: &Document, message: &str) -> Finding {
    let place = message.split_whitespace().find_map(|word| {
        let mut parts = word.split(':');
        Some((parts.next().filter(|key| config_map.value["data"][key].is_string())?, parts.next()?.parse().ok()?))
    });
    Finding::error(
        config_map,
        place.map_or(config_map.line(&["data"]), |(key, line)| config_map.line_in(key, line)),
        message,
    )
}
