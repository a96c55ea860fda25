//! What counts as an answer, and what a stored one means.

use super::policy::{Expects, Policy};
use crate::words::timestamp;
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Result, Schema};
use ratchetflow_store::{Answer, Millis, Wait, WaitKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a person says of a write whose outcome is unknown. This is a stored format.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub(crate) enum Decision {
    /// It happened.
    Done {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<Value>,
    },
    /// It is to be sent again.
    Retry,
    /// It is given up on, which leaves it in doubt.
    Fail,
}

impl Decision {
    pub(crate) fn of(answer: &Answer) -> Self {
        Self::deserialize(&answer.response).unwrap_or(Self::Fail)
    }
}

/// The answer in the one form that is stored, or why it is none.
pub(crate) fn interpret(wait: &Wait, value: Value) -> Result<Value, String> {
    let question = &wait.question;
    let schema = question.schema.clone().and_then(|schema| Schema::compile(schema).ok());
    match (Policy::of(wait.kind).expects, schema) {
        (Expects::YesOrNo, _) => {
            let is_yes =
                yes_or_no(&value).ok_or("answer `true` to approve or `false` to reject")?;
            Ok(is_yes.into())
        }
        (Expects::Value, _) if question.declinable && yes_or_no(&value) == Some(false) => {
            Ok(false.into())
        }
        (Expects::Value, None) if value.is_string() || question.declinable => Ok(value),
        (Expects::Value, None) => Err("the answer must be text".into()),
        (Expects::Value, Some(schema)) => fit(&schema, value),
        (Expects::Decision, schema) => Ok(json!(decision(value, schema.as_ref())?)),
        (Expects::Nothing, _) => {
            Err("this wait ends by itself after `ratchetflow mcp login`".into())
        }
    }
}

/// Whether the answer is a no to an approval.
pub(crate) fn is_rejection(kind: WaitKind, answer: &Answer) -> bool {
    Policy::of(kind).expects == Expects::YesOrNo && answer.response != true
}

/// Whether the answer sets the run to work, where a no or a giving up would end it.
pub(crate) fn leads_to_work(kind: WaitKind, answer: &Answer) -> bool {
    match Policy::of(kind).expects {
        Expects::YesOrNo => !is_rejection(kind, answer),
        Expects::Decision => Decision::of(answer) == Decision::Retry,
        Expects::Value | Expects::Nothing => true,
    }
}

/// Who answered and when, as later steps read it.
pub(crate) fn signature(answer: &Answer) -> Value {
    json!({"by": answer.by, "at": timestamp(answer.at), "comment": answer.comment})
}

fn yes_or_no(value: &Value) -> Option<bool> {
    let word = value.as_str().map(|text| text.trim().to_lowercase());
    match word.as_deref() {
        Some("true" | "yes" | "y" | "approve") => Some(true),
        Some("false" | "no" | "n" | "reject") => Some(false),
        _ => value.as_bool(),
    }
}

fn fit(schema: &Schema, value: Value) -> Result<Value, String> {
    let mut value = schema.decode_text(value);
    schema.fill_defaults(&mut value);
    schema.check(&value).map_err(|why| format!("the answer does not fit its schema: {why}"))?;
    Ok(value)
}

/// `retry`, `done`, `fail`, or `{"decision": "done", "result": …}`.
fn decision(value: Value, result_schema: Option<&Schema>) -> Result<Decision, String> {
    let given = match value {
        Value::String(text) => {
            serde_json::from_str(&text).unwrap_or_else(|_| json!({"decision": text.trim()}))
        }
        other => other,
    };
    match (Decision::deserialize(&given), given.get("result"), result_schema) {
        (Ok(Decision::Done { .. }), Some(result), Some(schema)) => {
            Ok(Decision::Done { result: Some(fit(schema, result.clone())?) })
        }
        (Ok(Decision::Done { .. }), result, _) => Ok(Decision::Done { result: result.cloned() }),
        (Ok(other), None, _) => Ok(other),
        _ => Err(r#"answer `retry`, `done`, `fail`, or {"decision": "done", "result": …}"#.into()),
    }
}

/// The details of a `login` wait. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LoginNeeded {
    pub(crate) server: String,
    pub(crate) identity: Identity,
}

/// What ends a `login` wait. This is a stored format.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct LoginMade {
    pub(crate) logged_in_at: Millis,
}
