//! A YAML document that remembers the line of each field.

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use std::collections::BTreeMap;

pub struct Located(pub Value, pub Lines);

/// By field name, or position in a list.
#[derive(Clone, Default)]
pub struct Lines(pub BTreeMap<String, (usize, Lines)>);

impl Lines {
    /// Of as much of `path` as is there.
    pub fn of(&self, path: &[impl AsRef<str>]) -> Option<usize> {
        let (first, rest) = path.split_first()?;
        self.0.get(first.as_ref()).map(|(line, inner)| inner.of(rest).unwrap_or(*line))
    }
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader)
    }
}

struct Reader;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Located, E> {
            Ok(Located(value.into(), Lines::default()))
        }
    )*};
}

impl<'de> Visitor<'de> for Reader {
    type Value = Located;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a value that JSON has too")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Located, E> {
        Ok(Located(Value::Null, Lines::default()))
    }

    fn visit_none<E: Error>(self) -> Result<Located, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Located, A::Error> {
        let (mut values, mut lines) = (Vec::new(), Lines::default());
        while let Some(Spanned { value: Located(value, inner), defined, .. }) = items.next_element()? {
            lines.0.insert(values.len().to_string(), (defined.line() as usize, inner));
            values.push(value);
        }
        Ok(Located(values.into(), lines))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Located, A::Error> {
        let (mut values, mut lines) = (Map::new(), Lines::default());
        while let Some((name, Located(value, inner))) = fields.next_entry::<Spanned<String>, _>()? {
            lines.0.insert(name.value.clone(), (name.defined.line() as usize, inner));
            values.insert(name.value, value);
        }
        Ok(Located(values.into(), lines))
    }
}
