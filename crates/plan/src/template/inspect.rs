//! One pass over a parsed template: checks its names, lists what it reads, and routes every
//! printed value through our own printer.

use super::functions::{self, PRINT, PRINT_DATA, PRINT_SOURCE};
use crate::{Vars, as_text, did_you_mean, scope::LOADED, vars};
use gotmpl::TemplateError;
use gotmpl::parse::{
    ActionNode, BranchNode, CommandNode, Expr, ListNode, Node, PipeNode, SmolStr, TextNode,
};

#[derive(Clone, Copy)]
pub(crate) struct Options<'o> {
    /// None where `((name))` is plain text.
    pub(crate) vars: Option<&'o Vars>,
    pub(crate) is_command: bool,
}

impl Options<'_> {
    pub(super) fn mentions<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = (std::ops::Range<usize>, &'t str)> + use<'t> {
        vars::mentions(if self.vars.is_some() { text } else { "" })
    }
}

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
pub(super) fn prepare(
    tree: &mut ListNode,
    defines: bool,
    options: Options,
) -> Result<Vec<Vec<String>>, Vec<Flaw>> {
    let variables = vec!["$".into()];
    let mut pass = Pass {
        reads: Vec::new(),
        flaws: Vec::new(),
        variables,
        dot_is_root: true,
        options,
        reads_indirectly: false,
    };
    if defines {
        pass.flaw("define", "`define` and `block` are not supported".into(), None);
    }
    pass.list(tree);
    if pass.flaws.is_empty() { Ok(pass.reads) } else { Err(pass.flaws) }
}

struct Pass<'o> {
    options: Options<'o>,
    /// The action at hand reads something that is not a path from the root.
    reads_indirectly: bool,
    reads: Vec<Vec<String>>,
    flaws: Vec<Flaw>,
    variables: Vec<SmolStr>,
    dot_is_root: bool,
}

impl Pass<'_> {
    fn list(&mut self, list: &mut ListNode) {
        list.nodes = std::mem::take(&mut list.nodes)
            .into_iter()
            .flat_map(|node| self.fill_vars(node))
            .collect();
        for node in &mut list.nodes {
            match node {
                Node::Action(action) => {
                    let before = self.reads.len();
                    self.reads_indirectly = false;
                    self.pipe(&action.pipe);
                    if action.pipe.decl.is_empty() {
                        let pos = action.pos;
                        let commands = &mut action.pipe.commands;
                        let args = vec![Expr::Identifier(pos, self.printer(before).into())];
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

    /// Makes each `((name))` an action, so that its value is data like any other.
    fn fill_vars(&self, node: Node) -> Vec<Node> {
        let (Node::Text(TextNode { pos, text }), Some(vars)) = (&node, self.options.vars) else {
            return vec![node];
        };
        let pos = *pos;
        let mut nodes = Vec::new();
        let mut done = 0;
        for (place, name) in vars::mentions(text) {
            let value = match vars::lookup(vars, name) {
                Some(value) => Expr::String(pos, as_text(value).into()),
                None => Expr::Variable(pos, "$".into(), vec![LOADED.into(), name.into()]),
            };
            let commands = vec![CommandNode { pos, args: vec![value] }];
            nodes.push(Node::Text(TextNode { pos, text: text[done..place.start].into() }));
            nodes.push(Node::Action(ActionNode {
                pos,
                pipe: PipeNode { pos, decl: Vec::new(), commands, is_assign: false },
            }));
            done = place.end;
        }
        nodes.push(Node::Text(TextNode { pos, text: text[done..].into() }));
        nodes
    }

    /// For the action whose reads start at `first_read`.
    fn printer(&self, first_read: usize) -> &'static str {
        let reads = &self.reads[first_read..];
        let only_source =
            reads.iter().all(|path| path.first().is_some_and(|root| root == "source"));
        match self.options.is_command {
            false => PRINT,
            true if only_source && !reads.is_empty() && !self.reads_indirectly => PRINT_SOURCE,
            true => PRINT_DATA,
        }
    }

    fn branch(&mut self, branch: &mut BranchNode, body_sees_root: bool) {
        let declared = self.variables.len();
        let outer = self.dot_is_root;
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
        let path = self.path_from_root(expression);
        self.reads_indirectly |= path.is_none()
            && matches!(expression, Expr::Dot(_) | Expr::Field(..) | Expr::Variable(..));
        self.reads.extend(path);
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
