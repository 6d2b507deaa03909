//! The files that one pod compiles.

use super::{
    data::{Data, Secrets},
    explain::Mask,
    reads,
    source::{Files, Source, invalid, output_name, parse_template, without_bom},
    supplied::{self, BACKENDS_FILE},
    template::{MAX_OUTPUT, Value},
};
use crate::api::{
    digest,
    exchange::{Backends, Mode},
    status::Problem,
};
use std::{cell::LazyCell, path::Path};

/// What the pod has to offer.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    pub backends: &'a Backends,
    pub own_node: &'a str,
    /// Absent if none fits this Varnish.
    pub vmod: Option<&'a Path>,
    pub members_dir: &'a Path,
    pub vcl_dir: &'a Path,
    pub secrets: &'a Secrets,
    /// varnishd's, for the agent alone.
    pub invalidation_port: u16,
    pub draining: bool,
}

pub struct Rendered {
    pub files: Files,
    pub mode: Mode,
    /// It must be rendered again when the members change, and not only when groups come or go.
    pub follows_backends: bool,
    pub digest: String,
}

pub fn render(source: &Source, supply: &Supply<'_>) -> Result<Rendered, Problem> {
    render_unmasked(source, supply).map_err(|problem| {
        // What comes before is a file and a line.
        let (place, cause) = problem.message.split_at(problem.message.find(": ").unwrap_or(0));
        Problem::new(&problem.reason, place.to_owned() + &Mask::new(&Files::new(), source, supply).apply(cause))
    })
}

pub(super) fn render_unmasked(source: &Source, supply: &Supply<'_>) -> Result<Rendered, Problem> {
    source.check()?;
    let data = LazyCell::new(|| Data::of(source, supply).to_value());
    let mut files = Files::new();
    let mut mode = Mode::Other;
    for (name, bytes) in &source.files {
        let output = output_name(name);
        let content = if output != name {
            mode = Mode::Template;
            expand(name, bytes, &data)?
        } else if name.ends_with(".vcl") {
            without_bom(bytes).to_vec()
        } else {
            bytes.clone()
        };
        files.insert(output.to_owned(), content);
        if files.values().map(Vec::len).sum::<usize>() > MAX_OUTPUT {
            return Err(invalid(format!("the rendered files are larger than {} MiB together", MAX_OUTPUT >> 20)));
        }
    }
    let has_templates = mode == Mode::Template;
    let with_backends = !source.provides(BACKENDS_FILE) && files.values().any(|bytes| includes_backends_file(bytes));
    let mode = supplied::add(&mut files, &source.entrypoint, supply, with_backends)?.unwrap_or(mode);
    reads::point_at_copies(&mut files, supply.vcl_dir);
    let digest = digest(files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]));
    Ok(Rendered { files, mode, follows_backends: has_templates || mode == Mode::Generated, digest })
}

pub(super) fn expand(name: &str, template: &[u8], data: &Value) -> Result<Vec<u8>, Problem> {
    parse_template(name, template)?.render(data).map(String::into_bytes).map_err(|error| invalid(error.to_string()))
}

fn includes_backends_file(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    text.contains("\"backends.vcl\"") || text.contains("/backends.vcl\"")
}

/// The smallest VCL, with an import of `vmod` if one is given.
pub fn vmod_probe(vmod: Option<&Path>) -> String {
    let import = vmod.map(|vmod| format!("import varnish_operator from \"{}\";", vmod.display()));
    format!("vcl 4.1; {} backend default none;", import.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(files: &[(&str, &str)], vmod: Option<&str>) -> Rendered {
        let secrets = Secrets::new();
        let backends = crate::api::exchange::decode(include_str!("../../tests/data/format-1/backends.json")).unwrap();
        let supply = Supply { vmod: vmod.map(Path::new), ..crate::vcl::samples::supply(&backends, &secrets, false) };
        render(&Source::example(files), &supply).unwrap()
    }

    fn text<'a>(rendered: &'a Rendered, name: &str) -> &'a str {
        str::from_utf8(&rendered.files[name]).unwrap()
    }

    const INCLUDE: (&str, &str) = ("main.vcl", "include \"backends.vcl\";");

    #[test]
    fn backends_vcl_comes_from_the_user_else_the_vmod_else_a_generated_list() {
        let own = rendered(&[INCLUDE, ("backends.vcl.tmpl", "{{ .TargetPort }}")], Some("/v.so"));
        assert_eq!((own.mode, own.follows_backends, text(&own, "backends.vcl")), (Mode::Template, true, "8080"));
        let live = rendered(&[INCLUDE], Some("/v.so"));
        assert_eq!((live.mode, live.follows_backends), (Mode::Live, false));
        assert!(text(&live, "backends.vcl").contains("/members/default.json\""));
        let generated = rendered(&[INCLUDE], None);
        assert_eq!((generated.mode, generated.follows_backends), (Mode::Generated, true));
        assert!(text(&generated, "backends.vcl").contains("\"fd00::7\""));
    }

    #[test]
    fn files_are_copied_untouched_but_for_a_byte_order_mark_on_vcl() {
        let out = rendered(
            &[("main.vcl", "\u{feff}{{ x }}\r\n"), ("a.html", "\u{feff}a"), ("b.vcl.tmpl", "\u{feff}b")],
            None,
        );
        assert_eq!(
            [text(&out, "main.vcl"), text(&out, "a.html"), text(&out, "b.vcl")],
            ["{{ x }}\r\n", "\u{feff}a", "b"]
        );
        assert!(!out.files.contains_key("backends.vcl"));
    }
}
