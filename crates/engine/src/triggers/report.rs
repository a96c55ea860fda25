//! How each job's triggers are doing.

use crate::{Engine, Error, Result, timestamp};
use ratchetflow_plan::Resource;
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
    /// One for each job that has a trigger or a schedule.
    pub async fn triggers(&self) -> Result<Vec<TriggerReport>> {
        let (version, store) = (self.current().await?, &self.0.store);
        let (states, queues) = (store.resource_states().await?, store.queued_jobs().await?);
        let mut reports = Vec::new();
        for job in version.plan.jobs.iter().filter(|job| job.starts_by_itself()) {
            reports.push(TriggerReport {
                job: job.name.clone(),
                paused: self.0.is_paused(job).await?,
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
    pub async fn unpause(&self, job: &str) -> Result<()> {
        self.current().await?.plan.job(job)?;
        self.0.store.raise_mark(job, Subject::Pardon, store::now()).await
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
