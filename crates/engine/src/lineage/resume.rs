//! What a run hands on to the run that resumes it.
//!
//! A resume goes on from the failure that ended the run. All that came before stands, unless a
//! person chooses otherwise.

use super::entry::{AnswerKind, Entry, Presence, Rerun, Standing, Subject, Target};
use super::ledger::{History, UndoneWrite};
use super::order::Milestones;
use super::outline::{Outline, StepPath};
use crate::journal::{Doubt, Key, Known, Mark, Segment};
use ratchetflow_plan::{self as plan, Code, Error, Result, Step, StepKind};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// What to run again, beyond the failure that ended the run. A step is named as `NAME`, as
/// `NAME#2` among steps that share a name, or by a path such as `block/step`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ResumeChoice {
    /// Runs this step and all after it again.
    pub from: Option<String>,
    /// Tries these steps' failures again, also those that were handled.
    pub retry: Vec<String>,
}

impl ResumeChoice {
    pub fn is_plain(&self) -> bool {
        self.from.is_none() && self.retry.is_empty()
    }
}

/// A record of the resumed run, which therefore needs nothing of its predecessor's journal.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Inheritance {
    pub(crate) entries: Vec<Entry>,
    pub(super) chosen_steps: HashSet<StepPath>,
    /// None in what release 0.1.0 has handed down.
    pub(crate) decision: Option<ResumeDecision>,
}

/// Who resumed a run, and what they chose.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResumeDecision {
    pub by: String,
    #[serde(flatten)]
    pub choice: ResumeChoice,
    /// They were entitled to send writes again under the approvals of before, and so did.
    pub keeps_approvals: bool,
}

pub(crate) struct Resume<'r> {
    /// Of the current plan.
    pub(crate) outline: &'r Outline<'r>,
    /// Of the plan that the ended run was on.
    pub(crate) earlier_outline: &'r Outline<'r>,
    pub(crate) choice: &'r ResumeChoice,
    pub(crate) by: &'r str,
    pub(crate) may_keep_approvals: bool,
}

impl Resume<'_> {
    /// `failed` are the slots of the steps whose failure ended the run.
    pub(crate) fn inherit(
        &self,
        history: History,
        mut failed: HashSet<Key>,
    ) -> Result<Inheritance> {
        let History { mut entries, undone, results_read } = history;
        // The job itself is part of every failure.
        failed.insert(Key::default());
        if let Some((_, undone)) =
            undone.iter().filter(|(slot, _)| failed.contains(*slot)).min_by_key(|(slot, _)| *slot)
            && self.choice.is_plain()
        {
            return Err(self.refuse_undone(undone, &failed));
        }
        self.drop_shifted_failures(&mut entries);
        for entry in &mut entries {
            entry.presence = self.outline.presence(&entry.slot);
        }
        let missed: HashSet<_> = results_read
            .iter()
            .filter(|(slot, _)| failed.contains(*slot))
            .flat_map(|(_, steps)| steps.iter().map(String::as_str))
            .collect();
        ask_for_missed_results(&mut entries, &missed, &failed);

        for name in &self.choice.retry {
            failed.extend(self.retry(name, &mut entries)?);
        }
        let mut entries = reopen(entries, &failed);
        let chosen_steps = match &self.choice.from {
            Some(name) => self.run_again_from(name, &mut entries)?,
            None => HashSet::new(),
        };

        let mut inheritance = Inheritance { entries, chosen_steps, decision: None };
        let covered = self.approvals_before_repeats(&inheritance);
        let keeps_approvals = self.may_keep_approvals && !covered.is_empty();
        if !keeps_approvals {
            let entries = inheritance.entries.into_iter().enumerate();
            inheritance.entries = entries
                .filter(|(position, _)| !covered.contains(position))
                .map(|(_, entry)| entry)
                .collect();
        }
        let decision =
            ResumeDecision { by: self.by.to_owned(), choice: self.choice.clone(), keeps_approvals };
        Ok(Inheritance { decision: Some(decision), ..inheritance })
    }

    /// Steps that share a name are told apart by counting. Once their number has changed, a failure
    /// can no longer be tied to one of them, and only what each has sent stands.
    fn drop_shifted_failures(&self, entries: &mut Vec<Entry>) {
        let [then, now] = [self.earlier_outline, self.outline].map(Outline::name_counts);
        entries.retain(|entry| {
            let name = self
                .outline
                .locate(&entry.slot)
                .map(|node| self.outline.nodes[node].step.name.as_str());
            let has_shifted = name.is_some_and(|name| then.get(name) != now.get(name));
            !(has_shifted
                && matches!(entry.subject, Subject::StepFailure(Rerun::Continue | Rerun::Restart)))
        });
    }

    fn refuse_undone(&self, undone: &UndoneWrite, failed: &HashSet<Key>) -> Error {
        let name = self.outline.name_at(&undone.slot).unwrap_or(undone.step.to_string());
        let is_one_step = |node: &usize| {
            !self.outline.nodes[*node].step.is_block() && !self.outline.is_for_failures(*node)
        };
        let failed_node =
            failed.iter().filter_map(|slot| self.outline.locate(slot)).filter(is_one_step).min();
        let failed_step =
            failed_node.map_or("STEP".to_owned(), |node| self.outline.names().swap_remove(node));
        let message = format!(
            "after the failure, `{}` wrote with the result of `{}`, and has probably undone that write; \
             resume with `--from {name}` to write again, or with `--retry {failed_step}` if it still stands",
            undone.hook, undone.step
        );
        Error::new(Code::ResumeRefused, message).with_detail("from", name)
    }

    /// Releases the failed writes of a step, and returns the slots of its failures.
    fn retry(&self, name: &str, entries: &mut Vec<Entry>) -> Result<HashSet<Key>> {
        let steps = self.outline.body(self.outline.choose(name)?);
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
        if retried.is_empty() {
            let message = format!(
                "step `{name}` has no failure to try again; to run it again all the same, resume with `--from {name}`"
            );
            return Err(Error::new(Code::ResumeRefused, message).with_detail("from", name));
        }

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
        self.unsettle_around(entries, &retried);
        Ok(retried)
    }

    /// Drops the standing failures of the blocks and jobs around these places, which would keep
    /// them from running.
    fn unsettle_around(&self, entries: &mut Vec<Entry>, places: &HashSet<Key>) {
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
    fn run_again_from(&self, name: &str, entries: &mut Vec<Entry>) -> Result<HashSet<StepPath>> {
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

    /// The positions of the approvals that came before a write that may now be sent again.
    fn approvals_before_repeats(&self, inheritance: &Inheritance) -> HashSet<usize> {
        if self.choice.is_plain() {
            return HashSet::new();
        }
        let repeats: Vec<_> = inheritance.repeats(self.outline).map(|(_, entry)| entry).collect();
        let milestones: Milestones =
            repeats.iter().filter_map(|entry| entry.order.as_ref()).collect();
        // Of what the last run did not come to, the order is not known.
        let may_follow_anything = repeats.iter().any(|entry| entry.order.is_none());
        let is_covered = |entry: &Entry| match &entry.order {
            Some(order) => may_follow_anything || milestones.any_comes_after(order),
            None => !repeats.is_empty(),
        };
        let approvals = inheritance
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.is_answer(AnswerKind::Approval));
        approvals.filter(|(_, entry)| is_covered(entry)).map(|(position, _)| position).collect()
    }
}

