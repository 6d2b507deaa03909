//! What pods say to each other: JSON behind its length, once each side has shown that it has the cluster's secret.
//! Pods of two releases meet here, so add to these types and change nothing.

use super::{Node, PATIENCE, apply::Answer, head::Head, links::Peer, log::Extents};
use crate::telemetry::http;
use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{io, path::Path, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
    time::timeout,
};

const MAX_MESSAGE: usize = 4 << 20;
/// Connections that have not proved themselves yet.
const MAX_STRANGERS: usize = 128;
/// Peers call every second.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub enum Call {
    Hello(Peer),
    Read { origin: String, first: u64 },
    Append { origin: String, first: u64, heads: Vec<Head> },
    Repeat(Vec<Head>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Extents(Extents),
    Heads(Vec<Head>),
    Answers(Vec<Answer>),
    Behind { next: u64 },
    Failed(String),
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn open(peer: &Peer, secret_file: &Path) -> io::Result<Self> {
        Self::authenticate(TcpStream::connect(peer.address).await?, secret_file, &peer.uid, ["caller", "callee"]).await
    }

    /// The proofs name the pod that is called, since its address may be another's by now; and the side, so that none
    /// can be handed back.
    async fn authenticate(
        stream: TcpStream,
        secret_file: &Path,
        callee: &str,
        [own, other]: [&str; 2],
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (mut stream, key) =
            (BufReader::with_capacity(1024, stream), hmac::Key::new(hmac::HMAC_SHA256, &std::fs::read(secret_file)?));
        let (mut ours, mut theirs, mut proof) = ([0; 16], [0; 16], [0; 32]);
        SystemRandom::new().fill(&mut ours).map_err(|_| io::Error::other("the system gives no random numbers"))?;
        stream.write_all(&ours).await?;
        stream.read_exact(&mut theirs).await?;
        stream
            .write_all(hmac::sign(&key, &[own.as_bytes(), &theirs, &ours, callee.as_bytes()].concat()).as_ref())
            .await?;
        stream.read_exact(&mut proof).await?;
        let is_sound = hmac::verify(&key, &[other.as_bytes(), &ours, &theirs, callee.as_bytes()].concat(), &proof);
        is_sound.map(|()| Self(stream)).map_err(|_| io::Error::other("it is another pod, or has another secret"))
    }

    pub async fn call(&mut self, call: &Call) -> io::Result<Reply> {
        self.send(call).await?;
        self.receive().await
    }

    async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        self.0.write_all(&[&(json.len() as u32).to_be_bytes(), &json[..]].concat()).await
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = Some(self.0.read_u32().await? as usize).filter(|length| *length <= MAX_MESSAGE);
        let mut json = vec![0; length.ok_or_else(|| io::Error::other("the message is too long"))?];
        self.0.read_exact(&mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }
}

pub async fn serve(listener: TcpListener, node: Arc<Node>) {
    let (strangers, mut connections) = (Arc::new(Semaphore::new(MAX_STRANGERS)), JoinSet::<io::Result<()>>::new());
    loop {
        let ((stream, _), node) = (http::accept(&listener).await, node.clone());
        while connections.try_join_next().is_some() {}
        let Ok(permit) = strangers.clone().try_acquire_owned() else { continue };
        connections.spawn(async move {
            let handshake =
                Connection::authenticate(stream, &node.layout.secret_file, &node.me.uid, ["callee", "caller"]);
            let mut connection = timeout(PATIENCE, handshake).await??;
            drop(permit);
            loop {
                let reply = node.answer(timeout(IDLE, connection.receive()).await??).await;
                timeout(IDLE, connection.send(&reply.unwrap_or_else(|error| Reply::Failed(error.to_string()))))
                    .await??;
            }
        });
    }
}
