//! Builds the tree of a template, and checks what Go checks before it runs one.

use super::{
    Fault, MAX_DEPTH, Value,
    builtins::{self, Function},
    fault,
    lex::Token,
    literal,
};
use std::collections::HashMap;

pub type Definitions<'a> = HashMap<String, Vec<Node<'a>>>;

pub enum Node<'a> {
    Text(usize, &'a str),
    Action(Pipeline<'a>),
    Control { kind: Control, pipeline: Pipeline<'a>, body: Vec<Node<'a>>, otherwise: Vec<Node<'a>> },
    Call { at: usize, name: String, argument: Option<Pipeline<'a>> },
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Control {
    If,
    With,
    Range,
}

pub struct Pipeline<'a> {
    pub at: usize,
    pub variables: Vec<&'a str>,
    /// `=` and not `:=`.
    pub assigns: bool,
    /// Neither this nor any command is empty.
    pub commands: Vec<Vec<Operand<'a>>>,
}

pub struct Operand<'a> {
    pub at: usize,
    pub term: Term<'a>,
    pub fields: Vec<&'a str>,
}

pub enum Term<'a> {
    Constant(Value),
    Dot,
    Variable(&'a str),
    Function(&'a str, Function),
    Group(Pipeline<'a>),
}

pub fn definitions<'a>(name: &str, tokens: Vec<(usize, Token<'a>)>) -> Result<Definitions<'a>, Fault> {
    let mut parser =
        Parser { tokens, next: 0, definitions: HashMap::new(), variables: vec!["$"], depth: 0, in_range: false };
    match parser.nodes()? {
        (nodes, Stop::EndOfFile) => parser.define(0, name.to_owned(), nodes)?,
        _ => return fault(parser.at(), "{{end}} or {{else}} with nothing open"),
    }
    Ok(parser.definitions)
}

/// What ended a list of nodes.
#[derive(PartialEq)]
enum Stop {
    End,
    Else,
    EndOfFile,
}

struct Parser<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    definitions: Definitions<'a>,
    variables: Vec<&'a str>,
    depth: usize,
    in_range: bool,
}

