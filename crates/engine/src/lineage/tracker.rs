//! Where in its lineage a place of the walk is. A run that is not resumed has no tracker, and pays
//! for none, except inside `attempts`.

use super::entry::{Entry, Subject};
use super::ledger::Ledger;
use super::order::{Lane, Order, next_tick};
use super::undone::UndoneWrite;
use crate::journal::{Key, Origin};
use parking_lot::Mutex;
use ratchetflow_plan::Step;
use std::collections::HashSet;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Tracker {
    pub(crate) ledger: Arc<Ledger>,
    branch: Arc<Branch>,
    /// The names of the steps around it, and of its own.
    within: Arc<[Arc<str>]>,
    /// It is inside a step whose failure stands. Only what stands with it runs here.
    pub(crate) is_settled: bool,
}

/// A stretch of the walk in which one thing follows another.
#[derive(Default)]
struct Branch {
    parent: Option<Arc<Branch>>,
    lanes: Arc<[Lane]>,
    /// What has been concluded in it, and in the branches that have joined it.
    past: Mutex<Past>,
}

#[derive(Clone, Default)]
struct Past {
    /// The sum of the stamps of its successes, and of its steps' failures.
    stamps: u64,
    server_writes: Vec<ServerWrite>,
}

/// A write that has happened on an MCP server.
#[derive(Clone)]
struct ServerWrite {
    server: String,
    slot: Key,
    step: Arc<str>,
    within: Arc<[Arc<str>]>,
}

/// How far a branch had come at some moment.
#[derive(Clone)]
pub(crate) struct Checkpoint {
    pub(crate) order: Order,
    stamps: u64,
    server_writes: usize,
}

