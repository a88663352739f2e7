//! Evaluates the part of Starlark that rule files use: calls, variables, strings, lists, `+` and `for`.
//! Starlark's syntax is a subset of Python's, so Python's grammar parses it. Anything else is an error.

use std::collections::HashMap;

use serde_json::{Map, Value};
use tree_sitter::{Node, Parser};

use crate::error::{Error, Result};
use crate::text;

const MAX_DEPTH: usize = 128;
/// Bounds time and memory, since a few lines can double a list many times over.
const MAX_WORK: usize = 64 << 20;

/// A call at the top level of a file.
pub struct Call {
    pub line: usize,
    pub function: String,
    pub positional: Vec<Value>,
    pub named: Map<String, Value>,
}

/// An error comes with its line.
pub fn calls(source: &str) -> Result<Vec<Call>, (usize, Error)> {
    let mut parser = Parser::new();
    let tree = parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None));
    let tree = tree.ok_or((1, Error::new("it cannot be parsed")))?;
    if tree.root_node().has_error() {
        let broken =
            std::iter::successors(Some(tree.root_node()), |node| node.children(&mut node.walk()).find(Node::has_error));
        return Err((broken.last().map_or(1, line_of), Error::new("syntax error")));
    }
    let mut machine = Machine { source, variables: HashMap::new(), calls: Vec::new(), work: 0, line: 1 };
    match machine.evaluate(tree.root_node(), 0) {
        Ok(_) => Ok(machine.calls),
        Err(error) => Err((machine.line, error)),
    }
}

fn line_of(node: Node<'_>) -> usize {
    node.start_position().row + 1
}

fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|part| !part.is_extra()).collect()
}

/// Roughly its size in bytes, and its depth.
fn measure(value: &Value) -> (usize, usize) {
    let inner = value.as_array().into_iter().flatten().map(measure);
    inner.fold((64 + value.as_str().map_or(0, str::len), 0), |(size, depth), item| {
        (size + item.0, depth.max(item.1 + 1))
    })
}

struct Machine<'a> {
    source: &'a str,
    variables: HashMap<&'a str, Value>,
    calls: Vec<Call>,
    work: usize,
    line: usize,
}

impl<'a> Machine<'a> {
    fn text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn unsupported(&self, node: Node<'_>) -> Error {
        Error::new(format!("`{}` is not supported in a rule file", text::summary(self.text(node), 60)))
    }

    fn evaluate(&mut self, node: Node<'_>, depth: usize) -> Result<Value> {
        self.line = line_of(node);
        let value = if depth < MAX_DEPTH { self.step(node, depth + 1)? } else { Value::Null };
        let (size, nesting) = measure(&value);
        self.work += size;
        if depth.max(nesting) >= MAX_DEPTH || self.work > MAX_WORK {
            return Err(Error::new("it is nested too deeply or builds too much"));
        }
        Ok(value)
    }

