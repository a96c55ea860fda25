//! One pass over a parsed template: checks its names, lists what it reads, and routes every
//! printed value through our own printer.

use super::functions::{self, PRINT};
use crate::did_you_mean;
use gotmpl::TemplateError;
use gotmpl::parse::{BranchNode, CommandNode, Expr, ListNode, Node, PipeNode, SmolStr};

/// A mistake in a template.
pub(crate) struct Flaw {
    /// The text to point at, if it can be told.
    pub(crate) near: String,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl Flaw {
    pub(super) fn syntax(source: &str, error: &TemplateError) -> Self {
        let why = match error {
            TemplateError::Parse { message, .. } | TemplateError::Lex { message, .. } => message,
            other => &other.to_string(),
        };
        let hyphenated = |word: &str| word.starts_with('.') && word.contains('-');
        let help = source.split([' ', '{', '(']).any(hyphenated).then(|| {
            "a name with a hyphen needs `index`: {{ index .steps \"my-step\" \"result\" }}".into()
        });
        Self { near: "{{".into(), message: format!("invalid template: {why}"), help }
    }
}

/// Returns the paths that the template reads from the root.
pub(super) fn prepare(tree: &mut ListNode, defines: bool) -> Result<Vec<Vec<String>>, Vec<Flaw>> {
    let variables = vec!["$".into()];
    let mut pass = Pass { reads: Vec::new(), flaws: Vec::new(), variables, dot_is_root: true };
    if defines {
        pass.flaw("define", "`define` and `block` are not supported".into(), None);
    }
    pass.list(tree);
    if pass.flaws.is_empty() { Ok(pass.reads) } else { Err(pass.flaws) }
}

struct Pass {
    reads: Vec<Vec<String>>,
    flaws: Vec<Flaw>,
    variables: Vec<SmolStr>,
    dot_is_root: bool,
}

impl Pass {
    fn list(&mut self, list: &mut ListNode) {
        for node in &mut list.nodes {
            match node {
                Node::Action(action) => {
                    self.pipe(&action.pipe);
                    if action.pipe.decl.is_empty() {
                        let (pos, commands) = (action.pos, &mut action.pipe.commands);
                        let args = vec![Expr::Identifier(pos, PRINT.into())];
                        commands.push(CommandNode { pos, args });
                    }
                }
                Node::If(branch) => self.branch(branch, self.dot_is_root),
                Node::Range(branch) | Node::With(branch) => self.branch(branch, false),
                Node::List(inner) => self.list(inner),
                Node::Template(_) | Node::Define(_) => {
                    self.flaw("template", "`template` is not supported".into(), None);
                }
                Node::Text(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
    }

    fn branch(&mut self, branch: &mut BranchNode, body_sees_root: bool) {
        let (declared, outer) = (self.variables.len(), self.dot_is_root);
        self.pipe(&branch.pipe);
        self.dot_is_root = body_sees_root;
        self.list(&mut branch.body);
        self.dot_is_root = outer;
        if let Some(otherwise) = &mut branch.else_body {
            self.list(otherwise);
        }
        self.variables.truncate(declared);
    }

    fn pipe(&mut self, pipe: &PipeNode) {
        for command in &pipe.commands {
            match command.args.as_slice() {
                // `index .steps "a-b" "result"` is a path too.
                [Expr::Identifier(_, name), base, keys @ ..]
                    if name == "index"
                        && let Some(mut path) = self.path_from_root(base) =>
                {
                    path.extend(keys.iter().map_while(|key| match key {
                        Expr::String(_, key) => Some(key.to_string()),
                        _ => None,
                    }));
                    self.reads.push(path);
                    keys.iter().for_each(|key| self.expression(key));
                }
                args => args.iter().for_each(|arg| self.expression(arg)),
            }
        }
        self.variables.extend(pipe.decl.iter().cloned());
    }

    fn expression(&mut self, expression: &Expr) {
        self.reads.extend(self.path_from_root(expression));
        match expression {
            Expr::Variable(_, name, _) if !self.variables.contains(name) => {
                let help = did_you_mean(name, self.variables.iter().map(SmolStr::as_str));
                self.flaw(name, format!("unknown variable `{name}`"), Some(help));
            }
            Expr::Identifier(_, name) if !functions::names().any(|known| known == name) => {
                let help = match name.as_str() {
                    "payload" | "steps" | "metadata" => format!("did you mean `.{name}`?"),
                    _ => did_you_mean(name, functions::names()),
                };
                self.flaw(name, format!("unknown function `{name}`"), Some(help));
            }
            Expr::Pipe(_, pipe) => self.pipe(pipe),
            Expr::Chain(_, inner, _) => self.expression(inner),
            _ => {}
        }
    }

    fn path_from_root(&self, expression: &Expr) -> Option<Vec<String>> {
        let fields: &[SmolStr] = match expression {
            Expr::Dot(_) if self.dot_is_root => &[],
            Expr::Field(_, fields) if self.dot_is_root => fields,
            Expr::Variable(_, name, fields) if name == "$" => fields,
            _ => return None,
        };
        Some(fields.iter().map(SmolStr::to_string).collect())
    }

    fn flaw(&mut self, near: &str, message: String, help: Option<String>) {
        self.flaws.push(Flaw { near: near.to_owned(), message, help });
    }
}
