//! Polls and schedules, as a server tends them and as `poll` does once.
//!
//! Triggering goes by level, not by edge. A poll stores what it saw; a job is then due for as long
//! as the history holds a version that it has not *taken*; and a version is taken in the
//! transaction that creates its run. A crash between any two of these misses and repeats nothing.

use super::Runtime;
use super::new_run::NewRun;
use super::notices::{ALERT_AFTER_FAILURES, notice_of_failing_trigger};
use crate::effects::resources::{Build, Cause, check_resource, due_builds};
use crate::pipeline::Version;
use futures::stream::{self, StreamExt};
use parking_lot::Mutex;
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Job, Plan, Resource, Result};
use ratchetflow_store::{self as store, Millis, Poll, Subject};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// The sources of the runs that nobody asked for.
pub(super) const TRIGGER: &str = "trigger";
pub(super) const SCHEDULE: &str = "schedule";

/// So many runs are created at once, to share their syncs.
const CREATED_TOGETHER: usize = 256;

#[derive(Default)]
pub(super) struct TriggerState {
    /// The resources that this process has polled. The first time, it does not wait for their turn.
    polled: Mutex<HashSet<String>>,
    /// The jobs that may have become due.
    maybe_due: Mutex<HashSet<String>>,
    /// By job and schedule, the moment before which there is no need to look.
    quiet_until: Mutex<HashMap<(String, String), Millis>>,
}

fn polled_resources(plan: &Plan) -> BTreeMap<&str, &Arc<Resource>> {
    plan.jobs
        .iter()
        .flat_map(Job::triggers)
        .map(|resource| (resource.name.as_str(), resource))
        .collect()
}

impl Runtime {
    /// One round of triggers. Returns, with the checks' errors, when no run can move here.
    pub(crate) async fn poll_once(self: &Arc<Self>) -> Result<Vec<Error>> {
        let version = self.versions.current().await?;
        let polls = polled_resources(&version.plan)
            .into_values()
            .map(|resource| self.poll(&version, resource));
        let mut errors: Vec<_> =
            futures::future::join_all(polls).await.into_iter().filter_map(Result::err).collect();
        for job in &version.plan.jobs {
            errors.extend(self.fire_schedule(&version, job).await.err());
        }
        // A run that succeeds may let a job behind `passed` start.
        let mut jobs: Vec<_> = version.plan.jobs.iter().collect();
        loop {
            for job in &jobs {
                errors.extend(self.fire_triggers(&version, job).await.err());
            }
            if !self.drain().await? {
                return Ok(errors);
            }
            jobs.retain(|job| is_gated(job));
        }
    }
}

fn is_gated(job: &Job) -> bool {
    job.gets.iter().any(|(_, get)| !get.passed.is_empty())
}

impl Runtime {
    /// Starts what is due, and waits for none of it. `runs_ended`: some have, since the last call.
    pub(crate) async fn tend_triggers(
        self: &Arc<Self>,
        interval: Duration,
        runs_ended: bool,
    ) -> Result<()> {
        let version = self.versions.current().await?;
        let is_polling =
            |resource: &Arc<Resource>| self.chores.is_running(&format!("poll {}", resource.name));
        for (position, job) in version.plan.jobs.iter().enumerate() {
            if runs_ended && is_gated(job) {
                self.triggers.maybe_due.lock().insert(job.name.clone());
            }
            // Two resources that are polled together make one run, not two.
            let chore = format!("triggers of {}", job.name);
            if self.chores.has_just_failed(&chore) {
                continue;
            }
            let is_due = !job.triggers().any(is_polling)
                && !self.chores.is_running(&chore)
                && self.triggers.maybe_due.lock().remove(&job.name);
            let runtime = self.clone();
            let version = version.clone();
            if is_due {
                self.chores.begin(chore, async move {
                    runtime.fire_triggers(&version, &version.plan.jobs[position]).await
                });
            } else if job.schedule.as_ref().is_some_and(|schedule| {
                self.triggers
                    .quiet_until
                    .lock()
                    .get(&(job.name.clone(), schedule.text.clone()))
                    .is_none_or(|until| *until <= store::now())
            }) {
                self.chores.begin(chore, async move {
                    runtime.fire_schedule(&version, &version.plan.jobs[position]).await
                });
            }
        }
        let resources = polled_resources(&version.plan);
        let states =
            if resources.is_empty() { Vec::new() } else { self.store().resource_states().await? };
        for resource in resources.into_values().filter(|resource| !is_polling(resource)) {
            let due_at = states
                .iter()
                .find(|state| state.name == resource.name)
                .map_or_default(|state| state.due_at);
            let now = store::now();
            let every = resource.check_every.unwrap_or(interval).as_millis() as Millis;
            // A turn more than one interval away means that the clock or the interval has changed.
            let is_due = self.triggers.polled.lock().insert(resource.name.clone())
                || !(now + 1..=now + every).contains(&due_at);
            if is_due && self.store().claim_poll(&resource.name, due_at, now + every).await? {
                let runtime = self.clone();
                let version = version.clone();
                let resource = resource.clone();
                self.chores.begin(format!("poll {}", resource.name), async move {
                    runtime.poll(&version, &resource).await
                });
            }
        }
        Ok(())
    }

