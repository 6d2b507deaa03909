//! Discards the VCLs that we have replaced. Each is marked first, and the vmod changes no backend of a marked
//! VCL: not every Varnish survives a change while it cools one.

use crate::{
    agent::Layout,
    api::exchange::RevisionId,
    varnish::admin::{Admin, Error, LoadedVcl},
};
use std::{collections::HashMap, fs, path::PathBuf, time::Duration};
use tokio::time::Instant;

/// Far longer than the vmod takes for a change that it has begun.
const NOTICE: Duration = Duration::from_secs(1);

pub struct Retired {
    markers: PathBuf,
    since: HashMap<String, Instant>,
}

impl Retired {
    pub fn new(layout: &Layout) -> Self {
        Self { markers: layout.members_dir().join("retired"), since: HashMap::new() }
    }

    pub fn is_marked(&self, vcl: &str) -> bool {
        self.markers.join(vcl).exists()
    }

    pub async fn sweep(&mut self, admin: &mut Admin, vcls: &[LoadedVcl], standby: Option<&str>) -> Result<(), Error> {
        let is_used = |vcl: &LoadedVcl| vcl.status == "active" || Some(&*vcl.name) == standby;
        let old: Vec<_> = vcls.iter().filter(|vcl| !is_used(vcl) && RevisionId::of_vcl(&vcl.name).is_some()).collect();
        let is_old = |name: &str| old.iter().any(|vcl| vcl.name == name);
        self.since.retain(|name, _| is_old(name));
        for marker in fs::read_dir(&self.markers)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|marker| !is_old(&marker.file_name().to_string_lossy()))
        {
            _ = fs::remove_file(marker.path());
        }
        for vcl in old.iter().filter(|vcl| vcl.status == "available") {
            match self.since.get(&vcl.name) {
                Some(since) if since.elapsed() >= NOTICE => _ = admin.run(&["vcl.discard", &vcl.name]).await?,
                Some(_) => {}
                None => {
                    match fs::create_dir_all(&self.markers).and_then(|()| fs::write(self.markers.join(&vcl.name), "")) {
                        Ok(()) => _ = self.since.insert(vcl.name.clone(), Instant::now()),
                        Err(error) => tracing::warn!(%error, vcl = vcl.name, "cannot retire it"),
                    }
                }
            }
        }
        Ok(())
    }
}
