//! The Go values that a template can meet.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

#[derive(Clone, Debug)]
pub enum Value {
    Nil,
    Bool(bool),
    /// With the name of its Go type, which `printf` can show.
    Int(i64, &'static str),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Value]>, Range<usize>),
    /// With what `index` gives for an absent key.
    Map(Arc<BTreeMap<String, Value>>, Absent),
    /// Only the first `printed` fields show when the whole struct is printed.
    Struct {
        fields: Arc<[(&'static str, Value)]>,
        printed: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Absent {
    Nil,
    EmptyText,
}

impl Value {
    pub fn int(value: i64) -> Self {
        Self::Int(value, "int")
    }

    pub fn int32(value: i32) -> Self {
        Self::Int(value.into(), "int32")
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        let items: Arc<[Value]> = items.into_iter().collect();
        let all = 0..items.len();
        Self::List(items, all)
    }

    /// A `map[string]any`.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()), Absent::Nil)
    }

    /// As Go decodes YAML: whole numbers stay whole.
    pub fn of_json(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => number.as_i64().map_or(Self::Float(number.as_f64().unwrap_or_default()), Self::int),
            Json::String(text) => Self::text(text),
            Json::Array(items) => Self::list(items.iter().map(Self::of_json)),
            Json::Object(fields) => Self::map(fields.iter().map(|(name, field)| (&**name, Self::of_json(field)))),
        }
    }

    /// A `map[string]string`.
    pub fn text_map(entries: &BTreeMap<String, String>) -> Self {
        let entries = entries.iter().map(|(key, value)| (key.clone(), Self::text(value)));
        Self::Map(Arc::new(entries.collect()), Absent::EmptyText)
    }

    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(value, _) => *value != 0,
            Self::Float(value) => *value != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_, range) => !range.is_empty(),
            Self::Map(entries, _) => !entries.is_empty(),
            Self::Struct { .. } => true,
        }
    }

    /// Go's name for a scalar's type; a plain word for the others, whose Go names depend on the program.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_, kind) => kind,
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::List(..) => "list",
            Self::Map(..) => "map",
            Self::Struct { .. } => "struct",
        }
    }

    pub(super) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(..) | Self::Map(..) | Self::Struct { .. })
    }

    pub(super) fn field(&self, name: &str) -> Result<&Value, String> {
        match self {
            Self::Map(entries, _) => entries.get(name).ok_or_else(|| format!("map has no entry for key {name:?}")),
            Self::Struct { fields, .. } => {
                fields.iter().find(|(field, _)| *field == name).map(|(_, value)| value).ok_or_else(|| {
                    let known: Vec<_> = fields.iter().map(|(field, _)| *field).collect();
                    format!("there is no field {name}, only {}", known.join(", "))
                })
            }
            other => Err(format!("can't evaluate field {name} in type {}", other.kind())),
        }
    }
}
