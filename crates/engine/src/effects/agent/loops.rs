//! Notices a model that keeps making the same call, with the same result.

use crate::journal::Turn;
use ratchetflow_plan::digest;
use serde_json::json;
use std::collections::VecDeque;

/// More than so many equal calls, among so many turns, is a loop.
const EQUAL_CALLS: usize = 5;
const TURNS: usize = 10;

pub(super) const WARNING: &str =
    "You keep making the same call, with the same result. Do something else, or finish.";

#[derive(Default)]
pub(super) struct LoopWatch {
    /// Fingerprints of each recent turn's calls and results, newest first.
    recent: VecDeque<Vec<String>>,
    has_looped: bool,
}

pub(super) enum Repetition {
    None,
    First,
    Again,
}

impl LoopWatch {
    pub(super) fn note(&mut self, turn: &Turn, results: &[String]) -> Repetition {
        let calls = turn.calls().zip(results);
        let made = calls.map(|(call, result)| digest(&json!([call.name, call.arguments, result])));
        self.recent.push_front(made.collect());
        self.recent.truncate(TURNS);
        let count = |call| self.recent.iter().flatten().filter(|other| *other == call).count();
        if self.recent[0].iter().all(|call| count(call) <= EQUAL_CALLS) {
            return Repetition::None;
        }
        if std::mem::replace(&mut self.has_looped, true) {
            Repetition::Again
        } else {
            Repetition::First
        }
    }
}
