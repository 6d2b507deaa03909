//! The VCL folder. Files must be at their own paths for absolute includes; only the loader compiles, so no
//! compile ever sees a mix of two revisions.

use super::activate::Loaded;
use crate::{
    agent::{Layout, replace_file},
    vcl::{Rendered, is_copy},
};
use std::{collections::BTreeMap, fs, io, path::PathBuf};

pub struct VclDir {
    dir: PathBuf,
    /// Names the files that we wrote. Others, such as an init container's, are not ours to delete.
    list: PathBuf,
    digest: Option<String>,
}

impl VclDir {
    pub fn new(layout: &Layout) -> Self {
        Self { dir: layout.vcl_dir.clone(), list: layout.run_dir.join("vcl-files"), digest: None }
    }

    /// VCLs that are `loaded` may still read their copies of files.
    pub fn hold(&mut self, rendered: &Rendered, loaded: [&Option<Loaded>; 2]) -> io::Result<()> {
        if self.digest.as_ref() == Some(&rendered.digest) {
            return Ok(());
        }
        self.digest = None;
        let copies = loaded.into_iter().flatten().flat_map(|vcl| &vcl.rendered.files).filter(|(name, _)| is_copy(name));
        let files: BTreeMap<_, _> = copies.chain(&rendered.files).map(|(name, bytes)| (&**name, bytes)).collect();
        for stale in fs::read_to_string(&self.list).unwrap_or_default().lines().filter(|name| !files.contains_key(name))
        {
            _ = fs::remove_file(self.dir.join(stale));
        }
        replace_file(&self.list, files.keys().copied().collect::<Vec<_>>().join("\n").as_bytes())?;
        for (name, content) in files {
            let path = self.dir.join(name);
            if fs::read(&path).ok().as_ref() != Some(content) {
                replace_file(&path, content).map_err(|error| {
                    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
                })?;
            }
        }
        self.digest = Some(rendered.digest.clone());
        Ok(())
    }
}
