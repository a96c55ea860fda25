//! The tools as a model reads them. Their text tells it what to do in each status.

use ratchetflow::plan::{Job, Schema};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};

pub(super) const GET_RUN: &str = "get_run";
pub(super) const RESUME_RUN: &str = "resume_run";

const NEXT_STEPS: &str = "Read `status` in the result. `succeeded`: the answer is `final_state`. \
    `running`: call get_run with the `run_id` and `wait_seconds`; do not start the job again. \
    `waiting`: show `waiting.prompt` to the user and pass their answer to resume_run; if the wait \
    has `approvers`, or its `kind` is not `approval` or `ask`, somebody else must answer, so tell \
    the user and check later with get_run. `failed`, `errored`, `aborted`: `error` says why.";

pub(super) static GET_RUN_INPUT: LazyLock<Schema> = LazyLock::new(|| {
    input(
        &["run_id"],
        json!({
            "run_id": {"type": "string", "description": "From an earlier result."},
            "wait_seconds": {"type": "number", "minimum": 0, "description": "Wait up to this long for a running run to end or to need an answer."},
            "cancel": {"type": "boolean", "description": "Cancel the run. What it has done stays done."},
        }),
    )
});

pub(super) static RESUME_RUN_INPUT: LazyLock<Schema> = LazyLock::new(|| {
    input(
        &["run_id", "response"],
        json!({
            "run_id": {"type": "string", "description": "The waiting run."},
            "response": {"description": "For an approval, true or false. For a question, text, or a value under `waiting.schema`."},
            "wait_id": {"type": "string", "description": "`waiting.wait_id`. Always send it, so that the answer reaches the right question."},
            "comment": {"type": "string", "description": "Kept with the answer."},
        }),
    )
});

fn input(required: &[&str], properties: Value) -> Schema {
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    Schema::compile(schema).expect("a valid schema")
}

pub(super) fn run_job(job: &Job) -> Tool {
    let purpose =
        job.description.clone().unwrap_or_else(|| format!("Runs the job `{}`.", job.name));
    let hints = ToolAnnotations::new().read_only(!job.may_write);
    tool(&job.tool_name, purpose.trim_end(), &job.input_schema, hints)
}

pub(super) fn get_run() -> Tool {
    let purpose =
        "Reports a run that you started, optionally after waiting for it or cancelling it.";
    tool(
        GET_RUN,
        purpose,
        &GET_RUN_INPUT,
        ToolAnnotations::new().read_only(false).destructive(false).idempotent(true),
    )
}

pub(super) fn resume_run() -> Tool {
    let purpose = "Gives the user's answer to a waiting run, and waits until the run stops again. \
                   Never decide in the user's place.";
    tool(RESUME_RUN, purpose, &RESUME_RUN_INPUT, ToolAnnotations::new().read_only(false))
}

fn tool(name: &str, purpose: &str, input: &Schema, hints: ToolAnnotations) -> Tool {
    let mut tool = Tool::new(
        name.to_owned(),
        format!("{purpose}\n\n{NEXT_STEPS}"),
        object(input.json().clone()),
    );
    tool.output_schema = Some(object(result_schema()));
    tool.annotations = Some(hints);
    tool
}

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(rmcp::model::object(schema))
}

/// Nothing is required at the top, since a refused call has only `error`.
pub(crate) fn result_schema() -> Value {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let or_null = |schema: &Value| json!({"anyOf": [schema, {"type": "null"}]});
    let wait = json!({
        "type": "object",
        "required": ["wait_id", "kind", "step", "prompt"],
        "properties": {
            "wait_id": text,
            "kind": {"type": "string", "enum": ["approval", "ask", "write", "uncertain", "login"]},
            "step": text,
            "prompt": text,
            "schema": {"type": "object", "description": "What the answer must fit."},
            "default": {"description": "A draft of the answer."},
            "approvers": {"type": "array", "items": text, "description": "Only they may answer."},
            "expires_at": or_null(&text),
        },
    });
    let error = json!({"type": "object", "required": ["code", "message"], "properties": {"code": text, "message": text}});
    json!({
        "type": "object",
        "properties": {
            "run_id": text,
            "status": {"type": "string", "enum": ["running", "waiting", "succeeded", "failed", "errored", "aborted"]},
            "final_state": {"description": "The job's result, once it has succeeded."},
            "error": or_null(&error),
            "waiting": or_null(&wait),
            "waits": {"type": "array", "items": wait, "description": "All open waits, if there are several."},
            "metrics": {
                "type": "object",
                "properties": {"duration_ms": count, "tool_calls": count, "model_requests": count, "tokens_in": count, "tokens_out": count},
            },
        },
    })
}
