//! Waiting for a run to stop, and walking it here if nobody else will.

use super::engine::Engine;
use crate::access::{Action, Caller};
use crate::transcript::{Event, RunResult};
use ratchetflow_plan::Result;
use ratchetflow_store::Status;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

impl Engine {
    /// Expires overdue waits and frees the runs of dead processes, as a server does by itself.
    /// Returns the runs that nobody is there to carry on.
    pub async fn stranded_runs(&self, caller: &Caller) -> Result<Vec<String>> {
        caller.check(Action::Administer)?;
        let store = self.store();
        store.release_dead_owners().await?;
        store.expire_waits().await?;
        let mut stranded = Vec::new();
        for (run_id, job, _) in store.runs_to_tend("").await? {
            if !store.is_served(&job).await? {
                stranded.push(run_id);
            }
        }
        Ok(stranded)
    }

    /// Whether this process keeps a call of the run open until its question is answered.
    pub fn holds_call(&self, run_id: &str) -> bool {
        self.runtime.holds_call(run_id)
    }

    /// The result when the run ends or waits or, after `wait_limit`, as it stands.
    pub async fn wait_for_run(
        &self,
        run_id: &str,
        wait_limit: Duration,
        caller: &Caller,
    ) -> Result<RunResult> {
        self.follow(run_id, wait_limit, caller, self.runtime.is_serving()).await
    }

    /// Like [`Self::wait_for_run`], but walks the run here if no server is there to: after an
    /// answer, an expiry, or the death of its process.
    pub async fn continue_run(
        &self,
        run_id: &str,
        wait_limit: Duration,
        caller: &Caller,
    ) -> Result<RunResult> {
        if !self.runtime.is_serving() {
            self.store().expire_waits().await?;
        }
        self.follow(run_id, wait_limit, caller, true).await
    }

    async fn follow(
        &self,
        run_id: &str,
        wait_limit: Duration,
        caller: &Caller,
        may_walk: bool,
    ) -> Result<RunResult> {
        let runtime = &self.runtime;
        let began = Instant::now();
        let mut pause = Duration::from_millis(5);
        let mut was_queued = false;
        loop {
            let run = self.visible_run(run_id, caller).await?;
            let run_id = &run.start.id.clone();
            let mut active = runtime.active(run_id);
            let serves = runtime.options.serves.includes(&run.start.job);
            let is_ours_to_walk = may_walk
                && run.status == Status::Running
                && active.is_none()
                && !runtime.is_closing()
                && (serves || !runtime.store().is_served(&run.start.job).await?);
            let is_ready = is_ours_to_walk && run.owner.is_none() && !run.queued;
            // A server does both of these by itself, and keeps the queue's order.
            if is_ours_to_walk
                && !serves
                && (runtime.store().release_dead_owners().await?
                    || run.queued && runtime.admit(&run.start).await?)
            {
                continue;
            }
            if run.queued
                && !std::mem::replace(&mut was_queued, true)
                && let Some(observer) = &runtime.options.observer
            {
                observer(run_id, Event::Queued);
            }
            let result = RunResult::of(run, caller);
            if is_ready {
                active = Some(runtime.take_up(run_id));
            } else if result.status != Status::Running || runtime.is_closing() {
                return Ok(result);
            }
            let Some(left) = wait_limit.checked_sub(began.elapsed()) else { return Ok(result) };
            let walked = match active {
                Some(active) => timeout(left.min(Duration::from_millis(250)), active.left())
                    .await
                    .map_or(Ok(true), |left| left.map(|run| run.is_some()))?,
                None => false,
            };
            if !walked {
                sleep(pause.min(left)).await;
            }
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }
}
