//! `approval`: a person says yes, or the step fails.

use super::Fields;
use crate::waits::signature;
use crate::walk::{Flow, Place, require_yes};
use ratchetflow_plan::{self as plan, Scope};
use ratchetflow_store::{Question, WaitKind};
use serde_json::json;

pub(super) async fn run(
    at: &Place<'_>,
    step: &plan::QuestionStep,
    scope: &Scope<'_>,
) -> Flow<Fields> {
    let question = Question { prompt: step.message.render(scope)?, ..Question::default() };
    let answer = require_yes(at.ask_once(WaitKind::Approval, question, &step.audience).await?)?;
    Ok(json!({"result": true, "answer": signature(&answer)}).into())
}
