//! Go's syntax for numbers, strings and characters.

use super::{Value, unsupported};

pub fn number(text: &str) -> Result<Value, String> {
    let bad = || format!("bad number syntax: {text:?}");
    let lower = text.to_ascii_lowercase();
    let unsigned = lower.strip_prefix(['+', '-']).unwrap_or(&lower);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if unsigned.ends_with('i') || (unsigned.starts_with("0x") && unsigned.contains('p')) {
        return Err(unsupported("a complex or hexadecimal floating-point number"));
    }
    let (radix, body) = match unsigned.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0o", body)) => (8, body),
        Some(("0b", body)) => (2, body),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    let is_digit = |at: usize| unsigned.as_bytes().get(at).is_some_and(|c| char::from(*c).is_digit(radix.max(10)));
    let after_prefix = |at: usize| at == 2 && body.len() < unsigned.len();
    if !unsigned.match_indices('_').all(|(at, _)| at > 0 && (is_digit(at - 1) || after_prefix(at)) && is_digit(at + 1))
    {
        return Err(bad());
    }
    let digits = body.replace('_', "");
    if body.len() == unsigned.len() && body.contains(['.', 'e']) {
        let value = digits.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or_else(bad)?;
        return Ok(Value::Float(value * f64::from(sign)));
    }
    let magnitude = u64::from_str_radix(&digits, radix).map_err(|_| bad())?;
    let value = i64::try_from(i128::from(magnitude) * i128::from(sign)).map_err(|_| format!("{text} overflows int"))?;
    // Go takes the `e` of a signed hexadecimal number for an exponent.
    let taken_for_float = unsigned.len() < lower.len() && body.contains('e');
    Ok(if taken_for_float { Value::Float(value as f64) } else { Value::int(value) })
}

/// `text` has its quotes.
pub fn quoted(text: &str) -> Result<Value, String> {
    let body = &text[1..text.len() - 1];
    if text.starts_with('`') {
        return Ok(Value::text(&body.replace('\r', "")));
    }
    let quote = char::from(text.as_bytes()[0]);
    let units = unescape(body, quote).ok_or_else(|| format!("invalid escape in {text}"))?;
    if quote == '\'' {
        return match units[..] {
            [Unit::Char(c)] => Ok(Value::int(u32::from(c).into())),
            [Unit::Byte(byte)] => Ok(Value::int(byte.into())),
            _ => Err(format!("malformed character constant: {text}")),
        };
    }
    let mut bytes = Vec::with_capacity(body.len());
    for unit in units {
        match unit {
            Unit::Char(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            Unit::Byte(byte) => bytes.push(byte),
        }
    }
    str::from_utf8(&bytes).map(Value::text).map_err(|_| unsupported("a string that is not UTF-8"))
}

enum Unit {
    Char(char),
    Byte(u8),
}

fn unescape(body: &str, quote: char) -> Option<Vec<Unit>> {
    let mut units = Vec::new();
    let mut chars = body.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            units.push(Unit::Char(c));
            continue;
        }
        let escape = chars.next()?;
        let mut digits = |count, radix, start| {
            (0..count).try_fold(start, |sum: u32, _| Some(sum * radix + chars.next()?.to_digit(radix)?))
        };
        units.push(match escape {
            'x' => Unit::Byte(digits(2, 16, 0)?.try_into().ok()?),
            '0'..='7' => Unit::Byte(digits(2, 8, escape.to_digit(8)?)?.try_into().ok()?),
            'u' => Unit::Char(char::from_u32(digits(4, 16, 0)?)?),
            'U' => Unit::Char(char::from_u32(digits(8, 16, 0)?)?),
            _ if escape == quote || escape == '\\' => Unit::Char(escape),
            _ => Unit::Char(CONTROLS.iter().find(|(letter, _)| *letter == escape)?.1),
        });
    }
    Some(units)
}

/// The control characters that have a letter of their own after a backslash.
pub const CONTROLS: [(char, char); 7] =
    [('a', '\x07'), ('b', '\x08'), ('f', '\x0c'), ('n', '\n'), ('r', '\r'), ('t', '\t'), ('v', '\x0b')];
