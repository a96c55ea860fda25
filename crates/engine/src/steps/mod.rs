//! A job's steps, one file a kind.

mod approval;
mod ask;
pub(crate) mod guard;
mod mcp;

use crate::walk::{Flow, Place, RecordKind, Request, Stop};
use ratchetflow_plan::{Job, Scope, Step, StepKind};
use serde_json::Value;
use std::sync::Arc;

/// A completed step as later ones read it: a map with `result`, and whatever its kind adds.
type Fields = Arc<Value>;

pub(crate) async fn run_job(at: &Place<'_>, job: &Job, mut scope: Scope) -> Flow<Value> {
    let mut last = None;
    for step in &job.steps {
        last = run_step(at, step, &mut scope).await?.or(last);
    }
    match &job.output {
        Some(output) => Ok(output.resolve(&scope).map_err(|error| error.within("output"))?),
        None => Ok(last.map(|fields| fields["result"].clone()).unwrap_or_default()),
    }
}

/// None if its guard skipped it.
async fn run_step(parent: &Place<'_>, step: &Step, scope: &mut Scope) -> Flow<Option<Fields>> {
    let at = Place { step: step.name.as_str().into(), ..parent.child(&step.key) };
    match guarded(&at, step, scope).await {
        Ok(fields) => {
            fields
                .iter()
                .for_each(|fields| scope.complete_step(&step.name, "succeeded", fields.clone()));
            Ok(fields)
        }
        Err(Stop::Failure(mut failure)) => {
            failure.error = failure.error.within(format_args!("step `{}`", step.name));
            at.child("#end")
                .note(&Request::new(RecordKind::Step, Value::Null), || Err(failure))
                .map(Some)
        }
        Err(other) => Err(other),
    }
}

async fn guarded(at: &Place<'_>, step: &Step, scope: &Scope) -> Flow<Option<Fields>> {
    if !guard::holds(&at.child("#when"), step.when.as_ref(), scope)? {
        return Ok(None);
    }
    Ok(Some(match &step.kind {
        StepKind::Mcp(call) => mcp::run(at, call, scope).await?,
        StepKind::Approval(question) => approval::run(at, question, scope).await?,
        StepKind::Ask(question) => ask::run(at, question, scope).await?,
    }))
}
