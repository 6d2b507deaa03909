//! Which fields a write takes away. A server-side apply does that only for fields that an earlier apply has set. The
//! real writers hand it the others first, which a dry run cannot, so we read them from `managedFields`.

use serde_json::Value;

const CLIENT_SIDE: &str = "kubectl-client-side-apply";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten().filter(|entry| entry["subresource"].is_null())
}

/// The applier that has most of the object, who will apply it again. What a create or an edit has set stays.
pub fn usual_manager(live: &Value) -> Option<&str> {
    let size = |entry: &&Value| {
        ["f:spec", "f:data"].map(|part| entry["fieldsV1"].get(part).map_or(0, |it| it.to_string().len()))
    };
    let is_applier = |entry: &&Value| entry["operation"] == "Apply" || entry["manager"] == CLIENT_SIDE;
    entries(live).filter(is_applier).max_by_key(size)?["manager"].as_str()
}

/// Takes from `object` what `manager` has set in `live`, nobody else has, and `wanted` lacks.
pub fn remove_unwanted(object: &mut Value, live: &Value, manager: &str, wanted: &Value) {
    let (own, others): (Vec<_>, Vec<_>) = entries(live).partition(|entry| entry["manager"] == manager);
    for entry in own {
        remove(object, &entry["fieldsV1"], &others.iter().map(|entry| &entry["fieldsV1"]).collect::<Vec<_>>(), wanted);
    }
    crate::manifests::remove_nulls(object);
}

/// The keys of `owned` are `f:NAME` for a field, and `k:KEYS` or `v:VALUE` for an item.
fn remove(object: &mut Value, owned: &Value, others: &[&Value], wanted: &Value) {
    for (step, inner) in owned.as_object().into_iter().flatten() {
        let Some((sort, name)) = step.split_once(':').filter(|(_, name)| *name != LAST_APPLIED) else { continue };
        let key: Value = serde_json::from_str(name).unwrap_or_default();
        // A manifest may leave a key, such as a port's protocol, to its default.
        let is_it = |item: &Value| match key.as_object().filter(|_| sort == "k") {
            Some(keys) => keys.iter().all(|(name, value)| item[name].is_null() || item[name] == *value),
            None => *item == key,
        };
        let (target, wanted) = match sort {
            "f" => (object.get_mut(name), wanted.get(name)),
            _ => (
                object.as_array_mut().and_then(|it| it.iter_mut().find(|it| is_it(it))),
                wanted.as_array().and_then(|it| it.iter().find(|it| is_it(it))),
            ),
        };
        let (Some(target), others) = (target, others.iter().filter_map(|other| other.get(step)).collect::<Vec<_>>())
        else {
            continue;
        };
        let is_whole = inner.as_object().is_some_and(|inner| inner.is_empty() || inner.contains_key("."));
        match wanted.filter(|wanted| !wanted.is_null()) {
            None if is_whole && others.is_empty() => *target = Value::Null,
            wanted => remove(target, inner, &others, wanted.unwrap_or(&Value::Null)),
        }
    }
}
