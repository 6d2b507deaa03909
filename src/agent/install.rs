//! The init container's work: copies this binary, and the vmods beside it, into the pod's shared volume.

use crate::varnish::admin::Version;
use anyhow::Context;
use std::{
    fs,
    path::{Path, PathBuf},
};

const VMODS: &str = "vmods";
const VMOD_FILE: &str = "libvmod_varnish_operator.so";

/// The vmod for this very release of Varnish, else the one for its series.
pub fn find_vmod(root: &Path, version: &Version) -> Option<PathBuf> {
    [&version.number, &version.series()].into_iter().map(|name| vmod_path(root, name)).find(|path| path.exists())
}

/// The same in the image and in the volume.
fn vmod_path(root: &Path, series: &str) -> PathBuf {
    root.join(VMODS).join(series).join(VMOD_FILE)
}

pub fn install(into: &Path) -> anyhow::Result<()> {
    let binary = std::env::current_exe()?;
    let root = binary.parent().unwrap_or(&binary);
    copy(&binary, &into.join("varnish-operator"))?;
    for series in
        fs::read_dir(root.join(VMODS)).with_context(|| format!("there is no folder {VMODS} in {}", root.display()))?
    {
        let series = series?.file_name();
        copy(&vmod_path(root, &series.to_string_lossy()), &vmod_path(into, &series.to_string_lossy()))?;
    }
    Ok(())
}

/// Kubernetes may run an init container again while the files are in use, so never write in place.
fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    let temporary = to.with_extension("new");
    let copied = fs::create_dir_all(to.parent().unwrap_or(to))
        .and_then(|()| fs::copy(from, &temporary))
        .and_then(|_| fs::rename(temporary, to));
    copied.with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
