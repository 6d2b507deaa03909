//! Runs a parsed template, within the limits on steps, depth and output.

use super::{
    Fault, MAX_DEPTH, MAX_STEPS, Value,
    builtins::Function,
    extras::DEFAULT,
    fault,
    parse::{Control, Definitions, Node, Operand, Pipeline, Term},
    printf::{self, check_length},
};

/// With the offset in the source that has given byte number `traced` of the output.
pub fn render(
    definitions: &Definitions<'_>,
    name: &str,
    data: &Value,
    traced: usize,
) -> Result<(String, usize), Fault> {
    let mut run =
        Run { definitions, output: String::new(), variables: Vec::new(), steps: 0, depth: 0, traced, origin: 0 };
    run.call(0, name, data)?;
    Ok((run.output, run.origin))
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'a> {
    definitions: &'a Definitions<'a>,
    output: String,
    variables: Vec<(&'a str, Value)>,
    steps: usize,
    depth: usize,
    traced: usize,
    origin: usize,
}

impl<'a> Run<'a> {
    fn spend(&mut self, at: usize, steps: usize) -> Result<(), Fault> {
        self.steps += steps;
        if self.steps > MAX_STEPS { fault(at, format!("rendering takes more than {MAX_STEPS} steps")) } else { Ok(()) }
    }

    fn nested<T>(&mut self, at: usize, run: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth > MAX_DEPTH {
            return fault(at, format!("nested more than {MAX_DEPTH} deep"));
        }
        self.spend(at, 1)?;
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    fn call(&mut self, at: usize, name: &str, dot: &Value) -> Result<(), Fault> {
        let Some(nodes) = self.definitions.get(name) else {
            return fault(at, format!("template {name:?} not defined"));
        };
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        self.nested(at, |run| run.nodes(nodes, dot))?;
        self.variables = outer;
        Ok(())
    }

    fn nodes(&mut self, nodes: &'a [Node<'a>], dot: &Value) -> Result<Flow, Fault> {
        for node in nodes {
            match node {
                Node::Text(at, text) => {
                    let skipped = self.traced.saturating_sub(self.output.len()).min(text.len());
                    self.write(*at + if skipped < text.len() { skipped } else { 0 }, text)?;
                }
                Node::Action(pipeline) => self.action(pipeline, dot)?,
                Node::Call { at, name, argument } => {
                    let argument = argument.as_ref().map_or(Ok(Value::Nil), |pipeline| self.pipeline(pipeline, dot))?;
                    self.call(*at, name, &argument)?;
                }
                Node::Control { kind, pipeline, body, otherwise } => {
                    let scope = self.variables.len();
                    let value = self.pipeline(pipeline, dot)?;
                    let flow = self.nested(pipeline.at, |run| match kind {
                        Control::Range => run.range(pipeline, &value, body, otherwise, dot),
                        _ if !value.is_true() => run.nodes(otherwise, dot),
                        Control::With => run.nodes(body, &value),
                        Control::If => run.nodes(body, dot),
                    })?;
                    self.variables.truncate(scope);
                    if flow != Flow::Next {
                        return Ok(flow);
                    }
                }
                Node::Break => return Ok(Flow::Break),
                Node::Continue => return Ok(Flow::Continue),
            }
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, pipeline: &'a Pipeline<'a>, dot: &Value) -> Result<(), Fault> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Nil => self.write(pipeline.at, "<no value>"),
            Value::Text(text) => self.write(pipeline.at, &text),
            value => self.write(pipeline.at, &printf::print(&[value]).or_else(|message| fault(pipeline.at, message))?),
        }
    }

    fn write(&mut self, at: usize, text: &str) -> Result<(), Fault> {
        if self.output.len() <= self.traced {
            self.origin = at;
        }
        self.output.push_str(text);
        check_length(&self.output).or_else(|message| fault(at, message))
    }

    fn range(
        &mut self,
        pipeline: &'a Pipeline<'a>,
        over: &Value,
        body: &'a [Node<'a>],
        otherwise: &'a [Node<'a>],
        dot: &Value,
    ) -> Result<Flow, Fault> {
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match over {
            Value::Nil => Box::new(std::iter::empty()),
            Value::List(items, range) => Box::new((0..).map(Value::int).zip(items[range.clone()].iter().cloned())),
            Value::Map(map, _) => Box::new(map.iter().map(|(key, value)| (Value::text(key), value.clone()))),
            Value::Int(count, kind) if pipeline.variables.len() < 2 => {
                Box::new((0..*count).map(|number| (Value::Nil, Value::Int(number, kind))))
            }
            Value::Int(..) => return fault(pipeline.at, "a range over a number has only one variable"),
            other => return fault(pipeline.at, format!("range can't iterate over a {}", other.kind())),
        };
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            // As in Go, a `break` in the `else` part ends this range, not the one around it.
            return self.nodes(otherwise, dot).map(|flow| if flow == Flow::Break { Flow::Next } else { flow });
        }
        let scope = self.variables.len();
        for (key, element) in entries {
            self.spend(pipeline.at, 1)?;
            let values = [&key, &element];
            for (name, value) in pipeline.variables.iter().zip(&values[2 - pipeline.variables.len()..]) {
                *self.variable(pipeline.at, name)? = (*value).clone();
            }
            let flow = self.nodes(body, &element)?;
            self.variables.truncate(scope);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn variable(&mut self, at: usize, name: &str) -> Result<&mut Value, Fault> {
        self.spend(at, self.variables.len() / 16)?;
        match self.variables.iter_mut().rfind(|(known, _)| *known == name) {
            Some((_, value)) => Ok(value),
            None => fault(at, format!("undefined variable {name:?}")),
        }
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline<'a>, dot: &Value) -> Result<Value, Fault> {
        let mut piped = None;
        for (number, command) in pipeline.commands.iter().enumerate() {
            let next = pipeline.commands.get(number + 1).map(|next| &next[0].term);
            piped = Some(match (&command[..], next) {
                ([only], Some(Term::Function(DEFAULT, _))) if number == 0 => self.lenient(only, dot, true)?,
                _ => self.command(&command[0], &command[1..], piped, dot)?,
            });
        }
        let value = piped.unwrap_or(Value::Nil);
        for name in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(pipeline.at, name)? = value.clone();
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn command(
        &mut self,
        first: &'a Operand<'a>,
        arguments: &'a [Operand<'a>],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Fault> {
        match &first.term {
            Term::Function(name, function) if first.fields.is_empty() => {
                self.function(first.at, name, *function, arguments, piped, dot)
            }
            Term::Constant(Value::Nil) => fault(first.at, "nil is not a command"),
            _ if arguments.is_empty() && piped.is_none() => self.operand(first, dot),
            _ => fault(first.at, "can't give an argument to what is not a function"),
        }
    }

    fn operand(&mut self, operand: &'a Operand<'a>, dot: &Value) -> Result<Value, Fault> {
        self.lenient(operand, dot, false)
    }

    /// What goes straight to `default` may be missing.
    fn lenient(&mut self, operand: &'a Operand<'a>, dot: &Value, may_be_missing: bool) -> Result<Value, Fault> {
        let at = operand.at;
        self.spend(at, 1)?;
        let base = match &operand.term {
            Term::Dot => dot,
            Term::Constant(value) => value,
            Term::Variable(name) => self.variable(at, name)?,
            Term::Function(name, function) => &self.function(at, name, *function, &[], None, dot)?,
            Term::Group(pipeline) => &self.nested(at, |run| run.pipeline(pipeline, dot))?,
        };
        let value = operand.fields.iter().try_fold(base, |value, name| match (value, value.field(name)) {
            (Value::Nil | Value::Map(..), Err(_)) if may_be_missing => Ok(&Value::Nil),
            (_, field) => field,
        });
        value.cloned().or_else(|message| fault(at, message))
    }

    fn function(
        &mut self,
        at: usize,
        name: &str,
        function: Function,
        arguments: &'a [Operand<'a>],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Fault> {
        let mut values = Vec::with_capacity(arguments.len() + 1);
        for argument in arguments {
            let value = self.lenient(argument, dot, name == DEFAULT && values.len() == 1)?;
            if function.stops_at == Some(value.is_true()) {
                return Ok(value);
            }
            values.push(value);
        }
        values.extend(piped);
        let result = (function.call)(&values).or_else(|message| fault(at, format!("{name}: {message}")))?;
        // Work on long strings counts as many steps, or it would escape the limit on time.
        let bytes = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
        self.spend(at, 1 + values.iter().chain([&result]).map(bytes).sum::<usize>() / 16)?;
        Ok(result)
    }
}
