//! The replicas, the clusters and the site that the faults happen to.

use super::{
    changes::{self, Changes},
    proxy::Proxy,
    verdict::{self, Verdict},
};
use crate::{
    api::operator::Operator,
    support::{
        audit::{AuditLog, Request},
        http::Site,
        kube::{Kube, cluster},
        merged, setting, text,
    },
};
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};
use std::{collections::HashMap, fs, path::PathBuf};
use varnish_operator::leader::LEASE_NAME;

/// The namespace of the replicas' account and Lease, and the label of their clusters. The audit policy names it.
pub const CHAOS: &str = "chaos";
/// Backends of every cluster, first and last in a list of pods.
pub const ANCHORS: [&str; 2] = ["a-anchor", "z-anchor"];
/// Enough to put the anchors on different pages.
const FILLERS: usize = 160;
/// A user's Service with a name that the cluster `taken` wants.
pub const SQUATTER: &str = "taken-no-cache";

pub struct Replica {
    pub proxy: Proxy,
    pub operator: Operator,
    /// Of the process: a restart gives a new one.
    pub name: String,
    files: tempfile::TempDir,
}

pub struct World {
    pub seed: u64,
    pub random: fastrand::Rng,
    pub replicas: Vec<Replica>,
    /// Of the replicas' account and Lease.
    pub home: Kube,
    /// Clusters with no pods, which change all the time, and the namespace of some of their dashboards.
    pub busy: Kube,
    pub abroad: Kube,
    /// The cluster `cache`, with real pods and real backends.
    pub real: Kube,
    pub site: Site,
    pub changes: Changes,
    /// The value of each Secret, by its cluster's UID and its name.
    pub secrets: HashMap<String, Value>,
    /// When a frozen replica ran again.
    pub thaws: Vec<(String, Timestamp)>,
    audit: AuditLog,
    requests: Vec<Request>,
}

/// Where the embedded cluster keeps its state.
pub fn node_file(name: &str) -> PathBuf {
    PathBuf::from(setting("TEST_KUBECONFIG")).with_file_name(name)
}

pub fn chaos_cluster(spec: Value) -> Value {
    merged(cluster(spec), json!({"metadata": {"labels": {CHAOS: "yes"}}}))
}

