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
use std::{process::Stdio, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::{mpsc, watch},
    time::{Instant, interval},
};
use tokio_util::task::AbortOnDropHandle;

/// Clients' requests, and the fetches whose failure no client sees.
const QUERY: &str = "RespStatus or Begin ~ bgfetch";
const RECORDS: [&str; 6] =
    ["-i", "VCL_use,RespStatus,BerespStatus,VCL_Error", "-I", "Timestamp:^(Resp|Error):", "-I", "Link:restart$"];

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
    command.args(["-t", "off", "-c", "-b", "-q", QUERY]).args(RECORDS).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().inspect_err(|error| tracing::warn!(%error, "cannot run varnishlog")).ok();
    let mut lines =
        process.as_mut().and_then(|process| process.stdout.take()).map(|out| BufReader::new(out).split(b'\n'));
    let (mut judge, mut tick, prefix) =
        (Judge::new(limits), interval(Duration::from_millis(10)), revision.vcl_prefix());
    let mut request = Request::default();
    loop {
        tokio::select! {
            Some(line) = async { Some(lines.as_mut()?.next_segment().await) } => match line {
                Ok(Some(line)) => request.read(&String::from_utf8_lossy(&line), &prefix, &mut judge),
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

/// What the log has said of one request so far.
#[derive(Default)]
struct Request {
    /// The log does not say after a restart.
    is_new: Option<bool>,
    status: Option<i32>,
    has_error: bool,
    goes_on: bool,
    took: Duration,
}

impl Request {
    /// A line such as `-   RespStatus     200`. An empty one ends the request.
    fn read(&mut self, line: &str, prefix: &str, judge: &mut Judge) {
        match line.split_whitespace().take(5).collect::<Vec<_>>()[..] {
            [_, "VCL_use", name] => self.is_new = Some(name.starts_with(prefix)),
            [_, "RespStatus" | "BerespStatus", status] => self.status = status.parse().ok(),
            [_, "VCL_Error", ..] => self.has_error = true,
            [_, "Link", ..] => self.goes_on = true,
            [_, "Timestamp", _, _, seconds] => {
                self.took = Duration::try_from_secs_f64(seconds.parse().unwrap_or(0.0)).unwrap_or_default()
            }
            [] => {
                let Self { is_new, status, has_error, goes_on, took } = std::mem::take(self);
                // Peers' probes are no traffic.
                if let Some(status) = status.filter(|status| *status != PEER_PROBE.1 && !goes_on) {
                    judge.count(is_new.unwrap_or(judge.runs_new()), has_error || (500..600).contains(&status), took);
                }
            }
            _ => {}
        }
    }
}
