//! The commands, one file each.

mod agent;
mod crds;
mod render;
mod run;
mod varnishd;

use crate::api::{
    names,
    spec::{LogFormat, LogLevel},
};
use clap::{Args, Parser};
use std::{
    io::{self, Write},
    path::PathBuf,
};
use tokio::signal::unix::{SignalKind, signal};

/// Runs Varnish Cache on Kubernetes.
#[derive(Parser)]
#[command(version)]
pub enum Command {
    /// Run the operator. Outside a cluster it uses KUBECONFIG.
    Run(run::Run),
    /// Run the agent of a cache pod.
    Agent(agent::Agent),
    /// Print the CustomResourceDefinition.
    Crds,
    /// Render a Go template as a cache pod would.
    Render(render::Render),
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
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(run) => run.execute(),
            Self::Agent(agent) => agent.execute(),
            Self::Crds => crds::execute(),
            Self::Render(render) => render.execute(),
            Self::Varnishd { arguments } => varnishd::execute(arguments),
            Self::Drain => {
                crate::agent::drain::wait(&PathBuf::from_iter([names::RUN_DIR, names::MEMBERS_DIR]));
                Ok(())
            }
            Self::InstallAgent { dir } => crate::agent::install::install(&dir),
        }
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

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
