//! The shapes of requests and results. Each both describes and checks, for MCP and REST alike.

use ratchetflow::{Status, WaitKind};
use ratchetflow_plan::Schema;
use serde_json::{Value, json};
use std::sync::LazyLock;
use strum::VariantNames;

pub(crate) static START_RUN: LazyLock<Schema> = LazyLock::new(|| {
    input(
        &[],
        json!({
            "input": {"type": "object", "description": "What the job's `input_schema` asks for."},
            "mode": {
                "enum": ["sync", "async"],
                "default": "sync",
                "description": "`sync` waits for the run to end or to need an answer.",
            },
        }),
    )
});

pub(crate) static GET_RUN: LazyLock<Schema> = LazyLock::new(|| {
    input(
        &["run_id"],
        json!({
            "run_id": {"type": "string", "description": "From an earlier result."},
            "wait_seconds": {
                "type": "number",
                "minimum": 0,
                "description": "Wait up to this long for a running run to end \
                                or to need an answer.",
            },
            "cancel": {
                "type": "boolean",
                "description": "Cancel the run. What it has done stays done.",
            },
        }),
    )
});

pub(crate) static RESUME_RUN: LazyLock<Schema> = LazyLock::new(|| {
    input(
        &["run_id", "response"],
        json!({
            "run_id": {"type": "string", "description": "The waiting run."},
            "response": {
                "description": "For an approval, true or false. For a question, text, \
                                or a value under `waiting.schema`.",
            },
            "wait_id": {
                "type": "string",
                "description": "`waiting.wait_id`. Always send it, \
                                so that the answer reaches the right question.",
            },
            "comment": {"type": "string", "description": "Kept with the answer."},
        }),
    )
});

fn input(required: &[&str], properties: Value) -> Schema {
    let schema = json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    });
    Schema::compile(schema).expect("a valid schema")
}

pub(crate) fn error() -> Value {
    let properties = json!({"code": {"type": "string"}, "message": {"type": "string"}});
    json!({"type": "object", "required": ["code", "message"], "properties": properties})
}

/// Nothing is required at the top, since a refused call has only `error`.
pub(crate) fn run_result() -> Value {
    let text = json!({"type": "string"});
    let count = json!({"type": "integer"});
    let or_null = |schema: &Value| json!({"anyOf": [schema, {"type": "null"}]});
    let wait = json!({
        "type": "object",
        "required": ["wait_id", "kind", "step", "prompt"],
        "properties": {
            "wait_id": text,
            "kind": {"type": "string", "enum": WaitKind::VARIANTS},
            "step": text,
            "prompt": text,
            "schema": {"type": "object", "description": "What the answer must fit."},
            "default": {"description": "A draft of the answer."},
            "approvers": {"type": "array", "items": text, "description": "Only they may answer."},
            "expires_at": or_null(&text),
        },
    });
    let error = error();
    json!({
        "type": "object",
        "properties": {
            "run_id": text,
            "status": {"type": "string", "enum": Status::VARIANTS},
            "final_state": {"description": "The job's result, once it has succeeded."},
            "error": or_null(&error),
            "waiting": or_null(&wait),
            "waits": {
                "type": "array",
                "items": wait,
                "description": "All open waits, if there are several.",
            },
            "metrics": {
                "type": "object",
                "properties": {
                    "duration_ms": count,
                    "tool_calls": count,
                    "model_requests": count,
                    "tokens_in": count,
                    "tokens_out": count,
                },
            },
        },
    })
}
