//! Triggers and schedules: checking them, polling, and how each job's are doing.

use super::engine::Engine;
use crate::access::{Action, Caller};
use crate::effects::resources::{Build, Cause, due_builds};
use crate::runtime::MissingLogin;
use crate::words::timestamp;
use ratchetflow_plan::{Code, Error, Resource, Result, same_secret};
use ratchetflow_store::{self as store, ResourceState, Subject};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct TriggerReport {
    pub job: String,
    /// It has reached its `max_consecutive_failures`.
    pub paused: bool,
    pub queued_runs: i64,
    pub schedule: Option<String>,
    pub next_scheduled_at: Option<String>,
    pub resources: Vec<ResourceReport>,
}

#[derive(Debug, Serialize)]
pub struct ResourceReport {
    pub name: String,
    pub last_success_at: Option<String>,
    pub last_error_at: Option<String>,
    pub last_error: Option<Error>,
    /// Polls that have failed in a row.
    pub failures: i64,
}

impl Engine {
    /// Refuses triggers that can never work. A server that is merely away is no reason.
    pub async fn check_triggers(&self) -> Result<()> {
        let version = self.current().await?;
        let settings = version.plan.settings.preflight;
        let jobs = version.plan.jobs.iter();
        let jobs: Vec<_> = jobs.filter(|job| job.triggers().next().is_some()).collect();
        for name in
            version.plan.resources.iter().filter_map(|resource| resource.webhook_token_env.as_ref())
        {
            self.runtime.services.gate.environment().credential(name, "webhook_token_env")?;
        }
        if self.runtime.options.skip_preflight || settings.disabled {
            return Ok(());
        }
        let lasting =
            [Code::InvalidConfiguration, Code::InvalidArguments, Code::ToolCatalogMismatch];
        let problems = self
            .check_live(&jobs, settings.timeout)
            .await
            .into_iter()
            .filter(|error| lasting.contains(&error.code));
        Error::all_of(problems)
            .map_err(|error| error.within("preflight failed, so nothing was polled"))
    }

    /// Has the resource polled now, if `token` is its webhook's. False if it is not.
    pub async fn request_check(&self, resource: &str, token: &str) -> Result<bool> {
        let version = self.current().await?;
        let variable = version
            .plan
            .resource(resource)
            .ok()
            .and_then(|resource| resource.webhook_token_env.as_ref());
        let expected = variable.and_then(|name| {
            self.runtime.services.gate.environment().credential(name, "webhook_token_env").ok()
        });
        if !expected.is_some_and(|expected| same_secret(&expected, token)) {
            return Ok(false);
        }
        self.store().request_poll(resource).await.map(|()| true)
    }

    /// The runs that a job with `version: every` is due now, oldest first.
    pub async fn builds(&self, job: &str, force: bool, caller: &Caller) -> Result<Vec<Build>> {
        caller.check(Action::StartJob(job))?;
        let version = self.current().await?;
        let job = version.plan.job(job)?;
        self.runtime.preflight.check(&version, job, MissingLogin::Refuses).await?;
        due_builds(
            &self.runtime.services,
            &version,
            job,
            if force { Cause::Force } else { Cause::Demand },
        )
        .await
    }

    /// One round of triggers. Returns, with the checks' errors, when no run can move here.
    pub async fn poll(&self, caller: &Caller) -> Result<Vec<Error>> {
        caller.check(Action::Administer)?;
        self.runtime.poll_once().await
    }

    /// One for each job that has a trigger or a schedule.
    pub async fn triggers(&self, caller: &Caller) -> Result<Vec<TriggerReport>> {
        caller.check(Action::SeeSetup)?;
        let version = self.current().await?;
        let states = self.store().resource_states().await?;
        let queues = self.store().queued_jobs().await?;
        let mut reports = Vec::new();
        for job in version.plan.jobs.iter().filter(|job| job.starts_by_itself()) {
            reports.push(TriggerReport {
                job: job.name.clone(),
                paused: self.runtime.is_paused(job).await?,
                queued_runs: queues
                    .iter()
                    .find(|(name, _)| *name == job.name)
                    .map_or_default(|(_, count)| *count),
                schedule: job.schedule.as_ref().map(|schedule| schedule.text.clone()),
                next_scheduled_at: job
                    .schedule
                    .as_ref()
                    .and_then(|schedule| schedule.next_after(store::now()))
                    .map(timestamp),
                resources: job.triggers().map(|resource| report(resource, &states)).collect(),
            });
        }
        Ok(reports)
    }

    /// Lets a job that has failed too often be triggered again.
    pub async fn unpause(&self, job: &str, caller: &Caller) -> Result<()> {
        caller.check(Action::Unpause)?;
        self.current().await?.plan.job(job)?;
        self.store().raise_mark(job, Subject::Unpaused, store::now()).await
    }
}

fn report(resource: &Resource, states: &[ResourceState]) -> ResourceReport {
    let state = states.iter().find(|state| state.name == resource.name);
    ResourceReport {
        name: resource.name.clone(),
        last_success_at: state.and_then(|state| state.succeeded_at).map(timestamp),
        last_error_at: state.and_then(|state| state.failed_at).map(timestamp),
        last_error: state.and_then(|state| state.error.clone()),
        failures: state.map_or_default(|state| state.failures),
    }
}
