//! Lays a user's JSON over ours as `kubectl patch` does. Kubernetes has this only inside its Go code.

use serde_json::Value;

const DIRECTIVE: &str = "$patch";

/// The fields that tell a list's items apart, best first. Other lists are replaced whole.
fn merge_keys(list: &str) -> &'static [&'static str] {
    match list {
        "containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets" | "schedulingGates"
        | "resourceClaims" => &["name"],
        "ports" => &["name", "containerPort", "port"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "topologySpreadConstraints" => &["topologyKey"],
        _ => &[],
    }
}

/// What is deleted is left as null.
pub fn merge(base: &mut Value, overlay: &Value) {
    merge_field("", base, overlay);
}

fn merge_field(name: &str, base: &mut Value, overlay: &Value) {
    let (keys, replaces) = (merge_keys(name), |item: &Value| *item == serde_json::json!({DIRECTIVE: "replace"}));
    match overlay {
        _ if overlay[DIRECTIVE] == "delete" => *base = Value::Null,
        Value::Object(fields) => {
            if !base.is_object() || overlay[DIRECTIVE] == "replace" {
                *base = Value::Object(Default::default());
            }
            // Any other directive goes on to the API server, which names it.
            for (name, field) in fields.iter().filter(|(name, field)| *name != DIRECTIVE || *field != "replace") {
                merge_field(name, &mut base[name], field);
            }
        }
        Value::Array(items) if !keys.is_empty() => {
            let mut merged = base.as_array().filter(|_| !items.iter().any(replaces)).cloned().unwrap_or_default();
            for item in items.iter().filter(|item| !replaces(item)) {
                let key = keys.iter().find(|key| !item[**key].is_null());
                let at = key.and_then(|key| merged.iter().position(|ours| ours[*key] == item[*key]));
                let at = at.unwrap_or_else(|| {
                    merged.push(Value::Null);
                    merged.len() - 1
                });
                merge(&mut merged[at], item);
            }
            *base = merged.into();
        }
        other => *base = other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn lists_merge_by_their_keys_and_the_directives_delete_and_replace() {
        let mut base = json!({
            "containers": [{"name": "a", "args": ["1"], "env": [{"name": "X", "value": "1"}], "probe": {"http": 1}}],
            "volumes": [{"name": "a"}, {"name": "b"}],
            "topologySpreadConstraints": [{"topologyKey": "a"}],
            "gone": 1,
        });
        let container =
            json!({"name": "a", "args": ["2"], "env": [{"name": "Y"}], "probe": {"$patch": "replace", "tcp": 1}});
        let overlay = json!({
            "containers": [{"name": "b"}, container],
            "volumes": [{"name": "a", "$patch": "delete"}],
            "topologySpreadConstraints": [{"$patch": "replace"}, {"topologyKey": "b"}],
            "gone": null,
        });
        merge(&mut base, &overlay);
        crate::manifests::remove_nulls(&mut base);
        let merged = json!({"name": "a", "args": ["2"], "env": [{"name": "X", "value": "1"}, {"name": "Y"}], "probe": {"tcp": 1}});
        let expected = json!({
            "containers": [merged, {"name": "b"}],
            "volumes": [{"name": "b"}],
            "topologySpreadConstraints": [{"topologyKey": "b"}],
        });
        assert_eq!(base, expected);
    }
}
