//! Sends invalidations to this pod's varnishd, a whole batch at once on one connection.

use super::head::Head;
use serde::{Deserialize, Serialize};
use std::{io, net::SocketAddr, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

/// Longer than varnishd waits for a backend, in a VCL that refreshes what it purges.
const TIMEOUT: Duration = Duration::from_secs(90);
/// New connections that one request may end with no reply. It must not hold up all that follow for ever.
const TRIES: u32 = 3;
/// Of a reply. It costs less to connect again than to read more.
const MAX_READ: usize = 64 << 10;

/// Of varnishd's reply we keep the status line alone: callers must not read content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub status: u16,
    pub reason: String,
}

pub struct Varnish {
    address: SocketAddr,
    idle: Option<TcpStream>,
}

impl Varnish {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, idle: None }
    }

    pub async fn apply(&mut self, heads: &[Head]) -> io::Result<Vec<Answer>> {
        let (mut answers, mut tries) = (Vec::with_capacity(heads.len()), 0);
        while answers.len() < heads.len() {
            let (before, is_new) = (answers.len(), self.idle.is_none());
            let mut stream = match self.idle.take() {
                Some(stream) => stream,
                None => match TcpStream::connect(self.address).await {
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                        answers.resize(heads.len(), Answer { status: 200, reason: "No cache yet".into() });
                        break;
                    }
                    stream => stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream))?,
                },
            };
            // One by one after a failure: a reset connection loses replies to requests that were sound.
            let pending = &heads[before..if tries == 0 { heads.len() } else { before + 1 }];
            if timeout(TIMEOUT, exchange(&mut stream, pending, &mut answers)).await?.is_some() {
                self.idle = Some(stream);
            }
            tries = if answers.len() > before { 0 } else { tries + u32::from(is_new) };
            if tries == TRIES {
                // If it answers another request, this one is at fault, and not the load.
                let (mut stream, mut answered) = (TcpStream::connect(self.address).await?, Vec::new());
                timeout(TIMEOUT, exchange(&mut stream, &[Head::fence()], &mut answered)).await?;
                answered.pop().ok_or_else(|| io::Error::other("varnishd drops its connections"))?;
                tracing::warn!("varnishd closes the connection on an invalidation; going on with the next");
                answers.push(Answer { status: 502, reason: "varnishd has closed the connection".into() });
                tries = 0;
            } else if tries > 1 {
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(answers)
    }
}

/// None if the connection is of no further use.
async fn exchange(stream: &mut TcpStream, heads: &[Head], answers: &mut Vec<Answer>) -> Option<()> {
    let ((mut reader, mut writer), mut requests) = (stream.split(), Vec::new());
    heads.iter().for_each(|head| head.write_to(&mut requests));
    let write = async {
        _ = writer.write_all(&requests).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = write => never,
        end = read_replies(&mut reader, heads.len(), answers) => end,
    }
}

async fn read_replies(reader: &mut (impl AsyncRead + Unpin), count: usize, answers: &mut Vec<Answer>) -> Option<()> {
    let (mut buffer, mut at, wanted) = (Vec::with_capacity(8 << 10), 0, answers.len() + count);
    while answers.len() < wanted || buffer.len() < at {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = reply.parse(buffer.get(at..).unwrap_or_default()).ok()? else {
            let done = at.min(buffer.len());
            (_, at) = (buffer.drain(..done), at - done);
            (buffer.len() < MAX_READ && reader.read_buf(&mut buffer).await.ok()? > 0).then_some(())?;
            continue;
        };
        answers.push(Answer { status: reply.code?, reason: crate::api::shorten(reply.reason?, 200) });
        let header =
            |name: &str| str::from_utf8(reply.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.value).ok();
        let body = if reply.code == Some(204) { 0 } else { header("content-length")?.parse().ok()? };
        (body < MAX_READ && header("connection") != Some("close")).then_some(())?;
        at += length + body;
    }
    Some(())
}