    async fn poll(self: &Arc<Self>, version: &Arc<Version>, resource: &Resource) -> Result<()> {
        let triggered = version.plan.jobs.iter().filter(|job| job.is_triggered_by(&resource.name));
        let jobs: Vec<_> = triggered.clone().map(|job| job.name.clone()).collect();
        let checked =
            check_resource(&self.services, version, resource, Some(Poll { jobs: jobs.clone() }))
                .await;
        self.triggers.maybe_due.lock().extend(jobs);
        if let Err(error) = &checked {
            let alerts = triggered
                .filter_map(|job| notice_of_failing_trigger(version, job, error))
                .collect();
            self.store()
                .record_failed_poll(&resource.name, error.clone(), ALERT_AFTER_FAILURES, alerts)
                .await?;
        }
        checked.map(drop)
    }

    async fn fire_triggers(self: &Arc<Self>, version: &Arc<Version>, job: &Job) -> Result<()> {
        if job.triggers().next().is_none() || self.is_paused(job).await? {
            return Ok(());
        }
        let builds = due_builds(&self.services, version, job, Cause::Poll).await?;
        self.enqueue(version, job, TRIGGER, &json!({}), None, builds).await
    }

    /// However many firings were missed, only the latest is made up for.
    async fn fire_schedule(self: &Arc<Self>, version: &Arc<Version>, job: &Job) -> Result<()> {
        let Some(schedule) = &job.schedule else { return Ok(()) };
        let subject = Subject::Schedule(schedule.text.clone());
        let now = store::now();
        match (self.store().mark(&job.name, subject.clone()).await?, schedule.latest_by(now)) {
            (Some(fired), Some(due)) if due > fired && !self.is_paused(job).await? => {
                let mut builds = if job.builds_every_version() {
                    due_builds(&self.services, version, job, Cause::Demand).await?
                } else {
                    vec![Build::default()]
                };
                let mut last = builds.pop().unwrap_or_else(Build::nothing);
                last.admission.mark = Some((subject, due));
                builds.push(last);
                self.enqueue(version, job, SCHEDULE, &schedule.payload, Some(due), builds).await?;
            }
            (Some(fired), Some(due)) if due <= fired => {}
            _ => self.store().raise_mark(&job.name, subject, now).await?,
        }
        // Looking again within a minute also notices a clock that was set.
        let next = schedule.next_after(now).unwrap_or(Millis::MAX).min(now + 60_000);
        self.triggers.quiet_until.lock().insert((job.name.clone(), schedule.text.clone()), next);
        Ok(())
    }

    async fn enqueue(
        self: &Arc<Self>,
        version: &Arc<Version>,
        job: &Job,
        source: &str,
        payload: &Value,
        scheduled_for: Option<Millis>,
        builds: Vec<Build>,
    ) -> Result<()> {
        let mut payload = payload.clone();
        job.input_schema.fill_defaults(&mut payload);
        let new_runs = builds.into_iter().map(|build| {
            NewRun::new(version, job, source, payload.clone(), &Identity::default(), scheduled_for)
                .of(build)
        });
        let mut created = stream::iter(new_runs.collect::<Vec<_>>())
            .map(|new_run| self.enqueue_run(new_run))
            .buffered(CREATED_TOGETHER);
        while let Some(run) = created.next().await {
            // In a conflict another process has made this very run.
            if let Err(error) = run
                && error.code != Code::IdempotencyConflict
            {
                return Err(error);
            }
        }
        Ok(())
    }

    pub(crate) async fn is_paused(&self, job: &Job) -> Result<bool> {
        match job.scheduling.max_consecutive_failures {
            Some(count) => self.store().keeps_failing(&job.name, count).await,
            None => Ok(false),
        }
    }
}
