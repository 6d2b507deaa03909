//! Resolves a changing set of DNS names again and again, each at its own pace.

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use std::{
    collections::{BTreeMap, HashSet},
    fs,
    net::IpAddr,
    path::PathBuf,
    time::Duration,
};
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};

const PERIOD: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

type Outcome = (String, Result<Vec<IpAddr>, String>);

pub struct Lookups {
    /// The last good answer for each name that has been tried. It is also in `file`, and so outlives the agent.
    answers: BTreeMap<String, Vec<IpAddr>>,
    file: PathBuf,
    /// Why a name's last lookup failed.
    errors: BTreeMap<String, String>,
    wanted: HashSet<String>,
    busy: HashSet<String>,
    running: FuturesUnordered<BoxFuture<'static, Outcome>>,
}

impl Lookups {
    pub fn new(file: PathBuf) -> Self {
        let answers = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
        let (errors, wanted, busy, running) = Default::default();
        Self { answers, file, errors, wanted, busy, running }
    }

    pub fn follow(&mut self, names: HashSet<String>) {
        self.answers.retain(|name, _| names.contains(name));
        self.errors.retain(|name, _| names.contains(name));
        for name in names.iter().filter(|name| self.busy.insert((*name).clone())) {
            self.running.push(Box::pin(look_up(name.clone(), Duration::ZERO)));
        }
        self.wanted = names;
    }

    /// Returns when a lookup has ended, with whether its outcome is a new one.
    pub async fn next(&mut self) -> bool {
        let Some((name, result)) = self.running.next().await else { return std::future::pending().await };
        if !self.wanted.contains(&name) {
            self.busy.remove(&name);
            return false;
        }
        self.running.push(Box::pin(look_up(name.clone(), PERIOD)));
        let answer = self.answers.entry(name.clone()).or_default();
        match result {
            Err(error) => self.errors.insert(name, error).is_none(),
            Ok(addresses) => {
                let is_new = std::mem::replace(answer, addresses) != *answer;
                if is_new {
                    _ = serde_json::to_vec(&self.answers).map(|text| super::replace_file(&self.file, &text));
                }
                self.errors.remove(&name).is_some() || is_new
            }
        }
    }

    /// The last good answer. None before the first lookup has ended.
    pub fn answer(&self, name: &str) -> Option<&[IpAddr]> {
        self.answers.get(name).map(Vec::as_slice)
    }

    pub fn error(&self, name: &str) -> Option<&str> {
        self.errors.get(name).map(String::as_str)
    }
}

async fn look_up(name: String, after: Duration) -> Outcome {
    sleep(after).await;
    let found = match timeout(TIMEOUT, lookup_host((&*name, 0))).await {
        Ok(Ok(found)) => Ok(one_family(found.map(|address| address.ip()).collect())),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the resolver does not answer".into()),
    };
    (name, found)
}

/// Or a host with both would count twice. The resolver puts the family first that this pod can reach best.
fn one_family(mut addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let is_ipv6 = addresses.first().is_some_and(IpAddr::is_ipv6);
    addresses.retain(|address| address.is_ipv6() == is_ipv6);
    addresses.sort_unstable();
    addresses
}
