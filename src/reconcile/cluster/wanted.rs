//! All objects that a cluster should have, given what there is. The commands show what this decides, too.

use super::{secret, takeover};
use crate::{
    api::{Cluster, Kind, Pod, names, status::Problem},
    manifests::{
        Manifest, access, monitoring, network,
        pod::Platform,
        services,
        workload::{self, Live, Workload},
    },
    watch::{Cache, ClusterRecord, Entry, Owned},
    write::covers,
};
use serde_json::Value;
use std::sync::Arc;

pub struct Wanted {
    pub workload: Workload,
    /// What the cache cannot do without, and what it can.
    pub needed: Vec<Manifest>,
    pub optional: Vec<Manifest>,
    /// Why some of that is left out.
    pub warnings: Vec<Problem>,
    pub replicas: usize,
    pub is_taking_over: bool,
    /// The StatefulSet and the pods that this was decided on.
    pub live: Option<Arc<Entry<Owned>>>,
    pub pods: Vec<Arc<Entry<Pod>>>,
}

impl Wanted {
    /// `is_refused`: Kubernetes would not take the pods of a new template.
    pub fn of(cache: &Cache, platform: &Platform, record: &ClusterRecord, cluster: &Cluster, is_refused: bool) -> Self {
        let pods = cache.cache_pods(cluster);
        let live = cache.owned(Kind::StatefulSet, &cluster.child(names::stateful_set));
        let object =
            live.as_ref().filter(|live| live.belongs_to(&cluster.uid)).map_or(Value::Null, |live| live.object());
        let claims = workload::claim_templates(cluster);
        let ours = live.as_ref().filter(|_| !object.is_null()).map(|live| Live {
            object: &object,
            autoscaled: live.autoscaled,
            claims_match: covers(&object["spec"]["volumeClaimTemplates"], &claims)
                && covers(&claims, &workload::stored_claim_templates(&object)),
            pod_image: pods.first().and_then(|pod| pod.cache.as_ref()).map(|pod| &*pod.image),
        });
        let workload =
            workload::stateful_set(cluster, platform, ours.as_ref(), &record.status.default_image, is_refused);
        let replicas = workload.stateful_set.body["spec"]["replicas"].as_u64().or(object["spec"]["replicas"].as_u64());
        let replicas = replicas.unwrap_or(0) as usize;
        let is_taking_over = takeover::is_under_way(record, &object, &pods, replicas);
        let (needed, (optional, warnings)) = (needed(cache, cluster, is_taking_over), optional(cache, cluster));
        Self { workload, needed, optional, warnings, replicas, is_taking_over, live, pods }
    }

    /// With the generated Secrets, which have no values here.
    pub fn manifests(&self, cluster: &Cluster) -> Vec<Manifest> {
        let admin = cluster.spec.varnish.adm_auth.is_none().then(|| access::admin_secret(cluster));
        let others = [&self.workload.stateful_set].into_iter().chain(&self.needed).chain(&self.optional).cloned();
        others.chain(admin).chain([access::invalidation_token(cluster)]).collect()
    }
}

fn needed(cache: &Cache, cluster: &Cluster, is_taking_over: bool) -> Vec<Manifest> {
    // The Go operator's Role stays as it is while its pods need it, and ours has another name until then.
    let [role, binding] = [names::role, names::role_binding]
        .map(|name| cluster.child(if is_taking_over { names::takeover_role } else { name }));
    let mut needed = vec![
        access::service_account(cluster),
        access::role(cluster, role.clone(), &secret::still_needed(cache, cluster, &role)),
        access::role_binding(cluster, binding, &role),
        services::headless(cluster),
        services::cache(cluster),
    ];
    let others = [network::policy(cluster), services::no_cache(cluster), workload::disruption_budget(cluster)];
    needed.extend(others.into_iter().flatten());
    needed
}

fn optional(cache: &Cache, cluster: &Cluster) -> (Vec<Manifest>, Vec<Problem>) {
    let mut optional = vec![services::invalidation(cluster)];
    optional.extend(monitoring::dashboard(cluster));
    for (name, group) in cluster.groups() {
        let service = group.service_key(cluster.namespace()).and_then(|key| cache.services.get(&key));
        let twins = services::twins(cluster, name, group, service.as_ref().map(|service| &service.value));
        optional.extend(twins.into_iter().map(|twin| twin.manifest(cluster)));
    }
    let mut warnings = Vec::new();
    match monitoring::service_monitor(cluster) {
        Some(_) if !cache.service_monitors_served() => {
            let message = "the ServiceMonitor will be created once the Prometheus Operator's CRD is installed";
            warnings.push(Problem::new("ServiceMonitorKindNotFound", message));
        }
        monitor => optional.extend(monitor),
    }
    (optional, warnings)
}
