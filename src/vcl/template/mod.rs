//! Go's `text/template` with `missingkey=error`: the same output byte for byte, or an error.
//!
//! `lex` → `parse` → `exec`, which calls `builtins`, `extras` and `printf`. The crates that we tried differ from Go
//! silently, and none can bound its time or output.

mod builtins;
mod exec;
mod extras;
mod lex;
mod literal;
mod parse;
mod printf;
mod value;

pub use value::Value;

/// The longest output, and the longest string that a template may build.
pub const MAX_OUTPUT: usize = 16 << 20;
/// Steps of one rendering: about a second of work.
const MAX_STEPS: usize = 20_000_000;
/// Actions, parentheses and `template` calls inside one another.
const MAX_DEPTH: usize = 250;

#[derive(Debug, thiserror::Error, PartialEq)]
#[error("{file}:{line}: {message}")]
pub struct Error {
    pub file: String,
    pub line: usize,
    pub message: String,
}

/// An error at a byte offset of the source.
#[derive(Debug)]
struct Fault {
    at: usize,
    message: String,
}

fn fault<T>(at: usize, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { at, message: message.into() })
}

fn unsupported(what: &str) -> String {
    format!("{what} works in Go but is not supported here")
}

pub struct Template<'a> {
    name: &'a str,
    source: &'a str,
    definitions: parse::Definitions<'a>,
}

impl<'a> Template<'a> {
    pub fn parse(name: &'a str, source: &'a str) -> Result<Self, Error> {
        let definitions = lex::tokens(source).and_then(|tokens| parse::definitions(name, tokens));
        Ok(Self { name, source, definitions: definitions.map_err(|fault| locate(name, source, fault))? })
    }

    pub fn render(&self, data: &Value) -> Result<String, Error> {
        let rendered = exec::render(&self.definitions, self.name, data, 0);
        rendered.map(|(output, _)| output).map_err(|fault| locate(self.name, self.source, fault))
    }

    /// The line that has given a position of the output, as the VCL compiler counts: from 1, with tabs of 8.
    pub fn line_behind(&self, data: &Value, line: usize, column: usize) -> Option<usize> {
        let output = self.render(data).ok()?;
        let start: usize = output.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        let widen = |width: &mut usize, byte| {
            *width = if byte == b'\t' { (*width | 7) + 1 } else { *width + 1 };
            (*width < column && byte != b'\n').then_some(())
        };
        let traced = start + output[start..].bytes().scan(0, widen).count();
        let (_, at) = exec::render(&self.definitions, self.name, data, traced).ok()?;
        Some(locate(self.name, self.source, Fault { at, message: String::new() }).line)
    }
}

fn locate(name: &str, source: &str, fault: Fault) -> Error {
    let line = 1 + source.bytes().take(fault.at).filter(|byte| *byte == b'\n').count();
    Error { file: name.to_owned(), line, message: fault.message }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn render(source: &str) -> Result<String, Error> {
        Template::parse("t", source)?.render(&Value::int(1))
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(render("a\n\n{{ nope }}").unwrap_err().to_string(), "t:3: function \"nope\" not defined");
        assert_eq!(render("a\n{{ len 3 }}").unwrap_err().line, 2);
        assert_eq!(render("a\n{{ if 1 }}\n\nb").unwrap_err().line, 2);
    }

    #[test]
    fn time_depth_and_output_are_bounded() {
        let cases = [
            ("{{range 1000000000}}{{range 1000000000}}{{end}}{{end}}".to_owned(), "steps"),
            (r#"{{range 100}}{{printf "%999999d" 1}}{{end}}"#.to_owned(), "16 MiB"),
            (r#"{{$s := "ab"}}{{range 64}}{{$s = print $s $s}}{{end}}"#.to_owned(), "16 MiB"),
            (r#"{{template "t" .}}"#.to_owned(), "deep"),
            ("{{if 1}}".repeat(10_000), "deep"),
            (format!("{{{{{}", "(".repeat(10_000)) + "}}", "deep"),
            (format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(10_000)), "deep"),
        ];
        for (source, expected) in cases {
            let error = render(&source).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
        }
    }

    #[test]
    fn what_we_cannot_render_as_go_does_is_an_error() {
        for source in ["{{1i}}", r#"{{printf "%#v" 1.5}}"#, r#"{{"\xff"}}"#, r#"{{slice "é" 1}}"#] {
            assert!(render(source).unwrap_err().message.contains("not supported here"), "{source}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn any_source_gives_output_or_an_error_inside_the_file(
            source in r#"(\{\{-? ?| ?-?\}\}|if |range |end|else|printf |slice |"%[-+# 0.*\[\]1a-z]{0,4}"|[$.|()'"`\\:=, \né0-9x]){0,24}"#
        ) {
            if let Err(error) = render(&source) {
                prop_assert!((1..=source.lines().count() + 1).contains(&error.line));
            }
        }
    }
}
