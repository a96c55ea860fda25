//! What a walk reports as it goes.

use crate::journal::{Key, Record};
use std::path::PathBuf;
use std::sync::Arc;

/// Called with the run's id, on the run's own task.
pub(crate) type ProgressSink = Arc<dyn Fn(&str, Progress) + Send + Sync>;

pub(crate) enum Progress {
    /// With the record that it would have as an intent.
    Started(Key, Arc<Record>),
    Recorded(Key, Arc<Record>),
    Printed {
        step: Arc<str>,
        line: String,
    },
    Kept {
        step: Arc<str>,
        workspace: PathBuf,
    },
    TakenUp,
}
