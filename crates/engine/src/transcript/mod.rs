//! Runs as callers get them: the same objects on every interface.

mod entries;
mod events;
mod preview;
mod privacy;
mod results;
mod wording;
mod work;

pub use entries::{
    AnswerView, Earlier, EntryState, Transcript, TranscriptEntry, WaitEntry, WorkEntry,
};
pub use events::{Event, Observer};
pub use preview::{PreviewItem, ResumePreview};
pub(crate) use privacy::{error_for, step_name_for};
pub use results::{RunMetrics, RunResult, RunSummary, WaitView};
pub use work::{CommandView, Work};
