//! What runs in the cache pod: a template, and the vmod's choice of a backend.

use crate::{
    feed::{Balancing, Feed, Target, Tuning},
    load::Fetch,
    roster::Roster,
};
use criterion::{BenchmarkId, Criterion};
use std::{net::Ipv4Addr, time::Instant};
use varnish_operator::vcl::{
    data::{Data, PodData},
    template::Template,
};

fn pods(count: u32) -> impl Iterator<Item = (String, Ipv4Addr)> {
    (0..count).map(|number| (format!("web-7d9c5b8f64-{number}"), Ipv4Addr::from((10 << 24) + number)))
}

pub fn templates(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("template");
    for count in [3, 300, 10_000] {
        let backends = pods(count).map(|(pod_name, ip)| PodData { pod_name, ip: ip.to_string(), ..PodData::default() });
        let data = Data { backends: backends.collect(), target_port: 8080, ..Data::default() };
        group.bench_function(BenchmarkId::new("backends", count), |bencher| {
            bencher.iter(|| {
                let template = Template::parse("backends", include_str!("../../tests/data/backends.vcl.tmpl"));
                template.unwrap().render(&data.to_value()).unwrap()
            })
        });
    }
}

/// Without Varnish's own check of the member's health.
pub fn picks(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("vmod pick");
    for (policy, count) in [Balancing::RoundRobin, Balancing::Hash, Balancing::LeastRequests]
        .into_iter()
        .flat_map(|it| [(it, 3), (it, 10_000)])
    {
        let member =
            |(name, ip)| Target { name, address: (ip, 80).into(), weight: 1.0, draining: false, host: String::new() };
        let tuning = Tuning { policy: Some(policy), ..Tuning::default() };
        let (roster, feed) = (Roster::new(), Feed { tuning, peers: None, members: pods(count).map(member).collect() });
        roster.update(&feed, Instant::now(), |member| Some(member.address)).unwrap();
        group.bench_function(BenchmarkId::new(format!("{policy:?}"), count), |bencher| {
            bencher.iter(|| {
                *roster.lineup().pick(&mut Fetch::default(), || b"/index.html", Instant::now(), |_| true).unwrap()
            })
        });
    }
}
