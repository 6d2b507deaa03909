//! Compiles VCL with a varnishd on this machine. Nothing of it runs.

use crate::{api::names, vcl::Files};
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// Distributions put it where a user's PATH does not look.
pub fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin", "/usr/local/sbin"].map(PathBuf::from));
    folders.map(|folder| folder.join("varnishd")).find(|program| program.is_file())
}

/// Returns varnishd's words if it refuses. Of `arguments`, those count that change what the compiler takes.
pub fn compile(varnishd: &Path, files: &Files, entrypoint: &str, arguments: &[String]) -> io::Result<Option<String>> {
    let scratch = tempfile::tempdir()?;
    let (dir, reached) = (scratch.path().join("vcl"), scratch.path().join("reached"));
    let (theirs, ours) = (format!("\"{}/", names::VCL_DIR), format!("\"{}/", dir.display()));
    let absolute = regex::bytes::Regex::new(&regex::escape(&theirs)).expect("it is escaped");
    fs::create_dir(&dir)?;
    for (name, content) in files {
        fs::write(dir.join(name), absolute.replace_all(content, regex::bytes::NoExpand(ours.as_bytes())))?;
    }
    let mut command = Command::new(varnishd);
    command.args(["-C", "-j", "none", "-p", &format!("vcl_path={}:/usr/share/varnish/vcl", dir.display())]);
    command.args(arguments.windows(2).filter(|pair| pair[0] == "-p" && pair[1].starts_with("vcc_")).flatten());
    // The C compiler takes 95% of the time, and varnishd would load what it makes, and so run a manifest's inline C.
    command.args(["-p", "cc_command=: >\"$REACHED\"; false"]).env("REACHED", &reached);
    let output = command.arg("-n").arg(scratch.path().join("work")).arg("-f").arg(dir.join(entrypoint)).output()?;
    let words = String::from_utf8_lossy(&output.stderr).replace(&*dir.to_string_lossy(), names::VCL_DIR);
    // Before it are remarks on our own parameters.
    let words = words.find("Message from VCC-compiler").map_or(&*words, |at| &words[at..]);
    Ok((!output.status.success() && !reached.exists()).then(|| words.to_owned()))
}
