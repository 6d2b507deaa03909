//! One leader at a time, and no write without a Term.

use super::operator::Operator;
use crate::support::{kube::Kube, setting, text};
use futures::FutureExt;
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use varnish_operator::{
    api::{Key, Kind},
    leader::{Election, LEASE_NAME, Term},
    queue::{Backoff, Bus, RetryLimit},
    watch::{Cache, Scope},
    write::{Error, Writer},
};

const WRITES: &str = "api_requests_total{code=\"20";

/// Two replicas: the leader, then the standby.
async fn replicas(kube: &Kube, lease_seconds: &str) -> (Operator, Operator) {
    kube.offer_lease(LEASE_NAME).await;
    let settings = [("LEADERELECTION_ENABLED", "true"), ("LEASE_SECONDS", lease_seconds)];
    let leader = Operator::start(kube, &settings).await;
    eventually!(leader.metric("leader ").await, 1.0);
    (leader, Operator::start(kube, &settings).await)
}

async fn writes(operator: &Operator) -> usize {
    let exposition = operator.site.get("/metrics").await.body;
    let is_write =
        |line: &&str| line.contains(WRITES) && !["GET", "WATCH", "leases"].iter().any(|word| line.contains(word));
    exposition.lines().filter(is_write).count()
}

#[tokio::test]
async fn a_standby_is_warm_and_silent_and_gets_the_lease_at_once_on_sigterm() {
    let kube = Kube::shared().await;
    // Longer than this test may take, so only a hand-over can explain a new leader.
    let (mut leader, standby) = replicas(&kube, "120").await;
    kube.create_cluster(json!({})).await;
    kube.settled().await;
    eventually!(standby.metric("clusters").await, 1.0);
    assert_eq!((standby.metric("leader ").await, writes(&standby).await), (0.0, 0));
    let lists = standby.metric(&format!("{WRITES}0\",method=\"GET\",resource=\"pods\"")).await;

    leader.signal("TERM");
    assert!(eventually!(leader.process.try_wait().unwrap(), |exit| exit.is_some()).unwrap().success());
    kube.change_cluster(json!({"replicas": 2})).await;
    assert_eq!(standby.metric("leader ").await, 1.0);
    assert_eq!(standby.metric(&format!("{WRITES}0\",method=\"GET\",resource=\"pods\"")).await, lists);
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_wakes_as_a_standby_and_can_lead_again() {
    let kube = Kube::shared().await;
    let (first, second) = replicas(&kube, "4").await;
    first.signal("STOP");
    kube.create_cluster(json!({})).await;
    kube.settled().await;
    first.signal("CONT");
    kube.change_cluster(json!({"replicas": 2})).await;
    eventually!(first.metric("clusters").await, 1.0);
    assert_eq!(
        (first.metric("leader ").await, writes(&first).await, first.site.get("/readyz").await.status),
        (0.0, 0, 200)
    );

    second.signal("KILL");
    kube.change_cluster(json!({"replicas": 3})).await;
    assert_eq!(kube.stateful_set().await["spec"]["replicas"], 3);
}

fn campaign(kube: &Kube, lease: &str, tasks: &mut JoinSet<()>) -> Arc<Election> {
    let election =
        Arc::new(Election::new(kube.client.clone(), &Key::new(&kube.namespace, lease), "pod", Duration::from_secs(5)));
    let candidate = election.clone();
    tasks.spawn(async move { candidate.campaign().await });
    election
}

fn leaders(candidates: &[Arc<Election>]) -> usize {
    candidates.iter().filter_map(|candidate| candidate.term().now_or_never()).count()
}

#[tokio::test]
async fn candidates_that_reach_for_a_free_lease_together_elect_one() {
    let kube = Kube::shared().await;
    for round in 0..30 {
        let (lease, mut tasks) = (format!("lease-{round}"), JoinSet::new());
        kube.create("Lease", &lease, json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})).await;
        let candidates = [(); 3].map(|()| campaign(&kube, &lease, &mut tasks));
        assert_eq!(eventually!(leaders(&candidates), |leaders| *leaders > 0), 1);
    }
}

#[tokio::test]
async fn a_lease_that_is_malformed_deleted_or_from_the_future_never_gives_two_leaders_or_none() {
    let (kube, mut tasks) = (Kube::shared().await, JoinSet::new());
    let spec = json!({"holderIdentity": "gone", "renewTime": "2999-01-01T00:00:00.000000Z"});
    kube.create("Lease", "lease", json!({"spec": spec})).await;
    let candidates = [(); 2].map(|()| campaign(&kube, "lease", &mut tasks));
    let held = async || {
        assert!(leaders(&candidates) <= 1);
        text(&kube.get("Lease", "lease").await["spec"]["holderIdentity"]).starts_with("pod_")
            && leaders(&candidates) == 1
    };
    eventually!(held().await, true);
    kube.patch("Lease", "lease", json!({"spec": null})).await;
    eventually!(held().await, true);
    kube.delete("Lease", "lease").await;
    eventually!(held().await, true);
}

