//! A command's template as the author's text and the values between it.
//!
//! Its actions print a value between two NULs, which neither a script nor a variable can hold.

use super::{MAIN, Template, functions::PRINT_SOURCE};
use crate::{Result, Scope};
use gotmpl::parse::{Expr, ListNode, Node};

pub(crate) enum Piece {
    Text(String),
    /// `is_source`: it comes from a resource's `source`, which the author wrote.
    Value {
        text: String,
        is_source: bool,
    },
}

impl Template {
    pub(crate) fn render_pieces(&self, scope: &Scope) -> Result<Vec<Piece>> {
        let piece = |(position, part): (usize, &str)| match part.split_at_checked(1) {
            Some((origin, text)) if position % 2 == 1 => {
                Piece::Value { text: text.to_owned(), is_source: origin == "s" }
            }
            _ => Piece::Text(part.to_owned()),
        };
        Ok(self.render(scope)?.split('\0').enumerate().map(piece).collect())
    }

    /// The template with every first branch taken, and with every `else`; and whether it has
    /// no branches at all.
    pub(crate) fn outlines(&self) -> ([Vec<Piece>; 2], bool) {
        let Some(tree) = self.program.as_ref().and_then(|program| program.compiled.lookup(MAIN))
        else {
            return ([(); 2].map(|()| vec![Piece::Text(self.source.clone())]), true);
        };
        let is_straight =
            tree.nodes.iter().all(|node| matches!(node, Node::Text(_) | Node::Action(_)));
        ([false, true].map(|otherwise| outline(tree, otherwise)), is_straight)
    }
}

fn outline(list: &ListNode, otherwise: bool) -> Vec<Piece> {
    let pieces = |node: &Node| match node {
        Node::Text(text) => vec![Piece::Text(text.text.to_string())],
        Node::Action(action) if action.pipe.decl.is_empty() => {
            let printer = action.pipe.commands.last().and_then(|command| command.args.first());
            let is_source =
                matches!(printer, Some(Expr::Identifier(_, name)) if name == PRINT_SOURCE);
            vec![Piece::Value { text: String::new(), is_source }]
        }
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => outline(
            branch.else_body.as_ref().filter(|_| otherwise).unwrap_or(&branch.body),
            otherwise,
        ),
        _ => Vec::new(),
    };
    list.nodes.iter().flat_map(pieces).collect()
}
