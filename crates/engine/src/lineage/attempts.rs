//! What one attempt hands on to the next.
//!
//! A write that happened stands, and so does all that came before it, so that its cells and its
//! arguments cannot drift. All else runs afresh.

use super::entry::{AnswerKind, Entry};
use super::ledger::{History, Ledger};
use super::order::Milestones;
use super::rule::{Judgement, Reason, judge};
use super::tracker::{Checkpoint, Tracker};
use crate::journal::{Key, Known};
use std::collections::HashSet;

/// The attempts of one step.
pub(crate) struct Attempts {
    outer: Option<Tracker>,
    /// That of the attempt under way.
    current: Tracker,
    began: Checkpoint,
}

impl Attempts {
    pub(crate) fn begin(outer: Option<&Tracker>) -> Self {
        let ledger = Ledger::of_attempt(outer.map(|outer| outer.ledger.clone()), Vec::new());
        let current = match outer {
            Some(outer) => outer.with_ledger(ledger),
            None => Tracker::new(ledger),
        };
        Self { outer: outer.cloned(), began: current.checkpoint(), current }
    }

    pub(crate) fn tracker(&self) -> &Tracker {
        &self.current
    }

    /// Whether another attempt can get past the failure of these steps without a person.
    pub(crate) fn can_recover(&self, failed: &HashSet<Key>) -> bool {
        let history = self.current.ledger.history();
        let of_failed =
            history.entries.iter().filter(|entry| failed.contains(&entry.slot.step_place()));
        let needs_person = of_failed.filter_map(Entry::facts).any(|facts| {
            !matches!(judge(facts, Reason::Recovering), Judgement::Send | Judgement::Stands)
        });
        let has_undone = history.undone.keys().any(|slot| failed.contains(slot));
        !self.current.is_settled && !needs_person && !has_undone
    }

    /// Begins the next attempt, after the failure of these steps.
    pub(crate) fn advance(&mut self, failed: &HashSet<Key>) {
        let entries = self.current.ledger.history().entries;
        let writes: Milestones = entries
            .iter()
            .filter(|entry| entry.has_written())
            .filter_map(|entry| entry.order.as_ref())
            .collect();
        let hand_on = |entry: Entry| {
            if entry.has_failed() && failed.contains(&entry.slot.step_place()) {
                return entry.reopened();
            }
            let led_to_write = entry.is_pinned
                || entry.order.as_ref().is_some_and(|order| writes.any_comes_after(order));
            let was_performed =
                entry.write().is_some_and(|write| write.known != Known::NotPerformed);
            (led_to_write || was_performed || entry.is_answer(AnswerKind::Rejection))
                .then_some(entry)
        };
        let outer = self.outer.as_ref().map(|outer| outer.ledger.clone());
        let ledger = Ledger::of_attempt(outer, entries.into_iter().filter_map(hand_on).collect());
        self.current = self.current.with_ledger(ledger);
        self.current.disregard_since(&self.began);
    }

    /// Hands all that still counts to the run or attempt around these.
    pub(crate) fn finish(self) {
        let Some(outer) = self.outer else { return };
        let History { entries, undone, results_read } = self.current.ledger.history();
        outer.ledger.change_conclusions(|concluded| {
            concluded
                .entries
                .extend(entries.into_iter().filter_map(|entry| Some((entry.id.clone()?, entry))));
            concluded.undone.extend(undone);
            concluded.results_read.extend(results_read);
        });
    }
}
