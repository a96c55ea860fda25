//! What a run hands on to the run that resumes it.
//!
//! A resume goes on from the failure that ended the run. All that came before stands, unless a
//! person chooses otherwise.

use super::choice::{ResumeChoice, nothing_to_retry};
use super::entry::{AnswerKind, Entry, Presence, Rerun, Standing, Subject, Target};
use super::ledger::History;
use super::order::Milestones;
use super::outline::{Outline, StepPath};
use super::undone::Undone;
use crate::journal::{Key, Mark};
use ratchetflow_plan::{self as plan, Result, Step, StepKind};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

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
        let mut undone = Undone::by_hooks_of(&failed, undone, self.outline);
        self.drop_shifted_failures(&mut entries);
        for entry in &mut entries {
            entry.presence = self.presence(entry);
        }
        let missed: HashSet<_> = results_read
            .iter()
            .filter(|(slot, _)| failed.contains(*slot))
            .flat_map(|(_, steps)| steps.iter().map(String::as_str))
            .collect();
        ask_for_missed_results(&mut entries, &missed, &failed);

        for name in &self.choice.retry {
            let steps = self.outline.body(self.outline.choose(name)?);
            let released = undone.release(&steps, &mut entries);
            let retried = self.retry(&steps, &mut entries);
            if retried.is_empty() && released.is_empty() {
                return Err(nothing_to_retry(name));
            }
            undone.note_retried(&retried);
            self.unsettle_around(&mut entries, retried.iter().chain(&released));
            failed.extend(retried);
        }
        self.drop_reading_hooks(&mut entries, &failed);
        let mut entries = reopen(entries, &failed);
        let mut chosen_steps = HashSet::new();
        for name in &self.choice.from {
            chosen_steps.extend(self.run_again_from(name, &mut entries)?);
        }

        undone.check(&chosen_steps, self.choice.is_plain())?;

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

    fn presence(&self, entry: &Entry) -> Presence {
        let was_left_behind = entry.order.is_none() && entry.presence == Presence::Gone;
        let is_displaced =
            || was_left_behind || !self.outline.has_same_sender(self.earlier_outline, &entry.slot);
        if entry.has_written() && is_displaced() {
            Presence::Gone
        } else {
            self.outline.presence(&entry.slot)
        }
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

    /// A hook that followed one of these failures came after it, and so runs afresh. One that has
    /// written keeps its reads, so that its arguments cannot drift.
    fn drop_reading_hooks(&self, entries: &mut Vec<Entry>, failed: &HashSet<Key>) {
        let hooks_of = |entry: &Entry| {
            let node = self.outline.locate(&entry.slot).filter(|_| entry.follows_failure);
            node.into_iter().flat_map(|node| self.outline.hooks_around(node))
        };
        let writing: HashSet<_> =
            entries.iter().filter(|entry| entry.has_written()).flat_map(hooks_of).collect();
        let failures: HashSet<_> =
            failed.iter().map(|slot| (self.outline.locate(slot), slot.parent())).collect();
        entries.retain(|entry| {
            let follows_failed =
                |owner| entry.slot.ancestors().any(|context| failures.contains(&(owner, context)));
            let is_afresh = hooks_of(entry)
                .any(|(hook, owner)| !writing.contains(&(hook, owner)) && follows_failed(owner));
            !(is_afresh && matches!(entry.subject, Subject::Read { .. }))
        });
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