    fn step(&mut self, node: Node<'_>, depth: usize) -> Result<Value> {
        let parts = parts(node);
        let mut all =
            |parts: &[Node<'_>]| parts.iter().map(|part| self.evaluate(*part, depth)).collect::<Result<Vec<_>>>();
        Ok(match (node.kind(), parts.as_slice()) {
            ("module" | "block" | "expression_statement", _) => all(&parts).map(|_| Value::Null)?,
            ("list" | "tuple", _) => all(&parts)?.into(),
            ("parenthesized_expression", [inner]) => self.evaluate(*inner, depth)?,
            ("none" | "pass_statement", _) => Value::Null,
            ("string", _) => self.string(node, depth)?.into(),
            ("identifier", _) => {
                let name = self.text(node);
                self.variables.get(name).cloned().ok_or_else(|| Error::new(format!("`{name}` is not defined")))?
            }
            ("assignment", [name, value]) if name.kind() == "identifier" => {
                let value = self.evaluate(*value, depth)?;
                self.variables.insert(self.text(*name), value);
                Value::Null
            }
            ("binary_operator", [a, b]) if node.child_by_field_name("operator").is_some_and(|it| it.kind() == "+") => {
                match (self.evaluate(*a, depth)?, self.evaluate(*b, depth)?) {
                    (Value::String(a), Value::String(b)) => (a + &b).into(),
                    (Value::Array(a), Value::Array(b)) => [a, b].concat().into(),
                    _ => return Err(self.unsupported(node)),
                }
            }
            ("for_statement", [name, list, body]) => self.for_each(*name, *list, *body, depth)?,
            ("list_comprehension", [body, clause]) => match self::parts(*clause).as_slice() {
                [name, list] => self.for_each(*name, *list, *body, depth)?,
                _ => return Err(self.unsupported(node)),
            },
            ("call", [function, arguments])
                if function.kind() == "identifier" && arguments.kind() == "argument_list" =>
            {
                self.call(*function, *arguments, depth).map(|()| Value::Null)?
            }
            _ => return Err(self.unsupported(node)),
        })
    }

    fn for_each(&mut self, name: Node<'_>, list: Node<'_>, body: Node<'_>, depth: usize) -> Result<Value> {
        let (Value::Array(items), "identifier") = (self.evaluate(list, depth)?, name.kind()) else {
            return Err(self.unsupported(list));
        };
        let each = items.into_iter().map(|item| {
            self.variables.insert(self.text(name), item);
            self.evaluate(body, depth)
        });
        each.collect()
    }

    fn call(&mut self, function: Node<'_>, arguments: Node<'_>, depth: usize) -> Result<()> {
        let mut call = Call {
            line: line_of(function),
            function: self.text(function).into(),
            positional: Vec::new(),
            named: Map::new(),
        };
        for argument in parts(arguments) {
            let ("keyword_argument", [name, value]) = (argument.kind(), &parts(argument)[..]) else {
                call.positional.push(self.evaluate(argument, depth)?);
                continue;
            };
            if call.named.insert(self.text(*name).into(), self.evaluate(*value, depth)?).is_some() {
                return Err(Error::new(format!("`{}` is given twice", self.text(*name))));
            }
        }
        self.calls.push(call);
        Ok(())
    }

    fn string(&mut self, node: Node<'_>, depth: usize) -> Result<String> {
        let (mut value, mut raw) = (String::new(), false);
        for part in parts(node) {
            match (part.kind(), &parts(part)[..]) {
                ("string_start", _) => raw = self.text(part).contains(['r', 'R']),
                ("string_end", _) => {}
                ("string_content", _) if raw => value.push_str(self.text(part)),
                ("string_content", _) => {
                    value.push_str(&unescape(self.text(part)).ok_or_else(|| self.unsupported(part))?)
                }
                ("interpolation", [inner]) => {
                    value.push_str(self.evaluate(*inner, depth)?.as_str().ok_or_else(|| self.unsupported(part))?)
                }
                _ => return Err(self.unsupported(part)),
            }
        }
        Ok(value)
    }
}

fn unescape(raw: &str) -> Option<String> {
    let (mut value, mut rest) = (String::new(), raw.chars());
    while let Some(c) = rest.next() {
        let escaped = if c == '\\' { rest.next()? } else { '\\' };
        let mut code =
            |digits| char::from_u32(u32::from_str_radix(&rest.by_ref().take(digits).collect::<String>(), 16).ok()?);
        match (c, escaped) {
            ('\\', 'n') => value.push('\n'),
            ('\\', 't') => value.push('\t'),
            ('\\', 'r') => value.push('\r'),
            ('\\', 'b') => value.push('\u{8}'),
            ('\\', 'f') => value.push('\u{c}'),
            ('\\', 'x') => value.push(code(2)?),
            ('\\', 'u') => value.push(code(4)?),
            ('\\', '\n') => {}
            ('\\', '\\' | '"' | '\'') => value.push(escaped),
            ('\\', other) => value.extend(['\\', other]),
            (plain, _) => value.push(plain),
        }
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_loops_and_comments_work() {
        let source = "base = ['git']  # c\nfor verb in ['a', \"b\" + 'c']:\n    rule(\n base + [verb], # c\n why=f'no {verb}')\n";
        let found: Vec<_> = calls(source)
            .ok()
            .unwrap()
            .into_iter()
            .map(|call| json!([call.line, call.positional, call.named]))
            .collect();
        assert_eq!(found, [json!([3, [["git", "a"]], {"why": "no a"}]), json!([3, [["git", "bc"]], {"why": "no bc"}])]);
    }

    #[test]
    fn an_error_has_its_line() {
        let doubling = format!("\na = ['x']; {}", "a = a + a; ".repeat(64));
        for source in [
            "\nrule(",
            "\nrule(x)",
            "\nimport os",
            "\nrule(a='1', a='2')",
            &doubling,
            &format!("\n{}{}", "[".repeat(999), "]".repeat(999)),
        ] {
            assert_eq!(calls(source).err().map(|(line, _)| line), Some(2), "{source}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_json_string_reads_back_the_same(text in "(?s).{0,12}") {
            prop_assert_eq!(&calls(&format!("f({})", json!(text))).ok().unwrap()[0].positional, &[json!(text)]);
        }
    }
}
