//! The walk: an ordinary async pass over a job's steps, made durable by its journal.

mod clock;
mod place;
mod stop;
mod wait;

pub(crate) use clock::Clock;
pub(crate) use place::{Place, Request, Settled, UnknownOutcome};
pub(crate) use stop::{Flow, Stop};
pub(crate) use wait::require_yes;

use crate::journal::{INHERITANCE, INPUT, Journal};
use crate::lineage::Inheritance;
use crate::pipeline::Version;
use crate::services::{Event, Services};
use crate::telemetry::Trace;
use parking_lot::Mutex;
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{Notice, Take, Wait};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// Makes the notice that tells of a new wait, if its job wants one.
pub(crate) type Announcer = fn(&Walk, &Wait) -> Option<Notice>;

/// A run while this process owns it.
pub(crate) struct Walk {
    pub(crate) services: Arc<Services>,
    pub(crate) announcer: Option<Announcer>,
    pub(crate) version: Arc<Version>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) identity: Identity,
    /// When it was taken up again after a wait or a crash.
    pub(crate) resumed_at: Option<Instant>,
    /// The `per_run` servers in which earlier calls have left state.
    pub(crate) sessions: Mutex<HashSet<String>>,
    pub(crate) inheritance: Inheritance,
    /// Whether any work so far was done by this run itself.
    pub(crate) has_worked: AtomicBool,
    /// The versions that its gets have fetched.
    pub(crate) fetched: Mutex<Vec<Take>>,
    /// `payload`, `metadata`, and the `versions` that were fixed with it.
    pub(crate) input: Arc<Value>,
}

impl Walk {
    pub(crate) fn new(
        services: Arc<Services>,
        version: Arc<Version>,
        journal: Arc<Journal>,
        resumed_at: Option<Instant>,
    ) -> Result<Self> {
        let noted = |key| journal.record(key).and_then(|record| record.value().cloned());
        let lost = || Error::new(Code::ReplayDiverged, "the run's journal has lost its input");
        let input =
            noted(INPUT).or_else(|| journal.is_scratch().then(Arc::default)).ok_or_else(lost)?;
        Ok(Self {
            identity: Identity::deserialize(&input["metadata"]["identity"]).unwrap_or_default(),
            inheritance: noted(INHERITANCE)
                .map(|stored| Inheritance::read(&stored))
                .transpose()?
                .unwrap_or_default(),
            sessions: Mutex::default(),
            has_worked: AtomicBool::new(false),
            fetched: Mutex::default(),
            input,
            services,
            announcer: None,
            version,
            journal,
            resumed_at,
        })
    }

    pub(crate) fn root(&self, name: &str) -> Place<'_> {
        Place {
            walk: self,
            key: String::new(),
            step: name.into(),
            stop: self.journal.cancelled.clone().into(),
            deadline: None,
            token_ceiling: None,
            trace: Trace::default(),
        }
    }

    pub(crate) fn tokens_used(&self) -> u64 {
        let metrics = self.journal.metrics();
        metrics.tokens_in + metrics.tokens_out
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.services.observer.is_some() && !self.journal.is_scratch()
    }

    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(observer) = self.services.observer.as_ref().filter(|_| self.is_observed()) {
            observer(&self.journal.run.id, event());
        }
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        let servers = self.version.plan.servers.iter();
        for server in servers.filter(|server| server.session == ratchetflow_plan::Session::PerRun) {
            self.services
                .gate
                .server_for(server, &self.identity)
                .inspect(|open| open.end_session(&self.journal.run.id))
                .ok();
        }
    }
}
