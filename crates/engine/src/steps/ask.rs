//! `ask`: a person supplies text, or a value under a schema.

use super::Fields;
use crate::waits::signature;
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Ask, Scope};
use ratchetflow_store::{Question, WaitKind};
use serde_json::json;

pub(super) async fn run(at: &Place<'_>, step: &Ask, scope: &Scope<'_>) -> Flow<Fields> {
    let question = Question {
        prompt: step.question.message.render(scope)?,
        schema: step.schema.as_ref().map(|schema| schema.json().clone()),
        draft: step.draft.as_ref().map(|draft| draft.resolve(scope)).transpose()?,
        ..Question::default()
    };
    let answer = at.ask_once(WaitKind::Ask, question, &step.question.audience).await?;
    Ok(json!({"result": answer.response, "answer": signature(&answer)}).into())
}
