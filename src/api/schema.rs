//! Judges a `VarnishCluster` as the API server would, for where there is none.

use super::crd;
use kube_cel::{CompiledSchema, Validator};
use regex::Regex;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Debug, PartialEq)]
pub struct Fault {
    /// Field names and list positions.
    pub path: Vec<String>,
    pub message: String,
}

pub struct Schema {
    root: Value,
    rules: CompiledSchema,
    validator: Validator,
    patterns: HashMap<String, Regex>,
}

impl Default for Schema {
    fn default() -> Self {
        let root = crd::schema();
        let rules = kube_cel::compile_schema(&in_plain_cel(&root));
        Self { rules, root, validator: Validator::new(), patterns: HashMap::new() }
    }
}

/// The library has no `type()`, and our objects have no past. The API server would find these forms too costly.
fn in_plain_cel(schema: &Value) -> Value {
    let is_int = Regex::new(r"type\(([a-z.]+)\) == int").expect("it is constant");
    let text = schema.to_string().replace("oldSelf.hasValue() || ", "");
    serde_json::from_str(&is_int.replace_all(&text, "$1 != string($1)")).expect("only rules have changed")
}

const METADATA: &str = "name generateName namespace labels annotations finalizers ownerReferences managedFields uid \
                        resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds selfLink";

pub fn with_defaults(object: &Value) -> Value {
    kube_cel::apply_defaults(&crd::schema(), object)
}

/// The one of `known` that was probably meant, in words.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    let best = known.into_iter().filter(|name| likeness(name) > 0.8).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

impl Schema {
    /// `object` has no nulls.
    pub fn faults(&mut self, object: &Value) -> Vec<Fault> {
        let mut walk = Walk { patterns: &mut self.patterns, path: vec!["spec".into()], faults: Vec::new() };
        match object.get("spec") {
            Some(spec) => walk.value(&self.root["properties"]["spec"], spec),
            None => walk.fault("is missing"),
        }
        let top = "apiVersion kind metadata spec status";
        for (parent, fields, known) in [(None, object, top), (Some("metadata"), &object["metadata"], METADATA)] {
            let names = fields.as_object().into_iter().flatten().map(|(name, _)| &**name);
            for name in names.filter(|name| !known.split(' ').any(|known| known == *name)) {
                walk.path = parent.into_iter().chain([name]).map(Into::into).collect();
                walk.fault(format!("is not a known field{}", suggestion(name, known.split(' '))));
            }
        }
        // Rules count on the types.
        if !walk.faults.is_empty() {
            return walk.faults;
        }
        let broken = self.validator.validate_compiled(&self.rules, &kube_cel::apply_defaults(&self.root, object), None);
        let fault = |error: kube_cel::ValidationError| {
            let path =
                error.field_path.split(['.', '[', ']']).filter(|step| !step.is_empty()).map(Into::into).collect();
            Fault { path, message: error.message }
        };
        broken.err().into_iter().flat_map(|errors| errors.into_vec()).map(fault).collect()
    }
}

struct Walk<'a> {
    patterns: &'a mut HashMap<String, Regex>,
    path: Vec<String>,
    faults: Vec<Fault>,
}

impl Walk<'_> {
    fn fault(&mut self, message: impl Into<String>) {
        self.faults.push(Fault { path: self.path.clone(), message: message.into() });
    }

    fn within(&mut self, step: impl ToString, look: impl FnOnce(&mut Self)) {
        self.path.push(step.to_string());
        look(self);
        self.path.pop();
    }

    fn value(&mut self, schema: &Value, value: &Value) {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let (fits, wanted) = match schema["type"].as_str() {
            Some("object") => (value.is_object(), "a map"),
            Some("array") => (value.is_array(), "a list"),
            Some("string") => (value.is_string(), "a string; put it in quotes"),
            Some("boolean") => (value.is_boolean(), "true or false"),
            Some("integer") => (is_whole, "a whole number"),
            _ if schema["x-kubernetes-int-or-string"] == true => {
                (is_whole || value.is_string(), "a whole number or a string")
            }
            _ => (true, ""),
        };
        if !fits {
            return self.fault(format!("must be {wanted}"));
        }
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
            return self.fault(format!(
                "must be one of {}",
                allowed.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
            ));
        }
        let (size, least, most, unit) = match value {
            Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " entries"),
            Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
            Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
            other => (other.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        };
        let most = schema[most].as_f64().or((schema["format"] == "int32").then_some(i32::MAX.into()));
        schema[least]
            .as_f64()
            .filter(|least| size < *least)
            .inspect(|it| self.fault(format!("must be at least {it}{unit}")));
        most.filter(|most| size > *most).inspect(|it| self.fault(format!("must be at most {it}{unit}")));
        match value {
            Value::Object(fields) => self.fields(schema, fields),
            Value::Array(items) => self.items(schema, items),
            Value::String(text) => self.text(schema, text),
            _ => {}
        }
    }

    fn fields(&mut self, schema: &Value, fields: &serde_json::Map<String, Value>) {
        for (name, field) in fields {
            self.within(name, |walk| match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                Some(schema) => walk.value(schema, field),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => {
                    let known = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| &**name);
                    walk.fault(format!("is not a known field{}", suggestion(name, known)));
                }
            });
        }
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !fields.contains_key(name) && schema["properties"][name].get("default").is_none() {
                self.within(name, |walk| walk.fault("is missing"));
            }
        }
    }

    fn items(&mut self, schema: &Value, items: &[Value]) {
        let key = schema["x-kubernetes-list-map-keys"][0].as_str();
        for (at, item) in items.iter().enumerate() {
            self.within(at, |walk| {
                walk.value(&schema["items"], item);
                if let Some(key) = key.filter(|key| items[..at].iter().any(|earlier| earlier[key] == item[key])) {
                    walk.fault(format!("has the {key} of an earlier item"));
                }
            });
        }
    }

    fn text(&mut self, schema: &Value, text: &str) {
        if let Some(pattern) = schema["pattern"].as_str() {
            let compile = || Regex::new(pattern).expect("the patterns are ours");
            if !self.patterns.entry(pattern.to_owned()).or_insert_with(compile).is_match(text) {
                self.fault(format!("must match {pattern}"));
            }
        }
        if schema["format"] == "cidr" && text.parse::<ipnet::IpNet>().is_err() {
            self.fault("must be a cidr, such as 10.1.0.0/16");
        }
    }
}
