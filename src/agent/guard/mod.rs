//! Watches a revision on trial. Varnish counts no statuses, so varnishlog runs for as long as the trial does.
//! varnishncsa would leave out a request that ends in too many restarts.

mod judge;

use super::Layout;
use crate::{
    api::{
        exchange::{Judgement, RevisionId},
        vcl::Guard,
    },
    backends::feeds::PEER_PROBE,
};
use judge::Judge;
use std::{collections::HashMap, process::Stdio, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::{mpsc, watch},
    time::{Instant, interval},
};
use tokio_util::task::AbortOnDropHandle;

/// Clients' requests, and the fetches whose failure no client sees.
const QUERY: &str = "RespStatus or Link ~ restart or Begin ~ bgfetch";
const RECORDS: [&str; 6] =
    ["-i", "VCL_use,RespStatus,BerespStatus,VCL_Error", "-I", "Timestamp:^(Resp|Error):", "-I", "Link:restart"];
const MOST_RESTARTED: usize = 10_000;

pub struct Trial {
    pub revision: RevisionId,
    pub limits: Guard,
    pub standing: watch::Receiver<Standing>,
    notices: mpsc::UnboundedSender<Notice>,
    /// The process that last ran the revision.
    child: Option<u64>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Standing {
    pub wants_old: bool,
    pub judgement: Option<Judgement>,
}

enum Notice {
    Active,
    Crashed,
}

impl Trial {
    /// Before the compile, so that the log is open by the first request.
    pub fn start(layout: &Layout, revision: RevisionId, limits: Guard) -> Self {
        let ((sender, standing), (notices, received)) =
            (watch::channel(Standing::default()), mpsc::unbounded_channel());
        let task = tokio::spawn(watch_requests(layout.clone(), revision.clone(), limits, received, sender));
        Self { revision, limits, standing, notices, child: None, _task: AbortOnDropHandle::new(task) }
    }

    /// `child` is varnishd's, if that runs.
    pub fn observe(&mut self, child: Option<u64>, is_active: bool) {
        if self.child.is_some_and(|before| Some(before) != child) {
            _ = self.notices.send(Notice::Crashed);
        }
        self.child = child.filter(|_| is_active);
        if is_active {
            _ = self.notices.send(Notice::Active);
        }
    }
}

async fn watch_requests(
    layout: Layout,
    revision: RevisionId,
    limits: Guard,
    mut notices: mpsc::UnboundedReceiver<Notice>,
    standing: watch::Sender<Standing>,
) {
    let mut command = layout.log_reader("varnishlog");
    command.args(["-t", "off", "-q", QUERY]).args(RECORDS).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().inspect_err(|error| tracing::warn!(%error, "cannot run varnishlog")).ok();
    let mut lines =
        process.as_mut().and_then(|process| process.stdout.take()).map(|out| BufReader::new(out).split(b'\n'));
    let (mut judge, mut tick, prefix) =
        (Judge::new(limits), interval(Duration::from_millis(10)), revision.vcl_prefix());
    let mut log = Log::default();
    loop {
        tokio::select! {
            Some(line) = async { Some(lines.as_mut()?.next_segment().await) } => match line {
                Ok(Some(line)) => log.read(&String::from_utf8_lossy(&line), &prefix, &mut judge),
                _ => lines = None,
            },
            Some(notice) = notices.recv() => match notice {
                Notice::Active => judge.begin(Instant::now()),
                Notice::Crashed => judge.crash(Instant::now()),
            },
            _ = tick.tick() => {}
        }
        if lines.is_some() {
            judge.advance(Instant::now())
        } else {
            judge.go_blind()
        }
        let now = Standing { wants_old: judge.wants_old(), judgement: judge.judgement };
        if standing.send_if_modified(|before| std::mem::replace(before, now) != now) {
            tracing::info!(%revision, back_on_old = now.wants_old, judgement = ?now.judgement, "guarding");
        }
    }
}

#[derive(Default)]
struct Log {
    request: Request,
    /// Whether each request that a restart has begun is the new revision's, by its number. The log does not repeat it.
    restarted: HashMap<u64, bool>,
}

/// What the log has said of one request so far.
#[derive(Default)]
struct Request {
    is_new: Option<bool>,
    status: Option<i32>,
    has_error: bool,
    goes_on_as: Option<u64>,
    took: Duration,
}

impl Log {
    /// A line such as `-   RespStatus     200`. An empty one ends the request.
    fn read(&mut self, line: &str, prefix: &str, judge: &mut Judge) {
        let request = &mut self.request;
        match line.split_whitespace().take(5).collect::<Vec<_>>()[..] {
            [_, "<<", _, ">>", number] => {
                request.is_new = number.parse().ok().and_then(|it| self.restarted.remove(&it))
            }
            [_, "VCL_use", name] => request.is_new = Some(name.starts_with(prefix)),
            [_, "RespStatus" | "BerespStatus", status] => request.status = status.parse().ok(),
            [_, "VCL_Error", ..] => request.has_error = true,
            [_, "Link", _, number, _] => request.goes_on_as = number.parse().ok(),
            [_, "Timestamp", _, _, seconds] => {
                request.took = Duration::try_from_secs_f64(seconds.parse().unwrap_or(0.0)).unwrap_or_default()
            }
            [] => {
                let Request { is_new, status, has_error, goes_on_as, took } = std::mem::take(request);
                let is_new = is_new.unwrap_or(judge.runs_new());
                match (goes_on_as, status) {
                    (Some(next), _) if self.restarted.len() < MOST_RESTARTED => _ = self.restarted.insert(next, is_new),
                    // Those that end with no status would stay for ever.
                    (Some(_), _) => self.restarted.clear(),
                    // Peers' probes are no traffic.
                    (None, Some(status)) if status != PEER_PROBE.1 => {
                        judge.count(is_new, has_error || (500..600).contains(&status), took)
                    }
                    (None, _) => {}
                }
            }
            _ => {}
        }
    }
}
