//! Starting a run: everything that can refuse it comes first.

use super::{Engine, scheduler::Active};
use crate::walk::{Journal, Walk};
use crate::{Caller, Code, Error, Result, RunResult, Status};
use ratchetflow_gate::json_size;
use ratchetflow_plan::Job;
use ratchetflow_store::{self as store, RunStart};
use serde_json::Value;
use std::{sync::Arc, time::Duration};

pub const INPUT_LIMIT_BYTES: usize = 1 << 20;

pub struct Start<'s> {
    pub job: &'s str,
    pub input: Value,
    /// Where the history says it came from: `CLI`, `API`.
    pub source: &'s str,
}

/// A run that has begun. Dropping this does not stop it.
pub struct RunHandle {
    engine: Engine,
    caller: Caller,
    journal: Arc<Journal>,
    active: Arc<Active>,
}

impl Engine {
    pub async fn start(&self, start: Start<'_>, caller: &Caller) -> Result<RunHandle> {
        self.admit_and_begin(start, caller).await.map_err(|error| caller.censor(error))
    }

    async fn admit_and_begin(
        &self,
        Start { job, mut input, source }: Start<'_>,
        caller: &Caller,
    ) -> Result<RunHandle> {
        let core = &self.0;
        if !caller.may_start(job) {
            return Err(Error::new(Code::Forbidden, format!("you may not start job `{job}`")));
        }
        let version = core.current().await?;
        let job = version.plan.job(job)?;
        check_input(job, &mut input)?;
        core.count_start(caller)?;
        for declared in job.servers() {
            let server = core.gate.server(declared)?;
            if server.is_full() {
                let message =
                    format!("{server} has a full queue (`queue_limit`); try again shortly");
                return Err(Error::new(Code::CapacityExceeded, message));
            }
        }
        core.preflight(&version, job).await?;
        let owner = core.owner().await?;
        let run = RunStart {
            id: store::new_id(),
            job: job.name.clone(),
            version: version.id.clone(),
            source: source.to_owned(),
            token_id: caller.token_id().map(str::to_owned),
            started_at: store::now(),
        };
        let journal = Arc::new(Journal::new(core.store.clone(), owner.to_owned(), run));
        let walk = Walk::begin(core.clone(), version, journal.clone(), input, &caller.identity)?;
        let active = core.launch(walk);
        Ok(RunHandle { engine: self.clone(), caller: caller.clone(), journal, active })
    }
}

fn check_input(job: &Job, input: &mut Value) -> Result<()> {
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
        tokio::select! {
            () = self.journal.sync() => {}
            left = self.active.left() => drop(left?),
        }
        Ok(&self.journal.run.id)
    }

    /// The result when the run ends or waits or, after `patience`, as it stands.
    pub async fn stopped(&self, patience: Duration) -> Result<RunResult> {
        // Most runs stop quickly, and their driver hands over the result without a query.
        let quick = patience.min(Duration::from_millis(250));
        match tokio::time::timeout(quick, self.active.left()).await {
            Ok(Ok(Some(run))) if run.status != Status::Running => {
                Ok(RunResult::of(run, &self.caller))
            }
            Ok(Err(error)) => Err(error),
            _ => {
                Box::pin(async {
                    self.engine.wait_for_run(self.id().await?, patience - quick, &self.caller).await
                })
                .await
            }
        }
    }
}
