//! Go's predefined template functions.

use super::{
    Value, extras,
    printf::{self, check_length},
    unsupported,
    value::Absent,
};
use std::{cmp::Ordering, fmt::Write};

pub type Outcome = Result<Value, String>;

#[derive(Clone, Copy)]
pub struct Function {
    pub call: fn(&[Value]) -> Outcome,
    /// `and` and `or` give the first argument of this truth, and evaluate no further one.
    pub stops_at: Option<bool>,
}

pub fn find(name: &str) -> Option<Function> {
    let call: fn(&[Value]) -> Outcome = match name {
        "and" | "or" => |arguments| arguments.last().cloned().ok_or_else(|| "needs an argument".into()),
        "not" => |arguments| exactly(arguments).map(|[value]| Value::Bool(!value.is_true())),
        "call" => |_| Err("the data holds no function".into()),
        "len" => len,
        "index" => index,
        "slice" => slice,
        "eq" => eq,
        "ne" => |arguments| exactly(arguments).and_then(|[a, b]| equal(a, b)).map(|equal| Value::Bool(!equal)),
        "lt" => |arguments| compare(arguments, Ordering::is_lt),
        "le" => |arguments| compare(arguments, Ordering::is_le),
        "gt" => |arguments| compare(arguments, Ordering::is_gt),
        "ge" => |arguments| compare(arguments, Ordering::is_ge),
        "print" => |arguments| printf::print(arguments).map(|text| Value::text(&text)),
        "println" => |arguments| printf::println(arguments).map(|text| Value::text(&text)),
        "printf" => |arguments| match arguments {
            [Value::Text(format), rest @ ..] => printf::printf(format, rest).map(|text| Value::text(&text)),
            _ => Err("the first argument must be a string".into()),
        },
        "html" => |arguments| escape(arguments, html),
        "js" => |arguments| escape(arguments, js),
        "urlquery" => |arguments| escape(arguments, urlquery),
        _ => extras::find(name)?,
    };
    Some(Function { call, stops_at: matches!(name, "and" | "or").then_some(name == "or") })
}

pub fn exactly<const N: usize>(arguments: &[Value]) -> Result<&[Value; N], String> {
    arguments.try_into().map_err(|_| format!("wrong number of arguments: want {N}, got {}", arguments.len()))
}

fn length(value: &Value) -> Result<usize, String> {
    match value {
        Value::Text(text) => Ok(text.len()),
        Value::List(_, range) => Ok(range.len()),
        Value::Map(entries, _) => Ok(entries.len()),
        other => Err(format!("a {} has no elements", other.kind())),
    }
}

fn len(arguments: &[Value]) -> Outcome {
    exactly(arguments).and_then(|[value]| length(value)).map(|length| Value::int(length as i64))
}

fn position(value: &Value, below: usize) -> Result<usize, String> {
    let Value::Int(number, _) = value else { return Err(format!("a {} cannot be an index", value.kind())) };
    usize::try_from(*number).ok().filter(|at| *at < below).ok_or_else(|| format!("index out of range: {number}"))
}

fn index(arguments: &[Value]) -> Outcome {
    let (item, keys) =
        arguments.split_first().filter(|(item, _)| !matches!(item, Value::Nil)).ok_or("nothing to index")?;
    keys.iter().try_fold(item.clone(), |item, key| match (&item, key) {
        (Value::Text(text), _) => Ok(Value::Int(text.as_bytes()[position(key, text.len())?].into(), "uint8")),
        (Value::List(items, range), _) => Ok(items[range.start + position(key, range.len())?].clone()),
        (Value::Map(entries, absent), Value::Text(key)) => Ok(entries.get(&**key).cloned().unwrap_or(match absent {
            Absent::Nil => Value::Nil,
            Absent::EmptyText => Value::text(""),
        })),
        _ => Err(format!("can't index a {} with a {}", item.kind(), key.kind())),
    })
}

