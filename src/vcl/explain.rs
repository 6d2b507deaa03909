//! Makes a message about rendered files fit for the user: their own files and lines, and none of their Secrets.

use super::{
    Files, Source, Supply,
    data::{Data, Secrets},
    render::render_unmasked,
    source::{output_name, parse_template},
};
use std::collections::HashSet;

/// The shortest piece of a Secret that is recognised. Shorter values, and words of them, are recognised whole.
const PIECE: usize = 4;

const ACL_HINT: &str = "Since Varnish 7.0 an ACL entry such as \"10.1.2.3\"/16 is an error. Write the network's own \
                        address, or declare the ACL as `acl NAME -pedantic {`.";

/// varnishd's words on a VCL that it has refused, less those that it always says.
pub fn without_noise(text: &str) -> String {
    let noise = ["Message from VCC-compiler", "Running VCC-compiler failed", "VCL compilation failed"];
    let lines =
        text.lines().filter(|line| !line.trim().is_empty() && !noise.iter().any(|noise| line.starts_with(noise)));
    let hint = text.contains("Non-zero bits in masked part").then_some(ACL_HINT);
    hint.into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// Whether varnishd's words say that a backend's or an ACL's host is unknown, which it may not be later or elsewhere.
pub fn is_failed_lookup(text: &str) -> bool {
    ["could not be resolved", "DNS lookup("].iter().any(|sign| text.contains(sign))
}

pub fn explain(message: &str, source: &Source, supply: &Supply<'_>) -> String {
    let text = render_unmasked(source, supply).map(|rendered| rendered.files).unwrap_or_default();
    let mask = Mask::new(&text, source, supply);
    let (mut explained, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once("('") {
        explained += &mask.apply(before);
        let (place, after) = match position(after) {
            Some((path, line, column, after)) => (locate(path, line, column, source, supply), after),
            None => ("('".to_owned(), after),
        };
        (explained, rest) = (explained + &place, after);
    }
    explained + &mask.apply(rest)
}

/// The parts of `PATH' Line 3 Pos 9) and what follows`.
fn position(text: &str) -> Option<(&str, usize, usize, &str)> {
    let (path, rest) = text.split_once("' Line ").filter(|(path, _)| !path.contains(['\n', '\'']))?;
    let (line, rest) = rest.split_once(" Pos ")?;
    let (column, after) = rest.split_once(')')?;
    Some((path, line.parse().ok()?, column.parse().ok()?, after))
}

fn locate(path: &str, line: usize, column: usize, source: &Source, supply: &Supply<'_>) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    let in_template = |(key, bytes): (&String, &Vec<u8>)| {
        let line = parse_template(key, bytes).ok()?.line_behind(&Data::of(source, supply).to_value(), line, column)?;
        Some(format!("{key}:{line}"))
    };
    match source.files.iter().find(|(key, _)| output_name(key) == name) {
        Some((key, _)) if key == name => format!("{name}:{line}:{column}"),
        template => template.and_then(in_template).unwrap_or_else(|| format!("{path}:{line}:{column}")),
    }
}

/// What a message may hold of the Secrets. A compiler quotes lines and parts of tokens, and a template may have
/// changed a value, so this is every short piece of the values, and of the text that only they bring about.
pub(super) struct Mask {
    pieces: HashSet<Vec<u8>>,
    words: HashSet<String>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

impl Mask {
    pub fn new(rendered: &Files, source: &Source, supply: &Supply<'_>) -> Self {
        let values = || supply.secrets.values().flat_map(|secret| secret.values());
        let mut pieces: HashSet<_> = values().flat_map(|it| it.as_bytes().windows(PIECE)).map(Vec::from).collect();
        let mut short: HashSet<_> = values().flat_map(|it| words(it)).filter(|it| it.len() < PIECE).collect();
        if values().next().is_some() {
            let blank = |keys: &crate::api::Labels| keys.keys().map(|key| (key.clone(), "0".to_owned())).collect();
            let secrets: Secrets = supply.secrets.iter().map(|(name, keys)| (name.clone(), blank(keys))).collect();
            let without = render_unmasked(source, &Supply { secrets: &secrets, ..*supply });
            // If it does not render so, only the user's own text is known to be harmless.
            let harmless = without.as_ref().map_or(&source.files, |rendered| &rendered.files);
            let harmless: HashSet<_> = harmless.values().flat_map(|file| file.windows(PIECE)).collect();
            let all = rendered.values().flat_map(|file| file.windows(PIECE));
            pieces.extend(all.filter(|piece| !harmless.contains(piece)).map(Vec::from));
            short.extend(values().map(|value| value.trim()).filter(|value| value.len() < PIECE));
        }
        Self { pieces, words: short.into_iter().map(str::to_lowercase).collect() }
    }

    pub fn apply(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for (at, _) in text.as_bytes().windows(PIECE).enumerate().filter(|(_, piece)| self.pieces.contains(*piece)) {
            hidden[at..at + PIECE].fill(true);
        }
        for word in words(text).filter(|word| self.words.contains(&word.to_lowercase())) {
            hidden[word.as_ptr().addr() - text.as_ptr().addr()..][..word.len()].fill(true);
        }
        text.char_indices().map(|(at, c)| if hidden[at..at + c.len_utf8()].contains(&true) { '*' } else { c }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(message: &str, template: &str, secret: &str) -> String {
        let source = Source::example(&[("main.vcl.tmpl", template), ("plain.vcl", "")]);
        let secrets = [("db".into(), [("key".into(), secret.into())].into())].into();
        explain(message, &source, &crate::vcl::samples::supply(&Default::default(), &secrets, false))
    }

    #[test]
    fn a_position_in_a_rendered_file_becomes_the_line_of_its_template() {
        let template = "a\n{{ range 3 }}\nb {{ . }}\n{{- end }}\n{{ if true -}}\n\tc {{- end }} {{/*\n*/}}d\n";
        for (position, line) in [("1 Pos 1", 1), ("3 Pos 1", 3), ("5 Pos 3", 3), ("6 Pos 1", 6), ("6 Pos 3", 7)] {
            let message = format!("at ('/etc/varnish/main.vcl' Line {position}) -- ('x/plain.vcl' Line 2 Pos 4)");
            assert_eq!(explained(&message, template, ""), format!("at main.vcl.tmpl:{line} -- plain.vcl:2:4"));
        }
        assert_eq!(explained("('<builtin>' Line 2 Pos 4)", "", ""), "<builtin>:2:4");
    }

    #[test]
    fn no_part_of_a_secret_stays_whatever_the_template_has_made_of_it() {
        let template = "set req.http.a = \"{{ .Secrets.db.key | upper }}\";";
        let message = "Symbol not found: 'ER2'\nset req.http.a = \"HUNTING\"ER2\";\nkey hunting\"er2";
        let shown = explained(message, template, "hunting\"er2");
        assert!(shown.starts_with("Symbol not found: '***'\nset req.http.a *"), "{shown}");
        assert!(!["hun", "ing", "er2"].iter().any(|part| shown.to_lowercase().contains(part)), "{shown}");
    }
}
