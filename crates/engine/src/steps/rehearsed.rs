//! A walk that has been rehearsed to its end, and what that has shown.

use super::job::run_from_top;
use crate::journal::Key;
use crate::lineage::{Entry, History, Ledger};
use crate::walk::{Flow, Rehearsal, Stop, Walk};
use ratchetflow_plan::{Code, Error, Result};
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;

pub(crate) struct Rehearsed {
    pub(crate) walk: Walk,
    pub(crate) ended: Flow<Value>,
    ledger: Arc<Ledger>,
}

impl Rehearsed {
    pub(crate) async fn of(mut walk: Walk) -> Result<Self> {
        walk.rehearsal = Some(Rehearsal::default());
        let root = walk.root(&walk.journal.run.job);
        let tracker = root
            .tracker
            .clone()
            .ok_or_else(|| Error::new(Code::Internal, "a rehearsal is not tracked"))?;
        let ended = run_from_top(root).await;
        Ok(Self { walk, ended, ledger: tracker.ledger })
    }

    /// The slots of the steps whose failure has ended it.
    pub(crate) fn failed_steps(&self) -> HashSet<Key> {
        match &self.ended {
            Err(Stop::Failure(failure)) => failure.failed_steps.iter().cloned().collect(),
            _ => HashSet::new(),
        }
    }

    /// All that the lineage has done. A write that the journal shows and the rehearsal has not seen
    /// to its end, as after a divergence, is in doubt.
    pub(crate) fn history(&self) -> History {
        let mut history = self.ledger.history();
        let own_writes =
            history.entries.iter().filter(|entry| entry.write().is_some() && entry.order.is_some());
        let mut accounted_for: HashSet<_> = own_writes.map(|entry| entry.slot.clone()).collect();
        let ended = self
            .walk
            .rehearsal
            .as_ref()
            .map_or_default(|rehearsal| rehearsal.ended_operations.lock().clone());
        for (key, intent) in self.walk.journal.intents() {
            let operation = key.operation();
            if !ended.contains(&operation) && accounted_for.insert(operation.slot()) {
                history.entries.extend(Entry::of_unexplained_intent(&operation, &intent));
            }
        }
        history
    }
}
