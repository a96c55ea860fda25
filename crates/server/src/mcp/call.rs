//! `tools/call`: what each tool does, and the form that its reply takes for this client.

use super::{rounds, tasks, tools};
use crate::{schemas, session::Session};
use ratchetflow::{Code, Error, Result, Status};
use ratchetflow_plan::{Job, Schema};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CreateTaskResult, ErrorData};
use serde_json::Value;
use std::time::Duration;

/// A client with tasks gets one after this long, rather than a call that stays open.
const TASK_PATIENCE: Duration = Duration::from_secs(1);

/// What the request declares.
#[derive(Clone, Copy, Default)]
pub(super) struct Abilities {
    pub(super) tasks: bool,
    pub(super) forms: bool,
}

pub(super) async fn call(
    session: &Session,
    mut request: CallToolRequestParams,
    abilities: Abilities,
) -> Result<CallToolResponse, ErrorData> {
    let arguments = request.arguments.take().unwrap_or_default().into();
    let reported = match request.name.as_ref() {
        tools::GET_RUN => Box::pin(session.get_run(tidied(&schemas::GET_RUN, arguments))).await,
        tools::RESUME_RUN => {
            Box::pin(session.resume_run(tidied(&schemas::RESUME_RUN, arguments))).await
        }
        name => {
            let version = session.engine.current().await.map_err(protocol_error)?;
            let job =
                version.plan.jobs.iter().find(|job| {
                    job.tool_name == name && session.access.published.contains(&job.name)
                });
            let job = job
                .ok_or_else(|| ErrorData::invalid_params(format!("unknown tool `{name}`"), None))?;
            match run_job(session, job, arguments, &request, abilities).await {
                Ok(response) => return Ok(response),
                Err(error) if error.code == Code::RunNotFound => return Err(protocol_error(error)),
                Err(error) => Err(error),
            }
        }
    };
    let as_arguments = |error: Error| {
        if error.code == Code::BadRequest {
            Error { code: Code::InvalidArguments, ..error }
        } else {
            error
        }
    };
    Ok(tools::result(reported.map_err(as_arguments)).into())
}

async fn run_job(
    session: &Session,
    job: &Job,
    mut input: Value,
    request: &CallToolRequestParams,
    abilities: Abilities,
) -> Result<CallToolResponse> {
    let wait_limit =
        if abilities.tasks { TASK_PATIENCE.min(session.wait_limit) } else { session.wait_limit };
    let foreign =
        |_| Error::new(Code::RunNotFound, "`requestState` is not one that this server gave out");
    let state: Option<rounds::State> =
        request.request_state.as_deref().map(serde_json::from_str).transpose().map_err(foreign)?;
    let mut run = match &state {
        Some(state) => Box::pin(session.follow(&state.run_id, Duration::ZERO)).await?,
        None => {
            job.input_schema.decode_fields(&mut input);
            session.start(&job.name, input).await?.stopped(wait_limit).await?
        }
    };
    if let Some(responses) = &request.input_responses {
        let state = state.unwrap_or_else(|| rounds::State::of_questions(&run));
        let goes_on = Box::pin(state.receive(session, &run, responses)).await?;
        run = Box::pin(session.follow(&run.run_id, wait_limit)).await?;
        if !goes_on {
            return Ok(tools::result(Ok(run)).into());
        }
    }
    // Without forms, a task could not take the answer that `resume_run` can.
    let needs_caller = run.open_waits().iter().any(|wait| wait.may_answer);
    if abilities.tasks && !run.status.has_ended() && (abilities.forms || !needs_caller) {
        let mut task = Box::pin(tasks::get(session, &run.run_id, false)).await?.task;
        task.poll_interval_ms = Some(500);
        return Ok(CallToolResponse::Task(CreateTaskResult::new(task)));
    }
    let asked =
        (abilities.forms && run.status == Status::Waiting).then(|| rounds::ask(&run)).flatten();
    Ok(asked.map_or_else(|| tools::result(Ok(run)).into(), CallToolResponse::InputRequired))
}

/// Some models spell a left-out option as null, and any value as text.
fn tidied(schema: &Schema, mut arguments: Value) -> Value {
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|key, field| key == "response" || !field.is_null());
    }
    schema.decode_fields(&mut arguments);
    arguments
}

pub(super) fn protocol_error(error: Error) -> ErrorData {
    match error.code {
        Code::RunNotFound => ErrorData::invalid_params(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
