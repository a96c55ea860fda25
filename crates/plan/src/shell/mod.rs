//! Commands in which every interpolated value is data.
//!
//! A value never enters the script. It travels in the environment, and the script gets a
//! reference to it, quoted for the place where it stood. A place where no quoting could keep it
//! data is refused.

mod interpreters;
mod positions;

use crate::template::Piece;
use crate::{Code, Error, Result, Scope, Template};
use positions::Quoting;

#[derive(Debug, PartialEq)]
pub struct Command {
    template: Template,
    /// The script, if no `if` or `range` can change its shape.
    fixed: Option<String>,
}

/// A script for `sh -c`, and the variables that it reads its values from.
#[derive(Debug)]
pub struct Script {
    pub text: String,
    pub values: Vec<(String, String)>,
}

impl Command {
    /// Checks each shape that the template can take, as far as that can be told without data.
    pub(crate) fn new(template: Template) -> Result<Self, String> {
        let (outlines, is_straight) = template.outlines();
        let mut fixed = None;
        for outline in &outlines {
            match script(outline) {
                Ok(text) => fixed = is_straight.then_some(text),
                // Branches laid end to end need not parse; each real rendering is checked again.
                Err(Unsafe::Syntax(_)) if !is_straight => {}
                Err(Unsafe::Syntax(why) | Unsafe::Position(why)) => return Err(why),
            }
        }
        Ok(Self { template, fixed })
    }

    pub fn source(&self) -> &str {
        self.template.source()
    }

    /// The fields of `root` that it reads.
    pub(crate) fn fields_of(&self, root: &str) -> std::collections::BTreeSet<&String> {
        self.template
            .reads()
            .iter()
            .filter(|path| path.first().is_some_and(|first| first == root))
            .filter_map(|path| path.get(1))
            .collect()
    }

    pub fn render(&self, scope: &Scope) -> Result<Script> {
        let pieces = self.template.render_pieces(scope)?;
        let refused =
            |(Unsafe::Syntax(why) | Unsafe::Position(why))| Error::new(Code::TemplateError, why);
        let text = self.fixed.clone().map_or_else(|| script(&pieces).map_err(refused), Ok)?;
        let values = pieces.into_iter().filter_map(|piece| match piece {
            Piece::Value { text, .. } => Some(text),
            Piece::Text(_) => None,
        });
        Ok(Script {
            text,
            values: values.enumerate().map(|(n, value)| (variable(n), value)).collect(),
        })
    }
}

enum Unsafe {
    Syntax(String),
    Position(String),
}

fn variable(number: usize) -> String {
    format!("RATCHETFLOW_VALUE_{number}")
}

fn script(pieces: &[Piece]) -> Result<String, Unsafe> {
    let mut marked = String::new();
    let mut from_source = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => marked += text,
            Piece::Value { is_source, .. } => {
                marked += &positions::marker(from_source.len());
                from_source.push(*is_source);
            }
        }
    }
    if from_source.is_empty() {
        return Ok(marked);
    }
    // The parser panics on numbers that overflow.
    let found = std::panic::catch_unwind(|| positions::find(&marked, &from_source));
    let unreadable = "the command cannot be parsed; quote any long number beside `<`, `>` or `~`";
    let mut quotings =
        found.map_err(|_| Unsafe::Position(unreadable.into()))??.into_iter().enumerate();

    let mut text = String::new();
    for piece in pieces {
        if let Piece::Text(literal) = piece {
            text += literal;
        } else if let Some((number, quoting)) = quotings.next() {
            let name = variable(number);
            text += &match quoting {
                Quoting::None => format!("\"${{{name}}}\""),
                Quoting::Double => format!("${{{name}}}"),
                Quoting::Single => format!("'\"${{{name}}}\"'"),
            };
        }
    }
    Ok(text)
}
