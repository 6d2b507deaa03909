//! Go's `fmt.Sprint`, `Sprintln` and `Sprintf`, with the marks such as `%!d(string=a)` that they leave for mistakes.

use super::{MAX_OUTPUT, Value, literal::CONTROLS, unsupported};
use std::fmt::Write;

/// Go's own limit on a width or precision.
const MAX_WIDTH: usize = 1_000_000;

pub fn check_length(text: &str) -> Result<(), String> {
    if text.len() > MAX_OUTPUT { Err(format!("the text is longer than {} MiB", MAX_OUTPUT >> 20)) } else { Ok(()) }
}

pub fn print(values: &[Value]) -> Result<String, String> {
    join(values, |pair| !pair.iter().any(|value| matches!(value, Value::Text(_))))
}

pub fn println(values: &[Value]) -> Result<String, String> {
    join(values, |_| true).map(|text| text + "\n")
}

fn join(values: &[Value], spaced: fn(&[Value]) -> bool) -> Result<String, String> {
    let mut out = String::new();
    for (at, value) in values.iter().enumerate() {
        if at > 0 && spaced(&values[at - 1..=at]) {
            out.push(' ');
        }
        Spec::PLAIN.write(&mut out, value)?;
    }
    Ok(out)
}

pub fn printf(format: &str, values: &[Value]) -> Result<String, String> {
    let mut reader = Reader { rest: format, values, next: 0, reordered: false };
    let mut out = String::new();
    while let Some((text, rest)) = reader.rest.split_once('%') {
        out.push_str(text);
        reader.rest = rest;
        match reader.spec()? {
            None => out.push_str("%!(NOVERB)"),
            Some(Spec { verb: '%', .. }) => out.push('%'),
            Some(spec) => match reader.value() {
                Some(value) => spec.write(&mut out, value)?,
                None => _ = write!(out, "%!{}(MISSING)", spec.verb),
            },
        }
    }
    out.push_str(reader.rest);
    if !reader.reordered && reader.next < values.len() {
        for (at, value) in values[reader.next..].iter().enumerate() {
            out.push_str(if at == 0 { "%!(EXTRA " } else { ", " });
            Spec::PLAIN.write_with_type(&mut out, value)?;
        }
        out.push(')');
    }
    Ok(out)
}

struct Reader<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    reordered: bool,
}

impl<'a> Reader<'a> {
    fn value(&mut self) -> Option<&'a Value> {
        self.values.get(self.next).inspect(|_| self.next += 1)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).inspect(|rest| self.rest = rest).is_some()
    }

    fn span(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let span;
        (span, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        span
    }

    /// A width or precision: digits, or `*` for the next value.
    fn size(&mut self) -> Result<Option<usize>, String> {
        let size = match self.span(|c| c.is_ascii_digit()) {
            "" if !self.eat('*') => return Ok(None),
            "" => self
                .value()
                .and_then(|value| if let Value::Int(size, _) = value { (*size).try_into().ok() } else { None }),
            digits => digits.parse().ok(),
        };
        size.filter(|size| *size <= MAX_WIDTH).map(Some).ok_or_else(|| unsupported("this width or precision"))
    }

    fn spec(&mut self) -> Result<Option<Spec>, String> {
        let flags = self.span(|c| "#0+- ".contains(c));
        let width = self.size()?.unwrap_or(0);
        let has_precision = self.rest.len() > 1 && self.eat('.');
        let precision = if has_precision { Some(self.size()?.unwrap_or(0)) } else { None };
        if self.eat('[') {
            let number = self.span(|c| c.is_ascii_digit()).parse().ok().filter(|n| (1..=self.values.len()).contains(n));
            let before_verb = self.eat(']') && self.rest.starts_with(|c: char| c.is_ascii_alphabetic());
            self.next = number.filter(|_| before_verb).ok_or_else(|| unsupported("this argument index"))? - 1;
            self.reordered = true;
        }
        let Some(verb) = self.rest.chars().next() else { return Ok(None) };
        self.eat(verb);
        let sharp = flags.contains('#');
        if "pw".contains(verb) || (sharp && !"xXob".contains(verb)) {
            return Err(unsupported(&format!("%{flags}{verb}")));
        }
        let (plus, space, left) = (flags.contains('+'), flags.contains(' '), flags.contains('-'));
        Ok(Some(Spec { verb, width, precision, plus, space, sharp, left, zero: flags.contains('0') && !left }))
    }
}

#[derive(Clone, Copy)]
struct Spec {
    verb: char,
    width: usize,
    precision: Option<usize>,
    plus: bool,
    space: bool,
    sharp: bool,
    left: bool,
    zero: bool,
}

