//! A run's waits as the protocol's input requests, and the responses as answers.

use crate::session::Session;
use ratchetflow::{Code, Expects, Response, Result, WaitView};
use rmcp::model::InputRequest;
use serde_json::{Value, json};

/// What came of a response.
#[derive(PartialEq)]
pub(super) enum Reception {
    /// The wait is settled, by it or before it.
    Settled,
    /// A decline or a cancel proves no decision, so the wait stays open.
    Declined,
    Unusable,
}

/// None if the caller may not answer the wait.
pub(super) fn request(wait: &WaitView) -> Option<InputRequest> {
    let mut schema = match (wait.expects, &wait.schema) {
        _ if !wait.may_answer => return None,
        (Expects::YesOrNo, _) => {
            one_field("approve", json!({"type": "boolean", "title": "Approve"}))
        }
        (_, Some(schema)) if is_form(schema) => schema.clone(),
        (_, Some(schema)) => {
            let description = format!("A value under this JSON Schema: {schema}");
            one_field("answer", json!({"type": "string", "description": description}))
        }
        (_, None) => one_field("answer", json!({"type": "string"})),
    };
    match &wait.default {
        Some(Value::Object(draft)) if wait.schema.as_ref().is_some_and(is_form) => {
            for (name, field) in schema["properties"].as_object_mut().into_iter().flatten() {
                if let Some(value) = draft.get(name) {
                    field["default"] = value.clone();
                }
            }
        }
        Some(draft) if !wait.schema.as_ref().is_some_and(is_form) => {
            schema["properties"]["answer"]["default"] = ratchetflow_plan::as_text(draft).into()
        }
        _ => {}
    }
    elicitation(&wait.prompt, &schema)
}

fn elicitation(message: &str, schema: &Value) -> Option<InputRequest> {
    let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(json!({"method": "elicitation/create", "params": params})).ok()
}

/// The protocol's forms hold only flat, primitive fields.
fn is_form(schema: &Value) -> bool {
    schema["type"] == "object"
        && schema["properties"].is_object()
        && elicitation("", schema).is_some()
}

fn one_field(name: &str, field: Value) -> Value {
    json!({"type": "object", "properties": {name: field}, "required": [name]})
}

/// A response that `is_aimed` names its wait. Any other could be a blind retry.
pub(super) async fn receive(
    session: &Session,
    run_id: &str,
    wait: &WaitView,
    is_aimed: bool,
    response: &Value,
) -> Result<Reception> {
    let content = match response["action"].as_str() {
        Some("accept") => &response["content"],
        Some("decline" | "cancel") => return Ok(Reception::Declined),
        _ => return Ok(Reception::Unusable),
    };
    let value = match (wait.expects, &wait.schema) {
        (Expects::YesOrNo, _) => content.get("approve").filter(|decision| decision.is_boolean()),
        (_, Some(schema)) if is_form(schema) => Some(content),
        _ => content.get("answer"),
    };
    let Some(value) = value.cloned() else { return Ok(Reception::Unusable) };
    let response =
        Response { value, wait_id: is_aimed.then(|| wait.wait_id.clone()), comment: None };
    match session.engine.answer(run_id, response, &session.access.caller).await {
        Err(error)
            if matches!(
                error.code,
                Code::RunResponseInvalid | Code::Forbidden | Code::WaitIdRequired
            ) =>
        {
            Ok(Reception::Unusable)
        }
        Err(error) if error.code != Code::RunNotWaiting => Err(error),
        _ => Ok(Reception::Settled),
    }
}
