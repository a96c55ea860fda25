//! A walk that does nothing. It replays what is recorded or inherited, and each of its branches
//! halts at the first thing that it would have to do. This is how a resume learns what a run has
//! done, and how it shows beforehand what it will do.

use super::place::Place;
use super::stop::{Flow, Stop};
use crate::journal::Key;
use crate::lineage::{StepPath, step_path};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Rehearsal {
    /// The places at which its branches have halted, with the names of their steps.
    pub(crate) halts: Mutex<Vec<(Key, Arc<str>)>>,
    /// The steps that it has come to, and has skipped or seen to their end.
    pub(crate) passed_steps: Mutex<HashSet<StepPath>>,
    /// The calls, handlers and commands that it has seen to their end, in any attempt.
    pub(crate) ended_operations: Mutex<HashSet<Key>>,
}

impl Place<'_> {
    pub(crate) fn is_rehearsed(&self) -> bool {
        self.walk.rehearsal.is_some()
    }

    /// To be called before anything is done that has no record.
    pub(super) fn halt_if_rehearsed(&self) -> Flow<()> {
        let Some(rehearsal) = &self.walk.rehearsal else { return Ok(()) };
        rehearsal.halts.lock().push((self.key.clone(), self.step.clone()));
        Err(Stop::Released)
    }

    pub(crate) fn note_passed(&self) {
        if let Some(rehearsal) = &self.walk.rehearsal {
            rehearsal.passed_steps.lock().insert(step_path(&self.key));
        }
    }
}
