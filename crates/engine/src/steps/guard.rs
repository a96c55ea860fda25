//! `when`: whether a step runs at all.

use crate::walk::{Flow, Place, RecordKind, Request};
use ratchetflow_plan::{Condition, Scope};
use serde_json::Value;

pub(super) fn holds(at: &Place, condition: Option<&Condition>, scope: &Scope) -> Flow<bool> {
    evaluate(at, RecordKind::Guard, condition, scope)
}

/// For a condition whose failing skips something less than the step.
pub(crate) fn holds_quietly(
    at: &Place,
    condition: Option<&Condition>,
    scope: &Scope,
) -> Flow<bool> {
    evaluate(at, RecordKind::Decision, condition, scope)
}

fn evaluate(
    at: &Place,
    kind: RecordKind,
    condition: Option<&Condition>,
    scope: &Scope,
) -> Flow<bool> {
    let Some(condition) = condition else { return Ok(true) };
    let request = Request::new(kind, Value::Null);
    Ok(*at.note(&request, || Ok(condition.holds(scope)?.into()))? == true)
}
