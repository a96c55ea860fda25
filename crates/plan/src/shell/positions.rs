//! Where each value stands in a script, as the shell's own grammar sees it.

use super::{Unsafe, interpreters};
use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Part, CompoundCommand as Compound};
use brush_parser::ast::{IoFileRedirectTarget as Target, IoRedirect};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};

/// A word in any quotes, and unlikely enough in a script.
const MARK: &str = "qRatchetflowValue";
/// The parser's time grows steeply with nesting, which no real script comes near.
const NESTING_LIMIT: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Quoting {
    None,
    Single,
    /// Also an unquoted here-document.
    Double,
}

pub(super) fn marker(number: usize) -> String {
    format!("{MARK}{number}q")
}

fn markers(text: &str) -> impl Iterator<Item = usize> {
    text.split(MARK).skip(1).filter_map(|rest| rest.split_once('q')?.0.parse().ok())
}

pub(super) fn has_marker(text: &str) -> bool {
    text.contains(MARK)
}

/// The quoting around each marker. One that is not found as plain text in a word is refused.
pub(super) fn find(script: &str, from_source: &[bool]) -> Result<Vec<Quoting>, Unsafe> {
    let mut depth = 0usize;
    for letter in script.chars() {
        depth = match letter {
            '(' | '{' => depth + 1,
            ')' | '}' => depth.saturating_sub(1),
            _ => depth,
        };
        if depth > NESTING_LIMIT {
            return refuse("a script with values may nest 12 deep at most", "move it to a file");
        }
    }
    let options = ParserOptions {
        enable_extended_globbing: false,
        posix_mode: true,
        sh_mode: true,
        ..Default::default()
    };
    let mut search = Search { found: vec![None; from_source.len()], from_source, options };
    search.script(script)?;
    search.found.into_iter().collect::<Option<_>>().map_or_else(
        || {
            refuse(
                "a value stands in a comment, after `\\` or `$`, or where the shell reads a name",
                "move it, or write `\\$` for a dollar",
            )
        },
        Ok,
    )
}

pub(super) fn refuse<T>(what: &str, instead: &str) -> Result<T, Unsafe> {
    Err(Unsafe::Position(format!("{what}; {instead}")))
}

type Checked = Result<(), Unsafe>;

struct Search<'s> {
    found: Vec<Option<Quoting>>,
    from_source: &'s [bool],
    options: ParserOptions,
}

