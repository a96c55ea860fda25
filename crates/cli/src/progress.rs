//! A run's records as lines for a person, live and in a transcript alike.

use crate::output::{self, brief, duration};
use console::style;
pub use ratchetflow::words::action;
use ratchetflow::{Event, Observer, Outcome, Record, RecordKind, Turn};
use serde::Deserialize;
use std::sync::Arc;

pub fn live() -> Option<Observer> {
    Some(Arc::new(|_run_id, event| match event {
        Event::Started { step, request: Some(request), kind }
            if !matches!(kind, RecordKind::Files | RecordKind::Guard) =>
        {
            let line = format!("→ {}  {}", brief(&step, 60), action(&request));
            output::note(style(line).for_stderr().dim().to_string());
        }
        Event::Printed { step, line } => output::note(format!(
            "{} {}",
            style(format!("{} │", brief(&step, 30))).for_stderr().dim(),
            output::plain(&line)
        )),
        Event::Kept { step, workspace } => {
            output::note(output::plain(&format!("  {step} works in {}", workspace.display())))
        }
        Event::Queued => {
            output::note("queued, until the job's `serial` groups and `max_in_flight` let it start")
        }
        Event::Recorded(record) if !matches!(record.outcome, Outcome::Intent) => {
            if let Some(line) = headline(&record) {
                let color = if line.starts_with('✓') {
                    console::Color::Green
                } else {
                    console::Color::Yellow
                };
                output::note(style(line).for_stderr().fg(color).to_string());
                said(&record).iter().for_each(output::note);
            }
        }
        _ => {}
    }))
}

/// What a model said and asked for in a turn.
pub fn said(record: &Record) -> Vec<String> {
    let turn = record
        .value()
        .filter(|_| record.kind == RecordKind::Turn)
        .and_then(|turn| Turn::deserialize(&**turn).ok())
        .unwrap_or_default();
    let calls = turn.calls().map(|call| {
        format!("    calls {}", brief(&format!("{} {}", call.name, call.arguments), 200))
    });
    turn.text().lines().map(|line| format!("    │ {}", output::plain(line))).chain(calls).collect()
}

/// None for records that are only the engine's bookkeeping.
pub fn headline(record: &Record) -> Option<String> {
    if record.is_bookkeeping() {
        return None;
    }
    let (step, took) = (brief(&record.step, 60), duration(record.duration_ms));
    Some(match (record.kind, &record.outcome) {
        (RecordKind::Guard, _) => {
            format!("- {step}  skipped: its condition is false")
        }
        (_, Outcome::Done(_)) if record.inherited => format!("✓ {step}  done in the earlier run"),
        (RecordKind::Turn, Outcome::Done(turn)) => {
            format!("✓ {step}  {took}  {} tokens in, {} out", turn["tokens_in"], turn["tokens_out"])
        }
        (RecordKind::Refusal, Outcome::Done(told)) => format!(
            "✗ {step}  the model is told: {}",
            brief(told["error"].as_str().unwrap_or_default(), 200)
        ),
        (_, Outcome::Intent) => format!("→ {step}"),
        (_, Outcome::Done(_)) => format!("✓ {step}  {took}"),
        (RecordKind::Step, Outcome::Failed(failure)) => {
            let cause = failure.error.message.split_once("`: ").map_or_default(|(_, cause)| cause);
            format!("✗ {step}  {}: {}", ratchetflow::Status::from(failure.class), brief(cause, 160))
        }
        (_, Outcome::Failed(failure)) => format!("✗ {step}  {took}  {}", failure.error.code),
        (_, Outcome::Unknown(failure)) => {
            format!("? {step}  outcome unknown  {}", failure.error.code)
        }
    })
}
