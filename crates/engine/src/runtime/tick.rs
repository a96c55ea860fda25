//! The regular look at the state, for runs to take up and chores to begin.

use super::Runtime;
use ratchetflow_plan::Result;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// How soon what another process did to the state is noticed.
const TICK: Duration = Duration::from_millis(100);
/// Other nodes signal what is urgent.
const SHARED_TICK: Duration = Duration::from_millis(500);
/// Ready runs past this many active ones stay in the state until there is room.
const ACTIVE_LIMIT: usize = 1024;
/// A run that could not be walked is left alone for this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const PRUNING_INTERVAL: Duration = Duration::from_mins(10);

impl Runtime {
    pub(super) fn start_ticking(self: &Arc<Self>) {
        tokio::spawn(self.services.closing.clone().run_until_cancelled_owned(keep_ticking(
            Arc::downgrade(self),
            self.store().signals.clone(),
        )));
    }

    /// Returns when nothing more can move here, and says whether any run did.
    pub(crate) async fn drain(self: &Arc<Self>) -> Result<bool> {
        let mut moved = false;
        loop {
            self.tick().await?;
            while self.chores.any_running() || self.active_count() > 0 {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            if !self.scheduler.has_walked.swap(false, Relaxed)
                || self.services.closing.is_cancelled()
            {
                return Ok(moved);
            }
            moved = true;
        }
    }

    pub(super) async fn tick(self: &Arc<Self>) -> Result<()> {
        if self.is_serving() {
            self.begin_due_chores().await?;
        } else if self.active_count() == 0 {
            return Ok(());
        }
        self.notice_latest_version().await?;
        self.tend_runs().await
    }

    async fn begin_due_chores(self: &Arc<Self>) -> Result<()> {
        let scheduler = &self.scheduler;
        self.store().release_dead_owners().await?;
        self.store().expire_waits().await?;
        self.end_login_waits().await?;
        let notices = self.store().due_notices().await?;
        let runtime = self.clone();
        if !notices.is_empty() {
            self.chores
                .begin("webhooks".into(), async move { runtime.notices.deliver(notices).await });
        }
        scheduler.has_queue.store(self.tend_queue().await?, Relaxed);
        if let Some(interval) = self.options.poll_interval {
            self.tend_triggers(interval, scheduler.has_walked.swap(false, Relaxed)).await?;
        }
        let interval = self.options.keep_runs.unwrap_or(PRUNING_INTERVAL);
        let mut pruned_at = scheduler.pruned_at.lock();
        if pruned_at
            .is_none_or(|at| at.elapsed() > interval.clamp(PAUSE_AFTER_FAILURE, PRUNING_INTERVAL))
        {
            *pruned_at = Some(Instant::now());
            let runtime = self.clone();
            self.chores.begin("pruning".into(), async move { runtime.prune().await });
        }
        Ok(())
    }

    /// Wakes the active runs that have news, and takes up those that are ready.
    async fn tend_runs(self: &Arc<Self>) -> Result<()> {
        let recent_failures = &self.scheduler.recent_failures;
        recent_failures.lock().retain(|_, since| since.elapsed() < PAUSE_AFTER_FAILURE);
        for (run_id, job, wakeups) in self.store().runs_to_tend(self.owner().await?).await? {
            if let Some(active) = self.active(&run_id) {
                if active.has_missed(wakeups) {
                    active.wake();
                }
            } else if self.options.serves.includes(&job)
                && self.active_count() < ACTIVE_LIMIT
                && !recent_failures.lock().contains_key(&run_id)
            {
                self.take_up(&run_id);
            }
        }
        Ok(())
    }
}

async fn keep_ticking(runtime: Weak<Runtime>, nudges: Arc<Notify>) {
    let mut pause = TICK;
    loop {
        tokio::time::timeout(pause, nudges.notified()).await.ok();
        let Some(runtime) = runtime.upgrade() else { return };
        pause = runtime.tick().await.map_or_else(
            |error| {
                tracing::warn!("{error}");
                Duration::from_secs(1)
            },
            |()| if runtime.store().is_shared() { SHARED_TICK } else { TICK },
        );
    }
}
