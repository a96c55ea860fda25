//! Resuming: an ended run goes on as a new one, on the current version.

use super::engine::Engine;
use super::start::RunHandle;
use crate::access::{Action, Caller};
use crate::journal::{INPUT, Record};
use crate::lineage::Inheritance;
use crate::runtime::{MissingLogin, NewRun};
use crate::steps::{VERSIONS, check_input};
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Job, Result, did_you_mean};
use ratchetflow_store::{self as store, Claim};
use serde_json::Value;
use std::collections::HashSet;

pub(super) const RESUME_SOURCE: &str = "resume";

impl Engine {
    /// What the run completed is not done again, except `from` that step on.
    pub async fn resume(
        &self,
        run_id: &str,
        from: Option<&str>,
        caller: &Caller,
    ) -> Result<RunHandle> {
        caller.check(Action::Resume)?;
        let predecessor = self.with_journal(run_id, caller).await?;
        let refuse = |why: String| Error::new(Code::ResumeRefused, why);
        let run = &predecessor.run;
        if let Some(successor) = &run.successor {
            return Err(refuse(format!(
                "the run has been resumed already, as {successor}; resume that one"
            )));
        }
        if !run.status.has_ended() {
            return Err(refuse(format!("the run is still {}; cancel it first", run.status)));
        }
        let mut input = noted(&predecessor, INPUT)?
            .ok_or_else(|| refuse("the run's journal has been pruned".into()))?;
        if let Some(versions) = noted(&predecessor, &format!("/{VERSIONS}"))? {
            input["versions"] = versions;
        }

        let version = self.current().await?;
        let job = version.plan.job(&run.start.job)?;
        check_input(job, &mut input["payload"])?;
        let mut inheritance = Inheritance::from(&predecessor)?;
        if let Some(step) = from {
            // An approval covers one write. Only somebody who could give it again may stretch it.
            if inheritance.forget(&keys_from(job, step)?) && !caller.may(Action::KeepApprovals) {
                inheritance.forget_answers();
            }
        }
        self.runtime.preflight.check(&version, job, MissingLogin::MayBeAwaited).await?;

        let mut new_run =
            NewRun::new(&version, job, RESUME_SOURCE, Value::Null, &Identity::default(), None);
        new_run.admission.keys = serde_json::from_value(input["keys"].clone()).unwrap_or_default();
        // Its `metadata` stays too, or a write that names the run would count as changed.
        (new_run.input, new_run.inheritance) = (input, Some(inheritance));
        new_run.run.token_id = run.start.token_id.clone();
        new_run.admission.predecessor = Some(run.start.id.clone());
        self.begin(new_run, caller).await
    }
}

pub(super) fn noted(run: &Claim, key: &str) -> Result<Option<Value>> {
    let record = run
        .journal
        .iter()
        .find(|entry| entry.key == key)
        .map(|entry| store::from_json::<Record>(&entry.record))
        .transpose()?;
    Ok(record.and_then(|record| record.value().map(|value| Value::clone(value))))
}

/// The keys of the first step of this name, and of all that is written after it.
fn keys_from<'j>(job: &'j Job, name: &str) -> Result<HashSet<&'j str>> {
    let steps = job.all_steps();
    let first = steps.iter().position(|step| step.name == name).ok_or_else(|| {
        Error::configuration(format!(
            "job `{}` has no step `{name}`; {}",
            job.name,
            did_you_mean(name, steps.iter().map(|step| step.name.as_str()))
        ))
    })?;
    Ok(steps[first..].iter().map(|step| step.key.as_str()).collect())
}
