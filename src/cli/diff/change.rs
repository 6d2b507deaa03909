//! One object or file before and after, as text.

use super::fields::LAST_APPLIED;
use crate::{
    api::{Kind, names},
    cli::shared::output::{BOLD, GREEN, RED, YELLOW, paint, yaml},
    manifests::remove_nulls,
};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct Change {
    /// Such as `Service shop/cache`.
    pub object: String,
    /// `create`, `update` or `delete`.
    pub action: &'static str,
    /// Why this was computed here, and so lacks what defaults and admission would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<String>,
    pub diff: String,
}

impl Change {
    pub fn of_text(object: String, before: Option<&str>, after: Option<&str>) -> Option<Self> {
        let action = match (before, after) {
            _ if before == after => return None,
            (None, _) => "create",
            (_, None) => "delete",
            _ => "update",
        };
        let mut differ = similar::TextDiff::configure();
        let diff =
            differ.timeout(std::time::Duration::from_secs(1)).diff_lines(before.unwrap_or(""), after.unwrap_or(""));
        Some(Self { object, action, local: None, diff: diff.unified_diff().missing_newline_hint(false).to_string() })
    }

    pub fn of_object(
        kind: Kind,
        name: impl std::fmt::Display,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> Option<Self> {
        let [mut before, mut after] = [before, after].map(|object| object.map(essence));
        if kind == Kind::Secret {
            mask(&mut before, &mut after);
        }
        if before == after {
            return None;
        }
        let [before, after] = [before, after].map(|object| object.map(|object| yaml(&object).unwrap_or_default()));
        Self::of_text(format!("{kind} {name}"), before.as_deref(), after.as_deref())
    }

    pub fn text(&self) -> String {
        let local =
            self.local.as_ref().map(|why| paint(YELLOW, &format!("# local diff: {why}")) + "\n").unwrap_or_default();
        let line = |line: &str| match line.bytes().next() {
            Some(b'+') => paint(GREEN, line) + "\n",
            Some(b'-') => paint(RED, line) + "\n",
            _ => format!("{line}\n"),
        };
        let header = paint(BOLD, &format!("--- {0}\n+++ {0} ({1})", self.object, self.action));
        format!("{local}{header}\n{}", self.diff.lines().map(line).collect::<String>())
    }
}

/// Without what the API server and the writers keep for themselves. kubectl's annotation has a Secret's values.
fn essence(object: &Value) -> Value {
    let (mut object, metadata) = (object.clone(), &object["metadata"]);
    object["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "finalizers": metadata["finalizers"]});
    object["status"] = Value::Null;
    if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
        annotations.retain(|name, _| ![LAST_APPLIED, names::APPLIED].contains(&&**name));
    }
    remove_nulls(&mut object);
    if let Some(fields) = object["metadata"].as_object_mut() {
        fields.retain(|_, field| *field != json!({}))
    }
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| *field != json!({}))
    }
    object.sort_all_objects();
    object
}

/// Not only `data`: a mistyped field has values too, and some tools keep a copy in an annotation.
fn mask(before: &mut Option<Value>, after: &mut Option<Value>) {
    fn hide(value: &mut Value, other: &Value, when: &str) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| hide(field, &other[name], when)),
            _ => *value = if value == other { "***".into() } else { format!("*** ({when})").into() },
        }
    }
    let [old, new] = [&before, &after].map(|secret| (*secret).clone().unwrap_or_default());
    for (secret, plain, other, when) in [(before, &old, &new, "before"), (after, &new, &old, "after")] {
        let Some(secret) = secret else { continue };
        hide(secret, other, when);
        for path in ["/apiVersion", "/kind", "/type", "/immutable", "/metadata/labels", "/metadata/finalizers"] {
            if let Some((masked, plain)) = secret.pointer_mut(path).zip(plain.pointer(path)) {
                masked.clone_from(plain);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_shows_no_value_wherever_it_stands() {
        let secret = json!({"type": "Opaque", "stringdata": {"a": "zebra"}, "data": ["zebra"],
            "metadata": {"annotations": {"copy": "zebra"}}});
        let diff = Change::of_object(Kind::Secret, "a", None, Some(&secret)).unwrap().diff;
        assert!(!diff.contains("zebra") && diff.contains("type: Opaque") && diff.contains("stringdata"), "{diff}");
    }
}
