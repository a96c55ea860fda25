//! Runs that wait for their turn: triggered ones, and those of jobs with limits.

use super::Core;
use crate::Result;
use crate::triggers::{SCHEDULE, TRIGGER};
use ratchetflow_store::RunStart;
use std::sync::Arc;

/// With this many runs active, queued ones stay queued. Each may hold processes and files.
const BUSY: usize = 64;

impl Core {
    /// Returns whether anything is queued.
    pub(super) async fn tend_queue(self: &Arc<Self>) -> Result<bool> {
        let queued = self.store.queued_jobs().await?;
        for (job, _) in queued.iter().filter(|(job, _)| self.options.serves.includes(job)) {
            let (chore, core, job) = (format!("the queue of {job}"), self.clone(), job.clone());
            if !self.has_just_failed(&chore) {
                self.begin_chore(chore, async move { core.admit_in_order(&job).await });
            }
        }
        Ok(!queued.is_empty())
    }

    async fn admit_in_order(self: &Arc<Self>, job: &str) -> Result<()> {
        let version = self.current().await?;
        while self.active_count() < BUSY {
            let is_paused = match version.plan.job(job) {
                Ok(job) => self.is_paused(job).await?,
                Err(_) => false,
            };
            let Some(id) = self
                .store
                .next_in_queue(job, if is_paused { [TRIGGER, SCHEDULE] } else { ["", ""] })
                .await?
            else {
                break;
            };
            match self.store.run(&id).await? {
                Some(run) if self.admit(&run.start).await? => drop(self.take_up(&id)),
                _ => break,
            }
        }
        Ok(())
    }

    /// Makes a queued run ready, if its servers and its job's limits have room for it.
    pub(super) async fn admit(&self, run: &RunStart) -> Result<bool> {
        let version = self.version(&run.version).await?;
        let job = version.plan.job(&run.job)?;
        if self.full_server(job)?.is_some() {
            return Ok(false);
        }
        if [TRIGGER, SCHEDULE].contains(&run.source.as_str()) {
            self.preflight(&version, job, false).await?;
        }
        self.store.admit(run).await
    }
}
