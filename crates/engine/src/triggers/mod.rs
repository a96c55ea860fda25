//! Resources' versions, and the runs that they and the clock start.
//!
//! Triggering goes by level, not by edge. A poll stores what it saw; a job is then due for as long
//! as the history holds a version that it has not *taken*; and a version is taken in the
//! transaction that creates its run. A crash between any two of these misses and repeats nothing.

mod builds;
mod check;
mod offers;
mod report;
mod select;
mod watch;

pub use builds::Build;
pub(crate) use builds::{Cause, builds};
pub use report::{ResourceReport, TriggerReport};
pub(crate) use select::select_versions;
pub(crate) use watch::Watch;

/// The sources of the runs that nobody asked for.
pub(crate) const TRIGGER: &str = "trigger";
pub(crate) const SCHEDULE: &str = "schedule";
