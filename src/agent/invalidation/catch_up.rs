//! Asks the peers every second where their logs stand, and fetches what this pod has missed.

use super::{
    FLUSHES, Node,
    links::Link,
    log::{Extent, Extents},
    wire::{Call, Reply},
};
use crate::api::status::Problem;
use futures::future::join_all;
use std::{collections::BTreeMap, io, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

const PERIOD: Duration = Duration::from_secs(1);
/// For entries that are on their way to us.
const DELIVERY: Duration = Duration::from_millis(100);
/// A pod must start even if it cannot write its report, or reach a peer.
const LONGEST_JOIN: Duration = Duration::from_secs(10);
/// For a silent peer, whose log may go back further, before we give the cache up.
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// How long the status tells of a flush.
const TOLD_FOR: Duration = Duration::from_secs(3600);
const PART: &str = "invalidation";

/// The longest of each origin's logs.
type Ends<'a> = BTreeMap<&'a String, &'a Extent>;
type Heard = Vec<(Arc<Link>, Extents)>;

#[derive(Default)]
struct Memory {
    gap_since: Option<Instant>,
    flushed_at: Option<Instant>,
}

impl Node {
    pub(super) async fn stay_current(&self) {
        // Of two pods that start at once, the one whose report is later has seen the other's by then.
        let (mut roster, start) = (self.inputs.roster.clone(), Instant::now());
        _ = timeout(LONGEST_JOIN, roster.wait_for(|it| it.iter().any(|it| it.contains_key(&self.me.uid))))
            .await
            .map(drop);
        let mut memory = Memory::default();
        loop {
            let is_late = start.elapsed() >= LONGEST_JOIN;
            let round = self.round(&mut memory, is_late).await;
            if round
                .inspect_err(|error| tracing::warn!(%error, "cannot catch up on invalidations yet"))
                .unwrap_or(false)
                || is_late
            {
                self.inputs.health.send_if_modified(|health| !std::mem::replace(&mut health.has_joined, true));
            }
            if memory.flushed_at.take_if(|at| at.elapsed() > TOLD_FOR).is_some() {
                super::Health::tell(&self.inputs.health, PART, None);
            }
            let pause = if self.inputs.health.borrow().has_joined { PERIOD } else { DELIVERY };
            _ = timeout(pause, self.is_behind.notified()).await;
        }
    }

    /// Returns whether this pod is known to lack nothing.
    async fn round(&self, memory: &mut Memory, is_late: bool) -> io::Result<bool> {
        let (links, hello) = (self.links(), Call::Hello(self.me.clone()));
        let ask = async |link: &Arc<Link>| match self.call(link, &hello).await {
            Ok(Reply::Extents(extents)) => Some((link.clone(), extents)),
            _ => None,
        };
        let heard: Heard = join_all(links.iter().map(ask)).await.into_iter().flatten().collect();
        if heard.is_empty() && !links.is_empty() && !is_late {
            return Ok(false);
        }
        let mut all: Vec<_> = heard.iter().flat_map(|(_, extents)| extents).collect();
        all.sort_by_key(|(_, extent)| extent.numbers.end);
        let mut ends: Ends<'_> = all.into_iter().collect();
        if !self.logs.lock().has_joined() {
            return self.skip_to(&ends).and_then(|()| self.logs.lock().join()).map(|()| true);
        }

        let is_missing = |origin: &&String, theirs: &mut &Extent| match self.logs.lock().extent(origin) {
            Some(ours) => ours.numbers.end < theirs.numbers.end,
            None => theirs.numbers.end > 0 && !theirs.may_be_forgotten(),
        };
        ends.retain(is_missing);
        if !ends.is_empty() {
            sleep(DELIVERY).await;
            for (origin, theirs) in &ends {
                self.fetch(origin, theirs.numbers.end, &heard).await?;
            }
            ends.retain(is_missing);
        }
        let has_heard_all = heard.len() == links.len();
        if ends.is_empty() {
            memory.gap_since = None;
        } else if has_heard_all || memory.gap_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_GAP {
            self.flush(&ends).await?;
            (memory.gap_since, memory.flushed_at) = (None, Some(Instant::now()));
        }

        let mut logs = self.logs.lock();
        for (origin, ours) in logs.extents() {
            let is_gone = origin != self.me.uid && links.iter().all(|link| link.peer.uid != origin);
            let has_all = |(_, extents): &(_, Extents)| {
                extents.get(&origin).is_none_or(|theirs| theirs.numbers.end >= ours.numbers.end)
            };
            if is_gone && has_heard_all && heard.iter().all(has_all) {
                logs.let_expire(&origin)?;
            }
        }
        Ok(memory.gap_since.is_none())
    }

    /// Up to `end`, or as far as some peer's log reaches back.
    async fn fetch(&self, origin: &str, end: u64, heard: &Heard) -> io::Result<()> {
        loop {
            let first = self.logs.lock().next(origin);
            let holders =
                heard.iter().filter(|(_, extents)| extents.get(origin).is_some_and(|it| it.numbers.contains(&first)));
            let Some((holder, _)) = fastrand::choice(holders.collect::<Vec<_>>()).filter(|_| first < end) else {
                return Ok(());
            };
            let heads = match self.call(holder, &Call::Read { origin: origin.to_owned(), first }).await? {
                Reply::Heads(heads) if !heads.is_empty() => heads,
                _ => return Err(io::Error::other(format!("{} has just dropped them", holder.peer.name))),
            };
            tracing::info!(entries = heads.len(), from = holder.peer.name, "catching up on invalidations");
            self.append(origin, first, &heads).await?;
            self.have_repeated(heads, None).await;
        }
    }

    async fn flush(&self, ends: &Ends<'_>) -> io::Result<()> {
        let missed: u64 =
            ends.iter().map(|(origin, it)| it.numbers.end.saturating_sub(self.logs.lock().next(origin))).sum();
        let ban = async { self.layout.admin().await?.run(&["ban", "obj.status", "!=", "0"]).await };
        ban.await.map_err(io::Error::other)?;
        self.skip_to(ends)?;
        FLUSHES.inc();
        let message =
            format!("it has missed {missed} invalidations, more than the logs keep, and has emptied its cache");
        super::Health::tell(&self.inputs.health, PART, Some(Problem::new("CacheFlushed", message)));
        Ok(())
    }

    fn skip_to(&self, ends: &Ends<'_>) -> io::Result<()> {
        ends.iter().try_for_each(|(origin, theirs)| self.logs.lock().skip(origin, theirs))
    }
}
