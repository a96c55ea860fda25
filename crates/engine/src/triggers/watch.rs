//! Polls and schedules, as a server tends them and as `poll` does once.

use super::{Build, Cause, SCHEDULE, TRIGGER, builds, check::check};
use crate::engine::{Birth, Core, Engine};
use crate::{Code, Error, Identity, Result, Version};
use futures::stream::{self, StreamExt};
use parking_lot::Mutex;
use ratchetflow_plan::{Job, Plan, Resource, same_secret};
use ratchetflow_store::{self as store, Millis, Poll, Subject};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::{sync::Arc, time::Duration};

/// So many runs are created at once, to share their syncs.
const CREATED_TOGETHER: usize = 256;

#[derive(Default)]
pub(crate) struct Watch {
    /// The resources that this process has polled. The first time, it does not wait for their turn.
    polled: Mutex<HashSet<String>>,
    /// The jobs that may have become due.
    stirred: Mutex<HashSet<String>>,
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

impl Engine {
    /// Refuses triggers that can never work. A server that is merely away is no reason.
    pub async fn check_triggers(&self) -> Result<()> {
        let version = self.current().await?;
        let (settings, jobs) = (version.plan.settings.preflight, version.plan.jobs.iter());
        let jobs: Vec<_> = jobs.filter(|job| job.triggers().next().is_some()).collect();
        for name in
            version.plan.resources.iter().filter_map(|resource| resource.webhook_token_env.as_ref())
        {
            self.gate().environment().credential(name, "webhook_token_env")?;
        }
        if self.0.options.skip_preflight || settings.disabled {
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

    /// One round of triggers. Returns, with the checks' errors, when no run can move here.
    pub async fn poll(&self) -> Result<Vec<Error>> {
        let (core, version) = (&self.0, self.current().await?);
        let polls = polled_resources(&version.plan)
            .into_values()
            .map(|resource| core.poll(&version, resource));
        let mut errors: Vec<_> =
            futures::future::join_all(polls).await.into_iter().filter_map(Result::err).collect();
        for job in &version.plan.jobs {
            errors.extend(core.fire_schedule(&version, job).await.err());
        }
        // A run that succeeds may let a job behind `passed` start.
        let mut jobs: Vec<_> = version.plan.jobs.iter().collect();
        loop {
            for job in &jobs {
                errors.extend(core.fire_triggers(&version, job).await.err());
            }
            if !core.drain().await? {
                return Ok(errors);
            }
            jobs.retain(|job| is_gated(job));
        }
    }

    /// Has the resource polled now, if `token` is its webhook's. False if it is not.
    pub async fn request_check(&self, resource: &str, token: &str) -> Result<bool> {
        let version = self.current().await?;
        let variable = version
            .plan
            .resource(resource)
            .ok()
            .and_then(|resource| resource.webhook_token_env.as_ref());
        let expected = variable
            .and_then(|name| self.gate().environment().credential(name, "webhook_token_env").ok());
        if !expected.is_some_and(|expected| same_secret(&expected, token)) {
            return Ok(false);
        }
        self.0.store.request_poll(resource).await.map(|()| true)
    }

    /// The runs that a job with `version: every` is due now, oldest first.
    pub async fn builds(&self, job: &str, force: bool) -> Result<Vec<Build>> {
        let version = self.current().await?;
        let job = version.plan.job(job)?;
        self.0.preflight(&version, job, false).await?;
        builds(&self.0, &version, job, if force { Cause::Force } else { Cause::Demand }).await
    }
}

fn is_gated(job: &Job) -> bool {
    job.gets.iter().any(|(_, get)| !get.passed.is_empty())
}

impl Core {
    /// Starts what is due, and waits for none of it. `runs_ended`: some have, since the last call.
    pub(crate) async fn tend_triggers(
        self: &Arc<Self>,
        interval: Duration,
        runs_ended: bool,
    ) -> Result<()> {
        let version = self.current().await?;
        let is_polling =
            |resource: &Arc<Resource>| self.is_busy_with(&format!("poll {}", resource.name));
        for (position, job) in version.plan.jobs.iter().enumerate() {
            if runs_ended && is_gated(job) {
                self.watch.stirred.lock().insert(job.name.clone());
            }
            // Two resources that are polled together make one run, not two.
            let chore = format!("triggers of {}", job.name);
            if self.has_just_failed(&chore) {
                continue;
            }
            let is_due = !job.triggers().any(is_polling)
                && !self.is_busy_with(&chore)
                && self.watch.stirred.lock().remove(&job.name);
            let (core, version) = (self.clone(), version.clone());
            if is_due {
                self.begin_chore(chore, async move {
                    core.fire_triggers(&version, &version.plan.jobs[position]).await
                });
            } else if job.schedule.as_ref().is_some_and(|schedule| {
                self.watch
                    .quiet_until
                    .lock()
                    .get(&(job.name.clone(), schedule.text.clone()))
                    .is_none_or(|until| *until <= store::now())
            }) {
                self.begin_chore(chore, async move {
                    core.fire_schedule(&version, &version.plan.jobs[position]).await
                });
            }
        }
        let resources = polled_resources(&version.plan);
        let states =
            if resources.is_empty() { Vec::new() } else { self.store.resource_states().await? };
        for resource in resources.into_values().filter(|resource| !is_polling(resource)) {
            let due_at = states
                .iter()
                .find(|state| state.name == resource.name)
                .map_or_default(|state| state.due_at);
            let now = store::now();
            let every = resource.check_every.unwrap_or(interval).as_millis() as Millis;
            // A turn more than one interval away means that the clock or the interval has changed.
            let is_due = self.watch.polled.lock().insert(resource.name.clone())
                || !(now + 1..=now + every).contains(&due_at);
            if is_due && self.store.claim_poll(&resource.name, due_at, now + every).await? {
                let (core, version, resource) = (self.clone(), version.clone(), resource.clone());
                self.begin_chore(format!("poll {}", resource.name), async move {
                    core.poll(&version, &resource).await
                });
            }
        }
        Ok(())
    }

    async fn poll(self: &Arc<Self>, version: &Arc<Version>, resource: &Resource) -> Result<()> {
        let triggered = version.plan.jobs.iter().filter(|job| job.is_triggered_by(&resource.name));
        let jobs: Vec<_> = triggered.clone().map(|job| job.name.clone()).collect();
        let checked = check(self, version, resource, Some(Poll { jobs: jobs.clone() })).await;
        self.watch.stirred.lock().extend(jobs);
        if let Err(error) = &checked {
            let alerts = triggered
                .filter_map(|job| crate::notify::of_failing_trigger(version, job, error))
                .collect();
            self.store
                .record_failed_poll(
                    &resource.name,
                    error.clone(),
                    crate::notify::ALERT_AFTER_FAILURES,
                    alerts,
                )
                .await?;
        }
        checked.map(drop)
    }

    async fn fire_triggers(self: &Arc<Self>, version: &Arc<Version>, job: &Job) -> Result<()> {
        if job.triggers().next().is_none() || self.is_paused(job).await? {
            return Ok(());
        }
        let builds = builds(self, version, job, Cause::Poll).await?;
        self.enqueue(version, job, TRIGGER, &json!({}), None, builds).await
    }

    /// However many firings were missed, only the latest is made up for.
    async fn fire_schedule(self: &Arc<Self>, version: &Arc<Version>, job: &Job) -> Result<()> {
        let Some(schedule) = &job.schedule else { return Ok(()) };
        let (subject, now) = (Subject::Schedule(schedule.text.clone()), store::now());
        match (self.store.mark(&job.name, subject.clone()).await?, schedule.latest_by(now)) {
            (Some(fired), Some(due)) if due > fired && !self.is_paused(job).await? => {
                let mut builds = if job.builds_every_version() {
                    builds(self, version, job, Cause::Demand).await?
                } else {
                    vec![Build::default()]
                };
                let mut last = builds.pop().unwrap_or_else(Build::nothing);
                last.admission.mark = Some((subject, due));
                builds.push(last);
                self.enqueue(version, job, SCHEDULE, &schedule.payload, Some(due), builds).await?;
            }
            (Some(fired), Some(due)) if due <= fired => {}
            _ => self.store.raise_mark(&job.name, subject, now).await?,
        }
        // Looking again within a minute also notices a clock that was set.
        let next = schedule.next_after(now).unwrap_or(Millis::MAX).min(now + 60_000);
        self.watch.quiet_until.lock().insert((job.name.clone(), schedule.text.clone()), next);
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
        let births = builds.into_iter().map(|build| {
            Birth::new(version, job, source, payload.clone(), &Identity::default(), scheduled_for)
                .of(build)
        });
        let mut created = stream::iter(births.collect::<Vec<_>>())
            .map(|birth| self.enqueue_run(birth))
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
            Some(count) => self.store.keeps_failing(&job.name, count).await,
            None => Ok(false),
        }
    }
}
