//! A run's transcript as rows of a timeline, and as the states of its steps.

use ratchetflow::words::{action, plain, readable};
use ratchetflow::{
    Entry, Failure, Outcome, Record, RecordKind, Status, Transcript, Turn, WaitState,
};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;

/// The transcript's download has longer values whole.
const SHOWN_BYTES: usize = 16_000;

/// An entry that people should see. A write's intent and its outcome are one moment.
pub(super) struct Moment<'t> {
    pub(super) number: usize,
    pub(super) step_key: &'t str,
    entry: &'t Entry,
    request: Option<&'t Value>,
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
    let (mut moments, mut intents) = (Vec::<Moment>::new(), HashMap::new());
    for (number, (entry, step_key)) in run.transcript.iter().zip(&run.step_keys).enumerate() {
        let mut request = None;
        if let Entry::Effect(record) = entry {
            if record.is_bookkeeping() {
                continue;
            }
            if matches!(record.outcome, Outcome::Intent) {
                intents.insert((&record.step, &record.hash), moments.len());
            } else if let Some(position) = intents.remove(&(&record.step, &record.hash)) {
                moments[position].entry = entry;
                continue;
            }
            request = record.request.as_deref();
        }
        moments.push(Moment { number, step_key, entry, request });
    }
    moments
}

/// A step is as its last moment left it, unless some part of it still waits or works.
pub(super) fn step_states(moments: &[Moment]) -> HashMap<String, &'static str> {
    let mut states = HashMap::<&str, &'static str>::new();
    for moment in moments {
        let state = states.entry(moment.step_key).or_insert("");
        if !["waiting", "running"].contains(state) {
            *state = moment.state();
        }
    }
    states.into_iter().map(|(key, state)| (key.to_owned(), state)).collect()
}

impl Moment<'_> {
    pub(super) fn state(&self) -> &'static str {
        match self.entry {
            Entry::Effect(record) => match (record.kind, &record.outcome) {
                (RecordKind::Guard, _) => "skipped",
                (RecordKind::Refusal, _) => "failed",
                (_, Outcome::Intent) => "running",
                (_, Outcome::Done(_)) => "succeeded",
                (_, Outcome::Failed(failure)) => Status::from(failure.class).into(),
                (_, Outcome::Unknown(_)) => "errored",
            },
            Entry::Wait { state: WaitState::Open, .. } => "waiting",
            Entry::Wait { answer: Some(answer), .. } if answer["response"] == false => "failed",
            Entry::Wait { answer: Some(_), .. } => "succeeded",
            Entry::Wait { .. } => "aborted",
        }
    }

    /// `span` is the run's start and length, in milliseconds.
    pub(super) fn row(&self, (began, length): (i64, i64)) -> Row {
        let (step, summary, parts, (from, took)) = match self.entry {
            Entry::Effect(record) => {
                let (summary, parts) = describe(record, self.request);
                (
                    &record.step,
                    summary,
                    parts,
                    (record.at - record.duration_ms as i64, Some(record.duration_ms)),
                )
            }
            Entry::Wait { wait, state, answer, answered_at } => {
                let summary =
                    answer.as_ref().map_or(format!("{} · {state}", wait.kind), |answer| {
                        let verb = answer["response"]
                            .as_bool()
                            .map_or("answered", |yes| if yes { "approved" } else { "rejected" });
                        format!("{verb} by {}", readable(&answer["by"]))
                    });
                let mut parts = vec![Part::new("question", &wait.prompt.as_str().into())];
                parts.extend(wait.details.iter().map(|details| Part::new("details", details)));
                parts.extend(fields(answer.as_ref(), &["response", "comment", "at"]));
                (
                    &wait.step,
                    summary,
                    parts,
                    (wait.opened_at, answered_at.map(|at| (at - wait.opened_at).max(0) as u64)),
                )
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
            state: self.state(),
            step: plain(step),
            duration_ms: took,
            summary,
            bar,
            parts,
        }
    }
}

fn describe(record: &Record, request: Option<&Value>) -> (String, Vec<Part>) {
    let mut summary = request.map(action).unwrap_or_default();
    let mut parts =
        fields(request, &["arguments", "responses", "run", "values", "stdin", "version"]);
    match (record.kind, &record.outcome) {
        (RecordKind::Guard, _) => summary = "skipped: its condition is false".into(),
        (RecordKind::Turn, Outcome::Done(turn)) => {
            let turn = Turn::deserialize(&**turn).unwrap_or_default();
            summary += &format!(" · {} tokens in, {} out", turn.tokens_in, turn.tokens_out);
            let said =
                request.and_then(|request| request["messages"].as_array()).into_iter().flatten();
            parts.extend(said.map(|message| Part::new("user", message)));
            parts.extend(
                Some(turn.text())
                    .filter(|text| !text.is_empty())
                    .map(|text| Part::new("model", &text.into())),
            );
            parts.extend(
                turn.calls()
                    .map(|call| Part::new(&format!("calls {}", call.name), &call.arguments)),
            );
        }
        (_, Outcome::Done(done)) => {
            parts.extend(fields(Some(done), &["result", "stderr", "error"]))
        }
        (_, Outcome::Failed(Failure { error, .. }) | Outcome::Unknown(Failure { error, .. })) => {
            let what = if matches!(record.outcome, Outcome::Unknown(_)) {
                "outcome unknown".to_owned()
            } else {
                error.code.to_string()
            };
            summary = if summary.is_empty() { what } else { format!("{summary} · {what}") };
            parts.extend(Part::of_error(error));
        }
        (_, Outcome::Intent) => {}
    }
    (if record.inherited { summary + " · done in the earlier run" } else { summary }, parts)
}

fn fields(map: Option<&Value>, names: &[&str]) -> Vec<Part> {
    names
        .iter()
        .filter_map(|name| Some(Part::new(name, map?.get(name).filter(|value| !value.is_null())?)))
        .collect()
}
