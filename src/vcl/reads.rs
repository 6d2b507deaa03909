//! `std.fileread` keeps a file's content, by its path, for as long as any loaded VCL has read it. So a new revision
//! would get the old one's files, and a revision that we go back to the new one's. Each content gets a path of its own.

use super::{
    Files,
    declared::{as_ascii, tokens},
};
use crate::api::digest;
use std::path::Path;

/// No key of a ConfigMap begins with two dots.
const PREFIX: &str = "..read-";

pub fn is_copy(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Only where the path is written out, and names one of `files`.
pub(super) fn point_at_copies(files: &mut Files, vcl_dir: &Path) {
    for name in files.keys().filter(|name| name.ends_with(".vcl")).cloned().collect::<Vec<_>>() {
        let text = as_ascii(&files[&name]);
        if !text.contains("read") {
            continue;
        }
        for call in tokens(&text).collect::<Vec<_>>().windows(4).rev() {
            let ["std.fileread" | "std.blobread", "(", literal, ")"] = call else { continue };
            let key = Path::new(literal.trim_matches('"')).strip_prefix(vcl_dir).ok().and_then(Path::to_str);
            let Some(content) = key.and_then(|key| files.get(key)).cloned() else { continue };
            let (copy, at) =
                (format!("{PREFIX}{}", digest([&content])), literal.as_ptr().addr() - text.as_ptr().addr());
            let path = format!("\"{}\"", vcl_dir.join(&copy).display());
            files.entry(name.clone()).or_default().splice(at..at + literal.len(), path.into_bytes());
            files.insert(copy, content);
        }
    }
}