impl Replica {
    async fn start(home: &Kube, number: usize, upstream: Client, seed: u64) -> Self {
        let (proxy, files) = (Proxy::start(upstream, seed).await, tempfile::tempdir().unwrap());
        let config = json!({
            "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", proxy.address)}}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        });
        fs::write(files.path().join("kubeconfig"), config.to_string()).unwrap();
        fs::write(files.path().join("clock"), "+0").unwrap();
        let (name, operator) = Self::spawn(home, number, &proxy, &files);
        Self { proxy, operator, name, files }
    }

    fn spawn(home: &Kube, number: usize, proxy: &Proxy, files: &tempfile::TempDir) -> (String, Operator) {
        let (name, file) = (format!("{number}-{:06x}", fastrand::u32(..1 << 24)), |name| {
            files.path().join(name).display().to_string()
        });
        proxy.set_sender(name.clone());
        let settings = [
            ("KUBECONFIG", &*file("kubeconfig")),
            ("POD_NAME", &name),
            ("LEADERELECTION_ENABLED", "true"),
            ("WATCH_NAMESPACES", ""),
            ("CLUSTER_SELECTOR", CHAOS),
            ("CONTAINER_IMAGE", "localhost/varnish-operator:local"),
            ("VARNISH_IMAGE", &setting("VARNISH_IMAGE")),
            // libfaketime sets its wall clock.
            ("LD_PRELOAD", &setting("LIBFAKETIME")),
            ("FAKETIME_TIMESTAMP_FILE", &file("clock")),
            ("FAKETIME_CACHE_DURATION", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        let operator = Operator::spawn(home, &settings);
        (name, operator)
    }

    pub fn set_clock(&self, offset_seconds: i64) {
        fs::write(self.files.path().join("clock.new"), format!("{offset_seconds:+}")).unwrap();
        fs::rename(self.files.path().join("clock.new"), self.files.path().join("clock")).unwrap();
    }
}

impl World {
    pub async fn start(seed: u64) -> Self {
        println!("CHAOS_SEED={seed}");
        let busy = Kube::shared().await;
        let (abroad, real, home) =
            (busy.another_namespace().await, busy.another_namespace().await, busy.in_namespace(CHAOS));
        home.create("Namespace", CHAOS, json!({})).await;
        home.create("ServiceAccount", "operator", json!({})).await;
        let (upstream, mut audit) = (home.as_account("operator").await.client, AuditLog::open(node_file("audit.log")));
        audit.news();
        grant_rights(&home).await;

        let anchors = ANCHORS.map(|name| real.start_backend(name, json!({})));
        tokio::join!(futures::future::join_all(anchors), real.start_backend(changes::SUBJECT, json!({})));
        let fillers = (0..FILLERS).map(|number| (format!("filler-{number}"), "other"));
        let pods = fillers.chain(ANCHORS.map(|name| (name.to_owned(), "web")));
        let put = async |(name, app): (String, &str)| changes::put_unscheduled_pod(&busy, &name, app).await.unwrap();
        futures::stream::iter(pods).for_each_concurrent(4, put).await;
        busy.create("Service", SQUATTER, json!({"spec": {"ports": [{"port": 1}]}})).await;
        for name in ["taken", "poked"] {
            busy.create("VarnishCluster", name, chaos_cluster(json!({"replicas": 0}))).await;
        }
        for name in changes::CLUSTERS {
            changes::create(&busy, name, json!({"replicas": 0})).await;
        }
        let ports = json!([{"port": 80, "targetPort": "http"}]);
        real.create("Service", "web", json!({"spec": {"selector": {"app": "web"}, "ports": ports}})).await;
        let backends = json!([{"name": "sliced", "service": {"name": "web"}, "policy": "LeastRequests"}]);
        let vcl = json!({"rollout": {"guard": {"seconds": 1}, "steps": [{"pods": "100%", "pause": "1s"}]}});
        let invalidation = json!({"allowFrom": [{"cidr": "0.0.0.0/0"}]});
        let spec = json!({"replicas": 2, "backends": backends, "sharding": {"enabled": true}, "vcl": vcl, "invalidation": invalidation});
        changes::create(&real, "cache", spec).await;

        let (mut random, mut replicas) = (fastrand::Rng::with_seed(seed), Vec::new());
        for number in 0..3 {
            replicas.push(Replica::start(&home, number, upstream.clone(), random.u64(..)).await);
        }
        let site = real.pod_site("cache-varnish-0", 6081).await;
        let changes = Changes::start(&busy, &abroad, &real, random.fork());
        let (secrets, thaws, requests) = Default::default();
        let mut world =
            Self { seed, random, replicas, home, busy, abroad, real, site, changes, secrets, thaws, audit, requests };
        super::state::assert_converges(&mut world).await;
        world
    }

    pub async fn remove(mut self) {
        self.replicas.clear();
        withdraw_rights(&self.home).await;
        for kube in [&self.home, &self.busy, &self.abroad, &self.real] {
            kube.delete("Namespace", &kube.namespace).await;
        }
    }

    /// The replica that the Lease names, once that is a running one.
    pub async fn leader(&self) -> usize {
        let find = async || {
            let lease = self.home.attempt("GET", "Lease", LEASE_NAME, &Value::Null).await.unwrap_or_default();
            self.replicas.iter().position(|replica| text(&lease["spec"]["holderIdentity"]).starts_with(&replica.name))
        };
        eventually!(find().await, |leader| leader.is_some()).unwrap()
    }

    pub fn restart(&mut self, number: usize) {
        let replica = &mut self.replicas[number];
        (replica.name, replica.operator) = Replica::spawn(&self.home, number, &replica.proxy, &replica.files);
    }

    /// Ends all harm by the proxies, and waits for three ready replicas. None may have exited.
    pub async fn heal(&mut self) {
        for replica in &mut self.replicas {
            replica.proxy.heal().await;
            assert_eq!(replica.operator.process.try_wait().unwrap(), None, "{} has exited", replica.name);
            eventually!(replica.operator.site.get("/readyz").await.status, 200);
        }
    }

    /// All that the replicas have asked for, as the API server has logged it.
    pub fn requests(&mut self) -> &[Request] {
        self.requests.extend(self.audit.news());
        &self.requests
    }

    pub fn verdict(&mut self) -> Verdict {
        self.requests();
        verdict::judge(&self.requests, &self.thaws)
    }
}

const CLUSTER_ROLES: [&str; 2] =
    ["varnish-operator.varnish-operator", "varnish-operator.varnish-operator.cluster-wide"];
const ELECTION: &str = "varnish-operator.election";

/// Those that the chart gives its own account.
pub async fn grant_rights(home: &Kube) {
    let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": CHAOS}]);
    let binding = |kind, name| json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}, "subjects": subjects});
    for role in CLUSTER_ROLES {
        home.create("ClusterRoleBinding", &format!("{CHAOS}.{role}"), binding("ClusterRole", role)).await;
    }
    let rules = home.in_namespace("varnish-operator").get("Role", ELECTION).await["rules"].take();
    home.create("Role", ELECTION, json!({"rules": rules})).await;
    home.create("RoleBinding", ELECTION, binding("Role", ELECTION)).await;
}

pub async fn withdraw_rights(home: &Kube) {
    for role in CLUSTER_ROLES {
        home.delete("ClusterRoleBinding", &format!("{CHAOS}.{role}")).await;
    }
    home.delete("RoleBinding", ELECTION).await;
    home.delete("Role", ELECTION).await;
}
