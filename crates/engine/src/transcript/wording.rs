//! An entry in words, the same on a terminal and on a page.

use super::entries::WorkEntry;
use super::work::{CommandView, Work};
use crate::journal::ToolOutput;
use crate::lineage::ResumeDecision;
use crate::words::{brief, plain};
use serde_json::{Value, json};

impl WorkEntry {
    /// Whether it is worth a line of its own among what the steps did.
    pub fn is_notable(&self) -> bool {
        match self.work {
            Work::Guard { holds, .. } => holds == Some(false),
            Work::Input { .. } | Work::Selection { .. } | Work::Conversation { .. } => false,
            _ => true,
        }
    }

    /// What it does, in a few words.
    pub fn action(&self) -> String {
        match &self.work {
            Work::Call { server, tool, .. } => brief(&format!("{server}.{tool}"), 80),
            Work::Handler { handler: name, .. }
            | Work::Turn { model: name, .. }
            | Work::Refusal { tool: name, .. }
            | Work::FileTool { tool: name, .. } => brief(name, 80),
            Work::Command { command: Some(command), .. } => brief(command.run.trim(), 60),
            Work::Task { .. } => "waiting for the tool's task".to_owned(),
            Work::Guard { holds: Some(false), .. } => "skipped: its condition is false".to_owned(),
            Work::Answer { answer, .. } => answer.summary(),
            Work::Resume(decision) => plain(&describe_resume(decision)),
            _ => String::new(),
        }
    }

    /// What it was given and what it gave, each under a label. Its error and a model's reply are not among them.
    pub fn values(&self) -> Vec<(&'static str, Value)> {
        let result = |output: &Option<ToolOutput>| {
            ("result", json!(output.as_ref().map(ToolOutput::result)))
        };
        let mut values = match &self.work {
            Work::Call { arguments, responses, output, .. } => {
                vec![
                    ("arguments", json!(arguments)),
                    ("responses", json!((!responses.is_empty()).then_some(responses))),
                    result(output),
                ]
            }
            Work::Task { output, .. } => vec![result(output)],
            Work::Handler { arguments, result, .. } | Work::FileTool { arguments, result, .. } => {
                vec![("arguments", arguments.clone()), ("result", json!(result))]
            }
            Work::Command { command, result, stderr, .. } => {
                let mut values = command.as_ref().map_or_default(command_values);
                values.extend([
                    ("result", json!(result)),
                    ("stderr", json!((!stderr.is_empty()).then_some(stderr))),
                ]);
                values
            }
            Work::Guard { command, .. } => command.as_ref().map_or_default(command_values),
            Work::Turn { messages, .. } => {
                messages.iter().map(|message| ("user", json!(message))).collect()
            }
            Work::Refusal { told, .. } => vec![("error", json!(told))],
            Work::Fetch { version } => vec![("version", version.clone())],
            Work::Answer { prompt, answer } => vec![
                ("question", json!(prompt)),
                ("response", answer.response.clone()),
                ("comment", json!(answer.comment)),
            ],
            _ => Vec::new(),
        };
        values.retain(|(_, value)| !value.is_null());
        values
    }
}

fn command_values(CommandView { run, values, stdin }: &CommandView) -> Vec<(&'static str, Value)> {
    vec![
        ("run", json!(run)),
        ("values", json!((!values.is_empty()).then_some(values))),
        ("stdin", json!(stdin)),
    ]
}

fn describe_resume(ResumeDecision { by, choice, keeps_approvals }: &ResumeDecision) -> String {
    let mut words = format!("resumed by {by}");
    words.extend(choice.from.iter().map(|step| format!(", from {step}")));
    words.extend(choice.retry.iter().map(|step| format!(", retrying {step}")));
    if *keeps_approvals {
        words += ", who decided that the earlier approvals cover the repeated writes";
    }
    words
}
