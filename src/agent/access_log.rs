//! Runs varnishncsa, which writes to our stdout by itself. It reads varnishd's shared memory, so when its reader is
//! slow it loses lines, and holds neither varnishd nor us up.

use super::{CurrentSettings, Health, Layout};
use crate::api::{
    serving::{AccessLog, AccessLogFormat},
    status::Problem,
};
use std::{io, process::Stdio, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::watch,
    time::{sleep, timeout},
};

const PART: &str = "accessLog";
const JSON: &str = r#"{"time":"%{%FT%T}t.%{msec_frac}t%{%z}t","client":"%h","method":"%m","host":"%{Host}i","path":"%U","query":"%q","protocol":"%H","status":%s,"bytes":%b,"microseconds":%D,"handling":"%{Varnish:handling}x","referer":"%{Referer}i","userAgent":"%{User-Agent}i","forwardedFor":"%{X-Forwarded-For}i"}"#;
/// Peers' probes and hops have this header.
const FROM_CLIENTS: &str = "not ReqHeader:X-Shard-Token";

pub async fn follow(layout: &Layout, mut settings: watch::Receiver<CurrentSettings>, health: &watch::Sender<Health>) {
    let wanted = |settings: &CurrentSettings| settings.as_ref()?.access_log.clone();
    loop {
        let current = wanted(&settings.borrow());
        Health::tell(health, PART, None);
        let keep_running = async {
            let Some(log) = &current else { return std::future::pending().await };
            loop {
                let why = run(layout, log, health).await.unwrap_or_else(|error| error.to_string());
                Health::tell(health, PART, Some(Problem::new("AccessLogFailed", format!("varnishncsa: {why}"))));
                sleep(Duration::from_secs(5)).await;
            }
        };
        tokio::select! {
            () = keep_running => {}
            _ = async { settings.wait_for(|settings| wanted(settings) != current).await.map(drop) } => {}
        }
    }
}

/// Returns its last words.
async fn run(layout: &Layout, log: &AccessLog, health: &watch::Sender<Health>) -> io::Result<String> {
    let query =
        if log.filter.is_empty() { FROM_CLIENTS.into() } else { format!("{FROM_CLIENTS} and ({})", log.filter) };
    let mut command = layout.log_reader("varnishncsa");
    command.args(["-t", "off", "-q", &query]).stderr(Stdio::piped());
    if log.format == AccessLogFormat::Json {
        command.args(["-j", "-F", JSON]);
    }
    let mut process = command.spawn()?;
    let (mut lines, mut words) = (BufReader::new(process.stderr.take().expect("it is piped")).lines(), Vec::new());
    loop {
        match timeout(Duration::from_secs(2), lines.next_line()).await {
            Ok(Ok(Some(line))) if line.contains("overrun") => {
                tracing::warn!("the access log has lost lines: its reader is too slow")
            }
            Ok(Ok(Some(line))) => words.extend((words.len() < 10).then_some(line)),
            Ok(end) => return end.map(|_| words.join("\n")),
            Err(_) => {
                words.clear();
                Health::tell(health, PART, None);
            }
        }
    }
}
