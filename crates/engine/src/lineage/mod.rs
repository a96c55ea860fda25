//! The rule for writes, and all that it needs to know of earlier runs and attempts. No I/O.
//!
//! A *lineage* is a run and the runs that resume it. While a walk is *tracked*, each thing that
//! it concludes becomes an [`Entry`] of a [`Ledger`]. The next run or attempt inherits those
//! entries, and asks its ledger before it does anything.

mod attempts;
mod choice;
mod entry;
mod first_format;
mod inherited;
mod ledger;
mod order;
mod outline;
mod refusal;
mod resume;
mod rule;
mod tracker;
mod undone;

pub(crate) use attempts::Attempts;
pub use choice::ResumeChoice;
pub(crate) use entry::{
    AnswerKind, Entry, Presence, RaceWinner, Rerun, Standing, Subject, Target, Write,
    winner_identity,
};
pub(crate) use first_format::FirstInheritance;
pub(crate) use inherited::Query;
pub(crate) use ledger::{History, Ledger, Ruling};
pub(crate) use order::{Lane, Order, next_tick};
pub(crate) use outline::{Outline, StepPath, step_path};
pub(crate) use refusal::Refusal;
pub use resume::ResumeDecision;
pub(crate) use resume::{Inheritance, Resume};
pub(crate) use rule::{Facts, Judgement, Reason, judge};
pub(crate) use tracker::{Checkpoint, Tracker};
