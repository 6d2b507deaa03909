//! A label selector as kubectl takes it.

use super::Labels;
use kube::core::{Expression, Selector, SelectorExt};
use std::{fmt, str::FromStr};

/// The empty one selects everything.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Selector);

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.matches(labels)
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parse = |term: &str| {
            expression(term.trim())
                .ok_or_else(|| format!("{term:?} is none of a=b, a!=b, a, !a, a in (b,c) and a notin (b,c)"))
        };
        terms.filter(|_| !text.trim().is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    if let Some((head, set)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let (label, operator) = head.trim_end().rsplit_once(' ')?;
        let values = set.split(',').map(value).collect::<Option<_>>()?;
        return match operator {
            "in" => Some(Expression::In(key(label)?, values)),
            "notin" => Some(Expression::NotIn(key(label)?, values)),
            _ => None,
        };
    }
    Some(match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((label, text)), ..) => Expression::NotEqual(key(label)?, value(text)?),
        (_, Some((label, text)), _) => Expression::Equal(key(label)?, value(text)?),
        (.., Some(label)) => Expression::DoesNotExist(key(label)?),
        _ => Expression::Exists(key(term)?),
    })
}

fn is_word(text: &str, longest: usize) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=longest).contains(&text.len()) && text.chars().all(inner) && text.trim_matches(['-', '_', '.']) == text
}

fn key(text: &str) -> Option<String> {
    let (prefix, name) = text.trim().split_once('/').unwrap_or(("a", text.trim()));
    let is_domain = is_word(prefix, 253) && !prefix.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    (is_domain && is_word(name, 63)).then(|| text.trim().to_owned())
}

fn value(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| text.is_empty() || is_word(text, 63)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_form_of_kubectls_selects_as_it_does_there() {
        let labels = Labels::from([("example.com/shard".into(), "a".into()), ("team".into(), "web".into())]);
        let selects = |text: &&str| text.parse::<LabelSelector>().unwrap().matches(&labels);
        assert!(["", "team", "!x", "team==web, x!=y", "example.com/shard in (a, b),team=web"].iter().all(selects));
        assert!(!["x", "!team", "team=web,x=y", "team!=web", "team notin (db,web)"].iter().any(selects));
    }

    #[test]
    fn what_the_api_server_would_refuse_is_refused() {
        for text in ["a=b=c", "a,", "=b", "a b", "a in b", "a of (b)", "a in (b", "A/b", "a=-b", "a=b&watch=1"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_selector_that_parses_means_the_same_to_the_api_server(text in "([ab./=!,() é-]| in | notin ){0,12}") {
            if let Ok(selector) = text.parse::<LabelSelector>() {
                prop_assert_eq!(selector.to_string().parse::<LabelSelector>().unwrap().0, selector.0);
            }
        }
    }
}
