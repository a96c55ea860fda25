//! The library's front door: one pipeline or project, run for a host's own callers.

use super::answers::Response;
use super::engine::Engine;
use super::start::{RunHandle, Start};
use crate::access::Caller;
use crate::pipeline::{PipelineFile, Version};
use crate::runtime::Options;
use crate::transcript::RunResult;
use futures::{Stream, stream};
use ratchetflow_gate::Identity;
use ratchetflow_gate::oauth::PendingLogin;
use ratchetflow_plan::Result;
use ratchetflow_store::{Serves, Status};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const FOREVER: Duration = Duration::MAX;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// A pipeline or project that has been read and checked.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub file: PipelineFile,
    pub version: Arc<Version>,
}

/// Reads a pipeline file or a project directory, offline. The error lists every problem, with
/// positions in its detail `problems`.
pub fn prepare(path: impl AsRef<Path>) -> Result<Prepared> {
    let file = PipelineFile::at(path.as_ref())?;
    Ok(Prepared { version: file.read()?.into(), file })
}

/// What a run starts with. Nothing in it says who the caller is.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Envelope {
    pub payload: Value,
    /// Added to the run's `metadata`, beside the engine's own fields.
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

impl From<Value> for Envelope {
    fn from(payload: Value) -> Self {
        Self { payload, metadata: Map::new() }
    }
}

/// Runs jobs on behalf of identities. Each sees only the runs that it started, and may answer
/// only what a token may. Clones are handles to the same application.
#[derive(Clone)]
pub struct Application {
    engine: Engine,
    jobs: Vec<String>,
}

impl Application {
    /// Fails, by name, for each variable, handler or provider that is missing. It then carries
    /// on the runs that an earlier process has left, whatever `options.serves` says.
    pub async fn open(prepared: &Prepared, options: Options) -> Result<Self> {
        let engine =
            Engine::open(&prepared.file, Options { serves: Serves::All, ..options }).await?;
        let jobs = &prepared.version.plan.jobs;
        engine.check_runnable(jobs)?;
        engine.runtime.versions.deploy(prepared.version.clone()).await?;
        engine.start_serving().await?;
        Ok(Self { engine, jobs: jobs.iter().map(|job| job.name.clone()).collect() })
    }

    /// Returns when the run has ended or waits. Dropping the future does not stop the run.
    pub async fn run(
        &self,
        job: &str,
        envelope: impl Into<Envelope>,
        identity: &Identity,
    ) -> Result<RunResult> {
        self.start(job, envelope, identity).await?.stopped(FOREVER).await
    }

    /// Like [`Self::run`], but returns at once.
    pub async fn start(
        &self,
        job: &str,
        envelope: impl Into<Envelope>,
        identity: &Identity,
    ) -> Result<RunHandle> {
        let Envelope { payload: input, metadata } = envelope.into();
        self.engine.current().await?.plan.job(job)?;
        self.engine
            .start(
                Start { job, input, metadata, source: "API", ..Start::default() },
                &self.caller(identity),
            )
            .await
    }

    /// The run as it stands.
    pub async fn get(&self, run_id: &str, identity: &Identity) -> Result<RunResult> {
        self.engine.run(run_id, &self.caller(identity)).await
    }

    /// Answers a wait, and returns when the run has stopped again.
    pub async fn answer(
        &self,
        run_id: &str,
        response: Response,
        identity: &Identity,
    ) -> Result<RunResult> {
        self.engine.answer(run_id, response, &self.caller(identity)).await?;
        self.engine.wait_for_run(run_id, FOREVER, &self.caller(identity)).await
    }

    /// Cancels the run, and returns when it has stopped.
    pub async fn cancel(&self, run_id: &str, identity: &Identity) -> Result<RunResult> {
        self.engine.cancel(run_id, &self.caller(identity)).await?;
        self.engine.wait_for_run(run_id, FOREVER, &self.caller(identity)).await
    }

    /// The run each time that it stops at new waits, and last when it has ended.
    pub fn follow<'a>(
        &'a self,
        run_id: &'a str,
        identity: &Identity,
    ) -> impl Stream<Item = Result<RunResult>> + use<'a> {
        stream::try_unfold(
            (self.caller(identity), Some(Vec::new())),
            move |(caller, shown)| async move {
                let Some(shown) = shown else { return Ok(None) };
                loop {
                    let run = self.engine.wait_for_run(run_id, FOREVER, &caller).await?;
                    let waits: Vec<_> =
                        run.open_waits().iter().map(|wait| wait.wait_id.clone()).collect();
                    let goes_on =
                        run.status == Status::Waiting && !self.engine.runtime.is_closing();
                    if !goes_on || waits != shown {
                        return Ok(Some((run, (caller, goes_on.then_some(waits)))));
                    }
                    tokio::time::sleep(FOLLOW_INTERVAL).await;
                }
            },
        )
    }

    /// Begins this identity's OAuth login to a server. Once it is finished, its `login` waits end.
    pub async fn begin_login(
        &self,
        server: &str,
        redirect_uri: &str,
        identity: &Identity,
    ) -> Result<PendingLogin> {
        let server = self
            .engine
            .runtime
            .services
            .gate
            .server_for(self.engine.current().await?.plan.server(server)?, identity)?;
        server.begin_login(redirect_uri).await
    }

    /// For the host's own staff: history, transcripts, the inbox, and answers as a [`Caller::user`].
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Lets writes in flight finish, leaves unfinished runs to the next process, and ends every child.
    pub async fn close(&self) {
        self.engine.close().await;
    }

    fn caller(&self, identity: &Identity) -> Caller {
        let mut caller = Caller::token(format!("host {}", json!(identity)), "", self.jobs.clone());
        caller.name = identity
            .principal_id
            .as_ref()
            .map_or("host".to_owned(), |principal| format!("host:{principal}"));
        caller.with_identity(identity.clone())
    }
}
