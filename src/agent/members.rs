//! Hands each group's ready members to the vmod: a file, and a byte on a socket to say that it is new.

use super::{CurrentBackends, Layout, replace_file};
use crate::api::exchange::Group;
use anyhow::Context;
use std::{
    collections::HashMap,
    fmt::Write as _,
    fs,
    io::{ErrorKind, Write as _},
    net::SocketAddr,
    os::unix::net::UnixStream,
};
use tokio::{net::UnixListener, sync::watch};

/// Passes each list on to `fed` once the vmod can read it, so that no VCL is loaded before its members are there.
pub async fn feed(
    layout: &Layout,
    mut current: watch::Receiver<CurrentBackends>,
    fed: &watch::Sender<CurrentBackends>,
) -> anyhow::Result<()> {
    let dir = layout.members_dir();
    let socket = dir.join("notify");
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let mut followers: Vec<UnixStream> = Vec::new();
    let mut written = HashMap::new();
    current.mark_changed();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                followers.push(accepted?.0.into_std()?);
                // It may have read the file between connecting and now.
                wake(&mut followers);
            }
            changed = current.changed() => {
                changed?;
                let Some(backends) = current.borrow_and_update().clone() else { continue };
                for (name, group) in backends.groups.iter().filter(|(name, _)| is_file_name(name)) {
                    let text = file_text(group);
                    if written.get(name) != Some(&text) {
                        replace_file(&dir.join(name), text.as_bytes()).with_context(|| format!("cannot write the members of {name}"))?;
                        wake(&mut followers);
                        tracing::debug!(group = name, members = text.lines().count(), "members changed");
                        written.insert(name.clone(), text);
                    }
                }
                fed.send_replace(Some(backends));
            }
        }
    }
}

fn is_file_name(group: &str) -> bool {
    group.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        && !["", "notify", "retired"].contains(&group)
}

fn file_text(group: &Group) -> String {
    group.members.iter().filter(|member| member.ready).fold(String::new(), |mut text, member| {
        _ = writeln!(text, "{} {}", member.name, SocketAddr::new(member.ip, member.port));
        text
    })
}

/// A full socket already holds a wake-up.
fn wake(followers: &mut Vec<UnixStream>) {
    followers.retain_mut(|follower| {
        follower.write(&[1]).map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |_| true)
    });
}
