//! What a resumed run takes over from the run before it.
//!
//! Effects match by *slot*: their key without the parts that count tries. The inheritance is a
//! record of the new run, which therefore needs nothing of the old journal.

use crate::journal::{
    Class, Failure, INHERITANCE, INTENT, Outcome, REPEATABLE_INTENT, Record, RecordKind, WINNER,
    step_key,
};
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{self as store, Answer, Claim, WaitKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};

/// In the key of a hook that follows anything but a success. Its commands always run afresh.
pub(crate) const AFTERMATH: &str = "#aftermath";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Inheritance {
    effects: BTreeMap<String, Effect>,
    /// With the hash of the question.
    answers: HashMap<String, (String, Answer)>,
}

#[derive(Serialize, Deserialize)]
struct Effect {
    hash: String,
    outcome: Outcome,
    wrote: bool,
    /// It is a failure that a loop has gone past, and so is not tried again.
    is_past: bool,
}

impl Inheritance {
    /// All that `predecessor` did, and what it inherited itself and never came to.
    pub(crate) fn from(predecessor: &Claim) -> Result<Self> {
        let mut inheritance = Self::default();
        let keys = predecessor
            .journal
            .iter()
            .map(|entry| &entry.key)
            .chain(predecessor.run.waits.iter().map(|wait| &wait.key));
        let visits: HashSet<_> = keys.map(|key| visit_of(key)).collect();
        let is_past = |key| {
            let (step, visit) = visit_of(key);
            visits.contains(&(step, visit + 1))
        };
        for entry in &predecessor.journal {
            let record = store::from_json::<Record>(&entry.record)?;
            let is_past = is_past(&entry.key);
            match &record.outcome {
                _ if entry.key.contains(AFTERMATH)
                    && record.kind == RecordKind::Command
                    && !is_past => {}
                Outcome::Done(earlier) if entry.key == INHERITANCE => {
                    inheritance = Self::read(earlier)?
                }
                _ if record.inherited => {}
                Outcome::Failed(failure)
                    if record.kind == RecordKind::Step
                        && !is_past
                        && failure.class == Class::Failed
                        && failure.error.code != Code::Timeout =>
                {
                    inheritance.retry_conversation(entry.key.trim_end_matches("/#end"));
                }
                _ if record.kind == RecordKind::Conversation => {
                    inheritance.retry_conversation(&entry.key);
                    inheritance.add(&entry.key, record, is_past);
                }
                _ if record.kind.is_work() || entry.key.ends_with(WINNER) => {
                    inheritance.add(&entry.key, record, is_past)
                }
                _ => {}
            }
        }
        for wait in predecessor.run.waits.iter().filter(|wait| !wait.key.contains(AFTERMATH)) {
            let stands = |answer: &&Answer| match wait.kind {
                WaitKind::Uncertain => answer.response["decision"] == "done",
                WaitKind::Approval | WaitKind::Write => {
                    answer.response == true || is_past(&wait.key)
                }
                WaitKind::Ask => true,
                WaitKind::Login => false,
            };
            match wait.answer.as_ref().filter(stands) {
                Some(answer) => inheritance
                    .answers
                    .insert(slot(&wait.key), (wait.question.request.clone(), answer.clone())),
                None => inheritance.answers.remove(&slot(&wait.key)),
            };
        }
        Ok(inheritance)
    }

    pub(crate) fn read(stored: &Value) -> Result<Self> {
        Self::deserialize(stored).map_err(|why| {
            Error::new(Code::ReplayDiverged, format!("the run's inheritance is unreadable: {why}"))
        })
    }

