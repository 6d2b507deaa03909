//! Splits a long member list over several objects, so that one change rewrites one of them, and joins it again.

use crate::api::exchange::{Backends, Group, MAX_PARTS};

/// Numbers of parts, and the size up to which each is used. Every part costs every pod a watch.
const LAYOUTS: [(usize, usize); 4] = [(0, 128), (4, 512), (16, 4096), (MAX_PARTS, usize::MAX)];
/// A node's labels take about as many bytes as this many members.
const NODE_SIZE: usize = 8;

/// The root, then its parts. `current` is the number of parts in use, which is kept until the list has halved.
pub fn split(whole: Backends, current: usize) -> Vec<Backends> {
    let size = whole.groups.values().map(|group| group.members.len()).sum::<usize>() + whole.nodes.len() * NODE_SIZE;
    let needed = |size| LAYOUTS.iter().find(|(_, most)| size <= *most).map_or(MAX_PARTS, |(parts, _)| *parts);
    let count = if needed(size) >= current { needed(size) } else { needed(size * 2).min(current) };
    if count == 0 {
        return vec![Backends { parts: 0, ..whole }];
    }
    let mut pieces = vec![Backends { parts: count, ..Backends::default() }; count + 1];
    // Node labels are bulky and change rarely, so they have the last quarter of the parts to themselves.
    let node_parts = count.div_ceil(4);
    let member_parts = count - node_parts;
    (pieces[0].peers, pieces[0].sharding, pieces[0].callers) = (whole.peers, whole.sharding, whole.callers);
    for (name, group) in whole.groups {
        for member in group.members {
            let part = &mut pieces[1 + bucket(&member.name, member_parts)];
            part.groups.entry(name.clone()).or_default().members.push(member);
        }
        pieces[0].groups.insert(name, Group { members: Vec::new(), policy: group.policy });
    }
    for (name, labels) in whole.nodes {
        pieces[1 + member_parts + bucket(&name, node_parts)].nodes.insert(name, labels);
    }
    pieces
}

/// FNV-1a: replicas and releases must agree on it, or each would move every member.
fn bucket(name: &str, buckets: usize) -> usize {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash as usize % buckets
}

/// None while a part is missing or belongs to another layout: a partial list must never be used.
pub fn join<'a>(root: &Backends, part: impl Fn(usize) -> Option<&'a Backends>) -> Option<Backends> {
    let mut whole = root.clone();
    for number in 1..=root.parts {
        let part = part(number).filter(|part| part.parts == root.parts)?;
        for (name, group) in &part.groups {
            whole.groups.entry(name.clone()).or_default().members.extend_from_slice(&group.members);
        }
        whole.nodes.extend(part.nodes.clone());
    }
    Some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::exchange::{Member, Policy, encode};

    fn list(members: usize, nodes: usize) -> Backends {
        let member = |n| Member {
            node: format!("node-{}", n % nodes),
            ..Member::new(format!("storefront-7d9c5b8f64-{n:05}"), "[fd00:1234:5678:9abc::1]:8080".parse().unwrap())
        };
        let labels = || (0..20).map(|n| (format!("example.com/label-{n}"), "a-value-of-some-length".into())).collect();
        Backends {
            groups: [(
                "default".into(),
                Group { members: (0..members).map(member).collect(), policy: Some(Policy::default()) },
            )]
            .into(),
            nodes: (0..nodes).map(|n| (format!("node-{n}"), labels())).collect(),
            sharding: true,
            ..Backends::default()
        }
    }

    #[test]
    fn joining_gives_back_what_was_split_and_every_part_fits_a_config_map() {
        for (members, nodes, parts) in [(3, 1, 0), (300, 3, 4), (1000, 100, 16), (20_000, 5000, 32)] {
            let pieces = split(list(members, nodes), 0);
            assert!(pieces.iter().all(|piece| encode(piece).len() < 1 << 20));
            let mut whole = join(&pieces[0], |number| pieces.get(number)).unwrap();
            whole.groups.values_mut().for_each(|group| group.members.sort_by(|a, b| a.name.cmp(&b.name)));
            assert_eq!(whole, Backends { parts, ..list(members, nodes) });
        }
    }

    #[test]
    fn one_more_member_rewrites_one_part() {
        let (before, after) = (split(list(1000, 10), 16), split(list(1001, 10), 16));
        assert_eq!(before.iter().zip(&after).filter(|(before, after)| before != after).count(), 1);
    }

    #[test]
    fn the_layout_does_not_flap_at_a_boundary() {
        assert_eq!(split(list(121, 1), 0).len(), 5);
        assert_eq!(split(list(119, 1), 4).len(), 5);
        assert_eq!(split(list(50, 1), 4).len(), 1);
    }

    #[test]
    fn parts_of_two_layouts_do_not_join() {
        let (old, new) = (split(list(300, 1), 0), split(list(1000, 1), 4));
        assert_eq!(join(&old[0], |number| if number == 2 { new.get(2) } else { old.get(number) }), None);
        assert_eq!(join(&new[0], |number| new.get(number).filter(|_| number != 9)), None);
    }
}
