//! The engine's public face. Each file beside this one adds the methods of one subject.

mod answers;
mod birth;
mod chores;
mod follow;
mod history;
mod inventory;
mod keys;
mod login_waits;
mod people;
mod preflight;
mod pruning;
mod queue;
mod reload;
mod resume;
mod scheduler;
mod start;
mod tick;
mod tokens;
mod versions;

pub use answers::Response;
pub(crate) use birth::Birth;
pub use inventory::ServerReport;
pub use people::SESSION_LIFE;
pub(crate) use start::check_input;
pub use start::{INPUT_LIMIT_BYTES, RunHandle, Start};
pub use tokens::{Access, NewToken};

use crate::{PipelineFile, Record, RecordKind, Result, State, logins::SealedLogins};
use ratchetflow_gate::{Environment, Gate, oauth::LoginFiles, oauth::LoginStore};
use ratchetflow_store::{Serves, Store};
use serde_json::Value;
use std::time::Duration;
use std::{collections::HashMap, num::NonZeroU32, path::PathBuf, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Runs the jobs of one pipeline. Clones are handles to the same engine.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub(crate) file: PipelineFile,
    pub(crate) options: Options,
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    /// Set while it plays a test case.
    pub(crate) script: Option<Arc<crate::cases::Script>>,
    pub(crate) providers: crate::agent::Providers,
    /// Once cancelled, no new effect starts, and runs are released to their next owner.
    pub(crate) closing: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) watch: crate::triggers::Watch,
    chores: chores::Chores,
    versions: versions::Versions,
    scheduler: scheduler::Scheduler,
    preflights: preflight::Passed,
    tokens: tokens::Cache,
    reload: reload::Reload,
}

#[derive(Clone, Default)]
pub struct Options {
    pub state: State,
    /// A folder or `s3://BUCKET/PREFIX`; by default a folder with the state.
    pub artifacts: Option<String>,
    /// The PostgreSQL state whose OAuth logins to use, if it is not `state` itself.
    pub login_state: Option<State>,
    /// Whether new runs start on the version that was last deployed, by whichever process.
    pub follows_deployments: bool,
    /// Whether every run is traced, and not only those that bring a trace context.
    pub traces: bool,
    /// The values of `$NAME`, which win over those of `.env`.
    pub environment: HashMap<String, String>,
    /// The jobs whose runs to take up when they are ready: those of dead processes, those answered
    /// or expired elsewhere, and those whose turn has come.
    pub serves: Serves,
    /// How often to poll a trigger. None polls nothing and fires no schedule.
    pub poll_interval: Option<Duration>,
    /// How long finished runs are kept. None keeps them.
    pub keep_runs: Option<Duration>,
    pub keep_workspaces: bool,
    /// Fetches every version anew, although the file has a cache.
    pub bypass_cache: bool,
    pub skip_preflight: bool,
    /// The runs that one token may start in a minute.
    pub start_rate_limit: Option<NonZeroU32>,
    /// Whether a serving engine saves a new version when the file changes.
    pub reloads: bool,
    /// The base of the links in webhooks; by default [`DEFAULT_URL`](crate::DEFAULT_URL).
    pub public_url: Option<String>,
    pub observer: Option<Observer>,
    pub plugins: crate::Plugins,
}

/// Called with a run's id, on the run's own task, for each thing that happens to it here.
pub type Observer = Arc<dyn Fn(&str, Event) + Send + Sync>;

#[derive(Clone, Debug)]
pub enum Event {
    Started {
        step: Arc<str>,
        kind: RecordKind,
        request: Option<Arc<Value>>,
    },
    Recorded(Arc<Record>),
    /// A line of a command's output.
    Printed {
        step: Arc<str>,
        line: String,
    },
    /// A workspace that will not be deleted.
    Kept {
        step: Arc<str>,
        workspace: PathBuf,
    },
    /// This process has claimed the run, after a wait, a crash or a time in the queue.
    TakenUp,
    /// The run must wait for its turn.
    Queued,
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
        Ok(Self::assemble(file.clone(), options, (store, gate, tasks), None))
    }

    pub(crate) fn assemble(
        file: PipelineFile,
        options: Options,
        (store, gate, tasks): (Store, Gate, TaskTracker),
        script: Option<Arc<crate::cases::Script>>,
    ) -> Self {
        Self(Arc::new(Core {
            file,
            options,
            store,
            gate,
            script,
            closing: CancellationToken::new(),
            tasks,
            versions: Default::default(),
            providers: Default::default(),
            watch: Default::default(),
            chores: Default::default(),
            scheduler: Default::default(),
            preflights: Default::default(),
            tokens: Default::default(),
            reload: Default::default(),
        }))
    }

    pub fn file(&self) -> &PipelineFile {
        &self.0.file
    }

    /// The pipeline's MCP servers, to list their tools or log in.
    pub fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// Whether it can take runs: it is not closing, and its state answers.
    pub async fn check_ready(&self) -> Result<()> {
        self.0.owner().await?;
        self.0.store.latest_version_id().await.map(drop)
    }

    /// Lets writes in flight finish, releases every run, and ends every child process.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        if self.0.has_owned_runs()
            && let Err(error) = self.0.deliver_leftovers().await
        {
            tracing::warn!("webhooks: {error}");
        }
        self.0.gate.close().await;
        self.0.store.artifacts.close();
        self.0.tasks.wait().await;
        self.0.retire().await;
    }
}

impl Core {
    pub(crate) fn is_serving(&self) -> bool {
        self.options.serves.any()
    }
}
