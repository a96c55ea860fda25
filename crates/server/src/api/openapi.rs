//! The API's description, made from the schemas that check its requests.

use crate::schemas;
use serde_json::{Value, json};

const REFUSALS: [(u16, &str); 10] = [
    (400, "`BAD_REQUEST`"),
    (401, "`TRIGGER_TOKEN_INVALID`"),
    (403, "`FORBIDDEN`: the token may not start this job, or answer this wait."),
    (404, "`RUN_NOT_FOUND`, also for another token's run."),
    (408, "`BAD_REQUEST`: the body came too slowly."),
    (409, "`IDEMPOTENCY_CONFLICT`, `RUN_NOT_WAITING` or `WAIT_ID_REQUIRED`"),
    (413, "`RUN_INPUT_TOO_LARGE`"),
    (422, "`RUN_INPUT_INVALID` or `RUN_RESPONSE_INVALID`"),
    (429, "`RATE_LIMITED`; see `Retry-After`."),
    (503, "The state, or a server that the job needs, is away or full. Nothing was started."),
];

pub(super) fn description(prefix: &str) -> Value {
    let in_path = |name| {
        let schema = json!({"type": "string", "minLength": 1});
        json!({"name": name, "in": "path", "required": true, "schema": schema})
    };
    let key = json!({
        "name": "Idempotency-Key",
        "in": "header",
        "schema": {"type": "string"},
        "description": "A start with the key and the input of an earlier one returns that run.",
    });
    let seconds = &schemas::GET_RUN.json()["properties"]["wait_seconds"];
    let wait = json!({"name": "wait_seconds", "in": "query", "schema": seconds});
    let mut answer = schemas::RESUME_RUN.json().clone();
    answer["required"] = json!(["response"]);
    answer["properties"]["run_id"] = json!({"description": "Ignored: the path names the run."});
    let mut run = schemas::run_result();
    run["required"] = json!(["run_id", "status", "final_state", "error", "waiting", "metrics"]);
    let refusal =
        json!({"type": "object", "required": ["error"], "properties": {"error": schemas::error()}});
    let start = operation(
        "startRun",
        "Start a run",
        json!([in_path("job"), key]),
        Some(schemas::START_RUN.json()),
    );
    let get = operation("getRun", "Report a run", json!([in_path("id"), wait]), None);
    let resume = operation(
        "resumeRun",
        "Answer a wait, and wait until the run stops again",
        json!([in_path("id")]),
        Some(&answer),
    );
    let cancel = operation("cancelRun", "Cancel a run", json!([in_path("id")]), None);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Ratchetflow", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": format!("{prefix}/api/v1")}],
        "security": [{"bearer": []}, {"header": []}],
        "paths": {
            "/jobs/{job}/runs": {"post": start},
            "/runs/{id}": {"get": get},
            "/runs/{id}/resume": {"post": resume},
            "/runs/{id}/cancel": {"post": cancel},
        },
        "components": {
            "schemas": {"Run": run, "Refusal": refusal},
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-Workflow-Token"},
            },
        },
    })
}

fn operation(id: &str, summary: &str, parameters: Value, body: Option<&Value>) -> Value {
    let response = |schema: &str, (status, description): (u16, &str)| {
        let content = as_json(&json!({"$ref": format!("#/components/schemas/{schema}")}));
        (status.to_string(), json!({"description": description, "content": content}))
    };
    let results =
        [(200, "The run, which may have failed."), (202, "The run, which is still running.")]
            .map(|result| response("Run", result));
    let responses: Value =
        results.into_iter().chain(REFUSALS.map(|refusal| response("Refusal", refusal))).collect();
    let mut operation = json!({
        "operationId": id,
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(schema) = body {
        let is_required = schema["required"] != json!([]);
        operation["requestBody"] = json!({"required": is_required, "content": as_json(schema)});
    }
    operation
}

fn as_json(schema: &Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
