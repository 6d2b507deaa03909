//! Names, labels, ports and paths that users and their tools rely on.

pub const OWNER: &str = "varnish-owner";
pub const COMPONENT: &str = "varnish-component";
pub const UID: &str = "varnish-uid";

/// On a cluster: any new value asks for new pods.
pub const RESTART: &str = "caching.ibm.com/restart";
/// On a backend pod: its share of the requests, from 1 to 65535.
pub const WEIGHT: &str = "caching.ibm.com/weight";
/// On an owned object in another namespace, where an owner reference cannot point home.
pub const OWNER_NAMESPACE: &str = "caching.ibm.com/owner-namespace";
/// On an owned object: hashes of the manifest that we last wrote.
pub const APPLIED: &str = "caching.ibm.com/applied";
/// A label on the user's ConfigMap: with "true", the webhook checks it.
pub const VCL_LABEL: &str = "caching.ibm.com/vcl";
/// On a revision's ConfigMap.
pub const REVISION: &str = "caching.ibm.com/revision";
/// On the user's ConfigMap: "true" lets its content past the guard.
pub const SKIP_GUARD: &str = "caching.ibm.com/skip-guard";
/// On the user's ConfigMap, and from there on the pods.
pub const VCL_VERSION: &str = "VCLVersion";
pub const CONFIG_MAP_VERSION: &str = "configMapVersion";
pub const ACTIVE_VCL: &str = "activeVCLConfigName";

/// The Go operator writes under this name too, so its fields count as ours.
pub const FIELD_MANAGER: &str = "varnish-operator";

pub const VARNISH_CONTAINER: &str = "varnish";
pub const AGENT_CONTAINER: &str = "varnish-controller";

pub const VARNISH_PORT: u16 = 6081;
pub const ADMIN_PORT: u16 = 6082;
/// The agent's, for callers and for its peers; and varnishd's on loopback, for the agent.
pub const INVALIDATION_PORT: u16 = 6083;
pub const PEER_PORT: u16 = 6084;
pub const LOCAL_INVALIDATION_PORT: u16 = 6085;
/// The name of the first and the last. builtin.vcl knows it.
pub const INVALIDATE: &str = "invalidate";
pub const FIRST_LISTENER_PORT: u16 = 6100;
/// Ends varnishd's argument for a listener with TLS.
pub const HTTPS_SUFFIX: &str = ",HTTPS";
pub const HEALTH_PORT: u16 = 8234;
pub const AGENT_METRICS_PORT: u16 = 8235;
pub const VARNISH_METRICS_PORT: u16 = 9131;

pub const VCL_DIR: &str = "/etc/varnish";
pub const WORK_DIR: &str = "/var/lib/varnish";
pub const SECRET_DIR: &str = "/etc/varnish-secret";
pub const SECRET_KEY: &str = "secret";
pub const TOKEN_DIR: &str = "/etc/varnish-invalidate";
pub const TOKEN_KEY: &str = "token";
/// The agent's binary and the vmods.
pub const RUN_DIR: &str = "/run/varnish-operator";
/// Inside [`RUN_DIR`].
pub const MEMBERS_DIR: &str = "members";

/// Values of the label [`COMPONENT`].
pub mod component {
    pub const VARNISH: &str = "varnish";
    pub const CACHE_SERVICE: &str = "cache-service";
    pub const NO_CACHE_SERVICE: &str = "nocache-service";
    pub const HEADLESS_SERVICE: &str = "headless-service";
    pub const BACKENDS_SERVICE: &str = "backends-service";
    pub const INVALIDATION_SERVICE: &str = "invalidation-service";
    pub const INVALIDATION_TOKEN: &str = "invalidation-token";
    pub const NETWORK_POLICY: &str = "networkpolicy";
    pub const SERVICE_ACCOUNT: &str = "serviceaccount";
    pub const ROLE: &str = "role";
    pub const ROLE_BINDING: &str = "rolebinding";
    pub const SECRET: &str = "secret";
    pub const DISRUPTION_BUDGET: &str = "poddisruptionbudget";
    pub const SERVICE_MONITOR: &str = "prometheus-servicemonitor";
    pub const DASHBOARD: &str = "grafana-dashboard";
    pub const PLAN: &str = "vcl-plan";
    pub const REVISION: &str = "vcl-revision";
    pub const REPORTS: &str = "reports";
    pub const BACKENDS: &str = "backends";
    /// What the Go operator puts on the user's ConfigMap.
    pub const USER_VCL: &str = "vcl-file-configmap";
}

macro_rules! suffixes {
    ($($function:ident = $suffix:literal,)*) => {$(
        pub fn $function(cluster: &str) -> String {
            [cluster, $suffix].concat()
        }
    )*};
}

// A cluster's name has no dot, so the dotted names of two clusters never meet, and users do not choose them.
suffixes! {
    service = "",
    no_cache_service = "-no-cache",
    headless_service = "-headless-service",
    invalidation = "-invalidate",
    stateful_set = "-varnish",
    secret = "-varnish-secret",
    disruption_budget = "-varnish-pdb",
    service_account = "-varnish-serviceaccount",
    role = "-varnish-role",
    role_binding = "-varnish-rolebinding",
    service_monitor = "-prometheus-servicemonitor",
    dashboard = "-grafana-dashboard",
    takeover_role = ".varnish-operator.takeover",
    plan = ".varnish-operator.plan",
    reports = ".varnish-operator.reports",
    backends = ".varnish-operator.backends",
}

pub fn revision(cluster: &str, slot: usize) -> String {
    format!("{cluster}.varnish-operator.vcl-{slot}")
}

/// Number 0 is the root.
pub fn backends_part(cluster: &str, part: usize) -> String {
    if part == 0 { backends(cluster) } else { format!("{}-{part}", backends(cluster)) }
}

/// The same in each backend namespace. The hash keeps groups, and clusters of one name, apart.
pub fn backends_service(cluster: &super::Key, group: &str) -> String {
    let named = Some(group).filter(|group| *group != super::exchange::DEFAULT_GROUP);
    format!("{}-backends-{}", cluster.name(), &super::digest([cluster.namespace()].into_iter().chain(named))[..6])
}
