//! The functions that we add to Go's. Their names and the order of their arguments are those of Helm's.

use super::{
    MAX_OUTPUT, Value,
    builtins::{Outcome, exactly},
    printf,
};

pub const DEFAULT: &str = "default";

pub fn find(name: &str) -> Option<fn(&[Value]) -> Outcome> {
    Some(match name {
        DEFAULT => |arguments| exactly(arguments).map(|[or, given]| if given.is_true() { given } else { or }.clone()),
        "quote" => |arguments| exactly(arguments).and_then(|[value]| quote(&text(value)?)),
        "lower" => |arguments| exactly(arguments).and_then(|[value]| bounded(text(value)?.to_lowercase())),
        "upper" => |arguments| exactly(arguments).and_then(|[value]| bounded(text(value)?.to_uppercase())),
        "replace" => replace,
        "join" => join,
        "hasKey" => |arguments| match exactly(arguments)? {
            [Value::Map(entries, _), Value::Text(key)] => Ok(Value::Bool(entries.contains_key(&**key))),
            [Value::Nil, Value::Text(_)] => Ok(Value::Bool(false)),
            _ => Err("give a map and a string".into()),
        },
        _ => return None,
    })
}

fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::Nil => Err("there is no value".into()),
        scalar if scalar.is_scalar() => printf::print(std::slice::from_ref(scalar)),
        other => Err(format!("a {} is not text", other.kind())),
    }
}

fn bounded(text: String) -> Outcome {
    printf::check_length(&text).map(|()| Value::text(&text))
}

/// VCL has no escapes: a long string holds anything but its own end, which is cut in two.
fn quote(text: &str) -> Outcome {
    if text.contains('\0') {
        return Err("a VCL string cannot hold a NUL".into());
    }
    let is_plain = !text.contains(|c: char| c == '"' || c.is_control());
    bounded(if is_plain { format!("\"{text}\"") } else { format!("{{\"{}\"}}", text.replace("\"}", "\"\"} + {\"}")) })
}

fn replace(arguments: &[Value]) -> Outcome {
    let [old, new, within] = exactly(arguments)?.each_ref().map(text);
    let (old, new, within) = (old?, new?, within?);
    if within.matches(&old).count().saturating_mul(new.len()) > MAX_OUTPUT {
        return Err(format!("the result is larger than {} MiB", MAX_OUTPUT >> 20));
    }
    bounded(within.replace(&old, &new))
}

fn join(arguments: &[Value]) -> Outcome {
    let [separator, Value::List(items, range)] = exactly(arguments)? else {
        return Err("give a separator and a list".into());
    };
    let (separator, mut joined) = (text(separator)?, String::new());
    for (number, item) in items[range.clone()].iter().enumerate() {
        joined.extend([if number == 0 { "" } else { &separator }, &text(item)?]);
        printf::check_length(&joined)?;
    }
    Ok(Value::text(&joined))
}

#[cfg(test)]
mod tests {
    use super::{super::Template, *};
    use crate::vcl::declared::tokens;
    use proptest::prelude::*;
    use serde_json::json;

    fn render(source: &str) -> Result<String, String> {
        let data = json!({"V": {"ttl": 0, "on": true, "rate": 0.5, "hosts": ["a", 7], "deep": {"er": {"x": "Hé"}}}});
        Template::parse("t", source).and_then(|it| it.render(&Value::of_json(&data))).map_err(|error| error.message)
    }

    #[test]
    fn each_function_does_what_it_does_in_helm() {
        for (source, expected) in [
            (r#"{{ .V.hosts | join "," }}"#, "a,7"),
            (r#"{{ .V.deep.er.x | upper }} {{ lower .V.deep.er.x }}"#, "HÉ hé"),
            (r#"{{ "a.b.c" | replace "." "-" }}"#, "a-b-c"),
            (r#"{{ hasKey .V "ttl" }} {{ hasKey .V "no" }}"#, "true false"),
            (r#"{{ .V.ttl | default 5 }} {{ .V.rate | default 5 }} {{ quote .V.on }}"#, "5 0.5 \"true\""),
            (r#"{{ if and (eq .V.ttl 0) (lt .V.rate 1.0) }}typed{{ end }}"#, "typed"),
        ] {
            assert_eq!(render(source).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_missing_key_is_an_error_unless_it_goes_straight_to_default() {
        assert_eq!(render(r#"{{ .V.no.where | default "a" }}{{ default "b" $.V.no }}"#).as_deref(), Ok("ab"));
        for source in ["{{ .V.no }}", "{{ .V.no | upper | default 1 }}", "{{ 1 | default .V.no }}", "{{ quote nil }}"] {
            assert!(render(source).is_err(), "{source}");
        }
    }

    #[test]
    fn no_function_builds_more_than_the_limit() {
        let source = r#"{{ $s := printf "%99999d" 1 }}{{ replace " " $s $s }}"#;
        assert!(render(source).unwrap_err().contains("16 MiB"));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_text_is_quoted_as_strings_alone(given in r#"["{}#\\\n a+;é]{0,10}"#) {
            let quoted = text(&quote(&given).unwrap()).unwrap();
            let content = |token: &str| match token.strip_prefix("{\"") {
                Some(long) => long.strip_suffix("\"}").unwrap().to_owned(),
                None => token.strip_prefix('"').and_then(|short| short.strip_suffix('"')).unwrap().to_owned(),
            };
            prop_assert_eq!(tokens(&quoted).filter(|token| *token != "+").map(content).collect::<String>(), given);
        }
    }
}
