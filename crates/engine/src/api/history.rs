//! Looking at runs, and cancelling them.

use super::engine::Engine;
use crate::access::{Action, Answerer, Caller};
use crate::journal::{Journal, Key, Mark};
use crate::steps::check_expectations;
use crate::transcript::{RunResult, RunSummary, Transcript, WaitView};
use crate::waits::Policy;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{self as store, Claim, Run, RunFilter};

impl Engine {
    /// Another token's run is reported exactly as one that does not exist. A run that has been
    /// resumed is followed to its successor.
    pub(super) async fn visible_run(&self, run_id: &str, caller: &Caller) -> Result<Run> {
        let mut found = if store::is_id(run_id) { self.store().run(run_id).await? } else { None };
        while let Some(successor) = found.as_ref().and_then(|run| run.successor.as_ref())
            && let Some(next) = self.store().run(successor).await?
        {
            found = Some(next);
        }
        found.filter(|run| caller.may(Action::SeeRun(&run.start))).ok_or_else(|| not_found(run_id))
    }

    /// The run of this very id, whether or not it has been resumed.
    pub(super) async fn stored_run(&self, run_id: &str, caller: &Caller) -> Result<Run> {
        let found = if store::is_id(run_id) { self.store().run(run_id).await? } else { None };
        found.filter(|run| caller.may(Action::SeeRun(&run.start))).ok_or_else(|| not_found(run_id))
    }

    pub(super) async fn with_journal(&self, run_id: &str, caller: &Caller) -> Result<Claim> {
        self.visible_run(run_id, caller).await?;
        caller.check(Action::SeeSteps)?;
        self.store().run_with_journal(run_id).await?.ok_or_else(|| not_found(run_id))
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
        let mut log = Vec::new();
        let mut error = refusal;
        for run_id in run_ids {
            let found = self.with_journal(run_id, caller).await?;
            let own_error = found.run.error.clone();
            let journal = Journal::copy_of(self.store().clone(), found)?;
            let names = journal
                .record(&Key::default().child(Mark::Log))
                .and_then(|record| record.noted::<Vec<String>>());
            log.extend(names.into_iter().flatten());
            // The run's own verdict on its `assert` is about to be reached again.
            error = error.or(own_error.filter(|error| {
                error.code != Code::JobAssertionFailed || journal.is_failure_of_step(error)
            }));
        }
        check_expectations(&self.current().await?.plan.job(job)?.expect, &log, error.as_ref())
    }

    pub async fn run(&self, run_id: &str, caller: &Caller) -> Result<RunResult> {
        Ok(RunResult::of(self.visible_run(run_id, caller).await?, caller))
    }

    /// Starts no new effect and closes the run's waits. A write in flight is left to finish.
    pub async fn cancel(&self, run_id: &str, caller: &Caller) -> Result<()> {
        let run = self.visible_run(run_id, caller).await?.start;
        caller.check(Action::StartJob(&run.job))?;
        let run_id = &run.id;
        self.store().cancel(run_id, &Policy::kinds(|policy| !policy.outlives_cancel)).await?;
        self.runtime.active(run_id).inspect(|active| active.wake());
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
        let runs = self.store().runs(RunFilter { token_id, ..filter }).await?.into_iter();
        Ok(runs
            .filter(|run| caller.may(Action::SeeRun(&run.start)))
            .map(|run| RunSummary::of(run, caller))
            .collect())
    }

    /// The run's result, with its place in the history.
    pub async fn summary(&self, run_id: &str, caller: &Caller) -> Result<RunSummary> {
        Ok(RunSummary::of(self.visible_run(run_id, caller).await?, caller))
    }

    pub async fn transcript(&self, run_id: &str, caller: &Caller) -> Result<Transcript> {
        Transcript::of(self.with_journal(run_id, caller).await?, caller)
    }

    /// Forgets the runs that are past keeping. A server does this by itself.
    pub async fn prune(&self, caller: &Caller) -> Result<()> {
        caller.check(Action::Administer)?;
        self.runtime.prune().await
    }

    /// The open waits that are put to this person, each with its run's id, most pressing first.
    pub async fn inbox(&self, limit: u32, caller: &Caller) -> Result<Vec<(String, WaitView)>> {
        let person = caller.clone();
        // A wait is put to those who could answer it even if it were for people only.
        let is_put_to = move |approvers: &[String]| {
            person.may(Action::Answer { answerer: Answerer::People, approvers })
        };
        let kinds = Policy::kinds(|policy| policy.is_in_inbox);
        let waits = self.store().open_waits(&kinds, limit, is_put_to).await?;
        Ok(waits.iter().map(|wait| (wait.run_id.clone(), WaitView::of(wait, caller))).collect())
    }
}

fn not_found(run_id: &str) -> Error {
    // What is typed in the place of an id may be a URL with a password, or a token.
    let is_like_an_id = run_id.len() <= 36 && !run_id.contains([':', '@', '=', '_']);
    let which = if is_like_an_id { format!("run {run_id:?}") } else { "such run".to_owned() };
    Error::new(Code::RunNotFound, format!("there is no {which}; check its id"))
}
