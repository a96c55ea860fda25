//! What a resumed run takes over from the run before it.
//!
//! Effects match by *slot*: their key without the parts that count tries. The inheritance is a
//! record of the new run, which therefore needs nothing of the old journal.

use super::{Class, INTENT, Outcome, REPEATABLE_INTENT, Record, RecordKind, WINNER};
use crate::{Code, Error, Result, WaitKind};
use ratchetflow_store::{self as store, Answer, Claim};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};

pub(crate) const INHERITANCE: &str = "#inherited";
/// In the key of a hook that follows anything but a success. Such hooks always run afresh.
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
}

impl Inheritance {
    /// All that `predecessor` did, and what it inherited itself and never came to.
    pub(crate) fn from(predecessor: &Claim) -> Result<Self> {
        let mut inheritance = Self::default();
        for entry in predecessor.journal.iter().filter(|entry| !entry.key.contains(AFTERMATH)) {
            let record: Record = store::from_json(&entry.record)?;
            match &record.outcome {
                Outcome::Done(earlier) if entry.key == INHERITANCE => {
                    inheritance = Self::read(earlier)?
                }
                _ if record.inherited => {}
                Outcome::Failed(failure)
                    if record.kind == RecordKind::Step
                        && failure.class == Class::Failed
                        && failure.error.code != Code::Timeout =>
                {
                    inheritance.retry_conversation(entry.key.trim_end_matches("/#end"));
                }
                _ if record.kind == RecordKind::Conversation => {
                    inheritance.retry_conversation(&entry.key);
                    inheritance.add(&entry.key, record);
                }
                _ if record.kind.is_work() || entry.key.ends_with(WINNER) => {
                    inheritance.add(&entry.key, record)
                }
                _ => {}
            }
        }
        for wait in predecessor.run.waits.iter().filter(|wait| !wait.key.contains(AFTERMATH)) {
            let stands = |answer: &&Answer| match wait.kind {
                WaitKind::Uncertain => answer.response["decision"] == "done",
                WaitKind::Approval | WaitKind::Write => answer.response == true,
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

    fn add(&mut self, key: &str, Record { hash, outcome, .. }: Record) {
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
            Outcome::Failed(failure) if !failure.performed => {
                return drop(self.effects.remove(&slot));
            }
            other => other,
        };
        self.effects.insert(slot, Effect { hash, outcome, wrote });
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

    /// Drops all that belongs to the steps with these keys.
    pub(crate) fn forget(&mut self, steps: &HashSet<&str>) {
        let is_kept = |slot: &String| !steps.contains(super::step_key(slot));
        self.effects.retain(|slot, _| is_kept(slot));
        self.answers.retain(|slot, _| is_kept(slot));
    }

    /// None if the effect is to be performed.
    pub(super) fn effect(&self, key: &str, hash: &str) -> Option<Outcome> {
        if self.effects.is_empty() {
            return None;
        }
        let effect = self.effects.get(&slot(key))?;
        let how = match effect.outcome {
            Outcome::Failed(_) => "though its result was unusable",
            _ if effect.hash == hash => return Some(effect.outcome.clone()),
            _ if effect.wrote => "and now asks for something else",
            _ => return None,
        };
        let message = format!(
            "it has written before, {how}; to run it again, resume with `--from` and this or an earlier step"
        );
        Some(Outcome::Failed(super::Failure::lasting(Error::new(Code::ResumeRefused, message))))
    }

    pub(super) fn answer(&self, key: &str, hash: &str) -> Option<&Answer> {
        self.answers.get(&slot(key)).filter(|(asked, _)| asked == hash).map(|(_, answer)| answer)
    }

    /// The branch that won the race whose note has this key.
    pub(crate) fn winner(&self, key: &str) -> Option<usize> {
        let Outcome::Done(winner) = &self.effects.get(&slot(key))?.outcome else { return None };
        usize::deserialize(&**winner).ok()
    }
}

fn slot(key: &str) -> String {
    let counts_tries =
        |part: &&str| ["#try", "#again", "#attempt"].iter().any(|marker| part.contains(marker));
    key.split('/').filter(|part| !counts_tries(part)).collect::<Vec<_>>().join("/")
}
