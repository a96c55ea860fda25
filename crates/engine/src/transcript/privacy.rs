//! Errors and names for callers who may not see all of a run.

use crate::access::{Action, Caller};
use ratchetflow_plan::{Code, Error, as_text};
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
    let name = &wait.question.step;
    let begins_values = |(at, _): &(usize, &str)| {
        name[*at..].split_once('=').is_some_and(|(var, _)| !var.contains(']'))
    };
    match name.match_indices(" [").find(begins_values) {
        Some((at, _)) if !caller.may(Action::SeeSteps) => name[..at].to_owned(),
        _ => name.clone(),
    }
}
