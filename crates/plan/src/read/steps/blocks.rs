//! Reads `do`, `try`, `in_parallel` and `race`.

use super::{Item, Position, Space, StepReader};
use crate::{Step, StepKind, format};
use std::collections::{BTreeSet, HashSet};

impl<'d> StepReader<'_, 'd> {
    pub(super) fn block(&mut self, selector: Item<'d>) -> Option<StepKind> {
        match selector.key() {
            "do" => self
                .children(selector, |reader, item| reader.step(item, Position::Inner))
                .map(StepKind::Do),
            "try" => {
                self.tries += 1;
                let step = self.step(selector, Position::Inner);
                self.tries -= 1;
                Some(StepKind::Try(step?.into()))
            }
            "race" => self.race(selector.fields(&format::RACE)?.need("steps")?),
            _ => self.parallel(selector),
        }
    }

    fn children(
        &mut self,
        list: Item<'d>,
        mut read: impl FnMut(&mut Self, Item<'d>) -> Option<Step>,
    ) -> Option<Vec<Step>> {
        match list.list(|item| read(self, item))? {
            none if none.is_empty() => list.error("a block needs at least one step"),
            steps => Some(steps),
        }
    }

    /// Reads branches that see nothing of each other. `check` gets the outputs of each.
    fn branches(
        &mut self,
        list: Item<'d>,
        mut check: impl FnMut(Item, BTreeSet<String>),
    ) -> Option<Vec<Step>> {
        let mut declared = Vec::new();
        let steps = self.children(list, |reader, item| {
            let mark = reader.visible.mark();
            let step = reader.step(item, Position::Inner);
            let own = reader.visible.hide_since(mark);
            check(
                item,
                own.iter()
                    .filter(|own| own.0 == Space::Artifact)
                    .map(|own| own.1.clone())
                    .collect(),
            );
            declared.extend(own);
            step
        });
        declared.into_iter().for_each(|declaration| self.visible.declare(declaration));
        steps
    }

    fn parallel(&mut self, item: Item<'d>) -> Option<StepKind> {
        let fields = item.as_fields().and_then(|_| item.fields(&format::PARALLEL));
        let limit =
            fields.and_then(|fields| fields.read("limit", |item| item.integer(1..=1_000_000)));
        let fail_fast =
            fields.and_then(|fields| fields.read("fail_fast", Item::flag)).unwrap_or(false);
        let mut taken = HashSet::new();
        let steps = self.branches(
            fields.map_or(Some(item), |fields| fields.need("steps"))?,
            |branch, outputs| {
                for shared in outputs.into_iter().filter(|output| !taken.insert(output.clone())) {
                    branch.error::<()>(format!("another branch produces `{shared}` too"));
                }
            },
        )?;
        Some(StepKind::Parallel { limit: limit.unwrap_or(steps.len()), steps, fail_fast })
    }

    fn race(&mut self, list: Item<'d>) -> Option<StepKind> {
        let mut first = None;
        let steps = self.branches(list, |branch, outputs| {
            if *first.get_or_insert_with(|| outputs.clone()) != outputs {
                branch.error::<()>("every branch of a race must have the same `outputs`");
            }
        })?;
        if steps.len() < 2 {
            list.error("a race needs two or more branches")
        } else {
            Some(StepKind::Race(steps))
        }
    }
}
