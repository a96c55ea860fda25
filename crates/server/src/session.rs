//! What a token holder does with runs, over MCP and REST alike.

use crate::schemas;
use ratchetflow::{
    Access, Code, Engine, Error, Response, Result, RunHandle, RunResult, Start, TraceHeaders,
};
use ratchetflow_plan::Schema;
use serde_json::Value;
use std::{sync::Arc, time::Duration};

/// Whose request this is.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) engine: Engine,
    pub(crate) access: Arc<Access>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) trace: TraceHeaders,
    /// How long a call waits for its run before it reports `running`.
    pub(crate) wait_limit: Duration,
}

impl Session {
    pub(crate) async fn start(&self, job: &str, input: Value) -> Result<RunHandle> {
        let start = Start {
            job,
            input,
            source: "API",
            idempotency_key: self.idempotency_key.as_deref(),
            trace: self.trace.clone(),
            ..Start::default()
        };
        self.engine.start(start, &self.access.caller).await
    }

    pub(crate) async fn follow(&self, run_id: &str, wait_limit: Duration) -> Result<RunResult> {
        self.engine.wait_for_run(run_id, wait_limit.min(self.wait_limit), &self.access.caller).await
    }

    /// `arguments` are those of the tool `get_run`.
    pub(crate) async fn get_run(&self, arguments: Value) -> Result<RunResult> {
        check(&schemas::GET_RUN, &arguments)?;
        let run_id = arguments["run_id"].as_str().unwrap_or_default();
        let cancels = arguments["cancel"] == true;
        if cancels {
            self.engine.cancel(run_id, &self.access.caller).await?;
        }
        let asked = arguments["wait_seconds"]
            .as_f64()
            .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        self.follow(run_id, asked.or(cancels.then_some(self.wait_limit)).unwrap_or_default()).await
    }

    /// `arguments` are those of the tool `resume_run`.
    pub(crate) async fn resume_run(&self, mut arguments: Value) -> Result<RunResult> {
        check(&schemas::RESUME_RUN, &arguments)?;
        let value = arguments["response"].take();
        let text = |key: &str| arguments[key].as_str().map(str::to_owned);
        let response = Response { value, wait_id: text("wait_id"), comment: text("comment") };
        let run_id = text("run_id").unwrap_or_default();
        self.engine.answer(&run_id, response, &self.access.caller).await?;
        self.follow(&run_id, self.wait_limit).await
    }
}

/// The W3C trace context among a request's headers, or in its `_meta`.
pub(crate) fn trace_context<'t>(get: impl Fn(&str) -> Option<&'t str>) -> TraceHeaders {
    let given = |name: &str| {
        Some((name.to_owned(), get(name).filter(|value| value.len() <= 512)?.to_owned()))
    };
    ["traceparent", "tracestate"].into_iter().map_while(given).collect()
}

pub(crate) fn check(schema: &Schema, arguments: &Value) -> Result<()> {
    schema
        .check(arguments)
        .map_err(|why| Error::new(Code::BadRequest, format!("invalid arguments: {why}")))
}
