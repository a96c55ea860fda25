//! What a resume would do.

use crate::journal::{Key, Origin};
use crate::lineage::{
    AnswerKind, Entry, Inheritance, Outline, Presence, Rerun, Standing, Subject, Target,
};
use crate::steps::Rehearsed;
use ratchetflow_plan::StepKind;
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ResumePreview {
    /// What is taken over, and not done again.
    pub stands: Vec<PreviewItem>,
    /// What runs next, and the steps after it as far as can be told before they do.
    pub runs: Vec<PreviewItem>,
    /// Each finished write that would or might be sent again, with the arguments that it had.
    pub repeats: Vec<PreviewItem>,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PreviewItem {
    pub step: String,
    /// Of a write: its server and tool, its resource, its handler, or its command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// It is a failure or a rejection that was handled.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl ResumePreview {
    pub(crate) fn of(inheritance: &Inheritance, outline: &Outline, rehearsed: &Rehearsed) -> Self {
        let journal = &rehearsed.walk.journal;
        let is_taken = |position| journal.has_taken(&Origin::EarlierRun(position));
        let entries = &inheritance.entries;
        let failed_steps: HashSet<_> = (0..entries.len())
            .filter(|position| is_taken(*position))
            .map(|position| &entries[position])
            .filter(|entry| matches!(entry.subject, Subject::StepFailure(_)))
            .map(|entry| entry.slot.step_place())
            .collect();
        let repeats: BTreeSet<_> = inheritance
            .repeats(outline)
            .filter(|(position, entry)| {
                !is_taken(*position) && !failed_steps.contains(&entry.slot.step_place())
            })
            .map(|(position, _)| position)
            .collect();
        let halts = rehearsed
            .walk
            .rehearsal
            .as_ref()
            .map_or_default(|rehearsal| rehearsal.halts.lock().clone());
        let halted_slots: HashSet<_> =
            halts.iter().map(|(key, _)| key.operation().slot()).collect();

        let stands = |(position, entry): &(usize, &Entry)| {
            let is_shown = match entry.subject {
                Subject::Read { is_work } => {
                    is_work
                        && !entry.has_failed()
                        && !entry.slot.is_in_conversation()
                        && (is_taken(*position) || entry.presence != Presence::Gone)
                }
                Subject::Write(_) => entry.has_written(),
                // One that the rehearsal has not come to follows something new, and is asked again.
                Subject::Answer { kind, .. } => {
                    kind != AnswerKind::Rejection && is_taken(*position)
                }
                Subject::StepFailure(rerun) => rerun != Rerun::Inside,
                Subject::Winner => false,
            };
            let is_history = entry.standing == Standing::Stands && !repeats.contains(position);
            is_shown && is_history && (entry.has_written() || !halted_slots.contains(&entry.slot))
        };
        let standing: Vec<_> =
            inheritance.entries.iter().enumerate().filter(stands).map(|(_, entry)| entry).collect();
        let names = Names { outline, unique: outline.names() };
        let item = |entry: &Entry| PreviewItem::of(entry, names.at(&entry.slot, &entry.step));
        Self {
            runs: steps_to_run(&halts, &standing, &names, rehearsed),
            stands: standing.into_iter().map(item).collect(),
            repeats: repeats.into_iter().map(|position| item(&entries[position])).collect(),
        }
    }
}

/// Steps as `--from` and `--retry` take them.
struct Names<'o> {
    outline: &'o Outline<'o>,
    /// For each node of the outline.
    unique: Vec<String>,
}

impl Names<'_> {
    /// `known_as` is kept for a cell, and for a step that is gone.
    fn at(&self, key: &Key, known_as: &str) -> String {
        let node =
            self.outline.locate(key).filter(|node| self.outline.nodes[*node].step.name == known_as);
        node.map_or(known_as, |node| &self.unique[node]).to_owned()
    }
}

/// Those at which the rehearsal has halted, and the later ones that have nothing to stand on.
fn steps_to_run(
    halts: &[(Key, Arc<str>)],
    standing: &[&Entry],
    names: &Names,
    rehearsed: &Rehearsed,
) -> Vec<PreviewItem> {
    let outline = names.outline;
    let halted: HashSet<_> = halts.iter().filter_map(|(key, _)| outline.locate(key)).collect();
    let first =
        if halted.is_empty() && !halts.is_empty() { Some(0) } else { halted.iter().min().copied() };
    let has_standing: HashSet<_> =
        standing.iter().filter_map(|entry| outline.locate(&entry.slot)).collect();
    let passed = rehearsed
        .walk
        .rehearsal
        .as_ref()
        .map_or_default(|rehearsal| rehearsal.passed_steps.lock().clone());
    let will_run = |position: &usize| {
        let node = &outline.nodes[*position];
        let does_work = !node.step.is_block() && !matches!(node.step.kind, StepKind::Job { .. });
        let is_accounted_for = halted.contains(position)
            || has_standing.contains(position)
            || passed.contains(&node.path);
        does_work && !is_accounted_for && !outline.is_for_failures(*position)
    };
    let later = first.into_iter().flat_map(|first| first..outline.nodes.len()).filter(will_run);
    let mut seen = HashSet::new();
    let next = halts
        .iter()
        .filter(|(key, _)| outline.locate(key).is_some() && seen.insert(key.step_place()))
        .map(|(key, step)| names.at(key, step));
    let steps = next.chain(later.map(|position| names.unique[position].clone()));
    steps.map(|step| PreviewItem { step, ..PreviewItem::default() }).collect()
}

impl PreviewItem {
    fn of(entry: &Entry, step: String) -> Self {
        let write = entry.write();
        Self {
            step,
            target: write.and_then(|write| write.target.as_ref()).map(Target::to_string),
            arguments: write
                .map(|write| write.arguments.clone())
                .filter(|arguments| !arguments.is_null()),
            failed: matches!(entry.subject, Subject::StepFailure(_)),
        }
    }
}
