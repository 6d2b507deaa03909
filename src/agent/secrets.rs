//! Follows the Secrets that revisions and listeners name. One that vanishes keeps its values.

use super::subscribe;
use crate::{
    api::{Key, Kind, Labels, status::Problem},
    vcl::data::Secrets,
    watch::{parse_or_default, stream::Event},
};
use k8s_openapi::ByteString;
use kube::Client;
use std::collections::{BTreeMap, BTreeSet};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// The pods' Role gets a new name at about the time that the plan does.
const REFUSALS_TO_REPORT: u32 = 5;

/// By the Secret's name: its keys, or why it has none. No entry while we do not know yet.
pub type Found = BTreeMap<String, Result<BTreeMap<String, ByteString>, &'static str>>;

pub struct Followed {
    found: watch::Sender<Found>,
    watches: BTreeMap<String, AbortOnDropHandle<()>>,
}

impl Followed {
    pub fn new(found: watch::Sender<Found>) -> Self {
        Self { found, watches: BTreeMap::new() }
    }

    pub fn follow(&mut self, client: &Client, cluster: &Key, names: BTreeSet<&String>) {
        self.watches.retain(|name, _| names.contains(name));
        self.found.send_if_modified(|found| {
            found.retain(|name, _| names.contains(name));
            false
        });
        for name in names {
            let start = || watch(client, cluster.sibling(name), self.found.clone());
            self.watches.entry(name.clone()).or_insert_with(start);
        }
    }

    /// What templates see. A value that is not text is left out.
    pub fn for_templates(&self, names: &Labels) -> Option<Result<Secrets, Problem>> {
        let found = self.found.borrow();
        let text = |(key, value): (&String, &ByteString)| Some((key.clone(), String::from_utf8(value.0.clone()).ok()?));
        let one = |(alias, name): (&String, &String)| {
            Some(match found.get(name)? {
                Ok(keys) => Ok((alias.clone(), keys.iter().filter_map(text).collect())),
                Err(why) => Err(Problem::new("SecretMissing", format!("Secret {name} {why}"))),
            })
        };
        names.iter().map(one).collect()
    }
}

fn watch(client: &Client, key: Key, found: watch::Sender<Found>) -> AbortOnDropHandle<()> {
    let (name, mut refusals) = (key.name().to_owned(), 0);
    subscribe::object(client, Kind::Secret, &key, move |event| {
        refusals += u32::from(matches!(event, Event::Forbidden));
        let news = match event {
            Event::Listed(secret) | Event::Changed(secret) => Ok(parse_or_default(&secret.data)),
            Event::ListDone => Err("does not exist"),
            Event::Forbidden if refusals >= REFUSALS_TO_REPORT => Err("may not be read: the spec does not name it"),
            _ => return,
        };
        found.send_if_modified(|found| {
            let is_news = found.get(&name).is_none_or(|known| *known != news && (known.is_err() || news.is_ok()));
            is_news.then(|| found.insert(name.clone(), news)).is_some()
        });
    })
}