fn cache(kube: &Kube) -> Arc<Cache> {
    let backoff = Backoff { first: Duration::ZERO, longest: Duration::ZERO };
    Arc::new(Cache::new(
        Bus::new(backoff, RetryLimit::new(1, 1)),
        Scope { namespaces: vec![kube.namespace.clone()], ..Scope::default() },
    ))
}

#[tokio::test]
async fn a_write_needs_a_live_term_and_the_version_that_it_was_decided_on() {
    let (kube, mut tasks) = (Kube::shared().await, JoinSet::new());
    let (key, ours) = (Key::new(&kube.namespace, "a"), json!({"data": {"by": "the old leader"}}));
    let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse().unwrap();
    let old = kube.create("ConfigMap", "a", json!({})).await;
    let current = kube.patch("ConfigMap", "a", json!({"data": {"by": "its successor"}})).await;
    let late = Writer::new(Term::unopposed(), kube.client.clone(), cache(&kube), 1);
    assert!(matches!(late.patch(Kind::ConfigMap, &key, version(&old), ours.clone()).await, Err(Error::Conflict)));
    assert!(matches!(
        late.delete(Kind::ConfigMap, &key, text(&old["metadata"]["uid"]), version(&old)).await,
        Err(Error::Conflict)
    ));

    kube.create("Lease", "lease", json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})).await;
    let election = campaign(&kube, "lease", &mut tasks);
    let deposed = Writer::new(election.term().await, kube.client.clone(), cache(&kube), 1);
    tasks.shutdown().await;
    election.hand_over().await;
    assert!(matches!(deposed.patch(Kind::ConfigMap, &key, version(&current), ours).await, Err(Error::Deposed)));
    assert_eq!(kube.get("ConfigMap", "a").await, current);
}

#[tokio::test]
async fn a_new_leader_catches_up_through_watches_that_have_died_silently() {
    let kube = Kube::shared().await;
    let mut config = crate::support::kube::config(setting("TEST_KUBECONFIG")).await;
    let (server, proxy) =
        (config.cluster_url.authority().unwrap().to_string(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    config.cluster_url = format!("https://{}", proxy.local_addr().unwrap()).parse().unwrap();
    // Connections from before the last outage swallow what the server sends.
    let outages = Arc::new(AtomicUsize::new(0));
    let seen = outages.clone();
    tokio::spawn(async move {
        while let Ok((near, _)) = proxy.accept().await {
            let (outages, born) = (seen.clone(), seen.load(Ordering::SeqCst));
            let ((mut from_client, mut to_client), (from_server, mut to_server)) =
                (near.into_split(), TcpStream::connect(&server).await.unwrap().into_split());
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
            tokio::spawn(async move {
                let mut chunks = tokio_util::io::ReaderStream::new(from_server);
                while let Some(Ok(chunk)) = futures::StreamExt::next(&mut chunks).await {
                    if outages.load(Ordering::SeqCst) == born {
                        _ = to_client.write_all(&chunk).await;
                    }
                }
            });
        }
    });
    let cache = cache(&kube);
    let watches = cache.start(&kube::Client::try_from(config.clone()).unwrap());
    watches.synced().await;
    kube.create("ConfigMap", "deleted", json!({})).await;
    eventually!(cache.config_maps.size(), 1);

    outages.fetch_add(1, Ordering::SeqCst);
    kube.create_cluster(json!({})).await;
    kube.delete("ConfigMap", "deleted").await;
    assert_eq!(cache.clusters.size(), 0);
    let fresh = kube::Client::try_from(config).unwrap();
    // Sooner than a dead watch is noticed by itself.
    tokio::time::timeout(Duration::from_secs(45), watches.catch_up(&fresh)).await.unwrap();
    assert_eq!((cache.clusters.size(), cache.config_maps.size()), (1, 0));
}

#[tokio::test]
async fn a_namespace_that_we_may_not_read_holds_up_no_other_and_joins_when_we_may() {
    let kube = Kube::alone().await;
    let (other, name) = (kube.another_namespace().await, "varnish-operator.varnish-operator");
    let mut binding = kube.get("ClusterRoleBinding", name).await;
    binding["metadata"] = json!({});
    let grant = json!({"roleRef": binding["roleRef"], "subjects": binding["subjects"]});
    kube.create("RoleBinding", name, grant.clone()).await;
    kube.delete("ClusterRoleBinding", name).await;
    kube.create_cluster(json!({})).await;
    other.create_cluster(json!({})).await;

    let _operator = Operator::start_in_both(&kube, &other).await;
    kube.settled().await;
    let untouched = other.stateful_set().await;
    other.create("RoleBinding", name, grant).await;
    other.expect("Ready", "PodsNotReady").await;
    kube.create("ClusterRoleBinding", name, binding).await;
    assert!(untouched.is_null());
}
