//! How many calls a server gets at once, and in a minute.

use parking_lot::Mutex;
use ratchetflow_plan as plan;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{collections::VecDeque, num::NonZeroU32, sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_mins(1);

/// At most so many events in any minute. A token bucket would let twice that through in one.
struct RateWindow {
    limit: usize,
    recent: Mutex<VecDeque<Instant>>,
}

impl RateWindow {
    fn per_minute(limit: NonZeroU32) -> Self {
        Self { limit: limit.get() as usize, recent: Mutex::default() }
    }

    /// Counts one event, or says how long until there is room for it.
    fn try_take(&self) -> Result<(), Duration> {
        let mut recent = self.recent.lock();
        let now = Instant::now();
        while recent.pop_front_if(|at| *at + MINUTE <= now).is_some() {}
        match recent.front() {
            Some(oldest) if recent.len() >= self.limit => Err(*oldest + MINUTE - now),
            _ => {
                recent.push_back(now);
                Ok(())
            }
        }
    }
}

pub(crate) struct Limits {
    slots: Arc<Semaphore>,
    /// Calls in flight and waiting, which `capacity` bounds for new runs.
    load: Arc<AtomicUsize>,
    capacity: usize,
    rate: Option<RateWindow>,
}

/// A call's place in the queue, and then in flight.
pub(crate) struct Turn {
    load: Arc<AtomicUsize>,
    slot: Option<OwnedSemaphorePermit>,
}

impl Limits {
    pub(crate) fn of(server: &plan::Server) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(server.concurrency)),
            load: Arc::default(),
            capacity: server.concurrency + server.queue_limit,
            rate: server.rate_limit.map(RateWindow::per_minute),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.load.load(Relaxed) >= self.capacity
    }

    pub(crate) async fn turn(&self) -> Turn {
        self.load.fetch_add(1, Relaxed);
        let mut turn = Turn { load: self.load.clone(), slot: None };
        turn.slot = self.slots.clone().acquire_owned().await.ok();
        while let Some(Err(wait)) = self.rate.as_ref().map(RateWindow::try_take) {
            tokio::time::sleep(wait).await;
        }
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.load.fetch_sub(1, Relaxed);
    }
}
