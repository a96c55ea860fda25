//! Writes that a failure hook has probably undone. A resume must not build on them unasked.

use super::entry::{Entry, Standing};
use super::outline::{Outline, StepPath, step_path};
use crate::journal::Key;
use ratchetflow_plan::{Code, Error, Result};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// A write that a hook has probably undone.
#[derive(Clone)]
pub(crate) struct UndoneWrite {
    pub(super) slot: Key,
    pub(super) step: Arc<str>,
    pub(super) hook: Arc<str>,
    pub(super) hook_slot: Key,
}

/// Those about which the person who resumes has yet to choose.
pub(super) struct Undone<'o> {
    outline: &'o Outline<'o>,
    writes: Vec<UndoneWrite>,
    /// The slots of the steps whose failure has ended the run.
    failed: HashSet<Key>,
    /// The person has named that failure, and so says that the writes still stand.
    is_vouched_for: bool,
}

impl<'o> Undone<'o> {
    /// `by_failure` has them under the slot of the step whose hook it was.
    pub(super) fn by_hooks_of(
        failed: &HashSet<Key>,
        mut by_failure: HashMap<Key, Vec<UndoneWrite>>,
        outline: &'o Outline,
    ) -> Self {
        let mut writes: Vec<_> =
            failed.iter().filter_map(|slot| by_failure.remove(slot)).flatten().collect();
        writes.sort_by_cached_key(|write| outline.locate(&write.slot));
        Self { outline, writes, failed: failed.clone(), is_vouched_for: false }
    }

    /// Lets those of these steps be sent again, and their hooks too, which a new failure would
    /// need. Other cells of the same steps stand. Returns the places of both.
    pub(super) fn release(&mut self, steps: &Range<usize>, entries: &mut [Entry]) -> HashSet<Key> {
        let is_chosen = |write: &mut UndoneWrite| {
            let node = self.outline.locate(&write.slot);
            node.is_some_and(|node| steps.contains(&node)) && !write.slot.is_in_conversation()
        };
        let chosen = self.writes.extract_if(.., is_chosen);
        let slots: HashSet<_> = chosen.flat_map(|write| [write.slot, write.hook_slot]).collect();
        for entry in entries.iter_mut().filter(|entry| slots.contains(&entry.slot)) {
            entry.standing = Standing::Released;
        }
        slots.iter().map(Key::step_place).collect()
    }

    pub(super) fn note_retried(&mut self, places: &HashSet<Key>) {
        self.is_vouched_for |= !places.is_disjoint(&self.failed);
    }

    /// Refuses if one is left that `--from` does not send again.
    pub(super) fn check(mut self, chosen_steps: &HashSet<StepPath>, is_plain: bool) -> Result<()> {
        let failed_node = self.failed_step();
        // Of a step that is gone, any choice may be the one that the person has meant.
        let is_left = |write: &UndoneWrite| match self.outline.locate(&write.slot).and(failed_node)
        {
            Some(_) => !chosen_steps.contains(&step_path(&write.slot)),
            None => is_plain,
        };
        self.writes = self.writes.iter().filter(|write| is_left(write)).cloned().collect();
        let Some(first) = self.writes.first().filter(|_| !self.is_vouched_for) else {
            return Ok(());
        };
        let names = self.outline.names();
        let nodes: BTreeSet<_> =
            self.writes.iter().filter_map(|write| self.outline.locate(&write.slot)).collect();
        let flags = |flag: &str| {
            let each: Vec<_> =
                nodes.iter().map(|node| format!("--{flag} {}", names[*node])).collect();
            each.join(" ")
        };
        let failed_step = failed_node.map_or("STEP", |node| &names[node]);
        let mut advice = format!("`--retry {failed_step}` if that still stands");
        if !nodes.is_empty() {
            advice += &format!(", or `{}` to run all from there again", flags("from"));
        }
        if !nodes.is_empty() && !self.writes.iter().any(|write| write.slot.is_in_conversation()) {
            advice += &format!(", or `{}` to write again only what was undone", flags("retry"));
        }
        let message = format!(
            "after the failure, `{}` wrote with the result of `{}`, and has probably undone that \
             write; add to the resume {advice}; `--dry-run` shows first what each repeats",
            first.hook, first.step
        );
        let error = Error::new(Code::ResumeRefused, message);
        Err(match nodes.first() {
            Some(node) => error.with_detail("from", names[*node].as_str()),
            None => error.with_detail("retry", failed_step),
        })
    }

    fn failed_step(&self) -> Option<usize> {
        let is_one_step = |node: &usize| {
            !self.outline.nodes[*node].step.is_block() && !self.outline.is_for_failures(*node)
        };
        self.failed.iter().filter_map(|slot| self.outline.locate(slot)).filter(is_one_step).min()
    }
}
