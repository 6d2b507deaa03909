//! Compiles VCL with a varnishd on this machine. Nothing of it runs: we never start varnishd's child.

use super::admin::{Admin, Error};
use crate::{api::names, vcl::Files};
use regex::bytes::{NoExpand, Regex};
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};
use tempfile::TempDir;
use tokio::{
    io::Join,
    process::{Child, ChildStdin, ChildStdout, Command},
};

/// Distributions put it where a user's PATH does not look.
pub fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin", "/usr/local/sbin"].map(PathBuf::from));
    folders.map(|folder| folder.join("varnishd")).find(|program| program.is_file())
}

/// Those of varnishd's `arguments` that change what its compiler takes.
pub fn parameters(arguments: &[String]) -> Vec<String> {
    arguments.windows(2).filter(|pair| pair[0] == "-p" && pair[1].starts_with("vcc_")).flatten().cloned().collect()
}

/// One varnishd for many VCLs, since its start costs about as much as a compile.
pub struct Compiler {
    admin: Admin<Join<ChildStdout, ChildStdin>>,
    _varnishd: Child,
    scratch: TempDir,
    absolute_path: Regex,
}

impl Compiler {
    pub async fn start(varnishd: &Path, parameters: &[String]) -> io::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let [dir, work, reached, log] = ["vcl", "work", "reached", "log"].map(|name| scratch.path().join(name));
        let mut command = Command::new(varnishd);
        // It wants an address, though only the child would listen. With a Unix socket, it refuses VCL 4.0.
        command.args(["-d", "-j", "none", "-T", "none", "-a", "127.0.0.1:0", "-n"]).arg(work).args(parameters);
        command.args(["-p", &format!("vcl_path={}:/usr/share/varnish/vcl", dir.display())]);
        // The C compiler takes 95% of the time, and varnishd would load what it makes, and so run a manifest's inline C.
        command.args(["-p", "cc_command=: >\"$REACHED\"; false"]).env("REACHED", reached);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs::File::create(&log)?).kill_on_drop(true);
        let mut varnishd = command.spawn()?;
        let (output, input) = varnishd.stdout.take().zip(varnishd.stdin.take()).expect("both are pipes");
        let Ok(admin) = Admin::over(tokio::io::join(output, input), &[]).await else {
            let words = fs::read_to_string(log)?;
            return Err(io::Error::other(format!("it does not start: {}", words.trim())));
        };
        let absolute_path = Regex::new(&regex::escape(&format!("\"{}/", names::VCL_DIR))).expect("it is escaped");
        Ok(Self { admin, _varnishd: varnishd, scratch, absolute_path })
    }

    /// Returns varnishd's words if it refuses.
    pub async fn compile(&mut self, files: &Files, entrypoint: &str) -> io::Result<Option<String>> {
        let [dir, reached] = ["vcl", "reached"].map(|name| self.scratch.path().join(name));
        let ours = format!("\"{}/", dir.display());
        fs::create_dir(&dir)?;
        for (name, content) in files {
            fs::write(dir.join(name), self.absolute_path.replace_all(content, NoExpand(ours.as_bytes())))?;
        }
        let loaded = self.admin.run(&["vcl.load", "checked", &dir.join(entrypoint).to_string_lossy()]).await;
        fs::remove_dir_all(&dir)?;
        match loaded {
            Err(Error::Io(error)) => Err(error),
            Err(Error::Refused { text, .. }) if fs::remove_file(reached).is_err() => {
                Ok(Some(text.replace(&*dir.to_string_lossy(), names::VCL_DIR)))
            }
            _ => Ok(None),
        }
    }
}
