//! Whether an object still has the fields that we want, whatever Kubernetes and others have added to it.

use crate::api::{digest, quantity};
use serde_json::{Map, Value};

/// Lists that are merged by key, so that others may add to them.
const SHARED_LISTS: [&str; 8] =
    ["containers", "initContainers", "volumes", "volumeMounts", "env", "ports", "imagePullSecrets", "ownerReferences"];
/// Maps that are ours as a whole: one more entry changes what they select.
const WHOLE_MAPS: [&str; 3] = ["selector", "matchLabels", "nodeSelector"];
const QUANTITIES: [&str; 2] = ["limits", "requests"];

#[derive(Debug, PartialEq)]
pub enum Difference {
    None,
    /// Only single values differ, and this merge patch sets them.
    Values(Value),
    /// A list or a whole map differs, and only an apply can tell our entries from other people's.
    Structure,
}

/// `live` lacks the fields that identify an object, as the store keeps it.
pub fn difference(live: &Value, manifest: &Value) -> Difference {
    fn of_fields(live: &Value, wanted: &Map<String, Value>, path: Option<&str>) -> Option<Map<String, Value>> {
        let mut patch = Map::new();
        for (name, wanted) in wanted {
            match (path, &**name, wanted) {
                (None, "apiVersion" | "kind", _) | (Some("metadata"), "name" | "namespace", _) => {}
                (_, _, Value::Object(fields)) if !WHOLE_MAPS.contains(&&**name) && !QUANTITIES.contains(&&**name) => {
                    let inner = of_fields(&live[name], fields, Some(if path.is_none() { name } else { "" }))?;
                    patch.extend((!inner.is_empty()).then(|| (name.clone(), inner.into())));
                }
                _ if field_covers(name, &live[name], wanted) => {}
                (_, _, Value::Object(_) | Value::Array(_)) => return None,
                _ => _ = patch.insert(name.clone(), wanted.clone()),
            }
        }
        Some(patch)
    }
    match manifest.as_object().and_then(|wanted| of_fields(live, wanted, None)) {
        Some(patch) if patch.is_empty() => Difference::None,
        Some(patch) => Difference::Values(patch.into()),
        None => Difference::Structure,
    }
}

pub fn covers(live: &Value, wanted: &Value) -> bool {
    field_covers("", live, wanted)
}

fn field_covers(name: &str, live: &Value, wanted: &Value) -> bool {
    let length = |value: &Value| value.as_array().map(Vec::len).or(value.as_object().map(|map| map.len())).unwrap_or(0);
    match wanted {
        Value::Object(fields) if QUANTITIES.contains(&name) => {
            fields.iter().all(|(name, wanted)| same_quantity(&live[name], wanted))
        }
        Value::Object(_) if WHOLE_MAPS.contains(&name) && length(live) > length(wanted) => false,
        Value::Object(fields) => fields.iter().all(|(name, wanted)| field_covers(name, &live[name], wanted)),
        Value::Array(items) if SHARED_LISTS.contains(&name) => {
            items.iter().all(|wanted| live.as_array().into_iter().flatten().any(|live| covers(live, wanted)))
        }
        Value::Array(items) => {
            length(live) == items.len() && items.iter().enumerate().all(|(at, wanted)| covers(&live[at], wanted))
        }
        Value::Null => length(live) == 0,
        _ if matches!(name, "sizeLimit" | "divisor") => same_quantity(live, wanted),
        // The API server drops most zero values.
        _ => live == wanted || (live.is_null() && (*wanted == false || *wanted == 0 || *wanted == "")),
    }
}

/// The API server stores `0.5` as `500m`.
fn same_quantity(live: &Value, wanted: &Value) -> bool {
    live == wanted
        || quantity(live).zip(quantity(wanted)).is_some_and(|(live, wanted)| (live - wanted).abs() <= wanted * 1e-12)
}

/// A hash of which fields a manifest sets. Lists count with their content, which holds their keys.
pub fn shape(manifest: &Value) -> String {
    fn write(out: &mut String, value: &Value) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(name, field)| {
                out.extend([name, "{"]);
                write(out, field);
                out.push('}');
            }),
            Value::Array(_) => out.push_str(&value.to_string()),
            _ => {}
        }
    }
    let mut out = String::new();
    write(&mut out, manifest);
    digest([out])[..8].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    #[test]
    fn defaults_and_other_peoples_additions_are_no_drift() {
        let wanted = json!({"containers": [{"name": "a", "stdin": false, "resources": {"limits": {"cpu": "0.5", "memory": "1024Mi", "gpu": 1}}}]});
        let ours = json!({"name": "a", "imagePullPolicy": "Never", "resources": {"limits": {"cpu": "500m", "memory": "1Gi", "gpu": "1"}}});
        assert!(covers(&json!({"containers": [{"name": "mesh"}, ours], "dnsPolicy": "ClusterFirst"}), &wanted));
    }

    #[test]
    fn a_changed_missing_or_widened_field_of_ours_is_drift() {
        for (live, wanted) in [
            (json!({"replicas": 2}), json!({"replicas": 0})),
            (json!({}), json!({"ports": [{"port": 80}]})),
            (json!({"args": ["-a", "-b"]}), json!({"args": ["-a"]})),
            (json!({"selector": {"a": "1", "b": "2"}}), json!({"selector": {"a": "1"}})),
            (json!({"subjects": [{"name": "a"}, {"name": "b"}]}), json!({"subjects": [{"name": "a"}]})),
            (json!({"limits": {"memory": "1G"}}), json!({"limits": {"memory": "1Gi"}})),
        ] {
            assert!(!covers(&live, &wanted), "{live}");
        }
    }

    #[test]
    fn a_patch_has_only_the_values_that_differ_and_never_a_list_or_a_selector() {
        let live = json!({"metadata": {}, "spec": {"replicas": 1, "name": "a", "selector": {"a": "1"}, "ports": [1]}});
        let wanting = |spec| difference(&live, &json!({"kind": "A", "metadata": {"name": "a"}, "spec": spec}));
        assert_eq!(wanting(live["spec"].clone()), Difference::None);
        assert_eq!(
            wanting(json!({"replicas": 1, "name": "b", "ports": [1]})),
            Difference::Values(json!({"spec": {"name": "b"}}))
        );
        assert_eq!(wanting(json!({"replicas": 2, "ports": [2]})), Difference::Structure);
        assert_eq!(wanting(json!({"selector": {"a": "2"}})), Difference::Structure);
    }

    #[test]
    fn the_shape_changes_only_when_a_field_may_have_gone() {
        assert_eq!(shape(&json!({"replicas": 1})), shape(&json!({"replicas": 2})));
        assert_ne!(shape(&json!({"a": 1, "b": 1})), shape(&json!({"a": 1})));
        assert_ne!(shape(&json!({"ports": [{"port": 1}]})), shape(&json!({"ports": [{"port": 2}]})));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_quantity_is_itself_in_a_smaller_unit(number in 0..1_000_000_u64, unit in 0..5_usize, noise in "[0-9.eEKMimé+-]{0,6}") {
            let [large, small] = [unit + 1, unit].map(|unit| ["", "Ki", "Mi", "Gi", "Ti", "Pi"][unit]);
            let [large, small] = [format!("{number}{large}"), format!("{}{small}", number * 1024)].map(Value::from);
            prop_assert!(same_quantity(&large, &small));
            prop_assert!(!same_quantity(&json!(noise.clone() + "?"), &large) && !same_quantity(&json!(noise), &json!("?")));
        }
    }
}
