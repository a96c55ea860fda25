//! A run's entries as lines for a person, live and in a transcript alike.

use crate::output::{self, brief, duration};
use console::{Color, style};
use ratchetflow::{EntryState, Event, Observer, Work, WorkEntry};
use std::sync::Arc;

pub fn live() -> Option<Observer> {
    Some(Arc::new(|_run_id, event| match event {
        Event::Started(entry) if is_slow(&entry.work) => {
            let line = format!("→ {}  {}", brief(&entry.step, 60), entry.action());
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
        Event::Ended(entry) if entry.is_notable() => {
            let color =
                if entry.state == EntryState::Succeeded { Color::Green } else { Color::Yellow };
            output::note(style(headline(&entry)).for_stderr().fg(color).to_string());
            for line in said(&entry) {
                output::note(line);
            }
        }
        _ => {}
    }))
}

fn is_slow(work: &Work) -> bool {
    matches!(
        work,
        Work::Call { .. }
            | Work::Task { .. }
            | Work::Handler { .. }
            | Work::Command { .. }
            | Work::Turn { .. }
    )
}

/// What a model said and asked for in a turn.
pub fn said(entry: &WorkEntry) -> Vec<String> {
    let Work::Turn { reply: Some(turn), .. } = &entry.work else { return Vec::new() };
    let calls = turn.calls().map(|call| {
        format!("    calls {}", brief(&format!("{} {}", call.name, call.arguments), 200))
    });
    turn.text().lines().map(|line| format!("    │ {}", output::plain(line))).chain(calls).collect()
}

pub fn headline(entry: &WorkEntry) -> String {
    let step = brief(&entry.step, 60);
    let took = duration(entry.duration_ms);
    let state: &str = entry.state.into();
    match (&entry.work, entry.state, &entry.error, entry.stands_from) {
        (Work::Resume(_), ..) => entry.action(),
        (_, EntryState::Skipped, ..) => format!("- {step}  {}", entry.action()),
        (_, EntryState::Running, ..) => format!("→ {step}"),
        (_, EntryState::Unknown, Some(error), _) => {
            format!("? {step}  outcome unknown  {}", error.code)
        }
        (Work::Answer { answer, .. }, state, _, Some(earlier)) => {
            let sign = if state == EntryState::Succeeded { '✓' } else { '✗' };
            format!("{sign} {step}  {} in {earlier}", answer.summary())
        }
        (_, EntryState::Succeeded, _, Some(earlier)) => format!("✓ {step}  done in {earlier}"),
        (_, _, Some(error), Some(earlier)) => {
            format!("✗ {step}  {state} in {earlier}: {}", brief(error.cause(), 160))
        }
        (Work::Turn { reply: Some(turn), .. }, ..) => {
            format!("✓ {step}  {took}  {} tokens in, {} out", turn.tokens_in, turn.tokens_out)
        }
        (Work::Refusal { told, .. }, ..) => {
            format!("✗ {step}  the model is told: {}", brief(told, 200))
        }
        (Work::Step, _, Some(error), _) => {
            format!("✗ {step}  {state}: {}", brief(error.cause(), 160))
        }
        (_, _, Some(error), _) => format!("✗ {step}  {took}  {}", error.code),
        (_, _, None, _) => format!("✓ {step}  {took}"),
    }
}
