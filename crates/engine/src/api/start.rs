//! Starting a run: everything that can refuse it comes first.

use super::engine::Engine;
use crate::access::{Action, Caller};
use crate::effects::resources::{Build, Cause, due_builds};
use crate::journal::Journal;
use crate::runtime::{Active, MissingLogin, NewRun};
use crate::steps::{INPUT_LIMIT_BYTES, check_input};
use crate::telemetry::TraceHeaders;
use crate::transcript::{RunResult, error_for};
use ratchetflow_gate::json_size;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::Status;
use serde_json::{Map, Value};
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
pub struct Start<'s> {
    pub job: &'s str,
    pub input: Value,
    /// Where the history says it came from: `CLI`, `API`.
    pub source: &'s str,
    /// For a job with `version: every`. By default it is the oldest that is due.
    pub build: Option<Build>,
    /// Applies beside the job's own, and only among the starts of one token and identity.
    pub idempotency_key: Option<&'s str>,
    /// A host's own fields for the run's `metadata`. They cannot replace the engine's.
    pub metadata: serde_json::Map<String, Value>,
    /// The caller's trace context.
    pub trace: TraceHeaders,
}

/// A run that has begun. Dropping this does not stop it.
pub struct RunHandle {
    engine: Engine,
    caller: Caller,
    id: String,
    /// None if it had to queue, or was there before.
    walk: Option<(Arc<Journal>, Arc<Active>)>,
}

impl Engine {
    pub async fn start(&self, start: Start<'_>, caller: &Caller) -> Result<RunHandle> {
        self.admit_and_begin(start, Map::new(), caller)
            .await
            .map_err(|error| error_for(error, caller))
    }

    /// `overrides` replace even the engine's own fields of `metadata`, as a test case may.
    pub(super) async fn admit_and_begin(
        &self,
        Start { job, mut input, source, mut build, idempotency_key, metadata, trace }: Start<'_>,
        overrides: Map<String, Value>,
        caller: &Caller,
    ) -> Result<RunHandle> {
        let runtime = &self.runtime;
        caller.check(Action::StartJob(job))?;
        let version = self.current().await?;
        let job = version.plan.job(job)?;
        let is_keyed = job.idempotency_key.is_some() || idempotency_key.is_some();
        let given = if is_keyed { input.clone() } else { Value::Null };
        check_input(job, &mut input)?;
        let mut new_run = NewRun::new(&version, job, source, input, &caller.identity, None);
        new_run.run.token_id = caller.token_id().map(str::to_owned);
        let all_metadata = Arc::make_mut(&mut new_run.input.metadata);
        for (name, value) in metadata {
            if all_metadata.get(&name).is_none() {
                all_metadata[name] = value;
            }
        }
        for (name, value) in overrides {
            all_metadata[name] = value;
        }
        if json_size(all_metadata) > INPUT_LIMIT_BYTES {
            return Err(Error::new(
                Code::RunInputTooLarge,
                "the metadata is over the limit of 1 MiB",
            ));
        }
        new_run.input.trace = trace;
        if is_keyed {
            new_run.add_keys(job, idempotency_key, caller)?;
        }
        let keys = new_run.admission.keys.clone();
        let earlier_run = || Box::pin(self.run_of_keys(&keys, &given, caller));
        if is_keyed && let Some(id) = earlier_run().await? {
            return Ok(self.handle(id, None, caller));
        }
        self.count_start(caller).await?;
        if let Some(server) = runtime.full_server(job)? {
            return Err(Error::new(
                Code::CapacityExceeded,
                format!("{server} has a full queue (`queue_limit`); try again shortly"),
            ));
        }
        runtime.preflight.check(&version, job, MissingLogin::MayBeAwaited).await?;
        runtime.preflight.check_artifacts(&version, job).await?;
        if build.is_none() && job.builds_every_version() {
            build = Box::pin(due_builds(&runtime.services, &version, job, Cause::Demand))
                .await?
                .into_iter()
                .next()
                .or(Some(Build::nothing()));
        }
        if let Some(build) = build {
            new_run = new_run.of(build);
        }
        match self.begin(new_run, caller).await {
            // An equal start may have come first.
            Err(error) if error.code == Code::IdempotencyConflict => {
                Ok(self.handle(earlier_run().await?.ok_or(error)?, None, caller))
            }
            begun => begun,
        }
    }

    pub(super) async fn begin(&self, new_run: NewRun, caller: &Caller) -> Result<RunHandle> {
        let (journal, active) = self.runtime.begin_run(new_run).await?;
        Ok(self.handle(journal.run.id.clone(), active.map(|active| (journal, active)), caller))
    }

    fn handle(
        &self,
        id: String,
        walk: Option<(Arc<Journal>, Arc<Active>)>,
        caller: &Caller,
    ) -> RunHandle {
        RunHandle { engine: self.clone(), caller: caller.clone(), id, walk }
    }
}

impl RunHandle {
    /// The run's id, once the run is on disk.
    pub async fn id(&self) -> Result<&str> {
        if let Some((journal, active)) = &self.walk {
            tokio::select! {
                () = journal.sync() => {}
                left = active.left() => drop(left?),
            }
        }
        Ok(&self.id)
    }

    /// The result when the run ends or waits or, after `wait_limit`, as it stands.
    pub async fn stopped(&self, wait_limit: Duration) -> Result<RunResult> {
        // Most runs stop quickly, and their driver hands over the result without a query.
        let quick = wait_limit.min(Duration::from_millis(250));
        let left = async {
            if let Some((_, active)) = &self.walk { active.left().await } else { Ok(None) }
        };
        match tokio::time::timeout(quick, left).await {
            Ok(Ok(Some(run))) if run.status != Status::Running => {
                Ok(RunResult::of(run, &self.caller))
            }
            Ok(Err(error)) => Err(error),
            _ => {
                Box::pin(async {
                    self.engine
                        .continue_run(self.id().await?, wait_limit - quick, &self.caller)
                        .await
                })
                .await
            }
        }
    }
}
