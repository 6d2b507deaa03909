//! Takes what this pod has accepted to all pods, one batch at a time. What arrives meanwhile is the next batch, so a
//! slow pod slows the callers down, and nothing piles up.

use super::{
    BATCH_BYTES, Node, PATIENCE,
    apply::Answer,
    head::Head,
    links::Link,
    wire::{Call, Reply},
};
use futures::future::join_all;
use std::{collections::BTreeMap, io};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

/// By pod: its varnishd's answer, or why there is none yet.
pub type Delivery = BTreeMap<String, Result<Answer, String>>;

pub struct Accepted {
    pub head: Head,
    /// After an error, no pod will catch up on it by itself.
    pub done: oneshot::Sender<Result<Delivery, String>>,
}

fn answers(reply: Reply) -> io::Result<Vec<Answer>> {
    if let Reply::Answers(answers) = reply { Ok(answers) } else { Err(io::Error::other("it is catching up")) }
}

impl Node {
    pub(super) async fn deliver(&self, mut queue: mpsc::Receiver<Accepted>) {
        while let Some(first) = queue.recv().await {
            let (mut bytes, mut batch) = (first.head.0.len(), vec![first]);
            while let Some(next) = (bytes < BATCH_BYTES).then(|| queue.try_recv().ok()).flatten() {
                bytes += next.head.0.len();
                batch.push(next);
            }
            let (heads, callers): (Vec<_>, Vec<_>) = batch.into_iter().map(|it| (it.head, it.done)).unzip();
            let pods = self.deliver_batch(heads).await;
            for (at, caller) in callers.into_iter().enumerate() {
                let one = |(name, answers): &(String, io::Result<Vec<Answer>>)| {
                    let answer = answers.as_ref().map_err(ToString::to_string);
                    (
                        name.clone(),
                        answer.and_then(|all| all.get(at).cloned().ok_or_else(|| "its reply is short".into())),
                    )
                };
                _ = caller.send(pods.as_ref().map(|pods| pods.iter().map(one).collect()).map_err(ToString::to_string));
            }
        }
    }

    async fn deliver_batch(&self, heads: Vec<Head>) -> io::Result<Vec<(String, io::Result<Vec<Answer>>)>> {
        let (origin, first) = (&self.me.uid, self.logs.lock().next(&self.me.uid));
        let own = answers(self.append(origin, first, &heads).await?);
        // Only now: a pod that greets us later begins after these entries.
        let links = self.links();
        let append = Call::Append { origin: origin.clone(), first, heads };
        let others = join_all(links.iter().map(|link| self.push(link, &append, first))).await;
        if let (Call::Append { heads, .. }, true) = (append, self.is_sharded() && !links.is_empty()) {
            let repeat = Call::Repeat(heads.clone());
            let reached = links.iter().zip(&others).filter(|(_, answers)| answers.is_ok());
            let (own, others) =
                tokio::join!(self.repeat(&heads), join_all(reached.map(|(link, _)| self.call(link, &repeat))));
            // Their logs are whole, so they would not catch up on this.
            others.into_iter().try_fold(own.map(drop)?, |(), other| other.map(drop))?;
        }
        let outsiders = self
            .outsiders(&links)
            .into_iter()
            .map(|name| (name, Err(io::Error::other("its agent is too old; replace the pod"))));
        let others = links.iter().map(|link| link.peer.name.clone()).zip(others);
        Ok([(self.me.name.clone(), own)].into_iter().chain(others).chain(outsiders).collect())
    }

    /// With whatever the peer lacks before the number `first`.
    async fn push(&self, link: &Link, append: &Call, first: u64) -> io::Result<Vec<Answer>> {
        link.fault.lock().clone().map_or(Ok(()), |fault| Err(io::Error::other(fault)))?;
        let mut next = match self.call(link, append).await? {
            Reply::Behind { next } => next,
            other => return answers(other),
        };
        let deadline = Instant::now() + PATIENCE;
        while next < first {
            let heads = self.logs.lock().read(&self.me.uid, next)?;
            if heads.is_empty() || Instant::now() > deadline {
                return Err(io::Error::other("it is catching up"));
            }
            answers(
                self.call(link, &Call::Append { origin: self.me.uid.clone(), first: next, heads: heads.clone() })
                    .await?,
            )?;
            next += heads.len() as u64;
            self.have_repeated(heads, Some(link)).await;
        }
        answers(self.call(link, append).await?)
    }

    /// With sharding, once a pod has applied them late: others may have refilled from it meanwhile.
    pub(super) async fn have_repeated(&self, heads: Vec<Head>, late: Option<&Link>) {
        if self.is_sharded() {
            let (repeat, mut links) = (Call::Repeat(heads.clone()), self.links());
            links.retain(|link| link.fault.lock().is_none() && late.is_none_or(|late| late.peer != link.peer));
            let own = async { if late.is_some() { self.repeat(&heads).await.map(drop) } else { Ok(()) } };
            _ = tokio::join!(own, join_all(links.iter().map(|link| self.call(link, &repeat))));
        }
    }
}
