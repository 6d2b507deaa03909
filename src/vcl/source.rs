//! A user's VCL files, and what can be checked about them without a compiler.

use super::template::Template;
use crate::api::{digest, exchange::RevisionId, status::Problem, vcl::Inputs};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const BUILTIN_ENTRYPOINT: &str = "entrypoint.vcl";
pub const INVALID_CONFIG_MAP: &str = "InvalidVCLConfigMap";
const TEMPLATE_SUFFIX: &str = ".tmpl";

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub entrypoint: String,
    pub files: Files,
    pub inputs: Inputs,
}

impl Source {
    pub fn builtin(entrypoint: &str) -> Self {
        let files = [(entrypoint.to_owned(), include_bytes!("builtin.vcl").to_vec())].into();
        Self { entrypoint: entrypoint.to_owned(), files, inputs: Inputs::default() }
    }

    pub fn of_config_map(entrypoint: &str, inputs: Inputs, config_map: ConfigMap) -> Self {
        let text = config_map.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
        let binary = config_map.binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0));
        Self { entrypoint: entrypoint.to_owned(), files: text.chain(binary).collect(), inputs }
    }

    /// Of a ConfigMap that the API server may not have seen yet.
    pub fn of_json(entrypoint: &str, inputs: Inputs, config_map: &Value) -> Result<Self, String> {
        let fields = json!({"data": config_map["data"], "binaryData": config_map["binaryData"]});
        let config_map = serde_path_to_error::deserialize(fields).map_err(|error| error.to_string())?;
        Ok(Self::of_config_map(entrypoint, inputs, config_map))
    }

    /// The fields of a ConfigMap with these files, and no byte more: the user's may be at the size limit.
    pub fn config_map_fields(&self) -> Value {
        let mut fields = json!({});
        for (name, bytes) in &self.files {
            match str::from_utf8(bytes) {
                Ok(text) => fields["data"][name] = json!(text),
                Err(_) => fields["binaryData"][name] = json!(ByteString(bytes.clone())),
            }
        }
        fields
    }

    pub fn id(&self) -> RevisionId {
        let files = self.files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        let inputs = self.inputs.to_json();
        RevisionId(digest(files.chain([self.entrypoint.as_bytes()]).chain(inputs.as_ref().map(String::as_bytes))))
    }

    /// Whether it has a file or a template that becomes `name`.
    pub fn provides(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.files.contains_key(&format!("{name}{TEMPLATE_SUFFIX}"))
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.inputs.check()?;
        if !self.provides(&self.entrypoint) {
            let keys = self.files.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let entrypoint = &self.entrypoint;
            return Err(invalid(format!("there is no key {entrypoint} or {entrypoint}.tmpl; the keys are: {keys}")));
        }
        self.check_files()
    }

    pub fn has_templates(&self) -> bool {
        self.files.keys().any(|name| output_name(name) != name)
    }

    /// What does not depend on a cluster.
    pub fn check_files(&self) -> Result<(), Problem> {
        for (name, bytes) in &self.files {
            let output = output_name(name);
            // Names with two dots in front are ours.
            if matches!(output, "" | ".") || output.starts_with("..") || output.contains(['/', '\n', '\0']) {
                return Err(invalid(format!("the key {name} does not name a file")));
            }
            if output != name {
                if self.files.contains_key(output) {
                    return Err(invalid(format!("both {output} and {name} are there; remove one of them")));
                }
                parse_template(name, bytes)?;
            }
        }
        Ok(())
    }
}

pub(super) fn invalid(message: impl AsRef<str>) -> Problem {
    Problem::new(INVALID_CONFIG_MAP, message)
}

pub(super) fn output_name(key: &str) -> &str {
    key.strip_suffix(TEMPLATE_SUFFIX).unwrap_or(key)
}

/// Editors on Windows add the mark, and the VCL compiler refuses it.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub fn parse_template<'a>(name: &'a str, bytes: &'a [u8]) -> Result<Template<'a>, Problem> {
    let text =
        str::from_utf8(without_bom(bytes)).map_err(|error| invalid(format!("{name}: save it as UTF-8: {error}")))?;
    Template::parse(name, text).map_err(|error| invalid(error.to_string()))
}

#[cfg(test)]
impl Source {
    pub fn example(files: &[(&str, &str)]) -> Self {
        let files = files.iter().map(|(name, text)| ((*name).to_owned(), text.as_bytes().to_vec())).collect();
        Self { entrypoint: "main.vcl".into(), files, inputs: Inputs::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_is_named() {
        for (files, expected) in [
            (&[("other.vcl", "")][..], "no key main.vcl or main.vcl.tmpl; the keys are: other.vcl"),
            (&[("main.vcl", ""), ("main.vcl.tmpl", "")], "both main.vcl and main.vcl.tmpl"),
            (&[("main.vcl.tmpl", "\n{{ end }}")], "main.vcl.tmpl:2:"),
            (&[("main.vcl", ""), ("..tmpl", "")], "..tmpl does not name a file"),
            (&[("main.vcl", ""), ("../x", "")], "../x does not name a file"),
        ] {
            let problem = Source::example(files).check().unwrap_err();
            assert!(problem.message.contains(expected), "{problem:?}");
        }
        assert_eq!(Source::example(&[("main.vcl", "{{ end }}")]).check(), Ok(()));
    }

    #[test]
    fn a_revision_survives_its_config_map_and_its_id_never_changes() {
        let mut source = Source::example(&[("main.vcl", "vcl 4.1;")]);
        source.files.insert("logo.png".into(), vec![0x89, 0xff]);
        let stored = serde_json::from_value(source.config_map_fields()).unwrap();
        assert_eq!(Source::of_config_map("main.vcl", Inputs::default(), stored), source);
        assert_eq!(source.id().0, "d768ccf5ea4e316e");
        source.inputs.values.insert("a".into(), json!({"c": 1.5, "b": [true]}));
        assert_eq!(source.id().0, "f8b72a5352d94288");
    }
}
