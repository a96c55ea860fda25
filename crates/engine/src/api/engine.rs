//! The handle to one pipeline: opening it, checking it, and closing it. Each file beside this one
//! adds the operations of one subject.

use super::tokens::TokenCache;
use crate::logins::SealedLogins;
use crate::pipeline::PipelineFile;
use crate::runtime::{Connections, Options, Purpose, Runtime};
use crate::services::RealWorld;
use ratchetflow_gate::oauth::{LoginFiles, LoginStore};
use ratchetflow_gate::{Environment, Gate};
use ratchetflow_plan::{Error, Job, Result};
use ratchetflow_store::Store;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::TaskTracker;

/// Runs the jobs of one pipeline. Clones are handles to the same engine.
#[derive(Clone)]
pub struct Engine {
    pub(super) runtime: Arc<Runtime>,
    pub(super) token_cache: Arc<TokenCache>,
}

impl Engine {
    /// Opens the pipeline's state. To start runs, [`Self::deploy`] a version.
    pub async fn open(file: &PipelineFile, mut options: Options) -> Result<Self> {
        let values = std::mem::take(&mut options.environment);
        let environment = Arc::new(Environment::load(&file.directory, values)?);
        let store = options.state.open(file, options.artifacts.as_deref(), &environment).await?;
        let login_store = match &options.login_state {
            Some(state) => state.open(file, None, &environment).await?,
            None => store.clone(),
        };
        let tasks = TaskTracker::new();
        let logins: Arc<dyn LoginStore> = match login_store.is_shared() {
            true => Arc::new(SealedLogins {
                store: login_store,
                environment: environment.clone(),
                tasks: tasks.clone(),
            }),
            false => Arc::new(LoginFiles::of_user(&environment)),
        };
        let gate = Gate::new(environment, logins, options.plugins.providers.clone());
        let connections = Connections { store, gate, stand_in: Arc::new(RealWorld), tasks };
        Ok(Self::of(Runtime::new(file.clone(), options, connections, Purpose::RealRuns)))
    }

    pub(super) fn of(runtime: Arc<Runtime>) -> Self {
        Self { runtime, token_cache: Arc::default() }
    }

    pub(super) fn store(&self) -> &Store {
        self.runtime.store()
    }

    pub fn file(&self) -> &PipelineFile {
        &self.runtime.file
    }

    /// Checks, offline, that the variables and commands that these jobs need are there.
    pub fn check_environment<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        self.runtime.preflight.check_environment(jobs)
    }

    /// Like [`Self::check_environment`], and that their handlers and providers are registered.
    pub fn check_runnable<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        self.runtime.check_runnable(jobs)
    }

    /// Asks each server of these jobs for its tools, and each model for a token,
    /// and reports every problem together.
    pub async fn check_live(&self, jobs: &[&Job], timeout: Duration) -> Vec<Error> {
        self.runtime.preflight.problems(jobs, timeout).await
    }

    /// Registers this process and, if it is serving, starts on the runs that are ready.
    pub async fn start_serving(&self) -> Result<()> {
        self.runtime.start_serving().await
    }

    /// Whether it can take runs: it is not closing, and its state answers.
    pub async fn check_ready(&self) -> Result<()> {
        self.runtime.owner().await?;
        self.store().latest_version_id().await.map(drop)
    }

    /// Lets writes in flight finish, releases every run, and ends every child process.
    pub async fn close(&self) {
        self.runtime.close().await;
    }
}
