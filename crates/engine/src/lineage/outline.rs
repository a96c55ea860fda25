//! A job's steps in their written order, those of the jobs that it calls among them, and the names
//! by which people choose one.

use super::entry::Presence;
use crate::journal::{Key, StepKey};
use ratchetflow_plan::{Error, Hook, Job, Plan, Result, Step, StepKind, did_you_mean};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

const NODE_LIMIT: usize = 100_000;

/// A step's key, after the keys of the `job` steps that lead to it.
pub(crate) type StepPath = Vec<StepKey>;

pub(crate) fn step_path(key: &Key) -> StepPath {
    key.steps().cloned().collect()
}

pub(crate) struct Outline<'p> {
    job: &'p Job,
    pub(crate) nodes: Vec<Node<'p>>,
    by_path: HashMap<StepPath, usize>,
}

pub(crate) struct Node<'p> {
    pub(crate) step: &'p Step,
    pub(crate) path: StepPath,
    /// Positions in the outline, as are the ranges.
    parent: Option<usize>,
    /// All that is inside it, its hooks included.
    inside: Range<usize>,
    /// Set if it is its parent's or its job's hook.
    hook: Option<Hook>,
    /// A `when`, a route or an outcome may lead past it.
    may_be_passed: bool,
}

impl<'p> Outline<'p> {
    pub(crate) fn of(plan: &'p Plan, job: &'p Job) -> Result<Self> {
        let mut outline = Self { job, nodes: Vec::new(), by_path: HashMap::new() };
        outline.add_job(plan, job, None, &[])?;
        Ok(outline)
    }

    fn add_job(
        &mut self,
        plan: &'p Plan,
        job: &'p Job,
        parent: Option<usize>,
        prefix: &[StepKey],
    ) -> Result<()> {
        let has_routes = job.steps.iter().any(|step| step.route.is_some());
        for step in &job.steps {
            self.add(plan, step, parent, prefix, None, has_routes)?;
        }
        job.hooks
            .0
            .iter()
            .try_for_each(|(hook, step)| self.add(plan, step, parent, prefix, Some(*hook), true))
    }

    fn add(
        &mut self,
        plan: &'p Plan,
        step: &'p Step,
        parent: Option<usize>,
        prefix: &[StepKey],
        hook: Option<Hook>,
        may_be_passed: bool,
    ) -> Result<()> {
        let position = self.nodes.len();
        if position == NODE_LIMIT {
            return Err(Error::configuration(
                "with the jobs that it calls, the job is over the limit of 100,000 steps for a resume",
            ));
        }
        let path = [prefix, &[step.key.as_str().into()]].concat();
        let may_be_passed = may_be_passed
            || step.when.is_some()
            || parent.is_some_and(|parent| self.nodes[parent].may_be_passed);
        self.by_path.insert(path.clone(), position);
        self.nodes.push(Node {
            step,
            path: path.clone(),
            parent,
            inside: position..position,
            hook,
            may_be_passed,
        });
        for child in step.children() {
            self.add(plan, child, Some(position), prefix, None, false)?;
        }
        if let StepKind::Job { name, inline, .. } = &step.kind {
            let callee = inline.as_deref().map_or_else(|| plan.job(name), Ok)?;
            self.add_job(plan, callee, Some(position), &path)?;
        }
        for (hook, hook_step) in &step.hooks.0 {
            self.add(plan, hook_step, Some(position), prefix, Some(*hook), true)?;
        }
        self.nodes[position].inside = position + 1..self.nodes.len();
        Ok(())
    }

    /// The node of the step that a key belongs to.
    pub(crate) fn locate(&self, key: &Key) -> Option<usize> {
        self.by_path.get(&step_path(key)).copied()
    }

