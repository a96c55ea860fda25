//! A tool's questions, put to people as `ask` waits.

use crate::journal::Counter;
use crate::walk::{Flow, Place, Stop};
use ratchetflow_gate::Elicitation;
use ratchetflow_plan::{Audience, digest};
use ratchetflow_store::{Question, WaitKind};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

/// The answers given in one call.
#[derive(Default)]
pub(super) struct Forms {
    given: HashMap<String, Value>,
    /// Each stands once more for the very same question, when the call starts over.
    reusable: HashMap<String, Value>,
}

impl Forms {
    pub(super) fn reuse_answers(&mut self) {
        self.reusable = std::mem::take(&mut self.given);
    }

    /// Opens all the forms at once, and returns when each has its answer.
    pub(super) async fn fill(
        &mut self,
        at: &Place<'_>,
        asked: BTreeMap<String, Elicitation>,
    ) -> Flow<BTreeMap<String, Value>> {
        let mut responses = BTreeMap::new();
        let expected = asked.len();
        for (position, (key, form)) in asked.into_iter().enumerate() {
            let identity = digest(&json!([key, form]));
            let response = match self.reusable.remove(&identity) {
                Some(earlier) => earlier,
                None => {
                    let at = at.child(Counter::Form.at(position));
                    match at.ask(WaitKind::Ask, question(form), &Audience::default()).await {
                        Err(Stop::Waiting) => continue,
                        answered => Elicitation::response(answered?.response),
                    }
                }
            };
            self.given.insert(identity, response.clone());
            responses.insert(key, response);
        }
        if responses.len() == expected { Ok(responses) } else { Err(Stop::Waiting) }
    }
}

/// A legacy server asks in the middle of its call.
pub(super) async fn fill_during_call(at: &Place<'_>, form: Elicitation) -> Value {
    at.ask_holding_call(question(form)).await.map(|answer| answer.response).unwrap_or_default()
}

fn question(form: Elicitation) -> Question {
    Question {
        prompt: form.message,
        schema: Some(form.schema),
        declinable: true,
        ..Question::default()
    }
}