impl Spec {
    const PLAIN: Self = Self {
        verb: 'v',
        width: 0,
        precision: None,
        plus: false,
        space: false,
        sharp: false,
        left: false,
        zero: false,
    };

    fn write(self, out: &mut String, value: &Value) -> Result<(), String> {
        match (value, self.verb) {
            (Value::Nil, 'v' | 'T') => self.pad(out, "<nil>"),
            (_, 'T') if value.is_scalar() => self.pad(out, self.cut(value.kind())),
            (_, 'T') => return Err(unsupported("the type of a list, map or struct")),
            (Value::Bool(value), 'v' | 't') => self.pad(out, &value.to_string()),
            (Value::Int(value, _), 'v' | 'd' | 'b' | 'o' | 'x' | 'X') => self.integer(out, *value),
            (Value::Int(value, _), 'c' | 'q') => {
                let c = u32::try_from(*value).ok().and_then(char::from_u32).unwrap_or('\u{fffd}').to_string();
                self.pad(out, &if self.verb == 'c' { c } else { self.quote(&c, '\'')? });
            }
            (Value::Float(value), 'v' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G') => self.float(out, *value)?,
            (Value::Text(text), 'v' | 's') => self.pad(out, self.cut(text)),
            (Value::Text(text), 'q') => self.pad(out, &self.quote(self.cut(text), '"')?),
            (Value::Text(text), 'x' | 'X') if !self.sharp && !self.space => {
                let digits = hex::encode(&text.as_bytes()[..text.len().min(self.precision.unwrap_or(usize::MAX))]);
                self.pad(out, &if self.verb == 'X' { digits.to_uppercase() } else { digits });
            }
            (Value::Int(..), 'O' | 'U') | (Value::Float(_), 'b') | (Value::Float(_) | Value::Text(_), 'x' | 'X') => {
                return Err(unsupported(&format!("this %{} of a {}", self.verb, value.kind())));
            }
            (Value::List(items, range), _) => {
                self.enclose(out, "[", &items[range.clone()], "]", |out, item| self.write(out, item))?;
            }
            (Value::Map(entries, _), _) => self.enclose(out, "map[", &**entries, "]", |out, (key, value)| {
                self.write(out, &Value::text(key))?;
                out.push(':');
                self.write(out, value)
            })?,
            (Value::Struct { fields, printed }, _) => {
                self.enclose(out, "{", &fields[..*printed], "}", |out, (name, value)| {
                    if self.plus && self.verb == 'v' {
                        _ = write!(out, "{name}:");
                    }
                    self.write(out, value)
                })?
            }
            _ if self.sharp || self.plus => return Err(unsupported("a flag on a verb of the wrong type")),
            _ => {
                _ = write!(out, "%!{}(", self.verb);
                Self { verb: 'v', ..self }.write_with_type(out, value)?;
                out.push(')');
            }
        }
        check_length(out)
    }

    fn write_with_type(self, out: &mut String, value: &Value) -> Result<(), String> {
        Self { verb: 'T', ..Self::PLAIN }.write(out, value)?;
        if matches!(value, Value::Nil) {
            return Ok(());
        }
        out.push('=');
        self.write(out, value)
    }

    fn enclose<T>(
        self,
        out: &mut String,
        open: &str,
        items: impl IntoIterator<Item = T>,
        close: &str,
        write: impl Fn(&mut String, T) -> Result<(), String>,
    ) -> Result<(), String> {
        out.push_str(open);
        for (at, item) in items.into_iter().enumerate() {
            out.push_str(if at == 0 { "" } else { " " });
            write(out, item)?;
        }
        out.push_str(close);
        Ok(())
    }

    fn cut(self, text: &str) -> &str {
        self.precision.and_then(|most| text.char_indices().nth(most)).map_or(text, |(at, _)| &text[..at])
    }

    fn pad(self, out: &mut String, text: &str) {
        let missing = if self.width == 0 { 0 } else { self.width.saturating_sub(text.chars().count()) };
        let padding = if self.zero { "0" } else { " " }.repeat(missing);
        out.extend(if self.left { [text, &padding] } else { [&padding, text] });
    }

    fn sign(self, negative: bool) -> &'static str {
        match (negative, self.plus && self.verb != 'v', self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (_, _, true) => " ",
            _ => "",
        }
    }

