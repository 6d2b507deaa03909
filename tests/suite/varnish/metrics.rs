//! Varnish's counters as metrics. The end-to-end layer has Prometheus parse them.

use super::{
    origin::Origin,
    pod::{CachePod, live_vcl},
};
use crate::support::metric;
use std::collections::BTreeSet;
use varnish_operator::agent::{Layout, endpoints::scrape};

#[tokio::test]
async fn counters_have_the_exporters_names_and_a_reload_starts_no_new_series() {
    let a = Origin::start("a").await;
    let pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    let state = || pod.state.borrow().clone();
    pod.site.get("/").await;
    pod.site.get("/").await;
    let before = eventually!(scrape(&pod.layout, state()).await, |text| metric(text, "varnish_main_cache_hit ") == 1.0);
    for sample in ["varnish_up ", "varnish_version{", "varnish_backend_req{backend=\"a\","] {
        assert_eq!(metric(&before, sample), 1.0, "{sample}");
    }
    assert!(metric(&before, "varnish_sma_g_bytes{type=\"s0\"}") > 0.0);

    pod.run(&live_vcl("# edited")).await;
    let series = |text: &str| {
        let backends = text.lines().filter(|line| line.starts_with("varnish_backend_"));
        backends.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(series(&scrape(&pod.layout, state()).await), series(&before));
    let samples: Vec<_> =
        before.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(samples.iter().collect::<BTreeSet<_>>().len(), samples.len());

    let broken = Layout { programs: "/nonexistent".into(), ..pod.layout.clone() };
    assert!(scrape(&broken, state()).await.contains("varnish_up 0\n") && state().serving);
}
