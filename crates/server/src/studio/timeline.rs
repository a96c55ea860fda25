//! A run's transcript as rows of a timeline, and as the states of its steps.

use ratchetflow::words::{plain, readable};
use ratchetflow::{EntryState, Transcript, TranscriptEntry, WaitEntry, Work, WorkEntry};
use serde_json::Value;
use std::collections::HashMap;

/// The transcript's download has longer values whole.
const SHOWN_BYTES: usize = 16_000;

/// An entry that people should see.
pub(super) struct Moment<'t> {
    /// Its position in the transcript.
    number: usize,
    pub(super) entry: &'t TranscriptEntry,
}

pub(super) struct Row {
    pub(super) number: usize,
    pub(super) state: &'static str,
    pub(super) step: String,
    pub(super) summary: String,
    pub(super) duration_ms: Option<u64>,
    /// Its start and length, in percent of the run.
    pub(super) bar: (f64, f64),
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    pub(super) label: String,
    pub(super) text: String,
}

impl Part {
    pub(super) fn whole(label: &str, value: &Value) -> Self {
        Self { label: label.to_owned(), text: plain(&readable(value)) }
    }

    pub(super) fn new(label: &str, value: &Value) -> Self {
        let mut part = Self::whole(label, value);
        if part.text.len() > SHOWN_BYTES {
            part.text.replace_range(
                part.text.floor_char_boundary(SHOWN_BYTES)..,
                "\n… the transcript has the rest",
            );
        }
        part
    }

    pub(super) fn of_error(error: &ratchetflow::Error) -> Vec<Self> {
        let details = error
            .details
            .iter()
            .flat_map(|details| details.iter())
            .map(|(name, value)| Self::new(name, value));
        [Self::new("error", &error.to_string().into())].into_iter().chain(details).collect()
    }
}

pub(super) fn moments(run: &Transcript) -> Vec<Moment<'_>> {
    let is_shown = |entry: &TranscriptEntry| match entry {
        TranscriptEntry::Work(entry) => entry.is_notable(),
        TranscriptEntry::Wait(_) => true,
    };
    let entries = run.entries.iter().enumerate().filter(|(_, entry)| is_shown(entry));
    entries.map(|(number, entry)| Moment { number, entry }).collect()
}

/// A step is as its last moment left it, unless some part of it still waits or works.
pub(super) fn step_states(moments: &[Moment]) -> HashMap<String, &'static str> {
    let mut states = HashMap::new();
    for Moment { entry, .. } in moments {
        let state = states.entry(entry.step_key()).or_insert(entry.state());
        if !matches!(state, EntryState::Waiting | EntryState::Running) {
            *state = entry.state();
        }
    }
    states.into_iter().map(|(key, state)| (key.to_owned(), class_of(state))).collect()
}

fn class_of(state: EntryState) -> &'static str {
    if state == EntryState::Unknown { EntryState::Errored.into() } else { state.into() }
}

impl Moment<'_> {
    /// `span` is the run's start and length, in milliseconds.
    pub(super) fn row(&self, (began, length): (i64, i64)) -> Row {
        let (step, (summary, parts), from, took) = match self.entry {
            TranscriptEntry::Work(entry) => (
                &*entry.step,
                describe_work(entry),
                entry.at - entry.duration_ms as i64,
                Some(entry.duration_ms),
            ),
            TranscriptEntry::Wait(entry) => {
                let opened_at = entry.wait.opened_at;
                let took =
                    entry.answer.as_ref().map(|answer| (answer.given_at - opened_at).max(0) as u64);
                (entry.wait.step.as_str(), describe_wait(entry), opened_at, took)
            }
        };
        let percent = |milliseconds: i64| {
            (milliseconds as f64 * 100.0 / length.max(1) as f64).clamp(0.0, 100.0)
        };
        let start = percent(from - began).min(98.0);
        let bar =
            (start, took.map_or(100.0, |took| percent(took as i64)).clamp(2.0, 100.0 - start));
        Row {
            number: self.number,
            state: class_of(self.entry.state()),
            step: plain(step),
            duration_ms: took,
            summary,
            bar,
            parts,
        }
    }
}

fn describe_work(entry: &WorkEntry) -> (String, Vec<Part>) {
    let mut summary = vec![entry.action()];
    let mut parts: Vec<_> =
        entry.values().iter().map(|(label, value)| Part::new(label, value)).collect();
    if let Work::Turn { reply: Some(turn), .. } = &entry.work {
        summary.push(format!("{} tokens in, {} out", turn.tokens_in, turn.tokens_out));
        let text = Some(turn.text()).filter(|text| !text.is_empty());
        parts.extend(text.map(|text| Part::new("model", &text.into())));
        parts.extend(
            turn.calls().map(|call| Part::new(&format!("calls {}", call.name), &call.arguments)),
        );
    }
    if let Some(error) = &entry.error {
        let is_unknown = entry.state == EntryState::Unknown;
        summary.push(if is_unknown {
            "outcome unknown".to_owned()
        } else {
            error.code.to_string()
        });
        parts.extend(Part::of_error(error));
    }
    let verb = if entry.state == EntryState::Succeeded { "done in" } else { "from" };
    summary.extend(entry.stands_from.map(|earlier| format!("{verb} {earlier}")));
    summary.retain(|words| !words.is_empty());
    (summary.join(" · "), parts)
}

fn describe_wait(WaitEntry { wait, state, answer, .. }: &WaitEntry) -> (String, Vec<Part>) {
    let mut parts = vec![Part::new("question", &wait.prompt.as_str().into())];
    parts.extend(wait.details.iter().map(|details| Part::new("details", details)));
    let Some(answer) = answer else { return (format!("{} · {state}", wait.kind), parts) };
    parts.push(Part::new("response", &answer.response));
    parts.extend(answer.comment.as_deref().map(|comment| Part::new("comment", &comment.into())));
    parts.push(Part::new("at", &answer.at.as_str().into()));
    (answer.summary(), parts)
}
