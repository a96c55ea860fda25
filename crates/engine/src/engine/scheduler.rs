//! Which runs this process is walking, and how it takes up more.

use super::{Core, Engine};
use crate::walk::{Journal, Walk};
use crate::{Code, Error, Result};
use futures::FutureExt;
use parking_lot::Mutex;
use ratchetflow_store::{Owner, Run};
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{OnceCell, SetOnce};

/// How soon what another process did to the state is noticed.
const TICK: Duration = Duration::from_millis(100);
/// Ready runs past this many active ones stay in the state until there is room.
const ACTIVE_LIMIT: usize = 1024;
/// A run that could not be walked is left alone for this long.
const SETBACK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Scheduler {
    owner: OnceCell<Owner>,
    /// The guard against two walks of one run in this process; ownership guards against others.
    active: Mutex<HashMap<String, Arc<Active>>>,
    setbacks: Mutex<HashMap<String, Instant>>,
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
        self.0.owner().await?;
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
                let owner = self.store.register_owner(self.options.serving).await?;
                self.start_ticking();
                Ok::<_, Error>(owner)
            })
        };
        Ok(&self.scheduler.owner.get_or_try_init(register).await?.id)
    }

    fn start_ticking(self: &Arc<Self>) {
        tokio::spawn(
            self.closing.clone().run_until_cancelled_owned(keep_ticking(Arc::downgrade(self))),
        );
    }

    pub(super) fn active(&self, run_id: &str) -> Option<Arc<Active>> {
        self.scheduler.active.lock().get(run_id).cloned()
    }

    pub(super) fn launch(self: &Arc<Self>, walk: Walk) -> Arc<Active> {
        let run_id = walk.journal.run.id.clone();
        self.activate(run_id, |active| async move { drive(walk, &active).await })
    }

    /// Claims a ready run and walks it, unless this process is at it already.
    pub(super) fn take_up(self: &Arc<Self>, run_id: &str) -> Arc<Active> {
        let (core, id) = (self.clone(), run_id.to_owned());
        self.activate(run_id.to_owned(), |active| async move {
            let (owner, resumed_at) = (core.owner().await?, Instant::now());
            core.current().await?;
            let Some(claim) = core.store.claim(&id, owner).await? else { return Ok(None) };
            let version = core.version(&claim.run.start.version).await?;
            let journal = Journal::claimed(core.store.clone(), owner.to_owned(), claim)?;
            let walk = Walk::new(core.clone(), version, journal.into(), Some(resumed_at))?;
            walk.close_waits(|wait| wait.question.holds_call).await?;
            drive(walk, &active).await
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
                let left = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked);
                if let Err(error) = &left {
                    core.scheduler.setbacks.lock().insert(run_id.clone(), Instant::now());
                    if core.options.serving {
                        tracing::error!(run = run_id, "{error}");
                    }
                }
                core.scheduler.active.lock().remove(&run_id);
                active.left.set(left).ok();
            });
        }
        registered
    }

    async fn tick(self: &Arc<Self>) -> Result<()> {
        let scheduler = &self.scheduler;
        if self.options.serving {
            self.store.release_dead_owners().await?;
            self.store.expire_waits().await?;
            self.end_login_waits().await?;
        } else if scheduler.active.lock().is_empty() {
            return Ok(());
        }
        scheduler.setbacks.lock().retain(|_, since| since.elapsed() < SETBACK);
        for (run_id, wakeups) in self.store.runs_to_tend(self.owner().await?).await? {
            match self.active(&run_id) {
                Some(active)
                    if active
                        .journal
                        .get()
                        .is_some_and(|journal| *journal.wakeups.borrow() < wakeups) =>
                {
                    active.wake()
                }
                None if self.options.serving
                    && scheduler.active.lock().len() < ACTIVE_LIMIT
                    && !scheduler.setbacks.lock().contains_key(&run_id) =>
                {
                    drop(self.take_up(&run_id))
                }
                _ => {}
            }
        }
        Ok(())
    }
}

async fn drive(walk: Walk, active: &Active) -> Result<Option<Run>> {
    active.journal.set(walk.journal.clone()).ok();
    walk.drive().await.map(Some)
}

async fn keep_ticking(core: Weak<Core>) {
    let mut pause = TICK;
    loop {
        tokio::time::sleep(pause).await;
        let Some(core) = core.upgrade() else { return };
        pause = core.tick().await.map_or_else(
            |error| {
                tracing::warn!("{error}");
                Duration::from_secs(1)
            },
            |()| TICK,
        );
    }
}
