//! One source file, and the problems found in it.

use super::item::Item;
use super::yaml::{self, Node};
use crate::{Error, Result, Vars};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;
use std::{cell::RefCell, ops::Range};

pub(super) struct Document {
    pub(super) name: String,
    pub(super) text: String,
    /// None in a file where `((name))` is plain text.
    pub(super) vars: Option<Vars>,
    root: Option<Node>,
    notes: RefCell<Vec<Note>>,
}

#[derive(PartialEq)]
struct Note {
    span: Range<usize>,
    message: String,
    help: Option<String>,
}

/// A problem as programs and people get it.
#[derive(Serialize)]
pub(super) struct Problem {
    file: String,
    line: usize,
    column: usize,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
    #[serde(skip)]
    rendered: String,
}

impl Document {
    pub(super) fn parse(name: &str, text: &str, vars: Option<&Vars>) -> Self {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let parsed = yaml::parse(&text);
        let mut document = Self {
            name: name.into(),
            text,
            vars: vars.cloned(),
            root: None,
            notes: RefCell::default(),
        };
        match parsed {
            Ok(mut root) => {
                if let Some(vars) = vars {
                    root.fill(vars);
                }
                document.root = Some(root);
            }
            Err(error) => {
                let line = &document.text[document.line_around(error.span.start)];
                let help = if line.contains('\u{a0}') {
                    Some("this line has a non-breaking space; type a plain one")
                } else {
                    (line.contains(": {{") || line.contains("- {{"))
                        .then_some("quote a value that starts with a template: \"{{ … }}\"")
                };
                let help = help.map(str::to_owned);
                document.report(error.span, format!("invalid YAML: {}", error.message), help);
            }
        }
        document
    }

    pub(super) fn root(&self) -> Option<Item<'_>> {
        self.root.as_ref().map(|node| Item::new(self, node))
    }

    pub(super) fn report(&self, span: Range<usize>, message: String, help: Option<String>) {
        self.notes.borrow_mut().push(Note { span, message, help });
    }

    pub(super) fn problem_count(&self) -> usize {
        self.notes.borrow().len()
    }

    fn line_around(&self, offset: usize) -> Range<usize> {
        let start = self.text[..offset].rfind('\n').map_or_default(|newline| newline + 1);
        let length = self.text[start..].lines().next().map_or_default(str::len);
        start..start + length
    }

    /// Takes the problems found so far, in file order.
    pub(super) fn take_problems(&self) -> Vec<Problem> {
        let mut notes = self.notes.take();
        // An entry of `tasks`, or an anchor, is read once for each use.
        notes.sort_by(|a, b| (a.span.start, &a.message).cmp(&(b.span.start, &b.message)));
        notes.dedup();
        let mut line = 1;
        let mut counted = 0;
        let locate = |note: Note| {
            line += self.text[counted..note.span.start].matches('\n').count();
            counted = note.span.start;
            self.problem(note, line)
        };
        notes.into_iter().map(locate).collect()
    }

    fn problem(&self, Note { span, message, help }: Note, line: usize) -> Problem {
        let around = self.line_around(span.start);
        let within = |offset: usize| offset.min(around.end) - around.start;
        let marked = within(span.start)..within(span.end);
        let text = &self.text[around.clone()];
        let column = text[..marked.start].chars().count() + 1;
        let snippet = Snippet::source(text).line_start(line).path(&self.name);
        let group = Level::ERROR
            .primary_title(&message)
            .element(snippet.annotation(AnnotationKind::Primary.span(marked)))
            .elements(help.iter().map(|help| Level::HELP.message(help)));
        let rendered = Renderer::plain().render(&[group]);
        Problem { file: self.name.clone(), line, column, message, help, rendered }
    }
}

/// One error for all the problems: snippets in its message, positions in its details.
pub(super) fn refuse(file: &str, problems: &[Problem]) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    let count = crate::counted(problems.len(), "problem");
    let snippets: Vec<_> = problems.iter().map(|problem| problem.rendered.as_str()).collect();
    let message = format!("{file} has {count}\n\n{}", snippets.join("\n\n"));
    Err(Error::configuration(message).with_detail("problems", serde_json::json!(problems)))
}
