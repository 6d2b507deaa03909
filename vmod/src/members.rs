//! The members file: one `name address:port` line per member.

use std::{collections::HashSet, net::SocketAddr};

pub const MAX_MEMBERS: usize = 50_000;
/// Varnish's own limit on the name of a backend.
const MAX_NAME: usize = 127;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: String,
    pub address: SocketAddr,
}

/// One bad line refuses the whole file: a partial list would send all traffic to a few members.
pub fn parse(text: &str) -> Result<HashSet<Member>, String> {
    let mut members = HashSet::new();
    for (index, line) in text.lines().enumerate() {
        if index == MAX_MEMBERS {
            return Err(format!("more than {MAX_MEMBERS} members"));
        }
        members.insert(parse_line(line).ok_or_else(|| format!("line {} is not `name address:port`", index + 1))?);
    }
    Ok(members)
}

fn parse_line(line: &str) -> Option<Member> {
    let (name, address) = line.split_once(' ')?;
    let valid = (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    valid.then_some(Member { name: name.to_owned(), address: address.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn both_address_families_parse() {
        let members = parse("a 10.0.0.1:80\nb-2 [fd00::1]:8080\n").unwrap();
        assert!(members.contains(&Member { name: "b-2".into(), address: "[fd00::1]:8080".parse().unwrap() }));
        assert_eq!(members.len(), 2);
    }

    #[test]
    fn one_bad_line_refuses_the_file() {
        for line in ["b", "b 10.0.0.2", "b%s 10.0.0.2:80", " 10.0.0.2:80", "b host:80"] {
            assert_eq!(parse(&format!("a 10.0.0.1:80\n{line}\n")).unwrap_err(), "line 2 is not `name address:port`");
        }
    }

    #[test]
    fn an_oversized_file_is_refused() {
        assert!(parse(&"a 10.0.0.1:80\n".repeat(MAX_MEMBERS + 1)).unwrap_err().contains("more than"));
    }

    proptest! {
        #![proptest_config(crate::seeded::seeded(500))]

        #[test]
        fn any_file_is_refused_or_read_whole(text in r"((a|b-1|é|%s|) (10\.0\.0\.1|\[::1\]|x):[0-9]{0,6}\n|[ \n:]){0,4}") {
            if let Ok(members) = parse(&text) {
                prop_assert_eq!(members.is_empty(), text.is_empty());
                for (name, address) in text.lines().map(|line| line.split_once(' ').unwrap()) {
                    let member = Member { name: name.into(), address: address.parse().unwrap() };
                    prop_assert!(members.contains(&member) && ["a", "b-1"].contains(&name));
                }
            }
        }
    }
}
