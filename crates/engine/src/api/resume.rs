//! Resuming: an ended run goes on as a new one, on the current version.

use super::engine::Engine;
use super::start::RunHandle;
use crate::access::{Action, Caller};
use crate::journal::{FixedVersions, Journal, Key, Mark, RunInput, VersionChoice};
use crate::lineage::{Outline, Resume, ResumeChoice};
use crate::pipeline::Version;
use crate::runtime::{MissingLogin, NewRun};
use crate::steps::{Rehearsed, check_input};
use crate::transcript::ResumePreview;
use crate::walk::{Stop, Walk};
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{Run, Status};
use serde_json::{Value, json};
use std::sync::Arc;

pub(super) const RESUME_SOURCE: &str = "resume";

/// A resume that has been checked, and has not begun.
struct PlannedResume {
    new_run: NewRun,
    preview: ResumePreview,
}

impl Engine {
    /// Goes on from the failure that ended the run. What came before stands, but for what `choice` names.
    pub async fn resume(
        &self,
        run_id: &str,
        choice: &ResumeChoice,
        caller: &Caller,
    ) -> Result<RunHandle> {
        let PlannedResume { new_run, .. } =
            self.plan_resume(run_id, choice, self.current().await?, caller).await?;
        let version = &new_run.version;
        let job = version.plan.job(&new_run.run.job)?;
        self.runtime.preflight.check(version, job, MissingLogin::MayBeAwaited).await?;
        self.begin(new_run, caller).await
    }

    /// What [`Self::resume`] would do if `version` were the current one, or its refusal.
    /// This changes nothing.
    pub async fn preview_resume(
        &self,
        run_id: &str,
        choice: &ResumeChoice,
        version: Arc<Version>,
        caller: &Caller,
    ) -> Result<ResumePreview> {
        Ok(self.plan_resume(run_id, choice, version, caller).await?.preview)
    }

    /// What a [`ResumeChoice`] can name in this job, in written order.
    pub async fn step_names(&self, job: &str, caller: &Caller) -> Result<Vec<String>> {
        caller.check(Action::Resume)?;
        let plan = &self.current().await?.plan;
        let mut names = Outline::of(plan, plan.job(job)?)?.names();
        names.dedup();
        Ok(names)
    }

    async fn plan_resume(
        &self,
        run_id: &str,
        choice: &ResumeChoice,
        version: Arc<Version>,
        caller: &Caller,
    ) -> Result<PlannedResume> {
        caller.check(Action::Resume)?;
        let predecessor = self.with_journal(run_id, caller).await?;
        check_resumable(&predecessor.run, choice)?;
        let start = predecessor.run.start.clone();
        let journal = Journal::copy_of(self.store().clone(), predecessor)?;
        let mut input = input_to_hand_on(&journal)?;
        let job = version.plan.job(&start.job)?;
        check_input(job, Arc::make_mut(&mut input.payload))?;

        let earlier_version = self.runtime.versions.get(&start.version).await?;
        let earlier = self.rehearse(earlier_version, journal).await?;
        let outline = Outline::of(&version.plan, job)?;
        let resume = Resume {
            outline: &outline,
            earlier_outline: &earlier.walk.outline()?,
            choice,
            by: &caller.name,
            may_keep_approvals: caller.may(Action::KeepApprovals),
        };
        let inheritance = resume.inherit(earlier.history(), earlier.failed_steps())?;

        let mut new_run =
            NewRun::new(&version, job, RESUME_SOURCE, Value::Null, &Identity::default(), None);
        new_run.run.token_id = start.token_id;
        new_run.admission.keys = input.keys.clone();
        new_run.admission.predecessor = Some(start.id);
        // Its `metadata` stays too, or a write that names the run would count as changed.
        new_run.input = input;
        new_run.inheritance = Some(json!(inheritance).into());

        let rehearsed =
            self.rehearse(version.clone(), new_run.scratch_journal(self.store())).await?;
        if let Err(Stop::Refused(refusal) | Stop::Diverged(refusal)) = rehearsed.ended {
            return Err(refusal);
        }
        Ok(PlannedResume {
            preview: ResumePreview::of(&inheritance, &outline, &rehearsed),
            new_run,
        })
    }

    async fn rehearse(&self, version: Arc<Version>, journal: Journal) -> Result<Rehearsed> {
        let walk = Walk::new(self.runtime.services.clone(), version, journal.into(), None)?;
        Box::pin(Rehearsed::of(walk)).await
    }
}

fn check_resumable(run: &Run, choice: &ResumeChoice) -> Result<()> {
    let why = match (&run.successor, run.status) {
        (Some(successor), _) => format!("the run has been resumed already, as {successor}; resume that one"),
        (None, status) if !status.has_ended() => format!("the run is still {status}, and only one that has ended is resumed as a new run; let it go on, or answer or cancel it"),
        (None, Status::Succeeded) if choice.is_plain() => {
            "the run has succeeded, so there is no failure to go on from; choose a step with `--retry` or `--from`".to_owned()
        }
        (None, _) => return Ok(()),
    };
    Err(Error::new(Code::ResumeRefused, why))
}

/// The run's input, with the versions that it chose.
fn input_to_hand_on(journal: &Journal) -> Result<RunInput> {
    let pruned = || Error::new(Code::ResumeRefused, "the run's journal has been pruned");
    let mut input = Arc::unwrap_or_clone(journal.input().ok_or_else(pruned)?);
    let choice = journal.record(&Key::default().child(Mark::Versions));
    if let Some(chosen) = choice.as_ref().and_then(|record| record.output::<VersionChoice>()) {
        input.versions = FixedVersions::Some(chosen.clone());
    }
    Ok(input)
}
