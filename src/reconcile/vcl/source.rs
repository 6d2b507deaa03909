//! From the user's ConfigMap, or the built-in VCL, to the plan's latest revision.

use super::slots::publish;
use crate::{
    api::{
        Cluster, Kind, digest,
        exchange::{self, Plan},
        names,
        status::{Problem, Status},
        vcl::Vcl,
    },
    manifests::published,
    reconcile::Context,
    telemetry::clock,
    vcl::{BUILTIN_ENTRYPOINT, INVALID_CONFIG_MAP, Source},
    write::{self, Error},
};
use std::{sync::LazyLock, time::Duration};

const MISSING: &str = "ConfigMapMissing";
/// The ConfigMap may follow its cluster in one `kubectl apply`, whose create would fail on our seed.
pub const SEED_DELAY: Duration = Duration::from_secs(5);

static BUILTIN: LazyLock<(Source, exchange::RevisionId)> = LazyLock::new(|| {
    let source = Source::builtin(BUILTIN_ENTRYPOINT);
    let id = source.id();
    (source, id)
});

pub async fn follow(
    context: &Context,
    cluster: &Cluster,
    status: &Status,
    plan: &mut Plan,
    lost_latest: bool,
) -> write::Result {
    match &cluster.spec.vcl {
        Some(vcl) => follow_config_map(context, cluster, vcl, status, plan, lost_latest).await,
        None => {
            (plan.source, plan.seeds_at) = (None, None);
            publish(context, cluster, plan, &BUILTIN.0, BUILTIN.1.clone()).await
        }
    }
}

/// Reads the ConfigMap if it has changed since the plan was written.
async fn follow_config_map(
    context: &Context,
    cluster: &Cluster,
    vcl: &Vcl,
    status: &Status,
    plan: &mut Plan,
    lost_latest: bool,
) -> write::Result {
    let (name, entrypoint) = (&vcl.config_map_name, &vcl.entrypoint_file_name);
    let key = cluster.key.sibling(name);
    let version = context.cache.config_maps.get(&key).map_or(0, |config_map| config_map.version);
    let inputs = vcl.inputs.to_json().map(|json| digest([json]));
    let known = |read: &exchange::Source| {
        (&read.config_map, read.resource_version, &read.entrypoint, &read.inputs)
            == (name, version, entrypoint, &inputs)
    };
    if !lost_latest && plan.source.as_ref().is_some_and(known) {
        return Ok(());
    }
    // Seeding once a ConfigMap has been read would replace the user's VCL after a deletion or a mistyped name.
    if version == 0 && plan.source.is_none() && status.vcl.config_map_version.is_empty() && !was_missing(status) {
        let now = clock::now();
        let latest = (now + SEED_DELAY).as_millisecond();
        // Another leader's clock may have been ahead.
        if now.as_millisecond() < *plan.seeds_at.insert(plan.seeds_at.unwrap_or(latest).min(latest)) {
            return Ok(());
        }
        match context.writer.create(Kind::ConfigMap, &key, &published::seed(&key, entrypoint).body).await {
            Ok(()) => tracing::info!(config_map = name, "seeded with the built-in VCL"),
            Err(Error::Conflict) => {}
            Err(other) => return Err(other),
        }
    }

    let mut read =
        exchange::Source { config_map: name.clone(), entrypoint: entrypoint.clone(), inputs, ..Default::default() };
    let source = match context.writer.get(Kind::ConfigMap, &key).await? {
        None => Err(Problem::new(MISSING, format!("ConfigMap {name} does not exist"))),
        Some((config_map, version)) => {
            read.resource_version = version;
            read.skips_guard = config_map["metadata"]["annotations"][names::SKIP_GUARD] == "true";
            read.vcl_version = config_map["metadata"]["annotations"][names::VCL_VERSION]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(Into::into);
            let config_map = serde_json::from_value(config_map)
                .map_err(|error| Error::Transient(format!("ConfigMap {key}: {error}")))?;
            let source = Source::of_config_map(entrypoint, vcl.inputs.clone(), config_map);
            let explain = |problem: Problem| match &*problem.reason {
                INVALID_CONFIG_MAP => {
                    Problem::new(INVALID_CONFIG_MAP, format!("ConfigMap {name}: {}", problem.message))
                }
                _ => problem,
            };
            source.check().map_err(explain).map(|()| source)
        }
    };
    read.problem = source.as_ref().err().cloned();
    if read.problem.is_some() {
        // The annotation is about its own content, and not about a candidate from before.
        read.skips_guard = plan.source.as_ref().is_some_and(|before| before.skips_guard);
    }
    (plan.source, plan.seeds_at) = (Some(read), None);
    match source {
        Ok(source) => publish(context, cluster, plan, &source, source.id()).await,
        Err(_) => Ok(()),
    }
}

fn was_missing(status: &Status) -> bool {
    status.conditions.iter().any(|condition| condition.reason == MISSING)
}
