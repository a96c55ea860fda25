//! A run's journal: what its records hold, and their way to disk.

mod failure;
mod log;
mod record;
mod turn;

pub use failure::{Class, Failure};
pub(crate) use log::{Journal, Urgency};
pub use record::{Outcome, Record, RecordKind};
pub use turn::{Part, RequestedCall, Turn};

/// The key of the first record.
pub(crate) const INPUT: &str = "#input";
pub(crate) const TRACE: &str = "#trace";
pub(crate) const INHERITANCE: &str = "#inherited";
/// The ends of the keys of a write's intent, and of the note of a race's winner.
pub(crate) const INTENT: &str = "/#intent";
pub(crate) const REPEATABLE_INTENT: &str = "/#repeatable-intent";
pub(crate) const WINNER: &str = "#winner";
/// The key of the job's step that a place belongs to. Only markers of repeats come before it.
pub(crate) fn step_key(place: &str) -> &str {
    let marks_repeat =
        |part: &str| ["#visit", "#cell-", "#attempt"].iter().any(|marker| part.contains(marker));
    place.split('/').find(|part| !part.is_empty() && !marks_repeat(part)).unwrap_or_default()
}
