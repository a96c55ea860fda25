//! Go templates, made strict: printing nothing is an error, and a map prints as JSON.

mod functions;
mod inspect;
mod pieces;

use crate::{Code, Error, Result, Scope, binding::why_missing, scope::LOADED};
use gotmpl::{TemplateError, parse::Parser};
use serde_json::{Value, json};
use std::{fmt, sync::Arc};

pub(crate) use inspect::{Flaw, Options};
pub(crate) use pieces::Piece;

const OUTPUT_LIMIT_BYTES: usize = 16 << 20;
const MAIN: &str = "main";

#[derive(Clone)]
pub struct Template {
    source: String,
    /// None when the source is plain text.
    program: Option<Arc<Program>>,
}

struct Program {
    compiled: gotmpl::Template,
    /// Each path read from the root, so that a render converts only what it needs.
    reads: Vec<Vec<String>>,
}

impl Template {
    pub(crate) fn literal(text: &str) -> Self {
        Self { source: text.to_owned(), program: None }
    }

    pub(crate) fn parse(source: &str, options: Options) -> Result<Self, Vec<Flaw>> {
        if !source.contains("{{") && options.mentions(source).next().is_none() {
            return Ok(Self::literal(source));
        }
        let parsed = Parser::new(source, "{{", "}}").and_then(Parser::parse);
        let (mut tree, defines) = parsed.map_err(|error| vec![Flaw::syntax(source, &error)])?;
        let reads = inspect::prepare(&mut tree, !defines.is_empty(), options)?;
        let compiled = functions::base().clone().add_parse_tree(MAIN, tree);
        Ok(Self { source: source.to_owned(), program: Some(Arc::new(Program { compiled, reads })) })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its text, if it has no actions.
    pub(crate) fn as_literal(&self) -> Option<&str> {
        self.program.is_none().then_some(&self.source)
    }

    pub(crate) fn reads(&self) -> &[Vec<String>] {
        self.program.as_ref().map_or(&[], |program| &program.reads)
    }

    pub fn render(&self, scope: &Scope) -> Result<String> {
        let Some(program) = &self.program else { return Ok(self.source.clone()) };
        let mut data = json!({});
        program.reads.iter().for_each(|path| copy_path(scope, path, &mut data));
        let mut output = Bounded(String::new());
        let data = functions::from_json(&data);
        match program.compiled.execute_template_fmt(&mut output, MAIN, &data) {
            Ok(()) => Ok(output.0),
            Err(error) => Err(self.explain(&error, scope)),
        }
    }

    fn explain(&self, error: &TemplateError, scope: &Scope) -> Error {
        let (code, why) = match error {
            TemplateError::MissingKey { key } => {
                let mut paths = self.reads().iter();
                let why = match paths.find(|path| path.contains(key) && scope.find(path).is_none())
                {
                    Some(path) => {
                        format!("nothing at .{}: {}", path.join("."), why_missing(path, scope))
                    }
                    None => format!("there is no `{key}`"),
                };
                (Code::MissingBinding, why)
            }
            TemplateError::Write => (Code::TemplateError, "its output is over 16 MiB".to_owned()),
            TemplateError::Exec(why) => (Code::TemplateError, why.clone()),
            other => (Code::TemplateError, other.to_string()),
        };
        let start: String = self.source.chars().take(60).collect();
        Error::new(code, format!("template {start:?}: {why}"))
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// Copies the value at `path` from `scope` into `data`, or its deepest ancestor that exists.
fn copy_path(scope: &Scope, path: &[String], data: &mut Value) {
    let mut target = data;
    for end in 0..=path.len() {
        // The root and `steps` are maps, and costly to ask for whole.
        let passing_through =
            end < path.len() && (end == 0 || end == 1 && (path[0] == "steps" || path[0] == LOADED));
        let found = if passing_through { None } else { scope.find(&path[..end]) };
        if found.is_none() && !passing_through {
            return;
        }
        if let Some(key) = end.checked_sub(1).map(|last| &path[last]) {
            target = &mut target[key];
        }
        match found {
            Some(value) if end == path.len() || !value.is_object() => {
                *target = value.into_owned();
                return;
            }
            _ if target.is_null() => *target = json!({}),
            _ => {}
        }
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > OUTPUT_LIMIT_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
