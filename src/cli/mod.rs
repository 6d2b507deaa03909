//! The commands, one file each.

mod agent;
mod check;
mod diff;
mod invalidate;
mod preflight;
mod reference;
mod render;
mod rollout;
mod run;
mod shared;
mod status;
mod varnishd;

use crate::api::{
    crd, names,
    spec::{LogFormat, LogLevel},
    vcl::Request,
};
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use shared::output::{print, yaml};
use std::{ffi::OsString, io, path::PathBuf, process::ExitCode};
use tokio::signal::unix::{SignalKind, signal};

/// Under this name, kubectl runs us for `kubectl varnish`.
const PLUGIN: &str = "kubectl-varnish";

/// Runs Varnish Cache on Kubernetes.
#[derive(Parser)]
#[command(name = "varnish-operator", version)]
pub enum Command {
    /// Check manifests and their VCL, with no cluster. Exits with 1 on an error.
    Check(check::Check),
    /// Print the objects and the VCL that manifests would give, with no cluster; or render one template.
    Render(render::Render),
    /// Show what applying manifests would change. Exits with 1 if anything, and with 2 on an error.
    Diff(diff::Diff),
    /// Check that a Kubernetes is fit for the operator, and say what a takeover would change.
    Preflight(preflight::Preflight),
    /// Show clusters at a glance.
    Status(status::Status),
    /// Put the revision under way on all pods, past the guard and the steps.
    Promote(rollout::Rollout),
    /// Take the revision under way off all pods.
    Abort(rollout::Rollout),
    /// Go back to an earlier revision, until the next edit.
    Undo(rollout::Rollout),
    /// Purge URLs on every pod.
    Purge(invalidate::Purge),
    /// Ban by tag or pattern on every pod.
    Ban(invalidate::Ban),
    /// Run the operator. Outside a cluster it uses KUBECONFIG.
    Run(run::Run),
    /// Run the agent of a cache pod.
    Agent(agent::Agent),
    /// Print the CustomResourceDefinition.
    Crds,
    /// Print a script that completes these commands in a shell.
    Completions { shell: clap_complete::Shell },
    /// Print a page of the manual.
    #[command(hide = true)]
    Reference { page: reference::Page },
    /// Copy the agent and the vmods into a cache pod's volume.
    #[command(hide = true)]
    InstallAgent { dir: PathBuf },
    /// Wait until the agent has drained this pod.
    #[command(hide = true)]
    Drain,
    /// Run varnishd with the listeners that it can have.
    #[command(hide = true)]
    Varnishd {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
}

impl Command {
    /// kubectl's flags may come before the command, as they may there.
    pub fn of(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        let mut at = 1;
        while let Some(flag) = words.get(at).and_then(|word| word.to_str()) {
            match flag.split_once('=').map_or((flag, 2), |(flag, _)| (flag, 1)) {
                ("-n" | "--namespace" | "--context" | "--kubeconfig" | "-o" | "--output", length) => at += length,
                _ => break,
            }
        }
        if let Some(words) = words.get_mut(1..=at) {
            words.rotate_right(1)
        }
        let is_plugin = words.first().is_some_and(|program| PathBuf::from(program).ends_with(PLUGIN));
        let command = if is_plugin { Self::command().bin_name("kubectl varnish") } else { Self::command() };
        Self::from_arg_matches(&command.try_get_matches_from(words)?)
    }

    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(check) => return check.execute(),
            Self::Diff(diff) => return Ok(diff.execute()),
            Self::Preflight(preflight) => return preflight.execute(),
            Self::Purge(purge) => return purge.execute(),
            Self::Ban(ban) => return ban.execute(),
            Self::Render(render) => render.execute()?,
            Self::Status(status) => status.execute()?,
            Self::Promote(rollout) => rollout.execute(Request::Promote)?,
            Self::Abort(rollout) => rollout.execute(Request::Abort)?,
            Self::Undo(rollout) => rollout.execute(Request::Undo)?,
            Self::Run(run) => run.execute()?,
            Self::Agent(agent) => agent.execute()?,
            Self::Crds => print(&format!("# Written by `varnish-operator crds`.\n{}", yaml(&crd::definition())?))?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), env!("CARGO_PKG_NAME"), &mut script);
                print(&String::from_utf8_lossy(&script))?;
            }
            Self::Reference { page } => print(&page.text())?,
            Self::InstallAgent { dir } => crate::agent::install::install(&dir)?,
            Self::Drain => crate::agent::drain::wait(&PathBuf::from_iter([names::RUN_DIR, names::MEMBERS_DIR])),
            Self::Varnishd { arguments } => varnishd::execute(arguments)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
struct Logging {
    /// The least severe level that is logged; dpanic, panic and fatal mean error
    #[arg(long, env = "LOGLEVEL", value_enum, ignore_case = true, default_value = "info", value_name = "LOGLEVEL")]
    log_level: LogLevel,
    /// JSON for machines, console for people
    #[arg(long, env = "LOGFORMAT", value_enum, default_value = "json", value_name = "LOGFORMAT")]
    log_format: LogFormat,
}

impl Logging {
    fn init(&self) {
        crate::telemetry::logs::init(self.log_level, self.log_format);
    }
}

/// Resolves on SIGTERM or SIGINT, counted from this call.
fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
