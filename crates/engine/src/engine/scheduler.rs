//! Which runs this process is walking, and how it takes up more.

use super::{Core, Engine};
use crate::walk::{Journal, Walk};
use crate::{Code, Error, Result, telemetry::METRICS};
use futures::FutureExt;
use parking_lot::Mutex;
use ratchetflow_store::{Owner, Run};
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio::sync::{OnceCell, SetOnce};

#[derive(Default)]
pub(super) struct Scheduler {
    owner: OnceCell<Owner>,
    /// The guard against two walks of one run in this process; ownership guards against others.
    active: Mutex<HashMap<String, Arc<Active>>>,
    pub(super) setbacks: Mutex<HashMap<String, Instant>>,

    pub(super) has_queue: AtomicBool,
    /// Whether a walk has left its run since this was last cleared.
    pub(super) has_walked: AtomicBool,
    pub(super) pruned_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub(super) struct Active {
    /// Empty while the run is being claimed.
    journal: OnceLock<Arc<Journal>>,
    /// The run as its walk left it; none if another process claimed it first.
    left: SetOnce<Result<Option<Run>>>,
}

impl Active {
    pub(super) async fn left(&self) -> Result<Option<Run>> {
        self.left.wait().await.clone()
    }

    pub(super) fn has_missed(&self, wakeups: i64) -> bool {
        self.journal.get().is_some_and(|journal| *journal.wakeups.borrow() < wakeups)
    }

    pub(super) fn wake(&self) {
        self.journal.get().inspect(|journal| journal.wake());
    }
}

impl Engine {
    /// Whether this process keeps a call of the run open until its question is answered.
    pub fn holds_call(&self, run_id: &str) -> bool {
        let waits =
            self.0.active(run_id).and_then(|active| Some(active.journal.get()?.open_waits()));
        waits.into_iter().flatten().any(|wait| wait.question.holds_call)
    }

    /// Registers this process and, if it is serving, starts on the runs that are ready.
    pub async fn start_serving(&self) -> Result<()> {
        let version = self.current().await?;
        for job in version.plan.jobs.iter().filter(|job| self.0.options.serves.includes(&job.name))
        {
            self.0.check_artifacts(&version, job).await?;
        }
        self.0.owner().await?;
        if self.0.options.reloads {
            self.0.keep_reloading();
        }
        self.0.tick().await
    }
}

impl Core {
    pub(super) async fn owner(self: &Arc<Self>) -> Result<&str> {
        if self.closing.is_cancelled() {
            return Err(Error::new(
                Code::CapacityExceeded,
                "the engine is shutting down; try again shortly",
            ));
        }
        let register = || {
            Box::pin(async {
                let owner = self.store.register_owner(self.options.serves.clone()).await?;
                self.start_ticking();
                Ok::<_, Error>(owner)
            })
        };
        Ok(&self.scheduler.owner.get_or_try_init(register).await?.id)
    }

    pub(super) fn active(&self, run_id: &str) -> Option<Arc<Active>> {
        self.scheduler.active.lock().get(run_id).cloned()
    }

    pub(super) fn has_owned_runs(&self) -> bool {
        self.scheduler.owner.initialized()
    }

    pub(super) async fn retire(&self) {
        if let Some(owner) = self.scheduler.owner.get().filter(|_| self.store.is_shared()) {
            self.store.retire(&owner.id).await.ok();
        }
    }

    pub(super) fn active_count(&self) -> usize {
        self.scheduler.active.lock().len()
    }

    pub(super) fn nudge(&self) {
        self.store.signals.notify_one();
    }

    pub(super) fn launch(self: &Arc<Self>, walk: Walk) -> Arc<Active> {
        let run_id = walk.journal.run.id.clone();
        let walk = Box::new(walk);
        self.activate(run_id, |active| async move { drive(&walk, &active).await })
    }

    /// Claims a ready run and walks it, unless this process is at it already.
    pub(super) fn take_up(self: &Arc<Self>, run_id: &str) -> Arc<Active> {
        let (core, id) = (self.clone(), run_id.to_owned());
        self.activate(run_id.to_owned(), |active| async move {
            let (owner, resumed_at) = (core.owner().await?, Instant::now());
            let Some(run) = core.store.run(&id).await? else { return Ok(None) };
            let version = core.version(&run.start.version).await?;
            // Better to leave the run to a process that has its variables than to fail it here.
            if !run.cancelled {
                core.check_runnable([version.plan.job(&run.start.job)?])?;
            }
            core.check_artifacts(&version, version.plan.job(&run.start.job)?).await?;
            core.notice_latest_version().await?;
            let Some(claim) = core.store.claim(&id, owner).await? else { return Ok(None) };
            let journal = Journal::claimed(core.store.clone(), owner.to_owned(), claim)?;
            let walk = Walk::new(core.clone(), version, journal.into(), Some(resumed_at))?;
            walk.emit(|| crate::Event::TakenUp);
            walk.close_waits(|wait| wait.question.holds_call).await?;
            drive(&walk, &active).await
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
            let (core, work) = (self.clone(), Box::pin(work(active.clone())));
            self.tasks.spawn(async move {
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
                    core.scheduler.setbacks.lock().insert(run_id.clone(), Instant::now());
                    if core.is_serving() {
                        tracing::error!(run = run_id, "{error}");
                    }
                }
                let has_walked = matches!(left, Ok(Some(_)));
                core.scheduler.has_walked.fetch_or(has_walked, Relaxed);
                core.scheduler.active.lock().remove(&run_id);
                if has_walked && core.scheduler.has_queue.load(Relaxed) {
                    core.nudge();
                }
                active.left.set(left).ok();
            });
        }
        registered
    }
}

async fn drive(walk: &Walk, active: &Active) -> Result<Option<Run>> {
    active.journal.set(walk.journal.clone()).ok();
    walk.drive().await.map(Some)
}
