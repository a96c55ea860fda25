//! What the three kinds of tool do.

use super::{Session, tools};
use ratchetflow::plan::{Job, Schema};
use ratchetflow::{Code, Error, Response, Result, RunResult, Start};
use serde_json::Value;
use std::time::Duration;

pub(super) async fn run_job(
    session: &Session,
    job: &Job,
    mut input: Value,
    patience: Duration,
) -> Result<RunResult> {
    job.input_schema.decode_fields(&mut input);
    let start = Start { job: &job.name, input, source: "API", ..Start::default() };
    session.engine.start(start, &session.access.caller).await?.stopped(patience).await
}

pub(super) async fn get_run(
    session: &Session,
    arguments: Value,
    longest: Duration,
) -> Result<RunResult> {
    let arguments = checked(&tools::GET_RUN_INPUT, arguments)?;
    let (engine, caller) = (&session.engine, &session.access.caller);
    let run_id = arguments["run_id"].as_str().unwrap_or_default();
    let cancels = arguments["cancel"] == true;
    if cancels {
        engine.cancel(run_id, caller).await?;
    }
    let asked =
        arguments["wait_seconds"].as_f64().map(|seconds| seconds.min(longest.as_secs_f64()));
    let patience = asked.map(Duration::from_secs_f64).or(cancels.then_some(longest));
    engine.wait_for_run(run_id, patience.unwrap_or_default(), caller).await
}

pub(super) async fn resume_run(
    session: &Session,
    arguments: Value,
    patience: Duration,
) -> Result<RunResult> {
    let mut arguments = checked(&tools::RESUME_RUN_INPUT, arguments)?;
    let value = arguments["response"].take();
    let text = |key: &str| arguments[key].as_str().map(str::to_owned);
    let response = Response { value, wait_id: text("wait_id"), comment: text("comment") };
    let (run_id, caller) = (text("run_id").unwrap_or_default(), &session.access.caller);
    session.engine.answer(&run_id, response, caller).await?;
    session.engine.wait_for_run(&run_id, patience, caller).await
}

fn checked(schema: &Schema, mut arguments: Value) -> Result<Value> {
    // Some models spell a left-out option as null.
    arguments
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, field| key == "response" || !field.is_null()));
    schema.decode_fields(&mut arguments);
    schema
        .check(&arguments)
        .map_err(|why| Error::new(Code::InvalidArguments, format!("invalid arguments: {why}")))?;
    Ok(arguments)
}