impl<'a> Parser<'a> {
    fn at(&self) -> usize {
        self.tokens[self.next].0
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].1
    }

    fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next += usize::from(token != Token::End);
        token
    }

    fn skip_space(&mut self) {
        self.next += usize::from(self.peek() == Token::Space);
    }

    fn eat(&mut self, token: Token<'_>) -> bool {
        self.skip_space();
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    fn close(&mut self, keyword: &str) -> Result<(), Fault> {
        if self.eat(Token::Close) { Ok(()) } else { fault(self.at(), format!("unexpected text in {{{{{keyword}}}}}")) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth == MAX_DEPTH {
            return fault(self.at(), format!("nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Stops after `{{end}}`, or after the word `else`.
    fn nodes(&mut self) -> Result<(Vec<Node<'a>>, Stop), Fault> {
        let mut nodes = Vec::new();
        loop {
            let at = self.at();
            match self.take() {
                Token::Text(text) => nodes.push(Node::Text(at, text)),
                Token::End => return Ok((nodes, Stop::EndOfFile)),
                _ if self.eat(Token::Word("end")) => return self.close("end").map(|()| (nodes, Stop::End)),
                _ if self.eat(Token::Word("else")) => return Ok((nodes, Stop::Else)),
                _ if self.depth == 0 && self.eat(Token::Word("define")) => {
                    let name = self.name()?;
                    self.close("define")?;
                    self.definition(at, name)?;
                }
                _ => nodes.push(self.action(at)?),
            }
        }
    }

    fn action(&mut self, at: usize) -> Result<Node<'a>, Fault> {
        let start = self.next;
        match self.take() {
            Token::Word("if") => self.nested(|parser| parser.control(at, Control::If)),
            Token::Word("with") => self.nested(|parser| parser.control(at, Control::With)),
            Token::Word("range") => self.nested(|parser| parser.control(at, Control::Range)),
            Token::Word(word @ ("break" | "continue")) if self.in_range => {
                self.close(word).map(|()| if word == "break" { Node::Break } else { Node::Continue })
            }
            Token::Word(word @ ("break" | "continue")) => fault(at, format!("{{{{{word}}}}} outside {{{{range}}}}")),
            Token::Word(word @ ("template" | "block")) => {
                let name = self.name()?;
                let bare = word == "template" && self.eat(Token::Close);
                let argument = if bare { None } else { Some(self.pipeline(Token::Close, 1)?) };
                if word == "block" {
                    self.definition(at, name.clone())?;
                }
                Ok(Node::Call { at, name, argument })
            }
            _ => {
                self.next = start;
                self.pipeline(Token::Close, 1).map(Node::Action)
            }
        }
    }

    fn control(&mut self, at: usize, kind: Control) -> Result<Node<'a>, Fault> {
        let (scope, was_in_range) = (self.variables.len(), self.in_range);
        let pipeline = self.pipeline(Token::Close, if kind == Control::Range { 2 } else { 1 })?;
        self.in_range |= kind == Control::Range;
        let (body, mut stop) = self.nodes()?;
        self.in_range = was_in_range;
        let mut otherwise = Vec::new();
        if stop == Stop::Else {
            let keyword = if kind == Control::If { "if" } else { "with" };
            (otherwise, stop) = if kind != Control::Range && self.eat(Token::Word(keyword)) {
                (vec![self.nested(|parser| parser.control(at, kind))?], Stop::End)
            } else {
                self.close("else")?;
                self.nodes()?
            };
        }
        self.variables.truncate(scope);
        self.require_end(at, &stop).map(|()| Node::Control { kind, pipeline, body, otherwise })
    }

    fn require_end(&self, opened_at: usize, stop: &Stop) -> Result<(), Fault> {
        match stop {
            Stop::End => Ok(()),
            Stop::Else => fault(self.at(), "expected {{end}}, found {{else}}"),
            Stop::EndOfFile => fault(opened_at, "this action has no {{end}}"),
        }
    }

    fn name(&mut self) -> Result<String, Fault> {
        self.skip_space();
        let at = self.at();
        match self.take() {
            Token::Quoted(text) if let Ok(Value::Text(name)) = literal::quoted(text) => Ok(name.to_string()),
            _ => fault(at, "expected the name of a template, in quotes"),
        }
    }

    fn definition(&mut self, at: usize, name: String) -> Result<(), Fault> {
        let outer = (std::mem::replace(&mut self.variables, vec!["$"]), std::mem::take(&mut self.in_range));
        let (nodes, stop) = self.nested(Self::nodes)?;
        (self.variables, self.in_range) = outer;
        self.require_end(at, &stop)?;
        self.define(at, name, nodes)
    }

    /// A blank definition gives way to another of its name.
    fn define(&mut self, at: usize, name: String, nodes: Vec<Node<'a>>) -> Result<(), Fault> {
        let blank =
            |nodes: &[Node]| nodes.iter().all(|node| matches!(node, Node::Text(_, text) if text.trim().is_empty()));
        if self.definitions.get(&name).is_none_or(|old| blank(old)) {
            self.definitions.insert(name, nodes);
        } else if !blank(&nodes) {
            return fault(at, format!("multiple definition of template {name:?}"));
        }
        Ok(())
    }

    fn pipeline(&mut self, end: Token<'_>, most_variables: usize) -> Result<Pipeline<'a>, Fault> {
        let at = self.at();
        let (variables, assigns) = self.declarations(most_variables)?;
        self.variables.extend(&variables);
        let mut commands: Vec<Vec<Operand>> = Vec::new();
        while !self.eat(end) {
            let command = self.command()?;
            let Operand { at, term, fields } = &command[0];
            if !commands.is_empty() && fields.is_empty() && matches!(term, Term::Constant(_) | Term::Dot) {
                return fault(*at, "only a function can follow a |");
            }
            commands.push(command);
        }
        if commands.is_empty() { fault(at, "missing value") } else { Ok(Pipeline { at, variables, assigns, commands }) }
    }

    fn declarations(&mut self, most: usize) -> Result<(Vec<&'a str>, bool), Fault> {
        let start = self.next;
        let mut variables = Vec::new();
        loop {
            self.skip_space();
            let Token::Variable(name) = self.take() else { break };
            variables.push(name);
            let assigns = self.eat(Token::Symbol('='));
            if assigns || self.eat(Token::Declare) {
                return Ok((variables, assigns));
            }
            if !self.eat(Token::Symbol(',')) {
                break;
            }
            if variables.len() == most {
                return fault(self.at(), "too many declarations");
            }
        }
        self.next = start;
        Ok((Vec::new(), false))
    }

    /// Also takes the `|` after it.
    fn command(&mut self) -> Result<Vec<Operand<'a>>, Fault> {
        let mut operands = Vec::new();
        loop {
            operands.push(self.operand()?);
            let spaced = self.peek() == Token::Space;
            if self.eat(Token::Symbol('|')) || matches!(self.peek(), Token::Close | Token::Symbol(')')) {
                return Ok(operands);
            }
            if !spaced {
                return fault(self.at(), "expected a space, |, ) or }} after the operand");
            }
        }
    }

    fn operand(&mut self) -> Result<Operand<'a>, Fault> {
        let at = self.at();
        let constant = |parsed: Result<Value, String>| parsed.map(Term::Constant).or_else(|message| fault(at, message));
        let mut fields = Vec::new();
        let term = match self.take() {
            Token::Dot => return Ok(Operand { at, term: Term::Dot, fields }),
            Token::Field(name) => {
                fields.push(name);
                Term::Dot
            }
            Token::Variable(name) if self.variables.contains(&name) => Term::Variable(name),
            Token::Variable(name) => return fault(at, format!("undefined variable {name:?}")),
            Token::Word("nil") => Term::Constant(Value::Nil),
            Token::Word(word @ ("true" | "false")) => Term::Constant(Value::Bool(word == "true")),
            Token::Word(name) => match builtins::find(name) {
                Some(function) => Term::Function(name, function),
                None => return fault(at, format!("function {name:?} not defined")),
            },
            Token::Number(text) => constant(literal::number(text))?,
            Token::Quoted(text) => constant(literal::quoted(text))?,
            Token::Symbol('(') => Term::Group(self.nested(|parser| parser.pipeline(Token::Symbol(')'), 1))?),
            Token::Close => return fault(at, "unclosed ("),
            Token::Symbol(symbol) => return fault(at, format!("unexpected {symbol}")),
            _ => return fault(at, "expected an operand"),
        };
        while let (Token::Field(name), false) = (self.peek(), matches!(term, Term::Constant(_))) {
            fields.push(name);
            self.next += 1;
        }
        Ok(Operand { at, term, fields })
    }
}