impl Tracker {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, branch: Arc::default(), within: Arc::default(), is_settled: false }
    }

    pub(super) fn with_ledger(&self, ledger: Arc<Ledger>) -> Self {
        Self { ledger, ..self.clone() }
    }

    pub(crate) fn inside_step(&self, name: &str, is_settled: bool) -> Self {
        let within = self.within.iter().cloned().chain([name.into()]).collect();
        Self { within, is_settled: self.is_settled || is_settled, ..self.clone() }
    }

    /// For one branch of a fork, which sees nothing of its siblings.
    pub(crate) fn in_lane(&self, lane: Lane) -> Self {
        let lanes = self.branch.lanes.iter().copied().chain([lane]).collect();
        let branch = Branch { parent: Some(self.branch.clone()), lanes, past: Mutex::default() };
        Self { branch: branch.into(), ..self.clone() }
    }

    /// Makes what this branch has done come before all that follows its fork.
    pub(crate) fn join(&self) {
        let Some(parent) = &self.branch.parent else { return };
        let own = std::mem::take(&mut *self.branch.past.lock());
        let mut past = parent.past.lock();
        past.stamps = past.stamps.wrapping_add(own.stamps);
        past.server_writes.extend(own.server_writes);
    }

    fn branches(&self) -> impl Iterator<Item = &Branch> {
        std::iter::successors(Some(&*self.branch), |branch| branch.parent.as_deref())
    }

    /// Stands for all that has happened before this place. It is the same in a later run only if
    /// all of that stands, and nothing has been added, done again or left out.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.branches().fold(0, |sum, branch| sum.wrapping_add(branch.past.lock().stamps))
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        let past = self.branch.past.lock();
        Checkpoint {
            order: self.now(),
            stamps: past.stamps,
            server_writes: past.server_writes.len(),
        }
    }

    /// Leaves what has been done since out of the fingerprint.
    pub(crate) fn disregard_since(&self, checkpoint: &Checkpoint) {
        self.branch.past.lock().stamps = checkpoint.stamps;
    }

    fn now(&self) -> Order {
        Order { tick: next_tick(), lanes: self.branch.lanes.clone(), within: self.within.clone() }
    }

    /// Adds what a place has come to. `taken` is the inherited entry that it has taken over.
    pub(crate) fn conclude(&self, mut entry: Entry, taken: Option<&Origin>) {
        entry.order.get_or_insert_with(|| self.now());
        entry.is_pinned = matches!(taken, Some(Origin::EarlierAttempt(_)));
        let counts = match entry.subject {
            Subject::StepFailure(_) => true,
            Subject::Winner => false,
            _ => !entry.has_failed(),
        };
        if counts {
            let mut past = self.branch.past.lock();
            past.stamps = past.stamps.wrapping_add(entry.stamp);
            let server = entry.write().and_then(|write| write.target.as_ref()?.server());
            past.server_writes.extend(server.map(|server| ServerWrite {
                server: server.to_owned(),
                slot: entry.slot.clone(),
                step: entry.step.clone(),
                within: self.within.clone(),
            }));
        }
        self.ledger.conclude(entry, taken);
    }

    /// Takes note of a hook that ran since `began`, after the failure at `failed`, and read the
    /// results of the steps with these names. If it wrote to a server with the result of a write
    /// to that server, it has probably undone that write.
    pub(crate) fn note_failure_hook(
        &self,
        failed: &Key,
        began: &Checkpoint,
        results_read: &[String],
    ) {
        let by_hook = self.branch.past.lock().server_writes[began.server_writes..].to_vec();
        if by_hook.is_empty() || results_read.is_empty() {
            return;
        }
        let undoing = |write: &ServerWrite| {
            let was_read =
                write.within.iter().any(|name| results_read.iter().any(|read| **name == *read));
            let is_earlier = by_hook.iter().all(|own| own.slot != write.slot);
            let hook =
                by_hook.iter().find(|own| was_read && is_earlier && own.server == write.server)?;
            Some(UndoneWrite {
                slot: write.slot.clone(),
                step: write.step.clone(),
                hook: hook.step.clone(),
                hook_slot: hook.slot.clone(),
            })
        };
        let mut undone = Vec::new();
        for branch in self.branches() {
            undone.extend(branch.past.lock().server_writes.iter().filter_map(undoing));
        }
        if !undone.is_empty() {
            self.ledger.change_conclusions(|concluded| {
                concluded.undone.entry(failed.slot()).or_default().extend(undone)
            });
        }
    }

    /// Takes note that a failure began at this place, which read the results of these steps.
    pub(crate) fn note_results_read(&self, failed: &Key, steps: Vec<String>) {
        self.ledger.change_conclusions(|concluded| {
            concluded.results_read.entry(failed.slot()).or_default().extend(steps)
        });
    }

    pub(crate) fn note_cells(&self, context: &Key, step: &Step, ids: &[Arc<str>]) {
        let context = context.slot();
        self.ledger.change_inherited(|inherited| inherited.note_cells(&context, &step.key, ids));
    }

    pub(crate) fn note_skipped(&self, context: &Key, step: &Step) {
        let context = context.slot();
        let mut keys = HashSet::new();
        step.each(&mut |inner| keys.extend([inner.key.as_str()]));
        self.ledger.change_inherited(|inherited| inherited.note_skipped(&context, &keys));
    }

    /// For a place that stands as a whole, so that the walk does not come to what is inside it.
    pub(crate) fn reserve(&self, place: &Key) {
        let slot = place.slot();
        self.ledger.change_inherited(|inherited| inherited.reserve(&slot));
    }

    /// For a conversation that begins anew, to which nothing of the old one applies. Returns a
    /// write of the old one that stands: a new conversation might make it again, in other words.
    pub(crate) fn begin_anew(&self, place: &Key) -> Option<Entry> {
        let slot = place.slot();
        let mut standing = None;
        self.ledger.change_inherited(|inherited| {
            standing = inherited.clear_inside(&slot).cloned().or(standing.take())
        });
        standing.filter(|_| !self.ledger.is_chosen(&slot))
    }
}