    /// This node, and then those around it.
    pub(super) fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent)
    }

    /// Whether the plan still has the place of an entry.
    pub(super) fn presence(&self, slot: &Key) -> Presence {
        if slot.steps().next().is_none() {
            return Presence::Certain;
        }
        let Some(node) = self.locate(slot) else { return Presence::Gone };
        let step = self.nodes[node].step;
        let mut with_cells: Vec<_> = self
            .ancestry(node)
            .map(|node| self.nodes[node].step)
            .filter(|step| step.across.is_some())
            .map(|step| step.key.as_str())
            .collect();
        with_cells.reverse();
        let has_same_cells = slot.cells().map(|(step, _)| &**step).eq(with_cells);
        let has_same_kind = !slot.is_in_conversation() || matches!(step.kind, StepKind::Agent(_));
        match (has_same_cells && has_same_kind, self.nodes[node].may_be_passed) {
            (false, _) => Presence::Gone,
            (true, true) => Presence::Possible,
            (true, false) => Presence::Certain,
        }
    }

    /// Whether the step at this slot, and each `job` step on the way to it, is written to send
    /// what it did in `earlier`. If not, it may be another step that has taken over the name.
    pub(super) fn has_same_sender(&self, earlier: &Outline, slot: &Key) -> bool {
        let path = step_path(slot);
        (1..=path.len()).all(|depth| {
            let both = self.step_at(&path[..depth]).zip(earlier.step_at(&path[..depth]));
            both.is_some_and(|(now, then)| now.sends_same_as(then))
        })
    }

    fn step_at(&self, path: &[StepKey]) -> Option<&'p Step> {
        self.by_path.get(path).map(|node| self.nodes[*node].step)
    }

    /// A node and what is inside it, but for its own hooks.
    pub(super) fn body(&self, node: usize) -> Range<usize> {
        let Node { inside, path, .. } = &self.nodes[node];
        let is_own_hook = |inner: &usize| {
            let inner = &self.nodes[*inner];
            inner.parent == Some(node) && inner.hook.is_some() && inner.path.len() == path.len()
        };
        node..inside.clone().find(is_own_hook).unwrap_or(inside.end)
    }

    /// A node and all that runs after it. The other branches of a fork around it do not.
    pub(super) fn onward_from(&self, node: usize) -> impl Iterator<Item = usize> {
        let is_fork = |node: &usize| {
            matches!(self.nodes[*node].step.kind, StepKind::Parallel { .. } | StepKind::Race(_))
        };
        let other_branches: Vec<_> = self
            .ancestry(node)
            .filter_map(|branch| {
                let fork = self.nodes[branch].parent.filter(is_fork)?;
                Some(self.nodes[branch].inside.end..self.body(fork).end)
            })
            .collect();
        (node..self.nodes.len())
            .filter(move |later| other_branches.iter().all(|branches| !branches.contains(later)))
    }

    /// The hooks that a node lies in, each with the step whose hook it is. That of the run's own
    /// job has none.
    pub(super) fn hooks_around(&self, node: usize) -> impl Iterator<Item = (usize, Option<usize>)> {
        let hooks = self.ancestry(node).filter(|node| self.nodes[*node].hook.is_some());
        hooks.map(|hook| (hook, self.nodes[hook].parent))
    }

    /// Whether it runs only after something has gone wrong.
    pub(crate) fn is_for_failures(&self, node: usize) -> bool {
        self.ancestry(node).any(|node| {
            matches!(self.nodes[node].hook, Some(Hook::OnFailure | Hook::OnError | Hook::OnAbort))
        })
    }

    /// The one step that `name`, `NAME#2` or a path of these stands for.
    pub(crate) fn choose(&self, written: &str) -> Result<usize> {
        let whole: Vec<_> = self.named(written, 0..self.nodes.len()).collect();
        let found = if whole.is_empty() { self.follow_path(written) } else { whole };
        match found.as_slice() {
            [only] => Ok(*only),
            [] => {
                let names: BTreeSet<_> =
                    self.nodes.iter().map(|node| node.step.name.as_str()).collect();
                let last_part = written.rsplit('/').next().unwrap_or(written);
                let help = did_you_mean(last_part, names);
                Err(Error::configuration(format!(
                    "job `{}` has no step `{written}`; {help}",
                    self.job.name
                )))
            }
            several => {
                let choices: Vec<_> =
                    several.iter().take(20).map(|node| self.describe(*node)).collect();
                Err(Error::configuration(format!(
                    "`{written}` fits several steps of job `{}`; choose from {}",
                    self.job.name,
                    choices.join(", ")
                )))
            }
        }
    }

    fn follow_path(&self, path: &str) -> Vec<usize> {
        let mut found: Option<Vec<usize>> = None;
        for part in path.split('/') {
            let numbered = part
                .rsplit_once('#')
                .and_then(|(name, number)| Some((name, number.parse::<usize>().ok()?)));
            let name = numbered.map_or(part, |(name, _)| name);
            let fitting: BTreeSet<_> = match &found {
                None => self.named(name, 0..self.nodes.len()).collect(),
                Some(outer) => outer
                    .iter()
                    .flat_map(|node| self.named(name, self.nodes[*node].inside.clone()))
                    .collect(),
            };
            let is_meant = |number: usize| numbered.is_none_or(|(_, meant)| meant == number);
            found = Some(
                (1..)
                    .zip(fitting)
                    .filter(|(number, _)| is_meant(*number))
                    .map(|(_, node)| node)
                    .collect(),
            );
        }
        found.unwrap_or_default()
    }

    fn named(&self, name: &str, among: Range<usize>) -> impl Iterator<Item = usize> {
        among.filter(move |node| {
            self.nodes[*node].step.name == name && !self.nodes[*node].borrows_name()
        })
    }

    /// How many steps have each name.
    pub(super) fn name_counts(&self) -> HashMap<&'p str, usize> {
        let mut counts = HashMap::new();
        for node in self.nodes.iter().filter(|node| !node.borrows_name()) {
            *counts.entry(node.step.name.as_str()).or_default() += 1;
        }
        counts
    }

    /// For each node, what [`Self::choose`] takes for it and for no other.
    pub(crate) fn names(&self) -> Vec<String> {
        let totals = self.name_counts();
        let mut earlier = HashMap::<&str, usize>::new();
        let name_of = |node: &Node<'p>| {
            let name = node.step.name.as_str();
            let earlier = earlier.entry(name).or_default();
            let number = *earlier + 1;
            *earlier += usize::from(!node.borrows_name());
            if totals[name] > 1 { format!("{name}#{number}") } else { name.to_owned() }
        };
        self.nodes.iter().map(name_of).collect()
    }

    /// What to type for the step that a key belongs to.
    pub(crate) fn name_at(&self, key: &Key) -> Option<String> {
        Some(self.names().swap_remove(self.locate(key)?))
    }

    fn describe(&self, node: usize) -> String {
        let around = self
            .ancestry(node)
            .skip(1)
            .map(|node| &self.nodes[node])
            .find(|node| node.step.is_visible);
        format!(
            "`{}`{}",
            self.names()[node],
            around.map_or_default(|around| format!(" (in `{}`)", around.step.name))
        )
    }
}

impl Node<'_> {
    /// A `try` without a name goes by that of its step.
    fn borrows_name(&self) -> bool {
        matches!(&self.step.kind, StepKind::Try(inner) if inner.name == self.step.name)
    }
}
