//! Makes an owned object satisfy its manifest, with no request if it does already.

use super::{
    Call, Error, Result, Writer,
    compare::{self, Difference},
};
use crate::{
    api::{Kind, digest, names, status::Problem},
    manifests::Manifest,
    watch::{Entry, Owned},
};
use http::Method;
use serde_json::{Value, json};

impl Writer {
    pub async fn apply(&self, manifest: Manifest) -> Result {
        let live = self.cache.owned(manifest.kind, &manifest.key);
        self.apply_over(manifest, live.as_deref(), Value::Null).await
    }

    /// `live` is what the manifest was decided on. `initial_data` is written only if the object is created.
    pub async fn apply_over(&self, mut manifest: Manifest, live: Option<&Entry<Owned>>, initial_data: Value) -> Result {
        if !self.cache.watches_namespace(manifest.key.namespace()) {
            let message =
                format!("{} {} is outside the operator's WATCH_NAMESPACES or rights", manifest.kind, manifest.key);
            return Err(Error::Refused(Problem::new("NamespaceNotWatched", message)));
        }
        if live.is_some_and(|live| *live.owner_uid != manifest.body["metadata"]["labels"][names::UID]) {
            return Err(not_ours(&manifest));
        }
        // The hash tells of fields that we no longer want; the comparison, of fields that others have changed.
        let hash = digest([manifest.body.to_string()]);
        let number = u64::from_str_radix(&hash, 16).expect("a digest is 16 hex digits");
        if live.is_some_and(|live| live.satisfies.get() == Some(&number)) {
            return Ok(());
        }
        let difference = live.map(|live| compare::difference(&live.object(), &manifest.body));
        if let (Some(live), Some(Difference::None)) = (live.filter(|live| live.applied.ends_with(&hash)), &difference) {
            _ = live.satisfies.set(number);
            return Ok(());
        }

        let shape = compare::shape(&manifest.body);
        let applied = json!(format!("{shape}.{hash}"));
        manifest.body["metadata"]["annotations"][names::APPLIED] = applied.clone();
        let (kind, key) = (manifest.kind, manifest.key.clone());
        let patch = match difference {
            Some(Difference::Values(patch)) => Some(patch),
            Some(Difference::None) => Some(json!({})),
            _ => None,
        };
        let written = match live {
            None => self.create_owned(manifest, initial_data).await?,
            // No field goes, so a merge patch does it, at less than half of what an apply costs the API server.
            Some(live) if let Some(mut patch) = patch.filter(|_| live.applied.starts_with(&shape)) => {
                patch["metadata"]["annotations"][names::APPLIED] = applied;
                self.patch(kind, &key, live.version, patch).await?
            }
            Some(live) if let Some(ports) = renumbered_ports(&live.object(), &manifest.body) => {
                self.patch(kind, &key, live.version, json!({"spec": {"ports": ports}})).await?;
                return Err(Error::Conflict);
            }
            Some(live) => self.update(manifest, live, !live.applied.starts_with(&shape)).await?,
        };
        // Whatever admission has made of it, writing the same again would change nothing.
        if let Some(stored) = self.cache.owned(kind, &key).filter(|stored| stored.version == written) {
            _ = stored.satisfies.set(number);
        }
        Ok(())
    }

    async fn create_owned(&self, mut manifest: Manifest, initial_data: Value) -> Result<u64> {
        if !initial_data.is_null() {
            manifest.body["data"] = initial_data;
        }
        let Manifest { kind, key, body } = &manifest;
        match self.write(&Call::new(Method::POST, *kind, key, Some(body)), 0).await {
            Err(Error::Conflict) if self.cache.owned(*kind, key).is_none() => {}
            written => return written.map(|object| object.version()),
        }
        // It exists without the label that we watch by: someone else's, or ours with the label taken off.
        let labels = &body["metadata"]["labels"];
        match self.read(*kind, key, 0).await? {
            Some((object, _)) if object.owner_uid() != labels[names::UID].as_str() => return Err(not_ours(&manifest)),
            Some((object, _)) => {
                _ = self.patch(*kind, key, object.version(), json!({"metadata": {"labels": labels}})).await?
            }
            None => {}
        }
        Err(Error::Conflict)
    }

    async fn update(&self, mut manifest: Manifest, live: &Entry<Owned>, may_drop_fields: bool) -> Result<u64> {
        let seen =
            if may_drop_fields && live.has_unapplied_fields { self.move_fields(live).await? } else { live.version };
        manifest.body["metadata"]["resourceVersion"] = json!(seen.to_string());
        // With the UID, an apply cannot bring back an object that was deleted meanwhile.
        manifest.body["metadata"]["uid"] = json!(live.uid);
        let mut call = Call::new(Method::PATCH, manifest.kind, &manifest.key, Some(&manifest.body));
        call.path.push_str("?force=true");
        call.content_type = "application/apply-patch+yaml";
        Ok(self.write(&call, seen).await?.version())
    }

    /// A server-side apply removes only fields that an earlier apply set. This hands it those of our create, and
    /// those of the Go operator's updates. Returns the object's new version.
    async fn move_fields(&self, live: &Entry<Owned>) -> Result<u64> {
        let (object, _) =
            self.get(live.kind, &live.key).await?.filter(|(_, version)| *version == live.version).ok_or_else(|| {
                self.cache.absorb(live.kind, &live.key, None, live.version);
                Error::Conflict
            })?;
        let entries = object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        let (ours, mut kept): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|entry| entry["manager"] == names::FIELD_MANAGER && entry["subresource"].is_null());
        let mut fields = json!({});
        ours.iter().for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
        if let (Kind::Secret, Some(fields)) = (live.kind, fields.as_object_mut()) {
            // No manifest has a Secret's value, so an apply that owned it would delete it.
            fields.remove("f:data");
        }
        kept.push(json!({
            "manager": names::FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": live.kind.api_version(),
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        }));
        self.patch(live.kind, &live.key, live.version, json!({"metadata": {"managedFields": kept}})).await
    }
}

/// A Service's ports with our numbers, if one of ours has another. An apply merges ports by number, so it would
/// add a second one of the same name.
pub fn renumbered_ports(live: &Value, manifest: &Value) -> Option<Value> {
    let wanted = manifest["spec"]["ports"].as_array()?;
    let before = &live["spec"]["ports"];
    let mut ports = before.clone();
    for port in ports.as_array_mut()? {
        if let Some(ours) = wanted.iter().find(|ours| ours["name"] == port["name"]) {
            port["port"] = ours["port"].clone();
        }
    }
    (ports != *before).then_some(ports)
}

fn unite(into: &mut Value, fields: &Value) {
    for (name, children) in fields.as_object().into_iter().flatten() {
        if into[name].is_null() {
            into[name] = json!({});
        }
        unite(&mut into[name], children);
    }
}

fn not_ours(manifest: &Manifest) -> Error {
    let message = format!(
        "{} {} exists and is not this cluster's; delete it, or give the cluster another name",
        manifest.kind, manifest.key
    );
    Error::Refused(Problem::new("NameTaken", message))
}
