use super::shared::{
    files::Files,
    offline::{Images, Manifests},
    output::{print, yaml},
};
use crate::{
    api::Kind,
    reconcile::Wanted,
    vcl::{Source, data::Data, parse_template, samples, without_bom},
    watch::Cache,
};
use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["template", "paths"]).required(true))]
pub struct Render {
    /// One template, in place of -f
    #[arg(value_name = "FILE.tmpl")]
    template: Option<PathBuf>,
    /// For that template: JSON with Backends, VarnishNodes, TargetPort, VarnishPort, Groups, Values and Secrets
    #[arg(long, value_name = "DATA.json", conflicts_with = "paths")]
    data: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// How many made-up members each group has
    #[arg(long, default_value_t = 2)]
    backends: u16,
    /// The objects, with the VCL as a last ConfigMap; or the VCL alone
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    images: Images,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
    Vcl,
}

impl Render {
    pub fn execute(self) -> anyhow::Result<()> {
        match &self.template {
            Some(template) => self.one_template(template),
            None => self.manifests(),
        }
    }

    fn one_template(&self, path: &Path) -> anyhow::Result<()> {
        let data = match &self.data {
            Some(path) => {
                serde_json::from_slice(without_bom(&read(path)?)).with_context(|| path.display().to_string())?
            }
            None => Data::new(&Default::default(), "", false),
        };
        let (name, bytes) = (path.to_string_lossy(), read(path)?);
        let template = parse_template(&name, &bytes).map_err(|problem| anyhow!(problem.message))?;
        print(&template.render(&Data::to_value(&data))?)
    }

    fn manifests(&self) -> anyhow::Result<()> {
        let documents = self.files.read(&self.namespace)?;
        let (manifests, mut findings, cache) = (Manifests::new(&documents), Vec::new(), Cache::detached(true));
        let clusters = manifests.clusters(&mut findings);
        ensure!(findings.is_empty(), "\n{}", findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
        ensure!(!clusters.is_empty(), "there is no VarnishCluster in these files");
        documents
            .iter()
            .filter(|document| document.is(Kind::Service))
            .for_each(|it| cache.load(Kind::Service, &it.value));
        let (mut objects, mut text) = (Vec::new(), String::new());
        for parsed in &clusters {
            let cluster = &parsed.cluster;
            let wanted = Wanted::of(&cache, &self.images.platform(), &parsed.record, cluster, false);
            objects.extend(wanted.manifests(cluster).into_iter().map(|manifest| manifest.body));
            let source = match manifests.source(cluster) {
                Some(Ok((source, _))) => source,
                Some(Err(finding)) => bail!("{finding}"),
                None => {
                    eprintln!(
                        "warning: the ConfigMap of {} is not among the files, so there is no VCL to show",
                        cluster.key
                    );
                    continue;
                }
            };
            let (backends, secrets) =
                (samples::backends(Some(cluster), self.backends.into()), manifests.secrets(cluster, &source));
            let files = samples::render(&source, &backends, &secrets)
                .map_err(|problem| anyhow!("{}: {}", cluster.key, problem.message))?
                .files;
            for (name, content) in files.iter().filter(|(name, _)| name.ends_with(".vcl")) {
                text += &format!("# {}: {name}\n{}\n", cluster.key, String::from_utf8_lossy(content));
            }
            let mut config_map = Source { files, ..source }.config_map_fields();
            (config_map["apiVersion"], config_map["kind"]) = (json!("v1"), json!("ConfigMap"));
            config_map["metadata"] =
                json!({"name": format!("{}.rendered-vcl", cluster.name()), "namespace": cluster.namespace()});
            objects.push(config_map);
        }
        print(&match self.output {
            Format::Vcl => text,
            Format::Json => {
                serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))? + "\n"
            }
            Format::Yaml => {
                objects.iter().map(|object| Ok(format!("---\n{}", yaml(object)?))).collect::<anyhow::Result<_>>()?
            }
        })
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