fn slice(arguments: &[Value]) -> Outcome {
    let (item, bounds) = arguments.split_first().ok_or("nothing to slice")?;
    let length = length(item)?;
    let bounds = bounds.iter().map(|bound| position(bound, length + 1)).collect::<Result<Vec<_>, _>>()?;
    if !bounds.is_sorted() {
        return Err("the indexes are out of order".into());
    }
    let (from, to) = (bounds.first().copied().unwrap_or(0), bounds.get(1).copied().unwrap_or(length));
    match item {
        Value::Text(text) if bounds.len() <= 2 => {
            text.get(from..to).map(Value::text).ok_or_else(|| unsupported("cutting a character in two"))
        }
        Value::List(items, range) if bounds.len() <= 3 => {
            Ok(Value::List(items.clone(), range.start + from..range.start + to))
        }
        _ => Err(format!("can't slice a {} with {} indexes", item.kind(), bounds.len())),
    }
}

fn eq(arguments: &[Value]) -> Outcome {
    let [first, others @ ..] = arguments else { return Err("needs two arguments or more".into()) };
    let decisive = others.iter().map(|other| equal(first, other)).find(|outcome| *outcome != Ok(false));
    match decisive {
        None if others.is_empty() => Err("needs two arguments or more".into()),
        outcome => outcome.unwrap_or(Ok(false)).map(Value::Bool),
    }
}

fn equal(a: &Value, b: &Value) -> Result<bool, String> {
    match (a, b) {
        (Value::Nil, other) | (other, Value::Nil) => match other {
            Value::Nil => Ok(true),
            // A list of no pods is a nil slice; an empty part of a longer one is not.
            Value::List(items, _) => Ok(items.is_empty()),
            Value::Map(entries, _) if entries.is_empty() => Err(unsupported("comparing an empty map with nil")),
            _ => Ok(false),
        },
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        _ => order(a, b).map(Ordering::is_eq),
    }
}

fn order(a: &Value, b: &Value) -> Result<Ordering, String> {
    let order = match (a, b) {
        (Value::Int(a, _), Value::Int(b, _)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        _ => None,
    };
    order.ok_or_else(|| format!("incompatible types for comparison: {} and {}", a.kind(), b.kind()))
}

fn compare(arguments: &[Value], holds: fn(Ordering) -> bool) -> Outcome {
    exactly(arguments).and_then(|[a, b]| order(a, b)).map(|order| Value::Bool(holds(order)))
}

fn escape(arguments: &[Value], write: fn(&mut String, char) -> Result<(), String>) -> Outcome {
    let named = |value: &Value| if let Value::Nil = value { Value::text("<no value>") } else { value.clone() };
    let mut escaped = String::new();
    for c in printf::print(&arguments.iter().map(named).collect::<Vec<_>>())?.chars() {
        write(&mut escaped, c)?;
        check_length(&escaped)?;
    }
    Ok(Value::text(&escaped))
}

fn html(out: &mut String, c: char) -> Result<(), String> {
    match c {
        '\0' => out.push('\u{fffd}'),
        '"' => out.push_str("&#34;"),
        '\'' => out.push_str("&#39;"),
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        _ => out.push(c),
    }
    Ok(())
}

fn js(out: &mut String, c: char) -> Result<(), String> {
    match c {
        '\\' | '\'' | '"' => out.extend(['\\', c]),
        _ if c == '\x7f' || (!"<>&=".contains(c) && printf::is_printable(c)?) => out.push(c),
        _ => _ = write!(out, "\\u{:04X}", u32::from(c)),
    }
    Ok(())
}

fn urlquery(out: &mut String, c: char) -> Result<(), String> {
    match c {
        ' ' => out.push('+'),
        _ if c.is_ascii_alphanumeric() || "-_.~".contains(c) => out.push(c),
        _ => c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(out, "%{byte:02X}")),
    }
    Ok(())
}
