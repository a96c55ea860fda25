//! What an observer is told of runs, as it happens.

use super::entries::{EntryState, WorkEntry};
use crate::services::Progress;
use std::path::PathBuf;
use std::sync::Arc;

/// Called with a run's id, on the run's own task, for each thing that happens to it here.
pub type Observer = Arc<dyn Fn(&str, Event) + Send + Sync>;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Started(Box<WorkEntry>),
    Ended(Box<WorkEntry>),
    /// A line of a command's output.
    Printed {
        step: Arc<str>,
        line: String,
    },
    /// A workspace that will not be deleted.
    Kept {
        step: Arc<str>,
        workspace: PathBuf,
    },
    /// This process has claimed the run, after a wait, a crash or a time in the queue.
    TakenUp,
    /// The run must wait for its turn.
    Queued,
}

impl Event {
    /// None for what is only the engine's bookkeeping.
    pub(crate) fn of(progress: Progress) -> Option<Self> {
        Some(match progress {
            Progress::Started(key, record) => {
                Self::Started(WorkEntry::of(&key, &record, None)?.into())
            }
            Progress::Recorded(key, record) => {
                let entry = WorkEntry::of(&key, &record, None)
                    .filter(|entry| entry.state != EntryState::Running);
                Self::Ended(entry?.into())
            }
            Progress::Printed { step, line } => Self::Printed { step, line },
            Progress::Kept { step, workspace } => Self::Kept { step, workspace },
            Progress::TakenUp => Self::TakenUp,
        })
    }
}
