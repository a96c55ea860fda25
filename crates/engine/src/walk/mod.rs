//! The walk: an ordinary async pass over a job's steps, made durable by its journal.

mod act;
mod clock;
mod place;
mod recall;
mod rehearsal;
mod settle;
mod stop;
mod wait;

pub(crate) use act::{Settled, UnknownOutcome, may_send_after_no_answer};
pub(crate) use clock::Clock;
pub(crate) use place::{Place, Request};
pub(crate) use recall::{Search, standing_failure};
pub(crate) use rehearsal::Rehearsal;
pub(crate) use settle::Operation;
pub(crate) use stop::{Flow, Stop};
pub(crate) use wait::require_yes;

use crate::journal::{Journal, Key, Mark, RunInput};
use crate::lineage::{FirstInheritance, Inheritance, Ledger, Outline, Tracker};
use crate::pipeline::Version;
use crate::services::{Progress, Services};
use crate::telemetry::Trace;
use parking_lot::Mutex;
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Plan, Result};
use ratchetflow_store::{Notice, Take, Wait};
use serde::Deserialize;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

/// Makes the notice that tells of a new wait, if its job wants one.
pub(crate) type Announcer = fn(&Walk, &Wait) -> Option<Notice>;

/// A run while this process owns it.
pub(crate) struct Walk {
    pub(crate) services: Arc<Services>,
    pub(crate) announcer: Option<Announcer>,
    pub(crate) version: Arc<Version>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) input: Arc<RunInput>,
    pub(crate) identity: Identity,
    /// When it was taken up again after a wait or a crash.
    pub(crate) resumed_at: Option<Instant>,
    /// The `per_run` servers in which earlier calls have left state.
    pub(crate) sessions: Mutex<HashSet<String>>,
    /// The versions that its gets have fetched.
    pub(crate) fetched: Mutex<Vec<Take>>,
    /// Set if it resumes another run.
    inheritance: Option<Inheritance>,
    /// Set if it is to do nothing, but show what it would come to.
    pub(crate) rehearsal: Option<Rehearsal>,
}

impl Walk {
    pub(crate) fn new(
        services: Arc<Services>,
        version: Arc<Version>,
        journal: Arc<Journal>,
        resumed_at: Option<Instant>,
    ) -> Result<Self> {
        let input = match journal.input() {
            Some(input) => input,
            None if journal.is_scratch() => Arc::default(),
            None => {
                return Err(Error::new(
                    Code::ReplayDiverged,
                    "the run's journal has lost its input",
                ));
            }
        };
        Ok(Self {
            identity: Identity::deserialize(&input.metadata["identity"]).unwrap_or_default(),
            inheritance: inheritance_of(&journal, &version.plan)?,
            sessions: Mutex::default(),
            fetched: Mutex::default(),
            announcer: None,
            rehearsal: None,
            input,
            services,
            version,
            journal,
            resumed_at,
        })
    }

    /// Where a pass begins. Each pass has a ledger of its own, which it fills as it replays.
    pub(crate) fn root(&self, name: &str) -> Place<'_> {
        let ledger = match (&self.inheritance, &self.rehearsal) {
            (Some(inheritance), _) => Some(Ledger::of_run(inheritance)),
            (None, Some(_)) => Some(Ledger::of_run(&Inheritance::default())),
            (None, None) => None,
        };
        Place {
            walk: self,
            key: Key::default(),
            step: name.into(),
            stop: self.journal.cancelled.clone().into(),
            deadline: None,
            token_ceiling: None,
            trace: Trace::default(),
            tracker: ledger.map(Tracker::new),
            follows_unanswered: false,
        }
    }

    pub(crate) fn outline(&self) -> Result<Outline<'_>> {
        let plan = &self.version.plan;
        Outline::of(plan, plan.job(&self.journal.run.job)?)
    }

    pub(crate) fn tokens_used(&self) -> u64 {
        let metrics = self.journal.metrics();
        metrics.tokens_in + metrics.tokens_out
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.services.observer.is_some() && !self.journal.is_scratch()
    }

    pub(crate) fn emit(&self, progress: impl FnOnce() -> Progress) {
        if let Some(observer) = self.services.observer.as_ref().filter(|_| self.is_observed()) {
            observer(&self.journal.run.id, progress());
        }
    }
}

fn inheritance_of(journal: &Journal, plan: &Plan) -> Result<Option<Inheritance>> {
    let unreadable = || Error::new(Code::ReplayDiverged, "the run's inheritance is unreadable");
    if let Some(record) = journal.record(&Key::of_run(Mark::Lineage)) {
        return record.noted().map(Some).ok_or_else(unreadable);
    }
    let Some(record) = journal.record(&Key::of_run(Mark::Inherited)) else { return Ok(None) };
    let first: FirstInheritance = record.noted().ok_or_else(unreadable)?;
    Ok(Some(first.read(&Outline::of(plan, plan.job(&journal.run.job)?)?)))
}

impl Drop for Walk {
    fn drop(&mut self) {
        let servers = self.version.plan.servers.iter();
        for declared in servers.filter(|server| server.session == ratchetflow_plan::Session::PerRun)
        {
            if let Ok(server) = self.services.gate.server_for(declared, &self.identity) {
                server.end_session(&self.journal.run.id);
            }
        }
    }
}
