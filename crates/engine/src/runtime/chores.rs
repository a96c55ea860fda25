//! Background work that must hold up nothing else: polls, admissions and pruning.

use crate::services::Services;
use parking_lot::Mutex;
use ratchetflow_plan::Result;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A chore that has failed is not begun again for this long, unless it has a timetable of its own.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) struct Chores {
    services: Arc<Services>,
    by_name: Arc<Mutex<HashMap<String, Chore>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Running,
    FailedAt(Instant),
}

impl Chores {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self { services, by_name: Arc::default() }
    }

    pub(super) fn is_running(&self, name: &str) -> bool {
        self.by_name.lock().get(name) == Some(&Chore::Running)
    }

    pub(super) fn any_running(&self) -> bool {
        self.by_name.lock().values().any(|chore| *chore == Chore::Running)
    }

    pub(super) fn has_just_failed(&self, name: &str) -> bool {
        matches!(self.by_name.lock().get(name), Some(Chore::FailedAt(at)) if at.elapsed() < PAUSE_AFTER_FAILURE)
    }

    /// Does nothing if a chore of this name is under way.
    pub(super) fn begin(
        &self,
        name: String,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        if self.by_name.lock().insert(name.clone(), Chore::Running) == Some(Chore::Running) {
            return;
        }
        let by_name = self.by_name.clone();
        let work = self.services.closing.clone().run_until_cancelled_owned(Box::pin(work));
        self.services.tasks.spawn(async move {
            if let Some(Err(error)) = work.await {
                tracing::warn!("{name}: {error}");
                by_name.lock().insert(name, Chore::FailedAt(Instant::now()));
            } else {
                by_name.lock().remove(&name);
            }
        });
    }
}
