//! What keeps runs moving in this process: the scheduler, queues, triggers, reloading and pruning.

mod chores;
mod driver;
mod login_waits;
mod new_run;
mod notices;
mod options;
mod preflight;
mod pruning;
mod queue;
mod reload;
mod scheduler;
mod tick;
mod triggers;
mod versions;

pub(crate) use new_run::NewRun;
pub use options::{DEFAULT_URL, Options};
pub(crate) use preflight::MissingLogin;
pub(crate) use scheduler::Active;

use crate::pipeline::PipelineFile;
use crate::services::{ModelClients, ProgressSink, Services, StandIn, StepSettings};
use crate::transcript::{Event, Observer};
use chores::Chores;
use notices::Notices;
use preflight::Preflight;
use ratchetflow_gate::Gate;
use ratchetflow_plan::{Job, Result};
use ratchetflow_store::Store;
use reload::Reloader;
use scheduler::Scheduler;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use triggers::TriggerState;
use versions::Versions;

/// One pipeline's parts. Each owns its state; the loops that use several of them are methods here.
pub(crate) struct Runtime {
    pub(crate) file: PipelineFile,
    pub(crate) options: Options,
    pub(crate) services: Arc<Services>,
    pub(crate) versions: Arc<Versions>,
    pub(crate) preflight: Preflight,
    pub(crate) reloader: Reloader,
    purpose: Purpose,
    notices: Notices,
    chores: Chores,
    scheduler: Scheduler,
    triggers: TriggerState,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    RealRuns,
    /// The case supplies what its run needs, and nobody is notified of it.
    TestCase,
}

/// What a runtime reaches the world through.
pub(crate) struct Connections {
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    pub(crate) stand_in: Arc<dyn StandIn>,
    pub(crate) tasks: TaskTracker,
}

fn progress_sink(observer: Observer) -> ProgressSink {
    Arc::new(move |run_id, progress| {
        if let Some(event) = Event::of(progress) {
            observer(run_id, event);
        }
    })
}

impl Runtime {
    pub(crate) fn new(
        file: PipelineFile,
        options: Options,
        connections: Connections,
        purpose: Purpose,
    ) -> Arc<Self> {
        let Connections { store, gate, stand_in, tasks } = connections;
        let services = Arc::new(Services {
            models: ModelClients::new(gate.environment().clone()),
            plugins: options.plugins.clone(),
            revocations: Default::default(),
            observer: options.observer.clone().map(progress_sink),
            settings: StepSettings {
                directory: file.directory.clone(),
                keeps_workspaces: options.keep_workspaces,
                bypasses_cache: options.bypass_cache,
                waits_for_logins: options.serves.any(),
            },
            closing: CancellationToken::new(),
            store,
            gate,
            stand_in,
            tasks,
        });
        let versions =
            Arc::new(Versions::new(services.clone(), &file.name, options.follows_deployments));
        Arc::new(Self {
            preflight: Preflight::new(services.clone(), options.skip_preflight),
            notices: Notices::new(
                services.clone(),
                versions.clone(),
                options.public_url.as_deref(),
            ),
            chores: Chores::new(services.clone()),
            reloader: Reloader::default(),
            scheduler: Scheduler::default(),
            triggers: TriggerState::default(),
            file,
            options,
            services,
            versions,
            purpose,
        })
    }

    pub(crate) fn store(&self) -> &Store {
        &self.services.store
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.options.serves.any()
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.services.closing.is_cancelled()
    }

    /// Checks, offline, that these jobs' variables, commands, handlers and providers are there.
    pub(crate) fn check_runnable<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        match self.purpose {
            Purpose::RealRuns => self.preflight.check_runnable(jobs),
            Purpose::TestCase => Ok(()),
        }
    }

    /// Lets writes in flight finish, releases every run, and ends every child process.
    pub(crate) async fn close(&self) {
        let services = &self.services;
        services.closing.cancel();
        services.tasks.close();
        services.tasks.wait().await;
        if self.has_owned_runs()
            && let Err(error) = self.notices.deliver_leftovers(&self.options.serves).await
        {
            tracing::warn!("webhooks: {error}");
        }
        services.gate.close().await;
        services.store.artifacts.close();
        services.tasks.wait().await;
        self.retire().await;
    }
}
