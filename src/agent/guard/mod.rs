//! Watches a revision on trial. Varnish counts no statuses, so varnishncsa runs for as long as the trial does.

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
const QUERY: &str = "ReqStart or Begin ~ bgfetch";
const FORMAT: &str = "%{VSL:VCL_use}x %s %D %{VSL:VCL_Error}x";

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
    let mut command = layout.log_reader("varnishncsa");
    command.args(["-t", "off", "-c", "-b", "-q", QUERY, "-F", FORMAT]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().inspect_err(|error| tracing::warn!(%error, "cannot run varnishncsa")).ok();
    let mut lines =
        process.as_mut().and_then(|process| process.stdout.take()).map(|out| BufReader::new(out).split(b'\n'));
    let (mut judge, mut tick, prefix) =
        (Judge::new(limits), interval(Duration::from_millis(10)), revision.vcl_prefix());
    loop {
        tokio::select! {
            Some(line) = async { Some(lines.as_mut()?.next_segment().await) } => match line {
                Ok(Some(line)) => _ = count(&mut judge, &prefix, &String::from_utf8_lossy(&line)),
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

/// A piped request has no status, and peers' probes are no traffic.
fn count(judge: &mut Judge, prefix: &str, line: &str) -> Option<()> {
    let mut fields = line.splitn(4, ' ');
    let is_new = fields.next()?.starts_with(prefix);
    let status = fields.next()?.parse::<i32>().ok().filter(|status| *status != PEER_PROBE.1)?;
    let took = Duration::from_micros(fields.next()?.parse().unwrap_or(0));
    judge.count(is_new, (500..600).contains(&status) || fields.next()? != "-", took);
    Some(())
}
