//! What `--retry` and `--from` do to the entries that a resume inherits.

use super::entry::{Entry, Rerun, Standing, Subject};
use super::outline::StepPath;
use super::resume::Resume;
use crate::journal::{Counter, Doubt, Key, Known, Segment};
use ratchetflow_plan::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// What to run again, beyond the failure that ended the run. A step is named as `NAME`, as
/// `NAME#2` among steps that share a name, or by a path such as `block/step`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ResumeChoice {
    /// Runs these steps and all after them again. Parallel branches may need one each.
    pub from: Vec<String>,
    /// Tries these steps' failures again, also those that were handled.
    pub retry: Vec<String>,
}

impl ResumeChoice {
    pub fn is_plain(&self) -> bool {
        self.from.is_empty() && self.retry.is_empty()
    }
}

impl Resume<'_> {
    /// Releases the failed writes of a step, and returns the slots of its failures.
    pub(super) fn retry(&self, steps: &Range<usize>, entries: &mut [Entry]) -> HashSet<Key> {
        let is_of_step = |entry: &&Entry| {
            self.outline.locate(&entry.slot).is_some_and(|node| steps.contains(&node))
        };
        // A loop has dealt with the failures of its earlier visits by going round.
        let mut last_visits = HashMap::new();
        for entry in entries.iter().filter(is_of_step) {
            let (step, visits) = split_visits(&entry.slot.step_place());
            let last: &mut Vec<_> = last_visits.entry(step).or_default();
            *last = visits.max(std::mem::take(last));
        }
        // An error that a model was given is not the failure of its step.
        let is_failure = |entry: &&Entry| {
            entry.outcome.failure().is_some_and(|failure| {
                failure.is_cancellation() || !entry.slot.is_in_conversation()
            })
        };
        let places = entries
            .iter()
            .filter(is_of_step)
            .filter(is_failure)
            .map(|entry| entry.slot.step_place());
        let retried: HashSet<_> = places
            .filter(|place| {
                let (step, visits) = split_visits(place);
                last_visits[&step] == visits
            })
            .collect();

        let mut is_past_last_write = HashSet::new();
        for entry in
            entries.iter_mut().rev().filter(|entry| retried.contains(&entry.slot.step_place()))
        {
            let Some(known) = entry.write().map(|write| write.known) else { continue };
            // A step that fails after its last write has succeeded has found the result unusable.
            let is_unusable = is_past_last_write.insert(entry.slot.step_place())
                && !entry.slot.is_in_conversation();
            // Of a write that got no answer a person is asked, who then sees its arguments.
            if matches!(known, Known::Happened | Known::InDoubt(Doubt::Stopped))
                && (entry.has_failed() || is_unusable)
            {
                entry.standing = Standing::Released;
            }
        }
        retried
    }

    /// Drops the standing failures of the blocks and jobs around these places, which would keep
    /// them from running.
    pub(super) fn unsettle_around<'k>(
        &self,
        entries: &mut Vec<Entry>,
        places: impl Iterator<Item = &'k Key>,
    ) {
        let mut around = HashSet::new();
        for place in places {
            let Some(node) = self.outline.locate(place) else { continue };
            for depth in 0..place.segments().len() {
                around.extend(
                    self.outline.ancestry(node).map(|outer| (outer, &place.segments()[..depth])),
                );
            }
        }
        entries.retain(|entry| {
            let context = entry.slot.step_place().parent();
            let node = self.outline.locate(&entry.slot);
            let is_around = node.is_some_and(|node| around.contains(&(node, context.segments())));
            !(is_around && matches!(entry.subject, Subject::StepFailure(Rerun::Inside)))
        });
    }

    /// Forgets what a step and all after it have done, releases their writes, and returns those steps.
    pub(super) fn run_again_from(
        &self,
        name: &str,
        entries: &mut Vec<Entry>,
    ) -> Result<HashSet<StepPath>> {
        let first = self.outline.choose(name)?;
        let chosen: HashSet<_> = self.outline.onward_from(first).collect();
        let around: HashSet<_> = self.outline.ancestry(first).collect();
        entries.retain_mut(|entry| {
            let Some(node) = self.outline.locate(&entry.slot) else { return true };
            if !chosen.contains(&node) {
                return !(around.contains(&node)
                    && matches!(entry.subject, Subject::StepFailure(_)));
            }
            entry.standing = Standing::Released;
            entry.has_written()
        });
        Ok(chosen.into_iter().map(|node| self.outline.nodes[node].path.clone()).collect())
    }
}

/// A step's place without its visits, and the number of the visit in each job on the way to it.
fn split_visits(place: &Key) -> (Vec<Segment>, Vec<usize>) {
    let mut rest = Vec::new();
    let mut visits = Vec::new();
    let mut visit = 1;
    for segment in place.segments() {
        match segment {
            Segment::Counted(Counter::Visit, number) => visit = *number,
            Segment::Step(_) => {
                visits.push(std::mem::replace(&mut visit, 1));
                rest.push(segment.clone());
            }
            _ => rest.push(segment.clone()),
        }
    }
    (rest, visits)
}

pub(super) fn nothing_to_retry(name: &str) -> Error {
    let message = format!(
        "step `{name}` has no failure to try again; to run it again all the same, resume with \
         `--from {name}`"
    );
    Error::new(Code::ResumeRefused, message).with_detail("from", name)
}
