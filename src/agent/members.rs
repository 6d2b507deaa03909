//! Hands each group to the vmod: a file, and a byte on a socket to say that it is new.

use super::{CurrentBackends, Identity, Layout, replace_file};
use crate::backends::feeds;
use anyhow::Context;
use ring::hmac;
use std::{
    collections::HashMap,
    fs,
    io::{ErrorKind, Write as _},
    os::unix::net::UnixStream,
    sync::Arc,
    time::Duration,
};
use tokio::{net::UnixListener, sync::watch};

/// One per group and warm VCL.
const MAX_FOLLOWERS: usize = 512;

/// Passes each list on to `fed` once the vmod can read it, so that no VCL is loaded before its members are there.
pub async fn feed(
    layout: &Layout,
    identity: &Identity,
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
    // No event tells of a new secret.
    let mut rotation = tokio::time::interval(Duration::from_secs(5));
    rotation.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    current.mark_changed();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                match accepted.and_then(|(follower, _)| follower.into_std()) {
                    // One that is turned away reads its file at each try instead.
                    Ok(follower) => followers.extend((followers.len() < MAX_FOLLOWERS).then_some(follower)),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
                // It may have read the file between connecting and now.
                wake(&mut followers);
            }
            changed = current.changed() => {
                changed?;
                let Some(backends) = current.borrow_and_update().clone() else { continue };
                let token = if backends.sharding { peer_token(layout)? } else { String::new() };
                for (name, feed) in feeds::of(&backends, &identity.node, &identity.pod_name, token) {
                    let text = serde_json::to_vec(&feed)?;
                    if written.get(&name) != Some(&text) {
                        replace_file(&dir.join(&name), &text).with_context(|| format!("cannot write {name}"))?;
                        wake(&mut followers);
                        tracing::debug!(file = name, members = feed.members.len(), "members changed");
                        written.insert(name, text);
                    }
                }
                fed.send_if_modified(|old| !old.replace(backends.clone()).is_some_and(|old| Arc::ptr_eq(&old, &backends)));
            }
            _ = rotation.tick(), if fed.borrow().as_ref().is_some_and(|backends| backends.sharding) => current.mark_changed(),
        }
    }
}

/// Every pod of the cluster has the admin port's secret, and no client has.
fn peer_token(layout: &Layout) -> anyhow::Result<String> {
    let secret = fs::read(&layout.secret_file).context("cannot read the admin port's secret")?;
    Ok(hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), b"peer")))
}

/// A full socket already holds a wake-up.
fn wake(followers: &mut Vec<UnixStream>) {
    followers.retain_mut(|follower| {
        follower.write(&[1]).map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |_| true)
    });
}
