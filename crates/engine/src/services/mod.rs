//! The few things outside a run that its steps may use. A step gets these, and never the engine.

mod models;
mod plugins;
mod progress;
mod redaction;
mod revocations;
mod stand_in;

pub(crate) use models::{Demand, ModelClients, Prompt};
pub(crate) use plugins::unregistered;
pub use plugins::{Context, Plugins, ProposedCall};
pub(crate) use progress::{Progress, ProgressSink};
pub(crate) use redaction::redacted;
pub(crate) use stand_in::{RealWorld, StandIn};

use ratchetflow_gate::Gate;
use ratchetflow_store::Store;
use revocations::Revocations;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) struct Services {
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    pub(crate) models: ModelClients,
    pub(crate) plugins: Plugins,
    pub(crate) revocations: Revocations,
    pub(crate) stand_in: Arc<dyn StandIn>,
    pub(crate) observer: Option<ProgressSink>,
    pub(crate) settings: StepSettings,
    /// Once cancelled, no new effect starts, and runs are released to their next owner.
    pub(crate) closing: CancellationToken,
    /// Work that must finish before the process exits.
    pub(crate) tasks: TaskTracker,
}

/// The options that change what a step does.
pub(crate) struct StepSettings {
    /// The pipeline's folder.
    pub(crate) directory: PathBuf,
    pub(crate) keeps_workspaces: bool,
    pub(crate) bypasses_cache: bool,
    /// A server can wait for somebody to log in. A command fails, and says how to.
    pub(crate) waits_for_logins: bool,
}
