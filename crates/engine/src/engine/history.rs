//! Looking at runs, waiting for them, and cancelling them.

use super::Engine;
use crate::report::{Entry, Transcript, WaitView};
use crate::steps::{LOG, check_expectations};
use crate::walk::{Outcome, step_key};
use crate::{Caller, Code, Error, Record, Result, RunFilter, RunResult, RunSummary, Status};
use ratchetflow_store::{self as store, Run};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

impl Engine {
    /// Another token's run is reported exactly as one that does not exist. A run that has been
    /// resumed is followed to its successor.
    pub(super) async fn visible_run(&self, run_id: &str, caller: &Caller) -> Result<Run> {
        let mut found = if store::is_id(run_id) { self.0.store.run(run_id).await? } else { None };
        while let Some(successor) = found.as_ref().and_then(|run| run.successor.as_ref())
            && let Some(next) = self.0.store.run(successor).await?
        {
            found = Some(next);
        }
        found.filter(|run| caller.may_see(&run.start)).ok_or_else(|| not_found(run_id))
    }

    pub(super) async fn with_journal(&self, run_id: &str, caller: &Caller) -> Result<store::Claim> {
        self.visible_run(run_id, caller).await?;
        if caller.token_id().is_some() && !caller.is_guest() {
            return Err(Error::new(Code::Forbidden, "a token gets a run's result, not its steps"));
        }
        self.0.store.run_with_journal(run_id).await?.ok_or_else(|| not_found(run_id))
    }

