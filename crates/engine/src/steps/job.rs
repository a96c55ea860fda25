//! A job as a whole, whether it is the run's own or a `job` step's.

use super::{Fields, hooks, result, route, timeout};
use crate::effects::resources::select_versions;
use crate::journal::{Failure, FixedVersions, Mark, VersionChoice};
use crate::walk::{Clock, Flow, Place, Request, Stop};
use ratchetflow_gate::json_size;
use ratchetflow_plan::{Binding, Code, Error, Job, JobExpectations, Result, Scope};
use serde_json::{Value, json};

/// The root of a job's scope that holds its chosen versions. No binding can spell it.
pub(super) const VERSIONS: &str = "#versions";

/// One pass over the run's own job. What is recorded is replayed, which takes no time to speak of.
pub(crate) async fn run_from_top(root: Place<'_>) -> Flow<Value> {
    let walk = root.walk;
    let job = walk.version.plan.job(&walk.journal.run.job)?;
    walk.fetched.lock().clear();
    let scope = Scope::default()
        .with("payload", walk.input.payload.clone())
        .with("metadata", walk.input.metadata.clone());
    run_job(&root, job, scope, &walk.input.versions)
        .await
        .inspect_err(|stop| stop.mark(&root.trace))
}

pub(super) async fn call(
    at: &Place<'_>,
    name: &str,
    inline: Option<&Job>,
    arguments: &Binding,
    scope: &Scope<'_>,
) -> Flow<Fields> {
    let job = inline.map_or_else(|| at.walk.version.plan.job(name), Ok)?;
    let mut payload = arguments.resolve(scope)?;
    check_input(job, &mut payload)?;
    // The job may have no effect, and a replay must be able to tell that it began.
    at.decide(())?;
    let own = Scope::default()
        .with("payload", payload)
        .with("metadata", scope.root("metadata").cloned().unwrap_or_default());
    run_job(at, job, own, &FixedVersions::None).await.map(result)
}

async fn run_job(
    at: &Place<'_>,
    job: &Job,
    mut scope: Scope<'_>,
    fixed: &FixedVersions,
) -> Flow<Value> {
    if let FixedVersions::NothingToBuild(_) = fixed {
        return Ok(Value::Null);
    }
    if at.stop.is_cancelled() && !at.walk.journal.has_reached(&at.key) {
        return Err(Failure::cancelled().into());
    }
    let clock = job.timeout.map(|limit| Clock::start(&at.child(Mark::Job), limit));
    let deadline = clock.iter().map(|clock| clock.deadline).chain(at.deadline).min();
    let mut token_ceiling = at.token_ceiling;
    if let Some(budget) = job.token_budget {
        let ceiling = at.child(Mark::Budget).decide(at.walk.tokens_used() + budget)?;
        token_ceiling = token_ceiling.into_iter().chain([ceiling]).min();
    }
    let mut ended =
        run_body(&Place { deadline, token_ceiling, ..at.clone() }, job, &mut scope, fixed).await;
    if let Some(clock) = clock {
        ended = clock.stop(ended);
    }
    let ended = hooks::run(at, &at.key, &job.hooks, ended, &mut scope).await;
    if job.expect.execution.is_some() && matches!(ended, Ok(_) | Err(Stop::Failure(_))) {
        at.child(Mark::Log).decide(scope.added.log.clone())?;
    }
    // The builds of `version: every` are judged together, by whoever started them.
    if ended.is_ok() && !job.builds_every_version() {
        check_expectations(&job.expect, &scope.added.log, None)?;
    }
    ended
}

async fn run_body(
    at: &Place<'_>,
    job: &Job,
    scope: &mut Scope<'_>,
    fixed: &FixedVersions,
) -> Flow<Value> {
    if !job.gets.is_empty() {
        let gets: Vec<_> = job.gets.iter().map(|(key, get)| (key, &get.resource.name)).collect();
        let request = Request::<VersionChoice>::bare().depending_on(&json!(gets));
        let versions = at
            .child(Mark::Versions)
            .read(request, Box::pin(select_versions(at.walk, job, fixed)))
            .await?;
        *scope = std::mem::take(scope).with(VERSIONS, json!(versions));
    }
    let last = route::run_plan(at, &job.steps, scope).await?;
    if at.deadline.is_some() {
        timeout::check_job_deadline(&at.child(Mark::Job))?;
    }
    let Some(output) = &job.output else {
        return Ok(last.map_or_default(|fields| fields["result"].clone()));
    };
    let watch = at.tracker.as_ref().map(|tracker| (tracker, scope.watch_results()));
    output.resolve(scope).map_err(|error| {
        if let Some((tracker, mark)) = watch {
            tracker.note_results_read(&at.key, scope.results_read_since(mark));
        }
        error.within("output").into()
    })
}

/// Whether a job that logged this, and ended with `error` or none, did as its `assert` says.
pub(crate) fn check_expectations(
    expect: &JobExpectations,
    log: &[String],
    error: Option<&Error>,
) -> Result<()> {
    let unmet = |why: &str| {
        Error::new(Code::JobAssertionFailed, format!("the job's `assert` does not hold: {why}"))
    };
    match (error, expect.succeeds, &expect.execution) {
        (Some(error), None | Some(true), _) => Err(error.clone()),
        (None, Some(false), _) => Err(unmet("`outcome` is `failed`, but the job succeeded")),
        (_, _, Some(expected)) if expected != log => {
            let expected = expected.join(", ");
            let log = log.join(", ");
            let why = format!("`execution` is [{expected}], but what ran is [{log}]");
            Err(unmet(&why)
                .with_public_message(unmet("what ran differs from its `execution`").message))
        }
        _ => Ok(()),
    }
}

pub const INPUT_LIMIT_BYTES: usize = 1 << 20;

/// Fills in the defaults of the job's `input_schema`, and checks the input against it.
pub(crate) fn check_input(job: &Job, input: &mut Value) -> Result<()> {
    let size = json_size(input);
    if size > INPUT_LIMIT_BYTES {
        let message = format!("the input is {size} bytes, over the limit of 1 MiB");
        return Err(Error::new(Code::RunInputTooLarge, message));
    }
    job.input_schema.fill_defaults(input);
    job.input_schema.check(input).map_err(|why| {
        Error::new(Code::RunInputInvalid, format!("invalid input for job `{}`: {why}", job.name))
    })
}
