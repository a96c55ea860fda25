//! Test cases. Each is a real run, on an engine of its own whose outside world is a script.

mod export;
mod fakes;

use super::answers::Response;
use super::engine::Engine;
use super::start::Start;
use crate::access::{Action, Caller};
use crate::effects::resources::Build;
use crate::journal::FixedVersions;
use crate::runtime::{Connections, Options, Purpose, Runtime};
use crate::transcript::RunResult;
use fakes::{Fakes, is_step};
use ratchetflow_plan::case::{CallPattern, Case, Expected, ScriptedAnswer};
use ratchetflow_plan::{Error, Result, same_value};
use ratchetflow_store::{self as store, Metrics, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::task::TaskTracker;

const WAIT_LIMIT: Duration = Duration::from_hours(24);

/// How one run of a case went. It has passed if nothing differs.
#[derive(Debug)]
pub struct Verdict {
    pub differences: Vec<Difference>,
    pub duration: Duration,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub what: String,
    pub expected: Value,
    pub actual: Value,
}

impl Engine {
    /// Runs a case on the current version. Unless it `is_live`, nothing leaves the process.
    pub async fn try_case(
        &self,
        case: &Arc<Case>,
        is_live: bool,
        caller: &Caller,
    ) -> Result<Verdict> {
        caller.check(Action::Administer)?;
        let version = self.current().await?;
        let began = Instant::now();
        let job = version.plan.job(&case.job)?;
        let fakes = Arc::new(Fakes::new(case.clone(), job, is_live));
        let options = Options {
            skip_preflight: true,
            bypass_cache: true,
            plugins: fakes.plugins(job, &self.runtime.services.plugins),
            ..Options::default()
        };
        let connections = Connections {
            store: self.store().for_pipeline(&store::new_id()),
            gate: self.runtime.services.gate.with_stand_in(fakes.clone()),
            stand_in: fakes.clone(),
            tasks: TaskTracker::new(),
        };
        let engine =
            Self::of(Runtime::new(self.file().clone(), options, connections, Purpose::TestCase));
        engine.runtime.versions.adopt(&version);

        let mut answers: Vec<_> = case.answers.iter().collect();
        let outcome = engine.play(case, &mut answers).await;
        engine.close().await;
        let metrics = outcome.as_ref().map(|run| run.metrics.counts).unwrap_or_default();
        let mut differences = fakes.differences();
        differences.extend(compare(
            &case.expect,
            &outcome.map_or_else(|error| json!({"error": error}), |run| json!(run)),
            &fakes.calls.lock(),
        ));
        differences.extend(
            answers.iter().map(|answer| {
                differ("a wait", answer.step.as_deref().unwrap_or("one more"), "none")
            }),
        );
        Ok(Verdict { differences, duration: began.elapsed(), metrics })
    }

    /// Takes each answer that it gives out of `answers`.
    async fn play(&self, case: &Case, answers: &mut Vec<&ScriptedAnswer>) -> Result<RunResult> {
        let caller = Caller::administrator("case");
        let versions = FixedVersions::deserialize(&case.versions).map_err(|_| {
            Error::configuration("each of the case's `versions` needs a `resource` and a `version`")
        })?;
        let build = (!case.versions.is_null()).then(|| Build { versions, ..Build::default() });
        let start = Start {
            job: &case.job,
            input: case.input.clone(),
            source: "test",

            build,
            ..Start::default()
        };
        let handle = self.admit_and_begin(start, case.metadata.clone(), &caller).await?;
        let mut run = handle.stopped(WAIT_LIMIT).await?;
        while let Some((wait, position)) = run.open_waits().iter().find_map(|wait| {
            let fits = |answer: &&ScriptedAnswer| {
                answer.step.as_ref().is_none_or(|name| is_step(&wait.step, name))
            };
            Some((wait, answers.iter().position(fits)?))
        }) {
            let answer = answers.remove(position);
            let response = Response {
                value: answer.response.clone(),
                wait_id: Some(wait.wait_id.clone()),
                comment: answer.comment.clone(),
            };
            self.answer(&run.run_id, response, &Caller::administrator(&answer.by)).await?;
            run = self.continue_run(&run.run_id, WAIT_LIMIT, &caller).await?;
        }
        Ok(run)
    }
}

fn differ(what: &str, expected: impl Serialize, actual: impl Serialize) -> Difference {
    Difference { what: what.to_owned(), expected: json!(expected), actual: json!(actual) }
}

fn compare(expect: &Expected, result: &Value, calls: &[Value]) -> Vec<Difference> {
    let mut differences = Vec::new();
    let status = expect.status.or(expect.error.is_none().then_some(Status::Succeeded.into()));
    if status.is_some_and(|status| result["status"] != status) {
        let at =
            result["waiting"]["step"].as_str().map(|step| json!(format!("waiting at `{step}`")));
        differences.push(differ("the status", status, at.as_ref().unwrap_or(&result["status"])));
    }
    if result["error"]["code"] != json!(expect.error)
        && (expect.error.is_some() || !differences.is_empty())
    {
        differences.push(differ(
            "the error",
            expect.error,
            json!({"code": result["error"]["code"], "message": result["error"]["message"]}),
        ));
    }
    for (pointer, expected) in &expect.values {
        let actual = pointer.find_in(result);
        if !actual.is_some_and(|actual| same_value(actual, expected)) {
            let nothing = json!("(nothing)");
            differences.push(differ(&pointer.to_string(), expected, actual.unwrap_or(&nothing)));
        }
    }
    if let Some(expected) =
        expect.calls.as_ref().filter(|expected| !same_calls(expected, calls, expect.any_order))
    {
        differences.push(differ("the calls", expected, calls));
    }
    differences
}

fn same_calls(expected: &[CallPattern], calls: &[Value], any_order: bool) -> bool {
    let (mut expected, mut left): (Vec<_>, Vec<_>) =
        (expected.iter().collect(), calls.iter().collect());
    if any_order {
        // A loose pattern must not take the call that an exact one needs.
        expected.sort_by_key(|pattern| (pattern.arguments.is_none(), pattern.server.is_none()));
    }
    let all_found = expected.iter().all(|pattern| {
        let fits = |call: &&Value| {
            call["tool"] == pattern.tool
                && pattern.server.as_ref().is_none_or(|server| call["server"] == *server)
                && pattern
                    .arguments
                    .as_ref()
                    .is_none_or(|arguments| same_value(&call["arguments"], arguments))
        };
        left.iter()
            .position(fits)
            .filter(|position| any_order || *position == 0)
            .map(|position| left.remove(position))
            .is_some()
    });
    all_found && left.is_empty()
}
