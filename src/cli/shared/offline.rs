//! From manifests to clusters and their VCL, with no API server.

use super::files::Document;
use crate::{
    api::{
        Cluster, Key, Kind, advice,
        schema::{self, Schema},
    },
    manifests::{pod::Platform, remove_nulls},
    vcl::{BUILTIN_ENTRYPOINT, Source, data::Secrets, samples},
    watch::{ClusterRecord, Object},
};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;

#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    /// `error` or `warning`.
    pub severity: &'static str,
    pub message: String,
}

impl Finding {
    pub fn error(document: &Document, line: usize, message: impl Into<String>) -> Self {
        Self { file: document.file.name.clone(), line, severity: "error", message: message.into() }
    }

    pub fn warning(document: &Document, line: usize, message: impl Into<String>) -> Self {
        Self { severity: "warning", ..Self::error(document, line, message) }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}: {}", self.file, self.line, self.severity, self.message.replace('\n', "\n    "))
    }
}

/// What the operator's own settings would decide.
#[derive(clap::Args)]
pub struct Images {
    /// The operator's image, where no StatefulSet tells it
    #[arg(long, default_value = concat!("varnish-operator:", env!("CARGO_PKG_VERSION")), value_name = "IMAGE")]
    operator_image: String,
    /// The operator's default Varnish image, likewise
    #[arg(long, default_value = Platform::VARNISH_IMAGE, value_name = "IMAGE")]
    varnish_image: String,
}

impl Images {
    pub fn platform(&self) -> Platform {
        let (operator_image, varnish_image) = (self.operator_image.clone(), self.varnish_image.clone());
        Platform { operator_image, varnish_image, user: Some(Platform::VARNISH_UID) }
    }
}

pub struct Manifests<'a> {
    pub documents: &'a [Document],
    /// The last of a name, as after an apply.
    named: HashMap<(Kind, Key), &'a Document>,
}

pub struct Parsed<'a> {
    pub document: &'a Document,
    pub record: ClusterRecord,
    pub cluster: Cluster,
}

/// As it would be stored, but for defaults.
pub fn as_stored(document: &Value) -> Value {
    let mut object = document.clone();
    remove_nulls(&mut object);
    // Nulls mean something in these.
    for path in ["/spec/podTemplate", "/spec/serviceTemplate", "/spec/vcl/values"] {
        if let Some((stored, given)) = object.pointer_mut(path).zip(document.pointer(path)) {
            stored.clone_from(given)
        }
    }
    let metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    let generated = metadata.get("generateName").and_then(Value::as_str).map(|stem| format!("{stem}xxxxx"));
    object["metadata"] = json!({"name": generated, "uid": "00000000-0000-0000-0000-000000000000"});
    metadata.into_iter().for_each(|(name, value)| object["metadata"][name] = value);
    object
}

pub fn record(stored: &Value) -> Result<(ClusterRecord, Cluster), String> {
    let record = ClusterRecord::of(&Object::of(stored).map_err(|error| format!("metadata: {error}"))?);
    let cluster = record.parsed.clone()?;
    Ok((record, cluster))
}

impl<'a> Manifests<'a> {
    pub fn new(documents: &'a [Document]) -> Self {
        let kinds = [Kind::ConfigMap, Kind::Secret, Kind::Service];
        let entry = |document: &'a Document| {
            Some(((kinds.into_iter().find(|kind| document.is(*kind))?, document.key()), document))
        };
        Self { documents, named: documents.iter().filter_map(entry).collect() }
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<&'a Document> {
        self.named.get(&(kind, key.clone())).copied()
    }

    /// Those that Kubernetes and the operator would take. The others become findings.
    pub fn clusters(&self, findings: &mut Vec<Finding>) -> Vec<Parsed<'a>> {
        let (mut schema, mut clusters) = (std::cell::LazyCell::new(Schema::default), Vec::new());
        for document in self.documents {
            let mut fault =
                |path: &[String], message: &str| findings.push(Finding::error(document, document.line(path), message));
            if !document.is(Kind::VarnishCluster) {
                document.wrong_kind().inspect(|message| fault(&[], message));
                continue;
            }
            let stored = as_stored(&document.value);
            if !stored["metadata"]["name"].is_string() {
                fault(&["metadata".into()], "metadata.name is missing, or not a string");
                continue;
            }
            let faults = schema.faults(&stored);
            for schema::Fault { path, message } in &faults {
                let field = path
                    .iter()
                    .map(|step| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") });
                fault(path, format!("{}: {message}", field.collect::<String>()).trim_start_matches(['.', ':', ' ']));
            }
            match faults.is_empty().then(|| record(&stored)) {
                Some(Ok((record, cluster))) => {
                    advice::errors(&cluster).iter().for_each(|problem| fault(&["spec".into()], &problem.message));
                    clusters.push(Parsed { document, record, cluster });
                }
                Some(Err(cause)) => fault(&[], &cause),
                None => {}
            }
        }
        clusters
    }

    /// The cluster's VCL, and the document that has it. None if that is not among the files.
    pub fn source(&self, cluster: &Cluster) -> Option<Result<(Source, Option<&'a Document>), Finding>> {
        let Some(vcl) = &cluster.spec.vcl else { return Some(Ok((Source::builtin(BUILTIN_ENTRYPOINT), None))) };
        let document = self.get(Kind::ConfigMap, &cluster.key.sibling(&vcl.config_map_name))?;
        let source = Source::of_json(&vcl.entrypoint_file_name, vcl.inputs.clone(), &document.value);
        Some(
            source
                .map(|source| (source, Some(document)))
                .map_err(|cause| Finding::error(document, document.line(&["data"]), cause)),
        )
    }

    /// With the keys of those that are among the files, and none of their values.
    pub fn secrets(&self, cluster: &Cluster, source: &Source) -> Secrets {
        samples::secrets(source, |name| {
            let secret = &self.get(Kind::Secret, &cluster.key.sibling(name))?.value;
            Some(
                ["data", "stringData"]
                    .iter()
                    .filter_map(|part| secret[part].as_object())
                    .flatten()
                    .map(|(key, _)| key.clone())
                    .collect(),
            )
        })
    }
}
