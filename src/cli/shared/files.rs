//! `-f`: manifests as people save them.

use super::located::{Lines, Located};
use crate::api::{Key, Kind};
use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

#[derive(clap::Args)]
pub struct Files {
    /// A file of YAML or JSON, a folder of them, or - for stdin; any number of times
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_delimiter = ',')]
    pub paths: Vec<PathBuf>,
    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,
}

pub struct Document {
    pub value: Value,
    pub file: Arc<File>,
    lines: Lines,
}

pub struct File {
    pub name: String,
    text: String,
}

impl Files {
    /// Objects that name no namespace get `namespace`.
    pub fn read(&self, namespace: &str) -> anyhow::Result<Vec<Document>> {
        ensure!(!self.paths.is_empty(), "give the manifests with -f");
        let mut documents = Vec::new();
        for path in &self.paths {
            self.read_path(path, &mut documents)?;
        }
        for metadata in documents.iter_mut().filter_map(|document| document.value.get_mut("metadata")?.as_object_mut())
        {
            if metadata.get("namespace").is_none_or(|given| given.is_null() || *given == "") {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
        Ok(documents)
    }

    fn read_path(&self, path: &Path, documents: &mut Vec<Document>) -> anyhow::Result<()> {
        let (mut bytes, failed) = (Vec::new(), || format!("cannot read {}", path.display()));
        if path == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes).with_context(failed)?;
            return parse("<stdin>", &bytes, documents);
        }
        if !path.is_dir() {
            return parse(&path.to_string_lossy(), &fs::read(path).with_context(failed)?, documents);
        }
        let mut entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>).with_context(failed)?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let is_manifest =
                entry.path().extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it == *known));
            if if entry.file_type()?.is_dir() { self.recursive } else { is_manifest } {
                self.read_path(&entry.path(), documents)?;
            }
        }
        Ok(())
    }
}

fn parse(name: &str, bytes: &[u8], documents: &mut Vec<Document>) -> anyhow::Result<()> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_damaged, "{name}: save it as UTF-8");
    let file = Arc::new(File { name: name.to_owned(), text: text.into_owned() });
    // As kubectl reads numbers. The limits on aliases stay.
    let options = serde_saphyr::options! { budget: None, legacy_octal_numbers: true, with_snippet: false };
    let parsed = serde_saphyr::from_multiple_with_options(&file.text, options);
    // JSON objects one after another, as jq writes them, are no YAML.
    let stream = || {
        serde_json::Deserializer::from_str(&file.text).into_iter().map(|it| Some(Located(it.ok()?, Lines::default())))
    };
    let mut pending: Vec<Located> = parsed
        .or_else(|error| stream().collect::<Option<_>>().ok_or(error))
        .map_err(|error| anyhow!("{name}:{}: {error}", error.location().map_or(1, |at| at.line())))?;
    pending.reverse();
    while let Some(Located(mut value, mut lines)) = pending.pop() {
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match value.get_mut("items").filter(|_| is_list).map(Value::take) {
            Some(Value::Array(items)) => {
                let (_, mut lines) = lines.0.remove("items").unwrap_or_default();
                let locate =
                    |(at, item): (usize, Value)| Located(item, lines.0.remove(&at.to_string()).unwrap_or_default().1);
                pending.extend(items.into_iter().enumerate().rev().map(locate));
            }
            _ => documents.push(Document { value, file: file.clone(), lines }),
        }
    }
    Ok(())
}

impl Document {
    pub fn is(&self, kind: Kind) -> bool {
        self.value["apiVersion"] == kind.api_version() && self.value["kind"] == kind.to_string()
    }

    /// What to mend, if it is meant as a cluster and Kubernetes would not take it for one.
    pub fn wrong_kind(&self) -> Option<String> {
        let version = Kind::VarnishCluster.api_version();
        let is_meant = self.value["kind"] == "VarnishCluster" || self.value["apiVersion"] == version;
        (is_meant && !self.is(Kind::VarnishCluster))
            .then(|| format!("give apiVersion {version} and kind VarnishCluster"))
    }

    pub fn key(&self) -> Key {
        let text = |field: &str| self.value["metadata"][field].as_str().unwrap_or_default();
        Key::new(text("namespace"), text("name"))
    }

    pub fn line(&self, path: &[impl AsRef<str>]) -> usize {
        self.lines.of(path).or_else(|| self.lines.of(&["kind"])).unwrap_or(1)
    }

    /// Of a line in the value of a ConfigMap's key. Only a literal block has the same lines as the file.
    pub fn line_in(&self, key: &str, line: usize) -> usize {
        let start = self.line(&["data", key]);
        let header = self.file.text.lines().nth(start - 1).and_then(|text| text.split_once(':')).unwrap_or_default().1;
        if header.split_whitespace().any(|word| word.starts_with('|')) { start + line } else { start }
    }
}
