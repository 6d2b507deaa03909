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
            mask(before.as_mut(), after.as_mut());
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

fn mask<'a>(mut before: Option<&'a mut Value>, mut after: Option<&'a mut Value>) {
    let [old, new] =
        [&before, &after].map(|secret| secret.as_ref().map(|secret| secret["data"].clone()).unwrap_or_default());
    for (secret, when) in [(&mut before, "before"), (&mut after, "after")] {
        for (key, value) in secret.iter_mut().filter_map(|secret| secret.get_mut("data")?.as_object_mut()).flatten() {
            *value = if old[key] == new[key] { "***".into() } else { format!("*** ({when})").into() };
        }
    }
}
