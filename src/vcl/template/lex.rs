//! Splits a template into tokens, and applies its trim markers.

use super::{Fault, fault};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    Open,
    Close,
    Space,
    Dot,
    Field(&'a str),
    /// With its `$`.
    Variable(&'a str),
    Word(&'a str),
    Number(&'a str),
    /// A string or character, with its quotes.
    Quoted(&'a str),
    Declare,
    Symbol(char),
    End,
}

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Each token with its byte offset. The last is `End`.
pub fn tokens(source: &str) -> Result<Vec<(usize, Token<'_>)>, Fault> {
    let mut lexer = Lexer { source, at: 0, tokens: Vec::new() };
    while let Some(length) = lexer.rest().find("{{") {
        let (text, after) = (&lexer.rest()[..length], &lexer.rest()[length + 2..]);
        let trims = after.strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACE));
        lexer.text(if trims { text.trim_end_matches(SPACE) } else { text });
        let start = lexer.at + length;
        lexer.at = start + if trims { 4 } else { 2 };
        if lexer.rest().starts_with("/*") { lexer.comment(start)? } else { lexer.action(start)? }
    }
    lexer.text(lexer.rest());
    lexer.tokens.push((source.len(), Token::End));
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    source: &'a str,
    at: usize,
    tokens: Vec<(usize, Token<'a>)>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn text(&mut self, text: &'a str) {
        if !text.is_empty() {
            self.tokens.push((self.at, Token::Text(text)));
        }
    }

    /// Steps over a closing delimiter, if one comes next.
    fn close(&mut self) -> bool {
        let trimmed = self.rest().strip_prefix(SPACE).and_then(|rest| rest.strip_prefix("-}}"));
        let after = trimmed.map(|rest| rest.trim_start_matches(SPACE)).or_else(|| self.rest().strip_prefix("}}"));
        after.inspect(|after| self.at = self.source.len() - after.len()).is_some()
    }

    fn comment(&mut self, start: usize) -> Result<(), Fault> {
        let Some(length) = self.rest()[2..].find("*/") else { return fault(start, "unclosed comment") };
        self.at += length + 4;
        if self.close() { Ok(()) } else { fault(start, "comment ends before closing delimiter") }
    }

    fn action(&mut self, start: usize) -> Result<(), Fault> {
        self.tokens.push((start, Token::Open));
        loop {
            let at = self.at;
            if self.close() {
                self.tokens.push((at, Token::Close));
                return Ok(());
            }
            if self.rest().is_empty() {
                return fault(start, "unclosed action");
            }
            let (token, length) = next_token(self.rest()).or_else(|message| fault(at, message))?;
            self.at += length;
            if token != Token::Space || !matches!(self.tokens.last(), Some((_, Token::Space))) {
                self.tokens.push((at, token));
            }
        }
    }
}

fn next_token(rest: &str) -> Result<(Token<'_>, usize), String> {
    let first = rest.chars().next().unwrap_or_default();
    let starts_fraction = rest.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    Ok(match first {
        ' ' | '\t' | '\r' | '\n' => (Token::Space, 1),
        ':' if rest.starts_with(":=") => (Token::Declare, 2),
        '=' | '|' | '(' | ')' | ',' => (Token::Symbol(first), 1),
        '"' | '\'' | '`' => quoted(rest, first).map(|text| (Token::Quoted(text), text.len()))?,
        '$' => name(&rest[1..]).map(|name| (Token::Variable(&rest[..=name.len()]), name.len() + 1))?,
        '.' if !starts_fraction => match name(&rest[1..])? {
            "" => (Token::Dot, 1),
            name => (Token::Field(name), name.len() + 1),
        },
        '.' | '+' | '-' | '0'..='9' => (Token::Number(number(rest)), number(rest).len()),
        _ if is_name_char(first) => name(rest).map(|name| (Token::Word(name), name.len()))?,
        _ => return Err(format!("unexpected {first:?} in action")),
    })
}

fn is_name_char(c: char) -> bool {
    c == '_' || c.is_ascii_digit() || c.is_alphabetic()
}

fn name(rest: &str) -> Result<&str, String> {
    let (name, after) = rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
    match after.chars().next() {
        Some(c) if !SPACE.contains(&c) && !".,|:()".contains(c) && !after.starts_with("}}") => {
            Err(format!("bad character {c:?}; a key that is not a plain word needs `index`"))
        }
        _ => Ok(name),
    }
}

/// Everything that could belong to the number: `literal` decides whether it is one.
fn number(rest: &str) -> &str {
    let bytes = rest.as_bytes();
    let belongs = |at: usize| match bytes[at] {
        b'+' | b'-' => b"eEpP".contains(&bytes[at - 1]),
        byte => byte.is_ascii_alphanumeric() || b"._".contains(&byte),
    };
    &rest[..(1..bytes.len()).find(|at| !belongs(*at)).unwrap_or(bytes.len())]
}

fn quoted(rest: &str, quote: char) -> Result<&str, String> {
    let mut escaped = false;
    for (at, c) in rest.char_indices().skip(1) {
        match c {
            '\n' if quote != '`' => break,
            _ if c == quote && !escaped => return Ok(&rest[..=at]),
            _ => escaped = c == '\\' && quote != '`' && !escaped,
        }
    }
    Err(format!("unterminated {quote}"))
}
