//! Which runs this process is walking, and how it takes up more.

use super::driver::close_waits;
use super::notices::notice_of_wait;
use super::{Purpose, Runtime};
use crate::journal::Journal;
use crate::pipeline::Version;
use crate::services::Progress;
use crate::telemetry::METRICS;
use crate::walk::Walk;
use futures::FutureExt;
use parking_lot::Mutex;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{Owner, Run};
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio::sync::{OnceCell, SetOnce};

#[derive(Default)]
pub(super) struct Scheduler {
    owner: OnceCell<Owner>,
    /// The guard against two walks of one run in this process; ownership guards against others.
    active: Mutex<HashMap<String, Arc<Active>>>,
    pub(super) recent_failures: Mutex<HashMap<String, Instant>>,

    pub(super) has_queue: AtomicBool,
    /// Whether a walk has left its run since this was last cleared.
    pub(super) has_walked: AtomicBool,
    pub(super) pruned_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub(crate) struct Active {
    /// Empty while the run is being claimed.
    journal: OnceLock<Arc<Journal>>,
    /// The run as its walk left it; none if another process claimed it first.
    left: SetOnce<Result<Option<Run>>>,
}

impl Active {
    pub(crate) async fn left(&self) -> Result<Option<Run>> {
        self.left.wait().await.clone()
    }

    pub(super) fn has_missed(&self, wakeups: i64) -> bool {
        self.journal.get().is_some_and(|journal| *journal.wakeups.borrow() < wakeups)
    }

    pub(crate) fn wake(&self) {
        self.journal.get().inspect(|journal| journal.wake());
    }
}

impl Runtime {
    /// Whether this process keeps a call of the run open until its question is answered.
    pub(crate) fn holds_call(&self, run_id: &str) -> bool {
        let waits = self.active(run_id).and_then(|active| Some(active.journal.get()?.open_waits()));
        waits.into_iter().flatten().any(|wait| wait.question.holds_call)
    }

    /// Registers this process and, if it is serving, starts on the runs that are ready.
    pub(crate) async fn start_serving(self: &Arc<Self>) -> Result<()> {
        let version = self.versions.current().await?;
        for job in version.plan.jobs.iter().filter(|job| self.options.serves.includes(&job.name)) {
            self.preflight.check_artifacts(&version, job).await?;
        }
        self.owner().await?;
        if self.options.reloads {
            self.keep_reloading();
        }
        self.tick().await
    }

    pub(crate) async fn owner(self: &Arc<Self>) -> Result<&str> {
        if self.services.closing.is_cancelled() {
            return Err(Error::new(
                Code::CapacityExceeded,
                "the engine is shutting down; try again shortly",
            ));
        }
        let register = || {
            Box::pin(async {
                let owner = self.store().register_owner(self.options.serves.clone()).await?;
                self.start_ticking();
                Ok::<_, Error>(owner)
            })
        };
        Ok(&self.scheduler.owner.get_or_try_init(register).await?.id)
    }

    pub(crate) fn active(&self, run_id: &str) -> Option<Arc<Active>> {
        self.scheduler.active.lock().get(run_id).cloned()
    }

    pub(super) fn has_owned_runs(&self) -> bool {
        self.scheduler.owner.initialized()
    }

    pub(super) async fn retire(&self) {
        if let Some(owner) = self.scheduler.owner.get().filter(|_| self.store().is_shared()) {
            self.store().retire(&owner.id).await.ok();
        }
    }

    pub(super) fn active_count(&self) -> usize {
        self.scheduler.active.lock().len()
    }

    pub(super) fn nudge(&self) {
        self.store().signals.notify_one();
    }

    pub(super) fn launch(
        self: &Arc<Self>,
        version: Arc<Version>,
        journal: Arc<Journal>,
    ) -> Result<Arc<Active>> {
        let run_id = journal.run.id.clone();
        let walk = Box::new(self.walk_of(version, journal, None)?);
        let runtime = self.clone();
        Ok(self.activate(run_id, |active| async move { runtime.drive_as(&walk, &active).await }))
    }

    fn walk_of(
        &self,
        version: Arc<Version>,
        journal: Arc<Journal>,
        resumed_at: Option<Instant>,
    ) -> Result<Walk> {
        let mut walk = Walk::new(self.services.clone(), version, journal, resumed_at)?;
        if self.purpose == Purpose::RealRuns {
            walk.announcer = Some(notice_of_wait);
        }
        Ok(walk)
    }

    async fn drive_as(&self, walk: &Walk, active: &Active) -> Result<Option<Run>> {
        active.journal.set(walk.journal.clone()).ok();
        self.drive(walk).await.map(Some)
    }

    pub(super) async fn notice_latest_version(&self) -> Result<()> {
        self.versions.notice_latest(|version| self.check_runnable(&version.plan.jobs)).await
    }

    /// Claims a ready run and walks it, unless this process is at it already.
    pub(crate) fn take_up(self: &Arc<Self>, run_id: &str) -> Arc<Active> {
        let runtime = self.clone();
        let id = run_id.to_owned();
        self.activate(run_id.to_owned(), |active| async move {
            let owner = runtime.owner().await?;
            let resumed_at = Instant::now();
            let Some(run) = runtime.store().run(&id).await? else { return Ok(None) };
            let version = runtime.versions.get(&run.start.version).await?;
            // Better to leave the run to a process that has its variables than to fail it here.
            if !run.cancelled {
                runtime.check_runnable([version.plan.job(&run.start.job)?])?;
            }
            runtime.preflight.check_artifacts(&version, version.plan.job(&run.start.job)?).await?;
            runtime.notice_latest_version().await?;
            let Some(claim) = runtime.store().claim(&id, owner).await? else { return Ok(None) };
            let journal = Journal::claimed(runtime.store().clone(), owner.to_owned(), claim)?;
            let walk = runtime.walk_of(version, journal.into(), Some(resumed_at))?;
            walk.emit(|| Progress::TakenUp);
            close_waits(&walk, |wait| wait.question.holds_call).await?;
            runtime.drive_as(&walk, &active).await
        })
    }

    fn activate<F>(
        self: &Arc<Self>,
        run_id: String,
        work: impl FnOnce(Arc<Active>) -> F,
    ) -> Arc<Active>
    where
        F: Future<Output = Result<Option<Run>>> + Send + 'static,
    {
        let active = Arc::<Active>::default();
        let registered = self
            .scheduler
            .active
            .lock()
            .entry(run_id.clone())
            .or_insert_with(|| active.clone())
            .clone();
        if Arc::ptr_eq(&registered, &active) {
            let runtime = self.clone();
            let work = Box::pin(work(active.clone()));
            self.services.tasks.spawn(async move {
                let panicked = |_| {
                    Err(Error::new(
                        Code::Internal,
                        "the run hit a fault in ratchetflow; please report it",
                    ))
                };
                METRICS.active_runs.inc();
                let left = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked);
                METRICS.active_runs.dec();
                if let Err(error) = &left {
                    runtime.scheduler.recent_failures.lock().insert(run_id.clone(), Instant::now());
                    if runtime.is_serving() {
                        tracing::error!(run = run_id, "{error}");
                    }
                }
                let has_walked = matches!(left, Ok(Some(_)));
                runtime.scheduler.has_walked.fetch_or(has_walked, Relaxed);
                runtime.scheduler.active.lock().remove(&run_id);
                if has_walked && runtime.scheduler.has_queue.load(Relaxed) {
                    runtime.nudge();
                }
                active.left.set(left).ok();
            });
        }
        registered
    }
}
