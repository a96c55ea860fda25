//! Looking at runs, waiting for them, and cancelling them.

use super::Engine;
use crate::report::{Entry, Transcript, WaitView};
use crate::{Caller, Code, Error, Record, Result, RunFilter, RunResult, RunSummary, Status};
use ratchetflow_store::{self as store, Run};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

impl Engine {
    /// Another token's run is reported exactly as one that does not exist.
    pub(super) async fn visible_run(&self, run_id: &str, caller: &Caller) -> Result<Run> {
        let found = if store::is_id(run_id) { self.0.store.run(run_id).await? } else { None };
        found.filter(|run| caller.may_see(&run.start)).ok_or_else(|| not_found(run_id))
    }

    pub async fn run(&self, run_id: &str, caller: &Caller) -> Result<RunResult> {
        Ok(RunResult::of(self.visible_run(run_id, caller).await?, caller))
    }

    /// The result when the run ends or waits or, after `patience`, as it stands.
    pub async fn wait_for_run(
        &self,
        run_id: &str,
        patience: Duration,
        caller: &Caller,
    ) -> Result<RunResult> {
        self.follow(run_id, patience, caller, self.0.options.serving).await
    }

    /// Like [`Self::wait_for_run`], but walks the run here if no server is there to: after an
    /// answer, an expiry, or the death of its process.
    pub async fn continue_run(
        &self,
        run_id: &str,
        patience: Duration,
        caller: &Caller,
    ) -> Result<RunResult> {
        self.0.store.expire_waits().await?;
        self.follow(run_id, patience, caller, true).await
    }

    async fn follow(
        &self,
        run_id: &str,
        patience: Duration,
        caller: &Caller,
        may_walk: bool,
    ) -> Result<RunResult> {
        let (core, began, mut pause) = (&self.0, Instant::now(), Duration::from_millis(5));
        loop {
            let run = self.visible_run(run_id, caller).await?;
            let mut active = core.active(run_id);
            let is_ours_to_walk = may_walk
                && run.status == Status::Running
                && active.is_none()
                && !core.closing.is_cancelled()
                && (core.options.serving || !core.store.is_served().await?);
            let is_ready = is_ours_to_walk && run.owner.is_none();
            if is_ours_to_walk
                && !is_ready
                && !core.options.serving
                && core.store.release_dead_owners().await?
            {
                continue;
            }
            let result = RunResult::of(run, caller);
            if is_ready {
                active = Some(core.take_up(run_id));
            } else if result.status != Status::Running || core.closing.is_cancelled() {
                return Ok(result);
            }
            let Some(left) = patience.checked_sub(began.elapsed()) else { return Ok(result) };
            match active {
                Some(active) => drop(
                    timeout(left.min(Duration::from_millis(250)), active.left())
                        .await
                        .unwrap_or(Ok(None))?,
                ),
                None => sleep(pause.min(left)).await,
            }
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }

    /// Starts no new effect and closes the run's waits. A write in flight is left to finish.
    pub async fn cancel(&self, run_id: &str, caller: &Caller) -> Result<()> {
        self.visible_run(run_id, caller).await?;
        self.0.store.cancel(run_id).await?;
        self.0.active(run_id).inspect(|active| active.wake());
        Ok(())
    }

    /// A page of the history, newest first.
    pub async fn runs(&self, filter: RunFilter, caller: &Caller) -> Result<Vec<RunSummary>> {
        let runs = self.0.store.runs(filter).await?.into_iter();
        Ok(runs
            .filter(|run| caller.may_see(&run.start))
            .map(|run| RunSummary::of(run, caller))
            .collect())
    }

    pub async fn transcript(&self, run_id: &str, caller: &Caller) -> Result<Transcript> {
        self.visible_run(run_id, caller).await?;
        if caller.token_id().is_some() {
            return Err(Error::new(Code::Forbidden, "a token gets a run's result, not its steps"));
        }
        let found =
            self.0.store.run_with_journal(run_id).await?.ok_or_else(|| not_found(run_id))?;
        let mut waits = found.run.waits.iter().peekable();
        let mut transcript = Vec::new();
        for entry in &found.journal {
            while let Some(wait) = waits.next_if(|wait| wait.question.position <= entry.position) {
                transcript.push(Entry::of_wait(wait, caller));
            }
            transcript.push(Entry::Effect(store::from_json::<Record>(&entry.record)?));
        }
        transcript.extend(waits.map(|wait| Entry::of_wait(wait, caller)));
        Ok(Transcript { summary: RunSummary::of(found.run, caller), transcript })
    }

    /// The open waits that `caller` may answer, each with its run's id, most pressing first.
    pub async fn inbox(&self, limit: u32, caller: &Caller) -> Result<Vec<(String, WaitView)>> {
        let waits = self.0.store.open_waits(limit).await?;
        let mine = waits
            .iter()
            .filter(|wait| caller.token_id().is_none() && caller.check_may_answer(wait).is_ok());
        Ok(mine.map(|wait| (wait.run_id.clone(), WaitView::of(wait, caller))).collect())
    }
}

fn not_found(run_id: &str) -> Error {
    let shown: String = run_id.chars().take(64).collect();
    Error::new(Code::RunNotFound, format!("there is no run {shown:?}; check its id"))
}
