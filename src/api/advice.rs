//! What can be said of a spec by itself, beyond what its schema can.

use super::{Cluster, names, status::Problem};

/// What Kubernetes takes in a cluster, and would refuse in its objects.
pub fn errors(Cluster { spec, .. }: &Cluster) -> Vec<Problem> {
    let service = [spec.service.port, spec.service.metrics_port, names::AGENT_METRICS_PORT.into()];
    let ports: Vec<_> = service.into_iter().chain(spec.listeners.iter().map(|listener| listener.port)).collect();
    let twice = spec.listeners.iter().find(|listener| ports.iter().filter(|port| **port == listener.port).count() > 1);
    let twice = twice.map(|it| {
        Problem::new(
            "InvalidSpec",
            format!("the listener {} has port {}, which the Service has already", it.name, it.port),
        )
    });
    twice.into_iter().chain(spec.vcl.as_ref().and_then(|vcl| vcl.inputs.check().err())).collect()
}

/// An argument with which a pod of this release would not start.
pub fn port_clash(cluster: &Cluster) -> Option<Problem> {
    let listeners = (names::FIRST_LISTENER_PORT..).take(cluster.spec.listeners.len());
    let ours: Vec<_> = (names::INVALIDATION_PORT..=names::LOCAL_INVALIDATION_PORT).chain(listeners).collect();
    let given = cluster.spec.varnish.args.windows(2).filter(|pair| pair[0] == "-a");
    let port = given
        .filter_map(|pair| pair[1].split(',').next()?.rsplit(':').next()?.parse().ok())
        .find(|port| ours.contains(port))?;
    Some(Problem::new(
        "PortTaken",
        format!("varnish.args listens on port {port}, which new pods need for themselves; use another"),
    ))
}

pub fn warnings(cluster: &Cluster) -> Vec<Problem> {
    let varnish = &cluster.spec.varnish;
    // The Go operator stores its defaults in the spec, so a pull policy or empty resources are no sign of intent.
    let exporter_resources = varnish.metrics_exporter.resources.as_ref().and_then(|resources| resources.0.as_object());
    let fields = [
        ("spec.varnish.controller.image", !varnish.controller.image.is_empty()),
        ("spec.varnish.metricsExporter.image", !varnish.metrics_exporter.image.is_empty()),
        ("spec.varnish.metricsExporter.resources", exporter_resources.is_some_and(|resources| !resources.is_empty())),
    ];
    let unused: Vec<_> = fields.into_iter().filter(|(_, set)| *set).map(|(field, _)| field).collect();
    let unused = (!unused.is_empty()).then(|| {
        Problem::new(
            "UnusedFields",
            format!("the agent runs from the Varnish image and serves the metrics; unused: {}", unused.join(", ")),
        )
    });

    let interval = cluster.spec.monitoring.prometheus_service_monitor.as_ref().map(|monitor| &monitor.scrape_interval);
    let interval = interval.filter(|interval| !interval.is_empty() && !is_duration(interval)).map(|interval| {
        let message =
            format!("scrapeInterval {interval:?} is not a duration such as 1m30s; {} is used", DEFAULT_INTERVAL);
        Problem::new("InvalidScrapeInterval", message)
    });
    unused.into_iter().chain(interval).chain(port_clash(cluster)).collect()
}

pub const DEFAULT_INTERVAL: &str = "30s";

/// Whether Prometheus takes it: whole numbers with units, the largest first.
pub fn is_duration(text: &str) -> bool {
    let mut units = ["y", "w", "d", "h", "m", "s", "ms"].into_iter();
    let mut given = text.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.ends_with(char::is_alphabetic)
        && given.all(|given| units.any(|unit| unit == given))
}
