//! A cluster's Secrets: the generated ones, whose values are never replaced, and those that its agents read.

use crate::{
    api::{
        Cluster, Key, Kind, digest,
        exchange::Plan,
        names,
        status::{Problem, Status},
    },
    manifests::{Manifest, access},
    reconcile::Context,
    watch::{Cache, Owned},
    write::{self, Error},
};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};

/// Returns the mark for `status.admAuthChecked`, which saves reading a user's Secret again.
pub async fn ensure(context: &Context, cluster: &Cluster, status: &Status) -> write::Result<String> {
    let (cache, writer) = (&context.cache, &context.writer);
    let (key, entry) = access::admin_secret_location(cluster);
    let is_ours = cache.owned(Kind::Secret, &key).is_some_and(|live| live.belongs_to(&cluster.uid));
    let theirs = cache.secrets.get(&key).filter(|_| cluster.spec.varnish.adm_auth.is_some() && !is_ours);

    let Some(theirs) = theirs else {
        return match ensure_own(context, cluster, access::admin_secret(cluster), entry).await {
            // The user's own, which the watch had not shown yet.
            Err(Error::Refused(_))
                if cluster.spec.varnish.adm_auth.is_some() && !is_ours && cache.secrets.get(&key).is_some() =>
            {
                Err(Error::Conflict)
            }
            other => other.map(|()| String::new()),
        };
    };

    let mark = |version: u64| digest([key.name(), entry, &version.to_string()]);
    if status.adm_auth_checked == mark(theirs.version) {
        return Ok(mark(theirs.version));
    }
    let gone = || Error::Transient(format!("Secret {key} has just been deleted"));
    let (secret, version) = writer.get(Kind::Secret, &key).await?.ok_or_else(gone)?;
    if secret["data"][entry].as_str().is_some_and(|value| !value.is_empty()) {
        return Ok(mark(version));
    }
    writer.patch(Kind::Secret, &key, version, json!({"data": generated(entry)?})).await.map(mark)
}

/// With a value under `entry`.
pub async fn ensure_own(context: &Context, cluster: &Cluster, manifest: Manifest, entry: &str) -> write::Result {
    let live = context.cache.owned(Kind::Secret, &manifest.key);
    let is_emptied =
        |live: &Owned| live.belongs_to(&cluster.uid) && !live.filled_keys.iter().any(|filled| filled == entry);
    if let Some(live) = live.as_ref().filter(|live| is_emptied(live)) {
        context.writer.patch(Kind::Secret, &live.key, live.version, json!({"data": generated(entry)?})).await?;
        return Err(Error::Conflict);
    }
    let initial = if live.is_none() { generated(entry)? } else { Value::Null };
    context.writer.apply_over(manifest, live.as_deref(), initial).await
}

/// The Secrets of the last good revision, as far as the pods' Role has them already. Whoever can edit ConfigMaps can
/// edit the plan, and must gain no Secret by that.
pub fn still_needed(cache: &Cache, cluster: &Cluster, role: &Key) -> Vec<String> {
    let plan = cache.document::<Plan>(cluster, names::plan).unwrap_or_default();
    let mut needed =
        plan.stable.as_ref().and_then(|id| plan.revision(id)).map(|it| it.secrets.clone()).unwrap_or_default();
    needed.retain(|name| {
        let role = cache.owned(Kind::Role, role).map(|role| role.object()).unwrap_or_default();
        let grants = |rule: &Value| {
            rule["resources"] == json!(["secrets"])
                && rule["resourceNames"].as_array().is_some_and(|names| names.contains(&json!(name)))
        };
        role["rules"].as_array().into_iter().flatten().any(grants)
    });
    needed
}

pub fn missing(context: &Context, cluster: &Cluster) -> Option<Problem> {
    let name = cluster.read_secrets().find(|name| context.cache.secrets.get(&cluster.key.sibling(name)).is_none())?;
    let message =
        format!("Secret {name} does not exist: pods that have read it keep its values, and no other can read them");
    Some(Problem::new("SecretMissing", message))
}

/// Text, so that it survives a shell.
fn generated(entry: &str) -> write::Result<Value> {
    let mut random = [0; 32];
    SystemRandom::new().fill(&mut random).map_err(|_| Error::Transient("the system gives no random numbers".into()))?;
    Ok(json!({entry: k8s_openapi::ByteString(hex::encode(random).into_bytes())}))
}
