//! varnishd's arguments.

use crate::api::{
    Cluster, names, quantity,
    serving::{Listener, Protocol},
};

const MIB: f64 = (1 << 20) as f64;
/// For varnishd's threads and log, and the C compiler.
const FIXED_MIB: f64 = 96.0;
/// Of the rest. The allocator's waste and each object's bookkeeping take the remainder.
const CACHE_SHARE: f64 = 0.72;
const TRANSIENT_SHARE: f64 = 0.08;

/// With its port in the pod.
pub fn listeners(cluster: &Cluster) -> impl Iterator<Item = (&Listener, u16)> {
    cluster.spec.listeners.iter().zip(names::FIRST_LISTENER_PORT..)
}

/// MiB for the cache and for Transient, if the user has given a memory limit and no storage.
pub fn storage(cluster: &Cluster) -> Option<[u64; 2]> {
    let overlaid = cluster.spec.pod_template.get("spec").and_then(|spec| spec["containers"].as_array());
    let overlaid = overlaid.into_iter().flatten().filter(|container| container["name"] == names::VARNISH_CONTAINER);
    let mut resources =
        overlaid.map(|it| &it["resources"]).chain(cluster.spec.varnish.resources.iter().map(|it| &it.0));
    let limit = resources.find_map(|resources| quantity(&resources["limits"]["memory"]))? / MIB;
    let rest = (limit - FIXED_MIB).max(limit / 4.0);
    let is_ours = limit > 0.0 && !cluster.spec.varnish.args.iter().any(|arg| arg == "-s");
    is_ours.then(|| [CACHE_SHARE, TRANSIENT_SHARE].map(|share| ((rest * share) as u64).max(1)))
}

/// Ours come first, so that a user's `-p` wins.
pub fn varnish_args(cluster: &Cluster) -> Vec<String> {
    let mut ours = vec![
        ("-f", String::new()), // No VCL and no child until the agent has loaded the right one.
        ("-n", names::WORK_DIR.into()),
        ("-S", format!("{}/{}", names::SECRET_DIR, names::SECRET_KEY)),
        ("-T", format!(":{}", names::ADMIN_PORT)),
        ("-a", format!(":{}", names::VARNISH_PORT)),
        ("-a", format!("{}=127.0.0.1:{}", names::INVALIDATE, names::LOCAL_INVALIDATION_PORT)),
        ("-p", format!("vcl_path={}:/usr/share/varnish/vcl", names::VCL_DIR)),
        ("-p", "cli_limit=16m".into()),
    ];
    for (Listener { name, protocol, .. }, port) in listeners(cluster) {
        let protocol = match protocol {
            Protocol::Http | Protocol::Http2 => ",HTTP",
            Protocol::Proxy => ",PROXY",
            Protocol::Https => names::HTTPS_SUFFIX,
        };
        ours.push(("-a", format!("{name}=:{port}{protocol}")));
    }
    if cluster.spec.listeners.iter().any(|listener| matches!(listener.protocol, Protocol::Http2 | Protocol::Https)) {
        ours.push(("-p", "feature=+http2".into()));
    }
    if let Some([cache, transient]) = storage(cluster) {
        ours.extend([("-s", format!("malloc,{cache}m")), ("-s", format!("Transient=malloc,{transient}m"))]);
    }
    let ours = ours.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]);
    let mut args: Vec<_> = ["-F".to_owned()].into_iter().chain(ours).collect();
    // The Go operator accepts -T and ignores it.
    let mut theirs = cluster.spec.varnish.args.iter().peekable();
    while let Some(arg) = theirs.next() {
        if arg == "-T" {
            theirs.next_if(|value| !value.starts_with('-'));
        } else {
            args.push(arg.clone());
        }
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_users_arguments_follow_ours_in_their_order_without_an_admin_address() {
        let args = varnish_args(&Cluster::example(json!({"varnish": {"args": ["-s", "b", "-T", ":1", "-s", "a"]}})));
        assert_eq!(args[args.len() - 4..], ["-s", "b", "-s", "a"]);
        assert!(!args.contains(&":1".to_owned()));
    }

    #[test]
    fn storage_follows_the_limit_unless_the_user_gives_some() {
        let limit = |memory| json!({"limits": {"memory": memory}});
        let of = |spec| storage(&Cluster::example(spec));
        assert_eq!(of(json!({"varnish": {"resources": limit("1Gi")}})), Some([668, 74]));
        assert_eq!(of(json!({"varnish": {"resources": limit("64Mi")}})), Some([11, 1]));
        assert_eq!(
            [of(json!({"varnish": {"resources": limit("1Gi"), "args": ["-s", "file"]}})), of(json!({}))],
            [None; 2]
        );
        let overlay = json!({"spec": {"containers": [{"name": "varnish", "resources": limit("8G")}]}});
        assert_eq!(of(json!({"varnish": {"resources": limit("1Gi")}, "podTemplate": overlay})), Some([5424, 602]));
    }
}
