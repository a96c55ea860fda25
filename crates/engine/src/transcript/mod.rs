//! Runs as callers get them: the same objects on every interface.

mod privacy;
mod results;

pub(crate) use privacy::{error_for, step_name_for};
pub use results::{Entry, RunMetrics, RunResult, RunSummary, Transcript, WaitView};
