use crate::{
    api::names,
    varnish::admin::{self, Admin},
};
use anyhow::{Context, ensure};
use std::{net::SocketAddr, path::PathBuf, time::Duration};
use tokio::{process::Command, time::timeout};

/// Where the agent finds varnishd, and where varnishd finds the agent's files.
#[derive(Clone, Debug)]
pub struct Layout {
    /// varnishd's ports: the admin CLI, that of clients, and the one for our invalidations.
    pub admin: SocketAddr,
    pub http: SocketAddr,
    pub invalidation: SocketAddr,
    /// Ours, for those who invalidate.
    pub callers_port: u16,
    /// How much of each pod's invalidations we keep at least.
    pub log_bytes: u64,
    pub secret_file: PathBuf,
    pub token_file: PathBuf,
    pub vcl_dir: PathBuf,
    pub work_dir: PathBuf,
    pub run_dir: PathBuf,
    /// The folder of varnishstat, varnishlog and varnishncsa; empty to search the PATH.
    pub programs: PathBuf,
    /// The operator has sized varnishd's storage.
    pub bounds_transient: bool,
}

impl Layout {
    pub fn members_dir(&self) -> PathBuf {
        self.run_dir.join(names::MEMBERS_DIR)
    }

    /// The secret is read each time: it may have been rotated.
    pub async fn admin(&self) -> Result<Admin, admin::Error> {
        Admin::connect(self.admin, &std::fs::read(&self.secret_file)?).await
    }

    /// One of Varnish's programs that read its shared memory.
    pub(super) fn log_reader(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        // varnishd is in another container, so its process cannot be seen from here.
        command.arg("-n").arg(&self.work_dir).env("VSM_NOPID", "1").kill_on_drop(true);
        command
    }

    /// The counters that match a pattern, or all with none, as JSON.
    pub(super) async fn varnishstat(&self, patterns: &[&str]) -> anyhow::Result<String> {
        let mut command = self.log_reader("varnishstat");
        command.args(["-j", "-t", "1"]).args(patterns.iter().flat_map(|pattern| ["-f", pattern]));
        let output = timeout(Duration::from_secs(8), command.output())
            .await
            .context("varnishstat hangs")?
            .context("cannot run varnishstat")?;
        ensure!(output.status.success(), "varnishstat: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
