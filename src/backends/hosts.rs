//! The members of a group of addresses and DNS names.

use crate::api::exchange::{Host, Member};
use std::{collections::HashSet, net::IpAddr};

impl Host {
    pub fn needs_lookup(&self) -> bool {
        self.name.parse::<IpAddr>().is_err()
    }
}

/// In the order of `hosts`, and each address once. `known` gives the addresses of a DNS name.
pub fn members<'a>(group: &str, hosts: &[Host], known: impl Fn(&str) -> &'a [IpAddr]) -> Vec<Member> {
    let of_host = |host: &Host| {
        let member = |ip, name: &str| Member {
            weight: Some(host.weight),
            host: name.trim_end_matches('.').to_owned(),
            ..Member::at(group, (ip, host.port).into())
        };
        match host.name.parse::<IpAddr>() {
            Ok(ip) => vec![member(ip, "")],
            Err(_) => known(&host.name).iter().map(|ip| member(*ip, &host.name)).collect(),
        }
    };
    let mut seen = HashSet::new();
    hosts.iter().flat_map(of_host).filter(|member| seen.insert(member.address())).collect()
}
