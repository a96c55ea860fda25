//! MCP tasks. A task is a run, and its input requests are the run's waits.

use super::{forms, tools};
use crate::session::Session;
use ratchetflow::{Code, Result, RunSummary, Status, timestamp};
use rmcp::model::{DetailedTask, InputRequests, InputResponses, Task, TaskPayload, TaskStatus};
use serde_json::json;

pub(super) async fn get(
    session: &Session,
    task_id: &str,
    takes_forms: bool,
) -> Result<DetailedTask> {
    let summary = session.engine.summary(task_id, &session.access.caller).await?;
    let RunSummary { result: run, started_at, updated_at, .. } = summary;
    let asked = run.open_waits().iter().filter(|_| takes_forms);
    let input_requests: InputRequests =
        asked.filter_map(|wait| Some((wait.wait_id.clone(), forms::request(wait)?))).collect();
    let mut task = Task::new(task_id, TaskStatus::Working, started_at, timestamp(updated_at));
    task.status_message =
        run.waiting.as_ref().map(|wait| format!("waiting for a person: {}", wait.prompt));
    task.poll_interval_ms =
        Some(if run.status == Status::Waiting && input_requests.is_empty() { 5000 } else { 500 });
    let payload = if run.error.as_ref().is_some_and(|error| error.code == Code::Cancelled) {
        TaskPayload::Cancelled
    } else if run.status.has_ended() {
        TaskPayload::Completed { result: rmcp::model::object(json!(tools::result(Ok(run)))) }
    } else if input_requests.is_empty() {
        TaskPayload::Working
    } else {
        TaskPayload::InputRequired { input_requests }
    };
    Ok(DetailedTask::new(task, payload))
}

/// Responses to what is no longer asked are ignored.
pub(super) async fn update(
    session: &Session,
    task_id: &str,
    responses: &InputResponses,
) -> Result<()> {
    let run = session.engine.run(task_id, &session.access.caller).await?;
    for wait in run.open_waits() {
        if let Some(response) = responses.get(&wait.wait_id) {
            forms::receive(session, task_id, wait, true, response).await?;
        }
    }
    Ok(())
}