    /// Expires overdue waits and frees the runs of dead processes, as a server does by itself.
    /// Returns the runs that nobody is there to carry on.
    pub async fn stranded_runs(&self) -> Result<Vec<String>> {
        let store = &self.0.store;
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

    /// Whether these runs of a job, taken together, did as its `assert` says. `refusal` is why
    /// one could not start.
    pub async fn judge(
        &self,
        job: &str,
        run_ids: &[String],
        refusal: Option<Error>,
        caller: &Caller,
    ) -> Result<()> {
        let (mut log, mut error) = (Vec::new(), refusal);
        for run_id in run_ids {
            let found = self.with_journal(run_id, caller).await?;
            log.extend(
                super::resume::noted(&found, &format!("/{LOG}"))?
                    .and_then(|names| serde_json::from_value::<Vec<String>>(names).ok())
                    .unwrap_or_default(),
            );
            // The run's own verdict on its `assert` is about to be reached again.
            error = error.or(found.run.error.filter(|error| {
                error.code != Code::JobAssertionFailed || error.message.starts_with("step ")
            }));
        }
        check_expectations(&self.current().await?.plan.job(job)?.expect, &log, error.as_ref())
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
        self.follow(run_id, patience, caller, self.0.is_serving()).await
    }

    /// Like [`Self::wait_for_run`], but walks the run here if no server is there to: after an
    /// answer, an expiry, or the death of its process.
    pub async fn continue_run(
        &self,
        run_id: &str,
        patience: Duration,
        caller: &Caller,
    ) -> Result<RunResult> {
        if !self.0.is_serving() {
            self.0.store.expire_waits().await?;
        }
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
        let mut was_queued = false;
        loop {
            let run = self.visible_run(run_id, caller).await?;
            let run_id = &run.start.id.clone();
            let mut active = core.active(run_id);
            let serves = core.options.serves.includes(&run.start.job);
            let is_ours_to_walk = may_walk
                && run.status == Status::Running
                && active.is_none()
                && !core.closing.is_cancelled()
                && (serves || !core.store.is_served(&run.start.job).await?);
            let is_ready = is_ours_to_walk && run.owner.is_none() && !run.queued;
            // A server does both of these by itself, and keeps the queue's order.
            if is_ours_to_walk
                && !serves
                && (core.store.release_dead_owners().await?
                    || run.queued && core.admit(&run.start).await?)
            {
                continue;
            }
            if run.queued
                && !std::mem::replace(&mut was_queued, true)
                && let Some(observer) = &core.options.observer
            {
                observer(run_id, crate::Event::Queued);
            }
            let result = RunResult::of(run, caller);
            if is_ready {
                active = Some(core.take_up(run_id));
            } else if result.status != Status::Running || core.closing.is_cancelled() {
                return Ok(result);
            }
            let Some(left) = patience.checked_sub(began.elapsed()) else { return Ok(result) };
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

    /// Starts no new effect and closes the run's waits. A write in flight is left to finish.
    pub async fn cancel(&self, run_id: &str, caller: &Caller) -> Result<()> {
        let run = self.visible_run(run_id, caller).await?.start;
        if !caller.may_start(&run.job) {
            return caller.require(crate::Role::Operator);
        }
        let run_id = &run.id;
        self.0.store.cancel(run_id).await?;
        self.0.active(run_id).inspect(|active| active.wake());
        Ok(())
    }

    /// A page of the history, newest first.
    pub async fn runs(&self, filter: RunFilter, caller: &Caller) -> Result<Vec<RunSummary>> {
        if filter.job.as_ref().is_some_and(|job| job.contains('\0')) {
            return Ok(Vec::new());
        }
        if let Some(before) = filter.before.as_ref().filter(|before| !store::is_id(before)) {
            return Err(not_found(before));
        }
        let token_id = caller.token_id().map(str::to_owned).or(filter.token_id);
        let runs = self.0.store.runs(RunFilter { token_id, ..filter }).await?.into_iter();
        Ok(runs
            .filter(|run| caller.may_see(&run.start))
            .map(|run| RunSummary::of(run, caller))
            .collect())
    }

    /// The run's result, with its place in the history.
    pub async fn summary(&self, run_id: &str, caller: &Caller) -> Result<RunSummary> {
        Ok(RunSummary::of(self.visible_run(run_id, caller).await?, caller))
    }

    pub async fn transcript(&self, run_id: &str, caller: &Caller) -> Result<Transcript> {
        let found = self.with_journal(run_id, caller).await?;
        let (mut waits, mut entries) = (found.run.waits.iter().peekable(), Vec::new());
        let of_wait =
            |wait: &store::Wait| (step_key(&wait.key).to_owned(), Entry::of_wait(wait, caller));
        for entry in &found.journal {
            entries.extend(
                std::iter::from_fn(|| {
                    waits.next_if(|wait| wait.question.position <= entry.position)
                })
                .map(of_wait),
            );
            let mut record: Record = store::from_json(&entry.record)?;
            if caller.is_guest() {
                hide_logs(&mut record);
            }
            entries.push((step_key(&entry.key).to_owned(), Entry::Effect(record)));
        }
        let (step_keys, transcript) = entries.into_iter().chain(waits.map(of_wait)).unzip();
        Ok(Transcript { summary: RunSummary::of(found.run, caller), transcript, step_keys })
    }

    /// The open waits that are put to this person, each with its run's id, most pressing first.
    pub async fn inbox(&self, limit: u32, caller: &Caller) -> Result<Vec<(String, WaitView)>> {
        let person = caller.clone();
        let waits =
            self.0.store.open_waits(limit, move |approvers| person.is_among(approvers)).await?;
        Ok(waits.iter().map(|wait| (wait.run_id.clone(), WaitView::of(wait, caller))).collect())
    }
}

/// Takes out commands, what they logged, and the details of errors.
fn hide_logs(record: &mut Record) {
    record
        .request
        .take_if(|request| request.get("run").is_some() || request.get("system").is_some());
    match &mut record.outcome {
        Outcome::Failed(failure) | Outcome::Unknown(failure) => failure.error.details = None,
        Outcome::Done(done) if record.kind == crate::RecordKind::Command => {
            *done = serde_json::json!({"result": done["result"]}).into()
        }
        _ => {}
    }
}

fn not_found(run_id: &str) -> Error {
    let shown: String = run_id.chars().take(64).collect();
    Error::new(Code::RunNotFound, format!("there is no run {shown:?}; check its id"))
}
