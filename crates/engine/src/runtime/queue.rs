//! Runs that wait for their turn: triggered ones, and those of jobs with limits.

use super::Runtime;
use super::preflight::MissingLogin;
use super::triggers::{SCHEDULE, TRIGGER};
use ratchetflow_plan::{Job, Result};
use ratchetflow_store::RunStart;
use std::sync::Arc;

/// With this many runs active, queued ones stay queued. Each may hold processes and files.
const BUSY: usize = 64;

impl Runtime {
    /// One of the job's servers that has no room for another run's calls.
    pub(crate) fn full_server(&self, job: &Job) -> Result<Option<Arc<ratchetflow_gate::Server>>> {
        let mut servers =
            job.servers().into_iter().map(|declared| self.services.gate.server(declared));
        servers.find(|server| server.as_ref().map_or(true, |server| server.is_full())).transpose()
    }

    /// Returns whether anything is queued.
    pub(super) async fn tend_queue(self: &Arc<Self>) -> Result<bool> {
        let queued = self.store().queued_jobs().await?;
        for (job, _) in queued.iter().filter(|(job, _)| self.options.serves.includes(job)) {
            let chore = format!("the queue of {job}");
            let runtime = self.clone();
            let job = job.clone();
            if !self.chores.has_just_failed(&chore) {
                self.chores.begin(chore, async move { runtime.admit_in_order(&job).await });
            }
        }
        Ok(!queued.is_empty())
    }

    async fn admit_in_order(self: &Arc<Self>, job: &str) -> Result<()> {
        let version = self.versions.current().await?;
        while self.active_count() < BUSY {
            let is_paused = match version.plan.job(job) {
                Ok(job) => self.is_paused(job).await?,
                Err(_) => false,
            };
            let Some(id) =
                self.store().next_in_queue(job, is_paused.then_some([TRIGGER, SCHEDULE])).await?
            else {
                break;
            };
            match self.store().run(&id).await? {
                Some(run) if self.admit(&run.start).await? => drop(self.take_up(&id)),
                _ => break,
            }
        }
        Ok(())
    }

    /// Makes a queued run ready, if its servers and its job's limits have room for it.
    pub(crate) async fn admit(&self, run: &RunStart) -> Result<bool> {
        let version = self.versions.get(&run.version).await?;
        let job = version.plan.job(&run.job)?;
        if self.full_server(job)?.is_some() {
            return Ok(false);
        }
        if [TRIGGER, SCHEDULE].contains(&run.source.as_str()) {
            self.preflight.check(&version, job, MissingLogin::Refuses).await?;
        }
        self.store().admit(run).await
    }
}
