//! What an observer is told of runs, as it happens.

use crate::journal::{Record, RecordKind};
use serde_json::Value;
use std::path::PathBuf;
use std::sync::Arc;

/// Called with a run's id, on the run's own task, for each thing that happens to it here.
pub type Observer = Arc<dyn Fn(&str, Event) + Send + Sync>;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Started {
        step: Arc<str>,
        kind: RecordKind,
        request: Option<Arc<Value>>,
    },
    Recorded(Arc<Record>),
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
