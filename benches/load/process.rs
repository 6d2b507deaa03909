//! An operator's process, seen from outside.

use crate::support::free_port;
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
};

pub const LEASE_NAMESPACE: &str = "default";

pub struct Contender {
    pub name: &'static str,
    pub command: String,
    pub crd: PathBuf,
}

pub struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub fn start(contender: &Contender, kubeconfig: &Path) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = Command::new("sh")
            .args(["-c", &format!("exec {}", contender.command)])
            .env("KUBECONFIG", kubeconfig)
            .envs([("NAMESPACE", LEASE_NAMESPACE), ("WEBHOOKS_ENABLED", "false")])
            .env("CONTAINER_IMAGE", "example.com/bench/operator:1")
            .envs(["HEALTH_PORT", "METRICS_PORT"].map(|port| (port, free_port().to_string())))
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap())
            .spawn();
        Self { child: child.unwrap(), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn assert_runs(&mut self) {
        assert!(!self.has_exited(), "the operator has exited");
    }

    fn proc(&self) -> procfs::process::Process {
        procfs::process::Process::new(self.id() as i32).expect("the operator runs")
    }

    /// Of its threads since its start. The process's own count is in steps of 10 ms, too coarse for small runs.
    pub fn cpu_ms(&self) -> f64 {
        let threads = self.proc().tasks().unwrap().flatten();
        threads.filter_map(|thread| thread.schedstat().ok()).map(|it| it.sum_exec_runtime).sum::<u64>() as f64 / 1e6
    }

    /// The most that was resident since its start, its program's pages included.
    pub fn peak_mib(&self) -> f64 {
        self.proc().status().unwrap().vmhwm.expect("the operator runs") as f64 / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the operator's last words:\n{}", lines[lines.len().saturating_sub(10)..].join("\n"));
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
