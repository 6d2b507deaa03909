//! One `varnish_operator.group` of a VCL: its file, and what it does for requests.

use crate::{
    ffi::{Backend, Director, Task, Vcl},
    load::Fetch,
    members,
    roster::Roster,
};
use std::{
    cell::RefCell,
    fs,
    path::PathBuf,
    sync::{Mutex, PoisonError, atomic::AtomicBool},
    time::Instant,
};

/// sharding.vcl.tmpl reads it.
const TOKEN_HEADER: &str = "X-Shard-Token";

pub struct Group {
    pub roster: Roster<Backend>,
    /// Varnish has told this VCL's directors that it is warm. A backend added earlier would be told twice.
    pub warm: AtomicBool,
    pub file: PathBuf,
    vcl: Vcl,
    retired_marker: PathBuf,
    /// The file as it was last read. A wake-up does not say which group has changed.
    loaded: Mutex<Option<String>>,
}

impl Group {
    pub fn new(vcl: Vcl, file: PathBuf) -> Self {
        let retired_marker = file.with_file_name("retired").join(vcl.name());
        Self {
            roster: Roster::new(),
            warm: AtomicBool::new(false),
            vcl,
            file,
            retired_marker,
            loaded: Mutex::default(),
        }
    }

    pub fn load(&self) -> Result<(), String> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let load = |text: String| {
            if loaded.as_ref() != Some(&text) {
                let feed = members::parse(&text)?;
                // No plain text in its place, and no error that would fail the other groups. The status says why.
                if feed.tuning.connection.tls.is_none() || cfg!(tls) {
                    self.roster.update(&feed, Instant::now(), |member| self.vcl.new_backend(member, &feed))?;
                }
                *loaded = Some(text);
            }
            Ok(())
        };
        let text = fs::read_to_string(&self.file).map_err(|error| error.to_string());
        text.and_then(load).map_err(|error| format!("{}: {error}", self.file.display()))
    }

    /// The agent marks a VCL some time before it discards it, so that no backend is added or deleted while
    /// Varnish cools it: not every version survives that.
    pub fn retired(&self) -> bool {
        self.retired_marker.exists()
    }

    pub fn is_healthy(&self, task: &Task<'_>) -> bool {
        self.roster.lineup().any(|backend| task.is_healthy(backend))
    }

    pub fn resolve(&self, task: &Task<'_>) -> Option<*const Director> {
        let (lineup, outside) = (self.roster.lineup(), RefCell::default());
        let fetch = &mut *task.fetch().unwrap_or(&outside).borrow_mut();
        restore_host(task, fetch);
        let key = lineup.tuning.hash_header.as_ref().and_then(|name| task.header(name));
        // With no token, the peer would take us for a client.
        if let Some(peers) = &lineup.peers {
            task.set_fetch_header(TOKEN_HEADER, peers.token.as_bytes()).then_some(())?;
        }
        if let Some(host) = &lineup.tuning.connection.host_header {
            fetch.host = task.header("Host").map(Vec::from);
            task.set_fetch_header("Host", host.as_bytes()).then_some(())?;
        }
        let backend =
            lineup.pick(fetch, || key.unwrap_or_else(|| task.url()), Instant::now(), |it| task.is_healthy(it));
        backend.map(Backend::director)
    }

    /// Whether this pod fetches for `key` itself.
    pub fn owns(&self, task: &Task<'_>, key: &[u8]) -> bool {
        self.roster.lineup().other_owner(key, Instant::now(), |backend| task.is_healthy(backend)).is_none()
    }

    /// Whether the request is a peer's. If so, `client.ip` is from now on the address of that peer's client.
    pub fn admit(&self, task: &Task<'_>, client: &[u8]) -> bool {
        let (lineup, Some(given)) = (self.roster.lineup(), task.header(TOKEN_HEADER)) else { return false };
        // The time that this takes tells nothing of the token.
        let matches = |token: &[u8]| {
            token.len() == given.len() && token.iter().zip(given).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
        };
        let is_peer = lineup.peers.as_ref().is_some_and(|peers| matches(peers.token.as_bytes()));
        let client = str::from_utf8(client).ok().and_then(|client| client.parse().ok());
        client.filter(|_| is_peer).inspect(|client| task.set_client_ip(*client)).is_some()
    }
}

/// A group's Host is for its members alone: bans, `Vary` and the next group need the client's.
pub fn restore_host(task: &Task<'_>, fetch: &mut Fetch) {
    fetch.host.take().inspect(|host| _ = task.set_fetch_header("Host", host));
}
