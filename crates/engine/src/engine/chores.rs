//! Background work that must hold up nothing else: polls, admissions and pruning.

use super::Core;
use crate::Result;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A chore that has failed is not begun again for this long, unless it has a timetable of its own.
const SETBACK: Duration = Duration::from_secs(5);

/// By name: None while it runs, or when it failed.
#[derive(Default)]
pub(super) struct Chores(Mutex<HashMap<String, Option<Instant>>>);

impl Core {
    pub(crate) fn is_busy_with(&self, chore: &str) -> bool {
        self.chores.0.lock().get(chore) == Some(&None)
    }

    pub(super) fn has_chores(&self) -> bool {
        self.chores.0.lock().values().any(Option::is_none)
    }

    pub(crate) fn has_just_failed(&self, chore: &str) -> bool {
        self.chores.0.lock().get(chore).copied().flatten().is_some_and(|at| at.elapsed() < SETBACK)
    }

    /// Does nothing if a chore of this name is under way.
    pub(crate) fn begin_chore(
        self: &Arc<Self>,
        name: String,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        if self.chores.0.lock().insert(name.clone(), None) == Some(None) {
            return;
        }
        let (core, work) = (self.clone(), Box::pin(work));
        self.tasks.spawn(async move {
            if let Some(Err(error)) = core.closing.run_until_cancelled(work).await {
                tracing::warn!("{name}: {error}");
                core.chores.0.lock().insert(name, Some(Instant::now()));
            } else {
                core.chores.0.lock().remove(&name);
            }
        });
    }
}