impl Search<'_> {
    fn script(&mut self, script: &str) -> Checked {
        if !has_marker(script) {
            return Ok(());
        }
        let program =
            Parser::new(script.as_bytes(), &self.options).parse_program().map_err(syntax)?;
        program.complete_commands.iter().try_for_each(|list| self.list(list))
    }

    fn list(&mut self, list: &ast::CompoundList) -> Checked {
        for (_, pipeline) in list.0.iter().flat_map(|item| item.0.iter()) {
            let mut is_fed = false;
            for command in &pipeline.seq {
                self.command(command, is_fed)?;
                is_fed = is_fed || pipeline.seq.len() > 1 && has_marker(&command.to_string());
            }
        }
        Ok(())
    }

    /// `is_fed`: a value may reach its standard input.
    fn command(&mut self, command: &ast::Command, is_fed: bool) -> Checked {
        let (compound, redirects) = match command {
            ast::Command::Simple(simple) => return self.simple(simple, is_fed),
            ast::Command::Compound(compound, redirects) => (compound, redirects),
            ast::Command::Function(function) => (&function.body.0, &function.body.1),
            ast::Command::ExtendedTest(..) => return Ok(()),
        };
        redirects
            .iter()
            .flat_map(|list| &list.0)
            .try_for_each(|redirect| self.redirect(redirect))?;
        let (words, lists): (Vec<&ast::Word>, Vec<&ast::CompoundList>) = match compound {
            Compound::BraceGroup(group) => (vec![], vec![&group.list]),
            Compound::Subshell(subshell) => (vec![], vec![&subshell.list]),
            Compound::ForClause(each) => {
                (each.values.iter().flatten().collect(), vec![&each.body.list])
            }
            Compound::WhileClause(repeat) | Compound::UntilClause(repeat) => {
                (vec![], vec![&repeat.0, &repeat.1.list])
            }
            Compound::CaseClause(case) => (
                case.cases.iter().flat_map(|item| &item.patterns).chain([&case.value]).collect(),
                case.cases.iter().flat_map(|item| &item.cmd).collect(),
            ),
            Compound::IfClause(branch) => {
                let others = branch
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                (vec![], others.chain([&branch.condition, &branch.then]).collect())
            }
            Compound::Arithmetic(_) | Compound::ArithmeticForClause(_) | Compound::Coprocess(_) => {
                (vec![], vec![])
            }
        };
        words.into_iter().try_for_each(|word| self.word(&word.value))?;
        lists.into_iter().try_for_each(|list| self.list(list))
    }

    fn simple(&mut self, command: &ast::SimpleCommand, mut is_fed: bool) -> Checked {
        let mut words: Vec<&str> =
            command.word_or_name.iter().map(|name| name.value.as_str()).collect();
        let before = command.prefix.iter().flat_map(|parts| &parts.0).map(|part| (part, false));
        for (part, is_argument) in
            before.chain(command.suffix.iter().flat_map(|parts| &parts.0).map(|part| (part, true)))
        {
            match part {
                Part::Word(word) | Part::AssignmentWord(_, word) => {
                    self.word(&word.value)?;
                    words.extend(is_argument.then_some(word.value.as_str()));
                }
                Part::IoRedirect(redirect) => {
                    if let IoRedirect::HereDocument(_, here) = redirect {
                        is_fed |= has_marker(&here.doc.value);
                    }
                    self.redirect(redirect)?;
                }
                Part::ProcessSubstitution(_, subshell) => self.list(&subshell.list)?,
            }
        }
        let is_foreign =
            |word: &str| markers(word).any(|number| self.from_source.get(number) != Some(&true));
        interpreters::check(&words, is_fed, &is_foreign)
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Checked {
        match redirect {
            IoRedirect::File(_, _, Target::Filename(word))
            | IoRedirect::HereString(_, word)
            | IoRedirect::OutputAndError(word, _) => self.word(&word.value),
            IoRedirect::HereDocument(_, here) if has_marker(&here.doc.value) => {
                match here.requires_expansion {
                    true => self.pieces(
                        &word::parse_heredoc(&here.doc.value, &self.options).map_err(syntax)?,
                        Quoting::Double,
                    ),
                    false => refuse(
                        "a value cannot reach a quoted here-document",
                        "write <<EOF without quotes, or use `stdin`",
                    ),
                }
            }
            _ => Ok(()),
        }
    }

    fn word(&mut self, word: &str) -> Checked {
        if !has_marker(word) {
            return Ok(());
        }
        self.pieces(&word::parse(word, &self.options).map_err(syntax)?, Quoting::None)
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], quoting: Quoting) -> Checked {
        for piece in pieces {
            match &piece.piece {
                // Inside quotes a backslash before a letter is text, but would escape our `$`.
                WordPiece::Text(text) if !text.contains(&format!("\\{MARK}")) => {
                    self.note(text, quoting)
                }
                WordPiece::SingleQuotedText(text) => self.note(text, Quoting::Single),
                WordPiece::DoubleQuotedSequence(inner) => self.pieces(inner, Quoting::Double)?,
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => self.script(script)?,
                WordPiece::ArithmeticExpression(sum) if has_marker(&sum.value) => {
                    return refuse(
                        "a value in arithmetic could run as code",
                        "use `expr {{ .x }} + 1`",
                    );
                }
                WordPiece::AnsiCQuotedText(text) if has_marker(text) => {
                    return refuse("a value cannot stand in $'…'", "put it outside those quotes");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn note(&mut self, text: &str, quoting: Quoting) {
        for number in markers(text) {
            if let Some(slot) = self.found.get_mut(number) {
                *slot = Some(quoting);
            }
        }
    }
}

fn syntax(error: impl std::fmt::Display) -> Unsafe {
    let why = error.to_string().replace(MARK, "value");
    Unsafe::Syntax(format!("a script with values must be valid POSIX sh: {why}"))
}
