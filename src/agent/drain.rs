//! Holds varnishd's end off until no client needs it. The container's preStop hook connects to a socket of ours, and
//! waits until we close it. Meanwhile the pod is not ready, and the loader switches to a VCL that closes connections.

use super::{Health, Layout};
use crate::varnish::counters;
use anyhow::Context;
use std::{
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    sync::watch,
    time::{Instant, sleep},
};

/// Time for every node to take the pod out of its Services.
const SHORTEST: Duration = Duration::from_secs(5);
/// With no request for so long, whoever still has a connection is not about to use it.
const QUIET: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(250);

fn socket(members_dir: &Path) -> PathBuf {
    members_dir.join("drain")
}

/// The hook's side.
pub fn wait(members_dir: &Path) {
    let start = std::time::Instant::now();
    let drained =
        std::os::unix::net::UnixStream::connect(socket(members_dir)).and_then(|mut it| it.read_exact(&mut [0]));
    if let Err(error) = drained {
        eprintln!("the agent does not drain: {error}");
        std::thread::sleep(SHORTEST.saturating_sub(start.elapsed()));
    }
}

pub async fn serve(layout: &Layout, health: &watch::Sender<Health>) -> anyhow::Result<()> {
    let path = socket(&layout.members_dir());
    _ = std::fs::remove_file(&path);
    let listener = std::fs::create_dir_all(layout.members_dir()).and_then(|()| UnixListener::bind(&path));
    let listener = listener.with_context(|| format!("cannot listen on {}", path.display()))?;
    loop {
        let (mut hook, _) = listener.accept().await?;
        tracing::info!("draining");
        health.send_modify(|health| health.is_draining = true);
        // The hook ends when the grace period does.
        tokio::select! {
            () = until_quiet(layout) => tracing::info!("drained"),
            _ = hook.read_u8() => tracing::warn!("the grace period has ended before the last request"),
        }
        let mut admin = layout.admin().await.ok();
        if let Some(admin) = &mut admin {
            // From Varnish 8 on, the child waits a minute for its idle threads, and is then killed.
            _ = admin.run(&["param.set", "feature", "+no_coredump"]).await;
            _ = admin.run(&["param.set", "cli_timeout", "1"]).await;
        }
        _ = hook.write_u8(1).await;
        if let Some(admin) = admin {
            admin.closed().await;
        }
        // If it was only the container that had to go, the loader takes `has_stopped` back.
        health.send_modify(|health| (health.is_draining, health.has_stopped) = (false, true));
    }
}

async fn until_quiet(layout: &Layout) {
    let (start, mut quiet_since, mut served) = (Instant::now(), Instant::now(), 0);
    while start.elapsed() < SHORTEST || quiet_since.elapsed() < QUIET {
        sleep(LOOK).await;
        let json =
            layout.varnishstat(&["MAIN.client_req", "MAIN.s_synth", "MEMPOOL.req*.live"]).await.unwrap_or_default();
        let sum = |suffix| counters::sum(&json, suffix);
        // Probes and invalidations never cease, and their replies are synthetic.
        let now = sum(".client_req").saturating_sub(sum(".s_synth"));
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
        if std::mem::replace(&mut served, now) != now || sum(".live") > 0 || has_unsent_bytes(&tables.concat()) {
            quiet_since = Instant::now();
        }
    }
}

/// The end of a download may still be in the kernel, and goes with the pod. `tables` are those of /proc/net.
fn has_unsent_bytes(tables: &str) -> bool {
    const LISTENING: &str = "0A";
    let rows = tables.lines().filter_map(|line| {
        let [_, local, _, state, queues, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some((local.rsplit_once(':')?.1, state, u64::from_str_radix(queues.split_once(':')?.0, 16).ok()?))
    });
    let is_server = |port| rows.clone().any(|(other, state, _)| other == port && state == LISTENING);
    // A reply to a probe is smaller.
    rows.clone().any(|(port, state, unsent)| state != LISTENING && unsent > 1024 && is_server(port))
}
