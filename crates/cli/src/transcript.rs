//! All that a run did, and all that a resume would do, as text.

use crate::output::{self, brief};
use crate::{follower::describe, progress};
use ratchetflow::{
    EntryState, PreviewItem, ResumePreview, Status, Transcript, TranscriptEntry, Work, WorkEntry,
};
use serde_json::{Value, json};

/// `--json` has the values whole.
const VALUE_WIDTH: usize = 400;

pub fn print(Transcript { summary, entries, .. }: &Transcript) {
    let result = &summary.result;
    output::data(format!("run {} of {}: {}", result.run_id, summary.job, result.status));
    output::data(format!(
        "started {} from {}, on version {}",
        summary.started_at, summary.source, summary.version
    ));
    if let Some(successor) = &summary.resumed_as {
        output::data(format!("resumed as {successor}"));
    }
    for entry in entries {
        match entry {
            TranscriptEntry::Work(entry) => print_work(entry),
            TranscriptEntry::Wait(entry) => {
                output::data(describe(&entry.wait));
                match &entry.answer {
                    Some(answer) => field("answer", &json!(answer)),
                    None => {
                        output::data(format!("    {}, wait {}", entry.state, entry.wait.wait_id))
                    }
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

fn print_work(entry: &WorkEntry) {
    match &entry.work {
        Work::Input { payload, .. } => output::data(format!("input: {}", short(payload))),
        Work::Selection { versions } => {
            for (get, chosen) in versions {
                output::data(format!("version of {get}: {}", short(&chosen.version)));
            }
        }
        _ if entry.is_notable() => print_step(entry),
        _ => {}
    }
}

fn print_step(entry: &WorkEntry) {
    let says_its_action = entry.state == EntryState::Skipped
        || matches!(entry.work, Work::Resume(_) | Work::Answer { .. });
    let action = if says_its_action { String::new() } else { entry.action() };
    output::data(format!("{}  {action}", progress::headline(entry)).trim_end());
    for (label, value) in entry.values() {
        // A short command is whole in the line above.
        if value != action {
            field(label, &value);
        }
    }
    for line in progress::said(entry) {
        output::data(line);
    }
    if let Some(error) = entry.error.as_ref().filter(|_| !matches!(entry.work, Work::Step)) {
        output::data(format!("    {}", brief(&error.message, VALUE_WIDTH)));
        for stream in ["stdout", "stderr"] {
            if let Some(text) = error.detail(stream) {
                field(stream, text);
            }
        }
    }
}

pub fn print_preview(preview: &ResumePreview) {
    let lists = [
        ("stands", &preview.stands),
        ("runs", &preview.runs),
        ("sends again, or might", &preview.repeats),
    ];
    for (heading, items) in lists {
        output::data(format!("{heading}:{}", if items.is_empty() { " nothing" } else { "" }));
        for item in items {
            output::data(format!("  {}", preview_line(item)));
        }
    }
}

fn preview_line(item: &PreviewItem) -> String {
    let mut parts = vec![brief(&item.step, 120)];
    parts.extend(item.target.as_ref().map(|target| brief(target, 80)));
    parts.extend(item.arguments.as_ref().filter(|arguments| **arguments != json!({})).map(short));
    parts.extend(item.failed.then(|| "failed, and that was handled".to_owned()));
    parts.join("  ")
}

fn field(label: &str, value: &Value) {
    output::data(format!("    {label}: {}", short(value)));
}

fn short(value: &Value) -> String {
    brief(&value.to_string(), VALUE_WIDTH)
}
