//! The tools as a model reads them. Their text tells it what to do in each status.

use crate::schemas;
use ratchetflow::{RunResult, Status};
use ratchetflow_plan::{Job, Schema};
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use std::sync::Arc;

pub(super) const GET_RUN: &str = "get_run";
pub(super) const RESUME_RUN: &str = "resume_run";

const NEXT_STEPS: &str = "Read `status` in the result. `succeeded`: the answer is `final_state`. \
    `running`: call get_run with the `run_id` and `wait_seconds`; do not start the job again. \
    `waiting`: show `waiting.prompt` to the user and pass their answer to resume_run; if the wait \
    has `approvers`, or its `kind` is not `approval` or `ask`, somebody else must answer, so tell \
    the user and check later with get_run. `failed`, `errored`, `aborted`: `error` says why.";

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
        &schemas::GET_RUN,
        ToolAnnotations::new().read_only(false).destructive(false).idempotent(true),
    )
}

pub(super) fn resume_run() -> Tool {
    let purpose = "Gives the user's answer to a waiting run, and waits until the run stops again. \
                   Never decide in the user's place.";
    tool(RESUME_RUN, purpose, &schemas::RESUME_RUN, ToolAnnotations::new().read_only(false))
}

fn tool(name: &str, purpose: &str, input: &Schema, hints: ToolAnnotations) -> Tool {
    let mut tool = Tool::new(
        name.to_owned(),
        format!("{purpose}\n\n{NEXT_STEPS}"),
        object(input.json().clone()),
    );
    tool.output_schema = Some(object(schemas::run_result()));
    tool.annotations = Some(hints);
    tool
}

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(rmcp::model::object(schema))
}

/// Structured content and its JSON text both carry the whole answer: clients read either.
pub(super) fn result(result: ratchetflow::Result<RunResult>) -> CallToolResult {
    match result {
        Ok(run) if matches!(run.status, Status::Failed | Status::Errored) => {
            CallToolResult::structured_error(json!(run))
        }
        Ok(run) => CallToolResult::structured(json!(run)),
        Err(error) => CallToolResult::structured_error(json!({"error": error})),
    }
}