    /// Zeros go between the sign and the digits, and spaces outside both.
    fn number(self, out: &mut String, sign: &str, prefix: &str, digits: &str, least_digits: Option<usize>) {
        let least = least_digits.unwrap_or(if self.zero { self.width.saturating_sub(sign.len()) } else { 0 });
        let digits = "0".repeat(least.saturating_sub(digits.len())) + digits;
        let prefix = if prefix == "0" && digits.starts_with('0') { "" } else { prefix };
        Self { zero: false, ..self }.pad(out, &[sign, prefix, &digits].concat());
    }

    fn integer(self, out: &mut String, value: i64) {
        if value == 0 && self.precision == Some(0) {
            return Self { zero: false, ..self }.pad(out, "");
        }
        let magnitude = value.unsigned_abs();
        let (prefix, digits) = match self.verb {
            'b' => ("0b", format!("{magnitude:b}")),
            'o' => ("0", format!("{magnitude:o}")),
            'x' => ("0x", format!("{magnitude:x}")),
            'X' => ("0X", format!("{magnitude:X}")),
            _ => ("", magnitude.to_string()),
        };
        self.number(out, self.sign(value < 0), if self.sharp { prefix } else { "" }, &digits, self.precision);
    }

    fn float(self, out: &mut String, value: f64) -> Result<(), String> {
        if self.precision >= Some(u16::MAX.into()) {
            return Err(unsupported("this precision"));
        }
        let (magnitude, decimals) = (value.abs(), self.precision.unwrap_or(6));
        let digits = match self.verb {
            'f' | 'F' => format!("{magnitude:.decimals$}"),
            'e' | 'E' => scientific(split_exponent(&format!("{magnitude:.decimals$e}"))),
            _ => general(magnitude, self.precision),
        };
        let digits = if self.verb.is_uppercase() { digits.to_uppercase() } else { digits };
        self.number(out, self.sign(value.is_sign_negative()), "", &digits, None);
        Ok(())
    }

    fn quote(self, text: &str, quote: char) -> Result<String, String> {
        let mut out = String::from(quote);
        for c in text.chars() {
            match (u32::from(c), CONTROLS.iter().find(|(_, control)| *control == c)) {
                (_, Some((letter, _))) => out.extend(['\\', *letter]),
                _ if c == quote || c == '\\' => out.extend(['\\', c]),
                _ if (c.is_ascii() || !self.plus) && is_printable(c)? => out.push(c),
                (code @ ..0x80, _) => _ = write!(out, "\\x{code:02x}"),
                (code @ ..0x1_0000, _) => _ = write!(out, "\\u{code:04x}"),
                (code, _) => _ = write!(out, "\\U{code:08x}"),
            }
        }
        out.push(quote);
        Ok(out)
    }
}

fn split_exponent(text: &str) -> (&str, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    (mantissa, exponent.parse().unwrap_or(0))
}

fn scientific((mantissa, exponent): (&str, i32)) -> String {
    format!("{mantissa}e{exponent:+03}")
}

/// `%g`: no trailing zeros, and an exponent only for the very large and the very small.
fn general(magnitude: f64, precision: Option<usize>) -> String {
    let significant = precision.map(|precision| precision.max(1));
    let text = significant.map_or_else(|| format!("{magnitude:e}"), |digits| format!("{magnitude:.*e}", digits - 1));
    let (mantissa, exponent) = split_exponent(&text);
    let mantissa = if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    if exponent < -4 || exponent >= significant.unwrap_or(6) as i32 {
        return scientific((mantissa, exponent));
    }
    let digits = mantissa.replace('.', "");
    match usize::try_from(exponent + 1) {
        Ok(whole) if whole >= digits.len() => format!("{digits:0<whole$}"),
        Ok(whole @ 1..) => format!("{}.{}", &digits[..whole], &digits[whole..]),
        _ => format!("0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

/// Go's `unicode.IsPrint`, where the answer does not depend on the version of Unicode.
pub fn is_printable(c: char) -> Result<bool, String> {
    match c {
        ' ' => Ok(true),
        _ if c.is_control() || c.is_whitespace() || c == '\u{ad}' => Ok(false),
        ..='\u{377}'
        | '\u{391}'..='\u{3a1}'
        | '\u{3a3}'..='\u{52f}'
        | '\u{2010}'..='\u{2027}'
        | '\u{20a0}'..='\u{20bf}' => Ok(true),
        '\u{3041}'..='\u{3096}'
        | '\u{30a1}'..='\u{30ff}'
        | '\u{4e00}'..='\u{9fef}'
        | '\u{ac00}'..='\u{d7a3}'
        | '\u{fffd}' => Ok(true),
        _ => Err(unsupported(&format!("quoting the character U+{:04X}", u32::from(c)))),
    }
}
