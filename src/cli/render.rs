use crate::vcl::{data::Data, parse_template, without_bom};
use anyhow::{Context, anyhow};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Render {
    /// The template
    #[arg(value_name = "FILE.tmpl")]
    template: PathBuf,
    /// JSON with Backends, VarnishNodes, TargetPort and VarnishPort; without it there are no pods
    #[arg(long, value_name = "DATA.json")]
    data: Option<PathBuf>,
}

impl Render {
    pub fn execute(self) -> anyhow::Result<()> {
        let data = match &self.data {
            Some(path) => {
                serde_json::from_slice(without_bom(&read(path)?)).with_context(|| path.display().to_string())?
            }
            None => Data::new(&Default::default(), "", false),
        };
        let (name, bytes) = (self.template.to_string_lossy(), read(&self.template)?);
        let template = parse_template(&name, &bytes).map_err(|problem| anyhow!(problem.message))?;
        super::print(&template.render(&Data::to_value(&data))?)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
