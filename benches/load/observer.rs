//! What can be seen of each cluster through watches of our own.

use crate::support::text;
use dashmap::DashMap;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, task::JoinSet};
use varnish_operator::{
    api::{Kind, names},
    watch::{
        Object, parse_or_default,
        stream::{self, Event, Target},
        tap::Tap,
    },
};

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub replicas: i64,
    pub stateful_set_version: u64,
    pub status: Value,
    /// The ready members, as JSON.
    pub backends: String,
}

impl Seen {
    /// An operator whose status names a generation is done only when it names this one.
    pub fn describes(&self, generation: i64) -> bool {
        !text(&self.status["varnishPodsSelector"]).is_empty()
            && self.status["observedGeneration"].as_i64().is_none_or(|observed| observed >= generation)
    }
}

pub struct Observer {
    client: Client,
    timeout: Duration,
    /// By name, which no two clusters of a fleet share.
    clusters: Arc<DashMap<String, watch::Sender<Seen>>>,
    watches: JoinSet<()>,
}

#[derive(Default, Deserialize)]
struct StatefulSetSpec {
    replicas: i64,
}

impl Observer {
    pub async fn start(client: &Client, timeout: Duration) -> Self {
        let mut observer = Self { client: client.clone(), timeout, clusters: Arc::default(), watches: JoinSet::new() };
        let clusters = Target::new(Kind::VarnishCluster, "");
        observer.follow(clusters, |cluster, seen| seen.status = parse_or_default(&cluster.status)).await;
        let note = |set: &Object, seen: &mut Seen| {
            seen.replicas = parse_or_default::<StatefulSetSpec>(&set.spec).replicas;
            seen.stateful_set_version = set.version();
        };
        observer.follow(Target::new(Kind::StatefulSet, ""), note).await;
        observer
    }

    /// Only where it is needed: each watch is work for the API server.
    pub async fn follow_backends(&mut self) {
        let published = format!("{}={}", names::COMPONENT, names::component::BACKENDS);
        let note = |part: &Object, seen: &mut Seen| {
            let data: Value = varnish_operator::watch::parse_or_default(&part.data);
            let document: Value = serde_json::from_str(text(&data["document.json"])).unwrap_or_default();
            let members = crate::support::items(&document["groups"]["default"]["members"]);
            seen.backends = members.iter().filter(|member| member["ready"] == true).map(Value::to_string).collect();
        };
        self.follow(Target::new(Kind::ConfigMap, "").labels(&published), note).await;
    }

    async fn follow(&mut self, target: Target, note: fn(&Object, &mut Seen)) {
        let (clusters, tap) = (self.clusters.clone(), Arc::new(Tap::default()));
        self.watches.spawn(stream::follow(self.client.clone(), target, tap.clone(), move |event| {
            if let Event::Listed(object) | Event::Changed(object) = event {
                let name = object.label(names::OWNER).unwrap_or(&object.metadata.name);
                clusters.entry(name.to_owned()).or_default().send_modify(|seen| note(&object, seen));
            }
        }));
        tap.synced().await;
    }

    pub fn seen(&self, cluster: &str) -> Seen {
        self.clusters.entry(cluster.to_owned()).or_default().borrow().clone()
    }

    pub async fn until(&self, cluster: &str, done: impl Fn(&Seen) -> bool) {
        let mut seen = self.clusters.entry(cluster.to_owned()).or_default().subscribe();
        let in_time = tokio::time::timeout(self.timeout, seen.wait_for(done)).await.is_ok();
        assert!(in_time, "{cluster} was not done within --timeout: {:?}", *seen.borrow());
    }
}
