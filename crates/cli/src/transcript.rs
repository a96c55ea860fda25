//! All that a run did, as text.

use crate::output::{self, brief};
use crate::{follower::describe, progress};
use ratchetflow::{Entry, Outcome, Record, RecordKind, Status, Transcript};
use serde_json::Value;

/// `--json` has the values whole.
const VALUE_WIDTH: usize = 400;

pub fn print(Transcript { summary, transcript, .. }: &Transcript) {
    let result = &summary.result;
    output::data(format!("run {} of {}: {}", result.run_id, summary.job, result.status));
    output::data(format!(
        "started {} from {}, on version {}",
        summary.started_at, summary.source, summary.version
    ));
    summary.resumed_as.iter().for_each(|successor| output::data(format!("resumed as {successor}")));
    for entry in transcript {
        match entry {
            Entry::Effect(record) => print_record(record),
            Entry::Wait { wait, state, answer, .. } => {
                output::data(describe(wait));
                match answer {
                    Some(answer) => field("answer", answer),
                    None => output::data(format!("    {state}, wait {}", wait.wait_id)),
                }
            }
        }
    }
    match &result.error {
        Some(error) => output::data(error.to_string()),
        None if result.status == Status::Succeeded => {
            output::data(format!("output: {}", result.final_state))
        }
        None => {}
    }
}

fn print_record(record: &Record) {
    if let (RecordKind::Input, Outcome::Done(input)) = (record.kind, &record.outcome) {
        output::data(format!("input: {}", brief(&input["payload"].to_string(), VALUE_WIDTH)));
    }
    if let (RecordKind::Selection, Some(chosen)) =
        (record.kind, record.value().and_then(|chosen| chosen.as_object()))
    {
        for (get, choice) in chosen {
            output::data(format!(
                "version of {get}: {}",
                brief(&choice["version"].to_string(), VALUE_WIDTH)
            ));
        }
    }
    let Some(headline) = progress::headline(record) else { return };
    let action = record.request.as_deref().map(progress::action).unwrap_or_default();
    output::data(format!("{headline}  {action}").trim_end());
    for part in ["messages", "arguments", "values", "stdin"] {
        record
            .request
            .iter()
            .filter_map(|request| request.get(part))
            .filter(|value| value.as_array().is_none_or(|list| !list.is_empty()))
            .for_each(|value| field(part, value));
    }
    progress::said(record).iter().for_each(output::data);
    match &record.outcome {
        Outcome::Done(fields) => {
            for part in ["result", "stderr"] {
                fields.get(part).into_iter().for_each(|value| field(part, value));
            }
        }
        Outcome::Failed(failure) | Outcome::Unknown(failure) if record.kind != RecordKind::Step => {
            output::data(format!("    {}", brief(&failure.error.message, VALUE_WIDTH)));
            for part in ["stdout", "stderr"] {
                failure.error.detail(part).into_iter().for_each(|value| field(part, value));
            }
        }
        _ => {}
    }
}

fn field(label: &str, value: &Value) {
    output::data(format!("    {label}: {}", brief(&value.to_string(), VALUE_WIDTH)));
}
