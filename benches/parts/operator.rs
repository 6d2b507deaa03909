//! Routing, manifests and reconciles, on what a real API server has stored for one cluster.

use crate::support::kube::Kube;
use criterion::{BenchmarkId, Criterion};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use varnish_operator::{
    api::{Key, Kind},
    leader::Term,
    manifests::{access, pod::Platform, services, workload},
    queue::{Backoff, Bus, RetryLimit, Topic},
    reconcile::{Context, Settings, reconcile},
    watch::{Cache, Object, Scope},
};

fn empty_cache() -> Arc<Cache> {
    let bus = Bus::new(Backoff { first: Duration::ZERO, longest: Duration::ZERO }, RetryLimit::new(1, 1));
    bus.set_open(true);
    Arc::new(Cache::new(bus, Scope::default()))
}

fn put(cache: &Cache, kind: Kind, json: &str) {
    let object: Object = serde_json::from_str(json).unwrap();
    cache.absorb(kind, &object.key(), Some(&object), 0);
}

pub fn one_cluster(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let platform =
        Platform { operator_image: "operator:1".into(), varnish_image: "varnish:9.0".into(), user: Some(1000) };
    let settings = Settings { workers: [1; 4], most_requests: 8, platform: platform.clone() };
    let cache = empty_cache();
    let (context, key, cluster, pod) = runtime.block_on(async {
        let kube = Kube::shared().await;
        let (cluster, pod) = (kube.create_cluster(json!({})).await, kube.put_pod("web-0", "10.0.0.1", json!({})).await);
        put(&cache, Kind::VarnishCluster, &cluster.to_string());
        put(&cache, Kind::Pod, &pod.to_string());
        let context = Context::new(Term::unopposed(), kube.client.clone(), cache.clone(), &settings);
        let key = Key::new(&kube.namespace, "cache");
        for topic in Topic::ALL.into_iter().chain(Topic::ALL) {
            reconcile(&context, topic, &key).await.unwrap();
        }
        kube.settled().await;
        (context, key, cluster, pod)
    });

    for topic in Topic::ALL {
        criterion.bench_function(&format!("reconcile with nothing to do/{}", topic.name()), |bencher| {
            bencher.iter(|| runtime.block_on(reconcile(&context, topic, &key)).unwrap())
        });
    }
    let record = cache.clusters.get(&key).unwrap();
    let parsed = record.parsed.as_ref().unwrap();
    criterion.bench_function("manifests/StatefulSet", |bencher| {
        bencher.iter(|| workload::stateful_set(parsed, &platform, None, "", false))
    });
    criterion.bench_function("manifests/Service and Role", |bencher| {
        bencher.iter(|| (services::cache(parsed), access::role(parsed, key.clone(), &[])))
    });
    routing(criterion, cluster, pod);
}

/// From the JSON of a pod that turns ready or unready to the queue, among clusters of which one selects it.
fn routing(criterion: &mut Criterion, mut cluster: Value, mut pod: Value) {
    pod["metadata"]["labels"]["app"] = json!("web-0");
    pod["metadata"]["resourceVersion"] = json!("VERSION");
    let unready = pod.to_string().replace("\"True\"", "\"False\"");
    let states = [pod.to_string(), unready];
    let mut group = criterion.benchmark_group("routing");
    for clusters in [10, 10_000] {
        let (cache, mut version) = (empty_cache(), 0);
        for number in 0..clusters {
            cluster["metadata"]["name"] = json!(format!("cache-{number}"));
            cluster["spec"]["backend"]["selector"]["app"] = json!(format!("web-{number}"));
            put(&cache, Kind::VarnishCluster, &cluster.to_string());
        }
        group.bench_function(BenchmarkId::new("clusters", clusters), |bencher| {
            bencher.iter(|| {
                version += 1;
                put(&cache, Kind::Pod, &states[version % 2].replace("VERSION", &version.to_string()));
            })
        });
    }
}
