//! A job's steps. Each kind has a file, and each modifier wraps the next:
//! route, `across`, `when`, hooks, `attempts`, `timeout`, and then the step itself.
//!
//! A step is given its *context*: the place of its job, and of the visit, cell or attempt that it
//! is part of. Its own place is the context and its key, whatever blocks stand around it.

mod across;
mod agent;
mod approval;
mod ask;
mod attempts;
mod ending;
mod fork;
mod get;
mod guard;
mod handler;
mod hooks;
mod job;
mod load_var;
mod mcp;
mod parallel;
mod put;
mod race;
mod rehearsed;
mod route;
mod task;
mod timeout;

pub use job::INPUT_LIMIT_BYTES;
pub(crate) use job::{check_expectations, check_input, run_from_top};
pub(crate) use rehearsed::Rehearsed;

use crate::effects::command::LazyWorkspace;
use crate::journal::{Class, Failure};
use crate::walk::{Flow, Place, Stop};
use ending::{Parts, StepRun};
use futures::FutureExt;
use futures::future::BoxFuture;
use ratchetflow_plan::{Scope, Step, StepKind};
use ratchetflow_store::Status;
use serde_json::{Value, json};
use std::sync::Arc;

/// A completed step as later ones read it: a map with `result`, and whatever its kind adds.
type Fields = Arc<Value>;
/// None if its guard skipped it.
type Ended = Flow<Option<Fields>>;

/// Runs a step that cannot route.
async fn run_step(context: &Place<'_>, step: &Step, scope: &mut Scope<'_>) -> Ended {
    let ended = run_for_true_outcome(context, step, scope).await;
    tolerate(step, ended, scope)
}

/// A `try` ends as its step did, for its hooks and routes to see. Only here is that let pass.
fn tolerate(step: &Step, ended: Ended, scope: &Scope) -> Ended {
    match (&step.kind, ended) {
        (StepKind::Try(_), Err(Stop::Failure(failure))) if failure.class != Class::Aborted => {
            Ok(Some(scope.step(&step.name).cloned().unwrap_or_default()))
        }
        (_, ended) => ended,
    }
}

fn run_for_true_outcome<'a>(
    context: &'a Place,
    step: &'a Step,
    scope: &'a mut Scope,
) -> BoxFuture<'a, Ended> {
    match &step.across {
        Some(across) => across::run(context, step, across, scope).boxed(),
        None => run_once(context, step, &step.name, scope).boxed(),
    }
}

/// `name` is the step's, or a cell's.
async fn run_once(context: &Place<'_>, step: &Step, name: &str, scope: &mut Scope<'_>) -> Ended {
    let mut run = StepRun::begin(context, step, name, scope)?;
    // A replay is no work. A cell's name may hold data, so its span has the step's.
    if run.at.trace.is_on() && !step.is_block() && !run.at.walk.journal.has_reached(&run.at.key) {
        run.at.trace = run.at.trace.child("step", &step.name, &[]);
    }
    // A block whose failure stands is walked all the same, for later steps to read its results.
    let ended = if run.has_standing_failure() && !step.is_block() {
        Ok(Fields::default())
    } else {
        match guard::holds(&run.at, step, scope).await {
            Ok(true) => attempts::run(&run.context, &run.at, step, scope).await,
            Ok(false) if run.has_standing_failure() => Ok(Fields::default()),
            Ok(false) => {
                run.skip();
                return Ok(None);
            }
            Err(stop) => Err(stop),
        }
    };
    let parts = match step.kind {
        StepKind::Job { .. } => Parts::Hidden,
        _ if step.is_block() => Parts::Visible,
        _ => Parts::None,
    };
    let ended = run.end(ended.map_err(|stop| run.attribute(stop)), parts, scope);
    if let Some(status) = status_of(&ended) {
        if !step.is_block() {
            let logged =
                if let StepKind::Get(get) = &step.kind { &get.resource.name } else { name };
            scope.added.log.push(logged.to_owned());
        }
        if step.is_visible {
            scope.complete_step(&step.name, status.into(), fields_of(&ended));
        }
    }
    hooks::run(&run.context, &run.at.key, &step.hooks, ended, scope).await.map(Some)
}

/// None while it has not ended.
fn status_of<T>(ended: &Flow<T>) -> Option<Status> {
    ended.as_ref().map_or_else(|stop| stop.class().map(Status::from), |_| Some(Status::Succeeded))
}

fn fields_of(ended: &Flow<Fields>) -> Fields {
    match ended {
        Ok(fields) => fields.clone(),
        Err(Stop::Failure(failure)) => json!({"error": error_fields(failure)}).into(),
        Err(_) => json!({}).into(),
    }
}

/// Without the details, which a job's `output` must not be able to pass to a token.
fn error_fields(failure: &Failure) -> Value {
    json!({"code": failure.error.code, "message": failure.error.message})
}

fn result(value: Value) -> Fields {
    Value::from_iter([("result", value)]).into()
}

/// One attempt at what the step does.
fn run_kind<'a>(
    context: &'a Place,
    at: &'a Place,
    step: &'a Step,
    scope: &'a mut Scope,
    lazy_workspace: &'a LazyWorkspace,
) -> BoxFuture<'a, Flow<Fields>> {
    match &step.kind {
        StepKind::Mcp(call) => mcp::run(at, call, scope).boxed(),
        StepKind::Approval(question) => approval::run(at, question, scope).boxed(),
        StepKind::Ask(question) => ask::run(at, question, scope).boxed(),
        StepKind::Task(task) => task::run(at, task, scope, lazy_workspace).boxed(),
        StepKind::Agent(agent) => agent::run(at, agent, scope).boxed(),
        StepKind::Get(get) => get::run(at, &step.key, get, scope).boxed(),
        StepKind::Put(put) => put::run(at, put, scope).boxed(),
        StepKind::Job { name, arguments, inline } => {
            job::call(at, name, inline.as_deref(), arguments, scope).boxed()
        }
        StepKind::Handler { name, arguments } => handler::run(at, name, arguments, scope).boxed(),
        StepKind::LoadVar { name, file, inputs } => {
            load_var::run(at, name, file, inputs, scope).boxed()
        }
        StepKind::Do(steps) => in_order(context, steps, scope).boxed(),
        StepKind::Try(step) => in_order(context, std::slice::from_ref(step), scope).boxed(),
        StepKind::Parallel { steps, limit, fail_fast } => {
            parallel::run(context, at, steps, *limit, *fail_fast, scope).boxed()
        }
        StepKind::Race(steps) => race::run(context, at, steps, scope).boxed(),
    }
}

/// The fields of the last step that ran.
async fn in_order(context: &Place<'_>, steps: &[Step], scope: &mut Scope<'_>) -> Flow<Fields> {
    let mut last = None;
    for step in steps {
        last = run_step(context, step, scope).await?.or(last);
    }
    Ok(last.unwrap_or_else(|| result(Value::Null)))
}
