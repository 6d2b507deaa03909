//! Who the other pods are, and a connection to each. They are known from the reports, which agents write themselves,
//! and from their own word: so also when the operator is down, or our watch is behind.

use super::{
    Node, PATIENCE,
    wire::{Call, Connection, Reply},
};
use crate::api::exchange::Presence;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, timeout};

/// How long a pod that the reports lack counts after its last word.
const HEARSAY: Duration = Duration::from_secs(10);

/// By pod UID.
pub type Roster = BTreeMap<String, Presence>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub uid: String,
    pub name: String,
    pub address: SocketAddr,
}

pub struct Link {
    pub peer: Peer,
    connection: tokio::sync::Mutex<Option<Connection>>,
    /// Why the last call got no reply. No caller waits for such a pod until it is heard of again.
    pub fault: parking_lot::Mutex<Option<String>>,
}

#[derive(Default)]
pub struct Links(parking_lot::Mutex<Known>);

#[derive(Default)]
struct Known {
    links: HashMap<String, Arc<Link>>,
    greeted: HashMap<String, (Peer, Instant)>,
}

impl Links {
    pub fn greet(&self, peer: Peer) {
        let mut known = self.0.lock();
        known.links.get(&peer.uid).map(|link| link.fault.lock().take());
        known.greeted.insert(peer.uid.clone(), (peer, Instant::now()));
    }
}

impl Node {
    /// To every other pod that may have a cache.
    pub(super) fn links(&self) -> Vec<Arc<Link>> {
        let (roster, Known { links, greeted }) = (self.inputs.roster.borrow(), &mut *self.links.0.lock());
        let listed = || roster.iter().flatten();
        greeted.retain(|uid, (_, heard)| heard.elapsed() < HEARSAY && listed().all(|(listed, _)| listed != uid));
        let is_replaced = |pod: &Presence| {
            listed().any(|(_, other)| other.name == pod.name && other.started > pod.started)
                || greeted.values().any(|(other, _)| other.name == pod.name)
        };
        let peer =
            |(uid, pod): (&String, &Presence)| Peer { uid: uid.clone(), name: pod.name.clone(), address: pod.address };
        let peers = listed().filter(|(_, pod)| !pod.stopped && !is_replaced(pod)).map(peer);
        let peers =
            peers.chain(greeted.values().map(|(peer, _)| peer.clone())).filter(|peer| peer.name != self.me.name);
        let link = |peer: Peer| {
            let known = links.get(&peer.uid).filter(|link| link.peer == peer).cloned();
            known.unwrap_or_else(|| Arc::new(Link { peer, connection: None.into(), fault: None.into() }))
        };
        let current: Vec<_> = peers.map(link).collect();
        *links = current.iter().map(|link| (link.peer.uid.clone(), link.clone())).collect();
        current
    }

    /// Ready pods that take no part: their agent is older, or the Go operator's.
    pub(super) fn outsiders(&self, links: &[Arc<Link>]) -> Vec<String> {
        let (roster, backends) = (self.inputs.roster.borrow(), self.inputs.backends.borrow());
        let takes_part = |name: &String| {
            *name == self.me.name
                || links.iter().any(|link| link.peer.name == *name)
                || roster.iter().flatten().any(|(_, pod)| pod.name == *name)
        };
        let ready = backends.iter().flat_map(|backends| &backends.peers).filter(|peer| peer.ready);
        ready.map(|peer| peer.name.clone()).filter(|name| !takes_part(name)).collect()
    }

    pub(super) async fn call(&self, link: &Link, call: &Call) -> io::Result<Reply> {
        let exchange = async {
            let mut idle = link.connection.lock().await;
            // The peer's agent may have restarted since. Every call can be made twice.
            if let Some(mut connection) = idle.take()
                && let Ok(reply) = connection.call(call).await
            {
                *idle = Some(connection);
                return Ok(reply);
            }
            let mut connection = Connection::open(&link.peer, &self.layout.secret_file).await?;
            connection.call(call).await.inspect(|_| *idle = Some(connection))
        };
        let reply = timeout(PATIENCE, exchange).await.unwrap_or_else(|_| Err(io::Error::other("no answer in time")));
        *link.fault.lock() = reply.as_ref().err().map(ToString::to_string);
        match reply? {
            Reply::Failed(why) => Err(io::Error::other(why)),
            reply => Ok(reply),
        }
    }
}
