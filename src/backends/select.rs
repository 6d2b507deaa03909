//! Which pods are members, on which port, and under which name.

use crate::api::{Key, Pod, digest, exchange::Member, group::Port};
use std::collections::HashSet;

/// Leaves room in Varnish's limit of 127 for what a template adds.
const MAX_NAME: usize = 120;

/// Valid names for a pod, but not for a backend.
const RESERVED: [&str; 26] = [
    "acl",
    "backend",
    "ban",
    "bereq",
    "beresp",
    "call",
    "directors",
    "false",
    "if",
    "import",
    "include",
    "new",
    "now",
    "probe",
    "regsub",
    "regsuball",
    "req",
    "resp",
    "return",
    "set",
    "std",
    "sub",
    "synthetic",
    "true",
    "unset",
    "vcl",
];

#[derive(Debug, Default)]
pub struct Selection {
    /// Sorted by name.
    pub members: Vec<Member>,
    /// Pods that have no port of the name asked for.
    pub ignored: Vec<Key>,
}

pub fn select<'a>(group: &str, pods: impl IntoIterator<Item = &'a Pod>, port: &Port) -> Selection {
    let mut pods: Vec<_> = pods.into_iter().filter(|pod| pod.ready || !pod.leaving).collect();
    // The older of two twins keeps its name.
    pods.sort_unstable_by_key(|pod| (pod.created, &pod.key));
    let mut selection = Selection::default();
    let mut taken = HashSet::with_capacity(pods.len());
    for pod in pods {
        let Some(ip) = pod.ip else { continue };
        let port = match port {
            Port::Number(number) => Some(*number),
            Port::Name(name) => pod.named_ports.iter().find(|(known, _)| **known == **name).map(|(_, number)| *number),
        };
        let Some(port) = port else {
            selection.ignored.push(pod.key.clone());
            continue;
        };
        let name = vcl_name(group, &pod.key, !taken.insert(pod.key.name()));
        selection.members.push(Member {
            ready: pod.ready && !pod.leaving,
            draining: pod.leaving,
            node: pod.node.to_string(),
            weight: Some(pod.weight).filter(|weight| *weight != 1),
            ..Member::new(name, (ip, port).into())
        });
    }
    selection.members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    selection
}

/// No pod's name has an underscore or two dots in a row, so no two pods end up with the same name.
pub(super) fn vcl_name(group: &str, pod: &Key, is_twin: bool) -> String {
    let mut name = pod.name().replace('.', "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) || name.starts_with("vcl_") || RESERVED.contains(&&*name) {
        name.insert_str(0, "pod__");
    }
    if is_twin {
        name = format!("{name}___{}", pod.namespace());
    }
    name = Member::name_in(group, name);
    if name.len() > MAX_NAME {
        let hash = digest([&name]);
        name = format!("{}__{hash}", &name[..MAX_NAME - hash.len() - 2]);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pods: &[Pod], port: Port) -> Vec<String> {
        select("default", pods, &port)
            .members
            .into_iter()
            .map(|member| format!("{}:{}", member.name, member.port))
            .collect()
    }

    #[test]
    fn a_number_is_used_as_given_and_a_name_is_resolved_per_pod() {
        let pods = [
            Pod::example("a", "one", "10.0.0.1"),
            Pod { named_ports: Box::new([("http".into(), 9090)]), ..Pod::example("a", "two", "10.0.0.2") },
            Pod { named_ports: Box::new([]), ..Pod::example("a", "zero", "10.0.0.3") },
        ];
        assert_eq!(names(&pods, Port::Number(81)), ["one:81", "two:81", "zero:81"]);
        assert_eq!(names(&pods, Port::Name("http".into())), ["one:8080", "two:9090"]);
        assert_eq!(select("default", &pods, &Port::Name("http".into())).ignored, [Key::new("a", "zero")]);
    }

    #[test]
    fn a_leaving_pod_drains_while_it_serves_and_one_with_no_address_is_dropped() {
        let leaving = |name, ready| Pod { leaving: true, ready, ..Pod::example("a", name, "10.0.0.1") };
        let pods = [leaving("old", true), leaving("dead", false), Pod::example("a", "new", "")];
        let old = Member {
            ready: false,
            draining: true,
            node: "a".into(),
            ..Member::new("api__old".into(), ([10, 0, 0, 1], 80).into())
        };
        assert_eq!(select("api", &pods, &Port::Number(80)).members, [old]);
    }

    #[test]
    fn names_are_valid_and_unique_and_change_only_where_they_must() {
        let long = "a".repeat(250);
        let pods = [
            Pod { created: 2, ..Pod::example("a", "web-0", "10.0.0.1") },
            Pod { created: 1, ..Pod::example("b", "web-0", "10.0.0.2") },
            Pod::example("a", "web.0", "10.0.0.3"),
            Pod::example("a", "0web", "10.0.0.4"),
            Pod::example("a", "backend", "10.0.0.5"),
            Pod::example("a", &long, "10.0.0.6"),
            Pod::example("a", &format!("{long}b"), "10.0.0.7"),
        ];
        let members = select("default", &pods, &Port::Number(80)).members;
        let names: Vec<_> = members.iter().map(|member| &*member.name).collect();
        assert_eq!(names[2..], ["pod__0web", "pod__backend", "web-0", "web-0___a", "web_0"]);
        assert_eq!(members[4].ip.to_string(), "10.0.0.2");
        assert!(names[0] != names[1] && names[0].len() == MAX_NAME);
    }
}