impl Inheritance {
    /// The finished writes that would or might be sent again, with their positions.
    pub(crate) fn repeats(&self, outline: &Outline) -> impl Iterator<Item = (usize, &Entry)> {
        let chosen: Vec<_> = outline
            .nodes
            .iter()
            .filter(|node| self.chosen_steps.contains(&node.path))
            .map(|node| node.step)
            .collect();
        self.entries.iter().enumerate().filter(move |(_, entry)| {
            let target = entry.write().and_then(|write| write.target.as_ref());
            let may_be_renamed = entry.presence == Presence::Gone
                && chosen.iter().any(|step| may_write_to(step, target));
            entry.has_written() && (entry.standing == Standing::Released || may_be_renamed)
        })
    }
}

/// As far as can be told before the step runs. A target that was not recorded may be any.
fn may_write_to(step: &Step, target: Option<&Target>) -> bool {
    match (&step.kind, target) {
        (StepKind::Mcp(call), Some(Target::Tool { tool, .. })) => call.tool == *tool,
        (StepKind::Put(put), Some(Target::Resource { name, .. })) => put.resource.name == *name,
        (StepKind::Handler { name, .. }, Some(Target::Handler(handler))) => name == handler,
        (StepKind::Task(task), Some(Target::Command(_))) => task.effect == plan::Effect::Write,
        (StepKind::Agent(_), Some(Target::Tool { .. } | Target::Command(_))) | (_, None) => true,
        _ => false,
    }
}

/// `missed` names the steps whose results were read where the failure began.
fn ask_for_missed_results(entries: &mut [Entry], missed: &HashSet<&str>, failed: &HashSet<Key>) {
    for entry in entries
        .iter_mut()
        .filter(|entry| entry.standing == Standing::Stands && !entry.slot.is_in_conversation())
    {
        let mut names = entry.order.iter().flat_map(|order| order.within.iter());
        let is_missed =
            names.any(|name| missed.contains(&**name)) || failed.contains(&entry.slot.step_place());
        if is_missed && entry.write().is_some_and(|write| write.lacks_result) {
            entry.standing = Standing::NeedsResult;
        }
    }
}

/// Makes the failures of these steps the ones to get past.
fn reopen(entries: Vec<Entry>, failed: &HashSet<Key>) -> Vec<Entry> {
    let mut reruns = HashMap::new();
    let mut last_writes = HashMap::new();
    for (position, entry) in entries.iter().enumerate() {
        match entry.subject {
            Subject::StepFailure(rerun) => reruns.extend([(entry.slot.step_place(), rerun)]),
            _ if entry.has_written() => last_writes.extend([(entry.slot.step_place(), position)]),
            _ => {}
        }
    }
    let hand_on = |(position, entry): (usize, Entry)| {
        let step = entry.slot.step_place();
        if !failed.contains(&step) {
            return Some(entry);
        }
        if entry.has_failed() {
            return entry.reopened();
        }
        let led_to_write = last_writes.get(&step).is_some_and(|last| position < *last);
        let is_afresh = match (&entry.subject, reruns.get(&step)) {
            (Subject::Read { .. }, Some(Rerun::Restart)) => !led_to_write,
            (Subject::Read { .. }, Some(Rerun::Continue)) => {
                !led_to_write && entry.slot.ends_in(Mark::When)
            }
            _ => false,
        };
        (!is_afresh).then_some(entry)
    };
    entries.into_iter().enumerate().filter_map(hand_on).collect()
}

/// A step's place without its visits, and the number of the visit in each job on the way to it.
fn split_visits(place: &Key) -> (Vec<Segment>, Vec<usize>) {
    let mut rest = Vec::new();
    let mut visits = Vec::new();
    let mut visit = 1;
    for segment in place.segments() {
        match segment {
            Segment::Visit(_, number) => visit = *number,
            Segment::Step(_) => {
                visits.push(std::mem::replace(&mut visit, 1));
                rest.push(segment.clone());
            }
            _ => rest.push(segment.clone()),
        }
    }
    (rest, visits)
}
