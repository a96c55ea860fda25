//! Starting a run: everything that can refuse it comes first.

use super::{Birth, Core, Engine, scheduler::Active};
use crate::triggers::{Cause, builds};
use crate::{Build, Caller, Code, Error, Result, RunResult, Status, walk::Journal};
use ratchetflow_gate::{Server, json_size};
use ratchetflow_plan::Job;

use serde_json::Value;
use std::{sync::Arc, time::Duration};

pub const INPUT_LIMIT_BYTES: usize = 1 << 20;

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
    pub trace: crate::TraceHeaders,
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
        self.admit_and_begin(start, caller).await.map_err(|error| caller.censor(error))
    }

    async fn admit_and_begin(
        &self,
        Start { job, mut input, source, mut build, idempotency_key, metadata, trace }: Start<'_>,
        caller: &Caller,
    ) -> Result<RunHandle> {
        let core = &self.0;
        if !caller.may_start(job) {
            return Err(Error::new(Code::Forbidden, format!("you may not start job `{job}`")));
        }
        let version = core.current().await?;
        let job = version.plan.job(job)?;
        let is_keyed = job.idempotency_key.is_some() || idempotency_key.is_some();
        let given = if is_keyed { input.clone() } else { Value::Null };
        check_input(job, &mut input)?;
        let mut birth = Birth::new(&version, job, source, input, &caller.identity, None);
        birth.run.token_id = caller.token_id().map(str::to_owned);
        for (name, value) in metadata {
            if core.script.is_some() || birth.input["metadata"].get(&name).is_none() {
                birth.input["metadata"][name] = value;
            }
        }
        if json_size(&birth.input["metadata"]) > INPUT_LIMIT_BYTES {
            return Err(Error::new(
                Code::RunInputTooLarge,
                "the metadata is over the limit of 1 MiB",
            ));
        }
        if !trace.is_empty() {
            birth.input["trace"] = serde_json::json!(trace);
        }
        if is_keyed {
            birth.add_keys(job, idempotency_key, caller)?;
        }
        let keys = birth.admission.keys.clone();
        let earlier_run = || Box::pin(self.run_of_keys(&keys, &given, caller));
        if is_keyed && let Some(id) = earlier_run().await? {
            return Ok(self.handle(id, None, caller));
        }
        core.count_start(caller).await?;
        if let Some(server) = core.full_server(job)? {
            return Err(Error::new(
                Code::CapacityExceeded,
                format!("{server} has a full queue (`queue_limit`); try again shortly"),
            ));
        }
        core.preflight(&version, job, true).await?;
        core.check_artifacts(&version, job).await?;
        if build.is_none() && job.builds_every_version() {
            build = Box::pin(builds(core, &version, job, Cause::Demand))
                .await?
                .into_iter()
                .next()
                .or(Some(Build::nothing()));
        }
        if let Some(build) = build {
            birth = birth.of(build);
        }
        match self.begin(birth, caller).await {
            // An equal start may have come first.
            Err(error) if error.code == Code::IdempotencyConflict => {
                Ok(self.handle(earlier_run().await?.ok_or(error)?, None, caller))
            }
            begun => begun,
        }
    }

    pub(super) async fn begin(&self, birth: Birth, caller: &Caller) -> Result<RunHandle> {
        let (journal, active) = self.0.begin_run(birth).await?;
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

impl Core {
    /// One of the job's servers that has no room for another run's calls.
    pub(super) fn full_server(&self, job: &Job) -> Result<Option<Arc<Server>>> {
        let mut servers = job.servers().into_iter().map(|declared| self.gate.server(declared));
        servers.find(|server| server.as_ref().map_or(true, |server| server.is_full())).transpose()
    }
}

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

    /// The result when the run ends or waits or, after `patience`, as it stands.
    pub async fn stopped(&self, patience: Duration) -> Result<RunResult> {
        // Most runs stop quickly, and their driver hands over the result without a query.
        let quick = patience.min(Duration::from_millis(250));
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
                    self.engine.continue_run(self.id().await?, patience - quick, &self.caller).await
                })
                .await
            }
        }
    }
}
