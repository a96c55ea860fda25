//! What is shown to callers who may not see all of a run.

use super::entries::WorkEntry;
use super::work::Work;
use crate::access::{Action, Caller};
use crate::journal::Key;
use ratchetflow_plan::{Code, Error, Step, as_text};
use ratchetflow_store::Wait;
use serde_json::Value;

/// Release 0.1.0 stored this detail in place of a public message: a map from words of the message
/// to what a token gets instead.
const PRIVATE_WORDS: &str = "private";

pub(crate) fn error_for(error: Error, caller: &Caller) -> Error {
    if caller.may(Action::SeeInternals) || error.code == Code::RateLimited {
        return error;
    }
    let mut message = error.public_message().to_owned();
    for (words, instead) in
        error.detail(PRIVATE_WORDS).and_then(Value::as_object).into_iter().flatten()
    {
        message = message.replace(words, &as_text(instead));
    }
    Error::new(error.code, message)
}

/// A cell's name ends in its values, which are for those who see the run's steps.
pub(crate) fn step_name_for(wait: &Wait, caller: &Caller) -> String {
    let key = Key::parse(&wait.key).unwrap_or_default();
    match key.step_of_cell() {
        Some(step) if !caller.may(Action::SeeSteps) => Step::name_of_key(step),
        _ => wait.question.step.clone(),
    }
}

/// An entry as this caller may see it, if at all. For anybody but staff this is a list of what is
/// let through, so a new kind of work is hidden until it is added.
pub(super) fn allowed_for(entry: WorkEntry, caller: &Caller) -> Option<WorkEntry> {
    if caller.may(Action::SeeInternals) {
        return Some(entry);
    }
    let work = match entry.work {
        _ if !caller.may(Action::SeeSteps) => return None,
        Work::Guard { holds, .. } => Work::Guard { command: None, holds },
        Work::Command { result, is_of_agent, .. } => {
            Work::Command { command: None, stderr: String::new(), result, is_of_agent }
        }
        work @ (Work::Input { .. }
        | Work::Selection { .. }
        | Work::Call { .. }
        | Work::Task { .. }
        | Work::Handler { .. }
        | Work::Turn { .. }
        | Work::Refusal { .. }
        | Work::FileTool { .. }
        | Work::Fetch { .. }
        | Work::Answer { .. }
        | Work::Step) => work,
        _ => return None,
    };
    let error = entry.error.map(|error| Error { details: None, ..error });
    Some(WorkEntry { work, error, ..entry })
}
