//! All that the command prints. Text from tools and people stays text on a terminal.

use crate::stderr::{self, Stderr};
use console::{Alignment, measure_text_width, pad_str, style};
pub use ratchetflow::words::{brief, duration, plain, readable};
use ratchetflow::{Error, Status};
use serde::Serialize;
use serde_json::Value;
use std::io::{IsTerminal, Write, stdout};
use tracing::Level;

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Succeeded = 0,
    Failed = 1,
    Errored = 2,
    Waiting = 3,
    Interrupted = 130,
}

impl Exit {
    /// For several runs together.
    #[must_use]
    pub fn or_worse(self, other: Self) -> Self {
        let order =
            [Self::Succeeded, Self::Waiting, Self::Failed, Self::Errored, Self::Interrupted];
        std::cmp::max_by_key(self, other, |exit| order.iter().position(|known| known == exit))
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Succeeded => Self::Succeeded,
            Status::Failed => Self::Failed,
            Status::Errored => Self::Errored,
            Status::Waiting => Self::Waiting,
            Status::Aborted | Status::Running => Self::Interrupted,
        }
    }
}

/// A line of data. A reader that has gone, as `head` does, is no error.
pub fn data(text: impl AsRef<str>) {
    stderr::flush();
    let text = text.as_ref();
    let written = match stdout().is_terminal() {
        true => writeln!(stdout(), "{}", plain(text)),
        false => writeln!(stdout(), "{text}"),
    };
    if let Err(error) = written
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        note(format!("error: cannot write the output: {error}"));
        stderr::flush();
        std::process::exit(Exit::Errored as i32);
    }
}

pub fn json(value: &impl Serialize) {
    data(format!("{:#}", serde_json::json!(value)));
}

/// A line for the person. It may be styled, so pass foreign text through [`plain`] first.
pub fn note(line: impl AsRef<str>) {
    tell(Level::INFO, line.as_ref());
}

fn tell(level: Level, line: &str) {
    match level {
        _ if crate::telemetry::JSON_LOGS.get().is_none() => {
            drop(Stderr.write_all(format!("{line}\n").as_bytes()))
        }
        Level::ERROR => tracing::error!(target: "note", "{line}"),
        Level::WARN => tracing::warn!(target: "note", "{line}"),
        _ => tracing::info!(target: "note", "{line}"),
    }
}

pub fn warning(text: impl AsRef<str>) {
    tell(
        Level::WARN,
        &format!("{} {}", style("warning:").for_stderr().yellow().bold(), plain(text.as_ref())),
    );
}

pub fn error(error: &Error) {
    let label = style(format!("{}:", error.code)).for_stderr().red().bold();
    tell(Level::ERROR, &format!("{label} {}", plain(&error.message)));
    for (key, heading) in
        [("stdout", "its output ended"), ("stderr", "it last printed"), ("body", "it sent")]
    {
        if let Some(text) = error.detail(key).and_then(Value::as_str) {
            note(format!("  {heading}:\n{}", indent(&plain(text.trim_end()), "  | ")));
        }
    }
}

/// An error that is the command's whole result.
pub fn refusal(cause: &Error, as_json: bool) {
    error(cause);
    if as_json {
        json(&serde_json::json!({"error": cause}));
    }
}

pub fn indent(text: &str, margin: &str) -> String {
    text.lines().map(|line| format!("{margin}{line}")).collect::<Vec<_>>().join("\n")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows = [header.map(str::to_owned)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| brief(&cell, 300))).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for row in &rows {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        data(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// A word that a shell reads back as it is, for commands that we suggest.
pub fn shell_word(word: &str) -> String {
    match word.chars().all(|letter| letter.is_alphanumeric() || "_-./:@".contains(letter)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
