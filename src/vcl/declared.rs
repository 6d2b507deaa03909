//! Finds the backends that a VCL declares. A template names them as it likes, and the admin CLI does not tell
//! their addresses, so this is how a removed pod's backends are found.

use std::net::{IpAddr, SocketAddr};

/// The name and address of each `backend NAME { .host = "ADDRESS"; }`. Host names are left out.
pub fn declared_backends(vcl: &str) -> Vec<(String, IpAddr)> {
    let tokens: Vec<_> = tokens(vcl).collect();
    let mut found = Vec::new();
    let mut backend = None;
    for window in tokens.windows(3) {
        match window {
            ["backend", name, "{"] => backend = Some(name),
            [".host", "=", host] => {
                let host = host.trim_matches(['"', '{', '}']);
                let ip = host
                    .parse::<SocketAddr>()
                    .map(|address| address.ip())
                    .or_else(|_| host.trim_matches(['[', ']']).parse());
                found.extend(backend.take().map(|name| (*name).to_owned()).zip(ip.ok()));
            }
            _ => {}
        }
    }
    found
}

/// Comments may be in any encoding, and this keeps every byte in its place.
pub(super) fn as_ascii(file: &[u8]) -> String {
    file.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '?' }).collect()
}

/// Words, strings and single signs, with no comments.
pub(super) fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    const ENCLOSED: [(&str, &str); 6] =
        [("#", "\n"), ("//", "\n"), ("/*", "*/"), ("{\"", "\"}"), ("\"\"\"", "\"\"\""), ("\"", "\"")];
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let next = move || {
        rest = rest.trim_start();
        let first = rest.chars().next()?;
        let length = match ENCLOSED.iter().find(|(open, _)| rest.starts_with(open)) {
            Some((open, close)) => rest[open.len()..].find(close).map(|inner| open.len() + inner + close.len()),
            None if in_word(first) => rest.find(|c| !in_word(c)),
            None => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(token)
    };
    std::iter::from_fn(next).filter(|token| !ENCLOSED[..3].iter().any(|(open, _)| token.starts_with(open)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn declarations_are_found_and_comments_and_strings_are_not() {
        let vcl = r#"
            backend be_web-0 { // backend x { .host = "10.9.9.1";
                .probe = { .url = "/#"; }
                .host="10.0.0.1"; }
            /* backend y { .host = "10.9.9.2"; } */
            backend named { .host = "origin.example"; }
            backend six{.host = "[fd00::1]:80";}
            sub vcl_synth { synthetic({" backend z { .host = "10.9.9.3"; } é "}); }
        "#;
        let found: Vec<_> = declared_backends(vcl).into_iter().map(|(name, ip)| format!("{name} {ip}")).collect();
        assert_eq!(found, ["be_web-0 10.0.0.1", "six fd00::1"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_text_is_read_to_its_end_and_a_comment_hides_it(text in r##"(backend a \{|\.host = |"10\.0\.0\.1"|[{}"#/*; é\[\]]){0,20}"##) {
            prop_assert!(declared_backends(&text).len() <= text.matches("backend").count());
            let found = declared_backends(&format!("#{text}\nbackend b {{ .host = \"10.0.0.2\"; }}"));
            prop_assert_eq!(found, [("b".to_owned(), [10, 0, 0, 2].into())]);
        }
    }
}