    fn add(&mut self, key: &str, Record { hash, outcome, .. }: Record, is_past: bool) {
        let intended = key.strip_suffix(INTENT).or(key.strip_suffix(REPEATABLE_INTENT));
        let slot = slot(intended.unwrap_or(key));
        if let Some((step, _)) = slot.split_once("/#turn").filter(|_| intended.is_some()) {
            // A conversation that has changed would begin anew, and might write again.
            self.effects
                .entry(step.to_owned())
                .and_modify(|conversation| conversation.wrote = true);
        }
        let wrote =
            intended.is_some() || self.effects.get(&slot).is_some_and(|effect| effect.wrote);
        let outcome = match outcome {
            Outcome::Intent => Outcome::Unknown(
                Error::new(Code::DependencyFailure, "its outcome was never recorded").into(),
            ),
            // A command that was stopped half-way may have done its work.
            Outcome::Failed(failure) if wrote && failure.error.code == Code::Cancelled => {
                Outcome::Failed(failure)
            }
            Outcome::Failed(failure)
                if !failure.performed && (!is_past || failure.error.code == Code::Cancelled) =>
            {
                return drop(self.effects.remove(&slot));
            }
            other => other,
        };
        let is_past = match &outcome {
            Outcome::Failed(failure) => is_past && failure.error.code != Code::Cancelled,
            _ => false,
        };
        self.effects.insert(slot, Effect { hash, outcome, wrote, is_past });
    }

    /// Drops the turns of a conversation that was begun anew, or came to a wrong end that a
    /// replay would only come to again. One that has written must be replayed all the same.
    fn retry_conversation(&mut self, step: &str) {
        let step = slot(step);
        if self.effects.get(&step).is_some_and(|conversation| !conversation.wrote) {
            self.effects
                .extract_if(format!("{step}/#turn")..format!("{step}/#turo"), |_, _| true)
                .for_each(drop);
        }
    }

    /// Drops all that belongs to the steps with these keys. True if they had written.
    pub(crate) fn forget(&mut self, steps: &HashSet<&str>) -> bool {
        let is_kept = |slot: &String| !steps.contains(step_key(slot));
        let had_written = self.effects.iter().any(|(slot, effect)| effect.wrote && !is_kept(slot));
        self.effects.retain(|slot, _| is_kept(slot));
        self.answers.retain(|slot, _| is_kept(slot));
        had_written
    }

    /// Keeps only what people have said of uncertain writes.
    pub(crate) fn forget_answers(&mut self) {
        self.answers.retain(|slot, _| slot.ends_with("#uncertain"));
    }

    /// None if the effect is to be performed.
    pub(crate) fn effect(&self, key: &str, hash: &str) -> Option<Outcome> {
        if self.effects.is_empty() {
            return None;
        }
        let effect = self.effects.get(&slot(key))?;
        let how = match effect.outcome {
            _ if effect.is_past => return (effect.hash == hash).then(|| effect.outcome.clone()),
            Outcome::Failed(_) => "though it was stopped or its result was unusable",
            _ if effect.hash == hash => return Some(effect.outcome.clone()),
            _ if effect.wrote => "and now asks for something else",
            _ => return None,
        };
        let message = format!(
            "it has written before, {how}; to run it again, \
             resume with `--from` and this or an earlier step"
        );
        Some(Outcome::Failed(Failure::lasting(Error::new(Code::ResumeRefused, message))))
    }

    pub(crate) fn answer(&self, key: &str, hash: &str) -> Option<&Answer> {
        self.answers.get(&slot(key)).filter(|(asked, _)| asked == hash).map(|(_, answer)| answer)
    }

    /// The branch that won the race whose note has this key.
    pub(crate) fn winner(&self, key: &str) -> Option<usize> {
        let Outcome::Done(winner) = &self.effects.get(&slot(key))?.outcome else { return None };
        usize::deserialize(&**winner).ok()
    }
}

/// The step of the plan that a place belongs to, and which of its visits.
fn visit_of(key: &str) -> (&str, usize) {
    let first = key.split('/').nth(1).unwrap_or_default();
    match first.rsplit_once("#visit") {
        Some((step, visit)) => (step, visit.parse().unwrap_or(1)),
        None => (step_key(key), 1),
    }
}

fn slot(key: &str) -> String {
    let counts_tries =
        |part: &&str| ["#try", "#again", "#attempt"].iter().any(|marker| part.contains(marker));
    key.split('/').filter(|part| !counts_tries(part)).collect::<Vec<_>>().join("/")
}
