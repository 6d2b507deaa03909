//! Made-up backends and Secrets, to render a VCL where there is no cache pod.

use super::{Rendered, Source, Supply, data::Secrets};
use crate::api::{
    Cluster, Labels,
    exchange::{Backends, DEFAULT_GROUP, Group, Member, Policy},
    names,
    status::Problem,
};
use std::{net::Ipv4Addr, path::Path};

/// With the words for each: none, one and many.
pub const SIZES: [(usize, &str); 3] = [(1, "one backend"), (3, "three backends"), (0, "no backend")];
/// It will do as a string, a host and an entry of an ACL.
const SECRET_VALUE: &str = "192.0.2.254";

/// `count` members in each group, in two zones; and at least one cache pod.
pub fn backends(cluster: Option<&Cluster>, count: usize) -> Backends {
    let pods = |group: &str, stem: &str, network: usize, port: u16, count: usize| {
        let pod = |at: usize| {
            let ip = Ipv4Addr::from_bits(0x0a00_0001 + (network << 16) as u32 + at as u32);
            Member {
                node: format!("node-{}", at % 2),
                ..Member::new(Member::name_in(group, format!("{stem}-{at}")), (ip, port).into())
            }
        };
        (0..count).map(pod).collect()
    };
    let given: Vec<_> = cluster
        .map_or(vec![(DEFAULT_GROUP, None)], |it| it.groups().map(|(name, group)| (name, Some(group))).collect());
    let groups = given.into_iter().enumerate().map(|(at, (name, group))| {
        let port = group.and_then(|group| group.port.as_ref()?.number()).unwrap_or(8080);
        let policy = group.map(|group| Policy { zone_balancing: group.zone_balancing.clone(), ..Policy::default() });
        (name.to_owned(), Group { members: pods(name, "backend", at + 1, port, count), policy })
    });
    let node = |at: usize| {
        let labels = [
            ("kubernetes.io/hostname", "node"),
            ("topology.kubernetes.io/zone", "zone"),
            ("topology.kubernetes.io/region", "region"),
        ];
        (format!("node-{at}"), labels.map(|(label, value)| (label.to_owned(), format!("{value}-{at}"))).into())
    };
    Backends {
        groups: groups.collect(),
        peers: pods(
            DEFAULT_GROUP,
            &names::stateful_set(cluster.map_or("cache", Cluster::name)),
            0,
            names::VARNISH_PORT,
            count.clamp(1, 3),
        ),
        nodes: (0..2).map(node).collect(),
        sharding: cluster.is_some_and(|cluster| cluster.spec.sharding.enabled),
        ..Backends::default()
    }
}

/// `keys_of` gives the keys of a Secret by its name. One that it does not know has each word near a mention of it.
pub fn secrets(source: &Source, keys_of: impl Fn(&str) -> Option<Vec<String>>) -> Secrets {
    let guess = || {
        let texts =
            source.files.values().filter_map(|file| str::from_utf8(file).ok()).filter(|text| text.contains(".Secrets"));
        let actions = texts.flat_map(|text| text.split("{{")).filter_map(|action| Some(action.split_once("}}")?.0));
        let words = actions.flat_map(|action| action.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
        words.flat_map(|word| word.split('.').chain([word])).map(str::to_owned).collect()
    };
    let values = |name| {
        keys_of(name).unwrap_or_else(guess).into_iter().map(|key| (key, SECRET_VALUE.to_owned())).collect::<Labels>()
    };
    source.inputs.secrets.iter().map(|(alias, name)| (alias.clone(), values(name))).collect()
}

/// As in a pod. Without `vmod`, the supplied `backends.vcl` has the same names, and compiles anywhere.
pub fn supply<'a>(backends: &'a Backends, secrets: &'a Secrets, vmod: bool) -> Supply<'a> {
    Supply {
        backends,
        own_node: backends.peers.first().map_or("", |peer| &peer.node),
        vmod: vmod.then_some(Path::new("/run/varnish-operator/vmods/SERIES/libvmod_varnish_operator.so")),
        members_dir: Path::new("/run/varnish-operator/members"),
        vcl_dir: Path::new(names::VCL_DIR),
        secrets,
        invalidation_port: names::LOCAL_INVALIDATION_PORT,
        draining: false,
    }
}

/// What is wrong with it, in words, for the first of `sizes` that fails.
pub fn first_failure(source: &Source, cluster: Option<&Cluster>, sizes: &[(usize, &str)]) -> Option<String> {
    let secrets = secrets(source, |_| None);
    sizes.iter().find_map(|(count, words)| {
        Some(format!("with {words}: {}", render(source, &backends(cluster, *count), &secrets).err()?.message))
    })
}

/// What is wrong with a ConfigMap, whichever cluster uses it.
pub fn certain_failure(mut source: Source) -> Option<String> {
    if let Err(problem) = source.check_files() {
        return Some(problem.message);
    }
    let mentions = |word: &str| source.files.values().any(|file| String::from_utf8_lossy(file).contains(word));
    let needs_a_cluster = ["Values", "Secrets", "Groups", "NodeLabels"].into_iter().any(mentions);
    source.entrypoint = source.files.keys().next().filter(|_| !needs_a_cluster)?.trim_end_matches(".tmpl").to_owned();
    first_failure(&source, None, &SIZES[1..2])
}

pub fn render(source: &Source, backends: &Backends, secrets: &Secrets) -> Result<Rendered, Problem> {
    super::render(source, &supply(backends, secrets, true))
}
