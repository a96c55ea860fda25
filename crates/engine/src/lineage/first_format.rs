//! What a run that release 0.1.0 resumed has inherited, read as entries.
//!
//! That release kept each message of a call apart, by its key without tries and attempts, and
//! kept neither kinds, targets nor arguments.

use super::entry::{AnswerKind, Entry, RaceWinner, Subject, Write, winner_identity};
use super::outline::Outline;
use super::resume::Inheritance;
use crate::journal::{
    CallReply, Doubt, Failure, HandlerRequest, Key, Known, Mark, Outcome, TaskNews, Writable,
};
use crate::waits::{Decision, signature};
use ratchetflow_store::Answer;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Deserialize)]
pub(crate) struct FirstInheritance {
    effects: BTreeMap<Key, Message>,
    /// With the hash of the question.
    answers: BTreeMap<Key, (String, Answer)>,
}

#[derive(Deserialize)]
struct Message {
    hash: String,
    outcome: Outcome<Arc<Value>>,
    wrote: bool,
    /// It is a failure that a loop has gone past.
    is_past: bool,
}

impl FirstInheritance {
    pub(crate) fn read(&self, outline: &Outline) -> Inheritance {
        let operations = self.effects.iter().filter(|(key, _)| key.operation() == **key);
        let answers = self.answers.iter().filter(|(key, _)| key.operation() == **key);
        let entries = operations
            .filter_map(|(key, first)| self.effect(key, first))
            .chain(answers.map(|(key, (hash, answer))| answer_entry(key, hash, answer)));
        // With no stamps, an answer stands for as long as nothing new has been done before it.
        let entries = entries.map(|entry| Entry {
            stamp: 0,
            presence: outline.presence(&entry.slot),
            ..entry
        });
        Inheritance { entries: entries.collect(), ..Inheritance::default() }
    }

    fn effect(&self, key: &Key, first: &Message) -> Option<Entry> {
        let entry = |subject, outcome| {
            Entry::new(key, step_name(key), first.hash.clone(), subject, outcome)
        };
        if key.ends_in(Mark::Winner) {
            let winner = json!(RaceWinner {
                position: usize::deserialize(&**first.outcome.output()?).ok()?,
                step: None
            });
            return Some(Entry {
                slot: key.parent().slot().child(Mark::Won),
                identity: winner_identity(),
                ..entry(Subject::Winner, Outcome::Done(winner.into()))
            });
        }
        let later = key.inside(&self.effects).filter(|(inner, _)| inner.operation() == *key);
        let messages: Vec<_> =
            [first].into_iter().chain(later.map(|(_, message)| message)).collect();
        let ending = messages.iter().find(|message| !message.is_unfinished());
        // A conversation was marked as having written if any of its calls had.
        let is_conversation = first.outcome.output().is_some_and(|output| output.is_null());
        if is_conversation || !first.wrote {
            return Some(entry(
                Subject::Read { is_work: !key.is_in_conversation() },
                ending?.outcome.clone(),
            ));
        }

        let is_past = ending.is_some_and(|message| message.is_past);
        let mut answers = key
            .inside(&self.answers)
            .filter(|(inner, _)| inner.ends_in(Mark::Uncertain) && inner.operation() == *key);
        let outcome = match (answers.next(), ending) {
            (Some((_, (_, answer))), _) if let Decision::Done { result } = Decision::of(answer) => {
                Outcome::Done(HandlerRequest::declared_done(
                    result.unwrap_or_default(),
                    signature(answer),
                ))
            }
            (_, Some(message)) => message.outcome.clone(),
            (_, None) => Outcome::Unknown(Failure::unrecorded()),
        };
        let known = match &outcome {
            Outcome::Failed(failure) if failure.is_cancellation() => Known::InDoubt(Doubt::Stopped),
            Outcome::Failed(failure) if !failure.is_final => Known::Declined,
            Outcome::Failed(_) | Outcome::Done(_) => Known::Happened,
            Outcome::Unknown(_) | Outcome::Intent => Known::InDoubt(Doubt::NoAnswer),
        };
        let write = Write {
            known,
            target: None,
            arguments: Value::Null,
            was_repeatable: false,
            lacks_result: false,
        };
        let entry = entry(Subject::Write(write), outcome);
        if entry.has_failed() && !is_past { entry.reopened() } else { Some(entry) }
    }
}

impl Message {
    /// Whether it is a tool's question or the start of its task, and not the end of its call.
    fn is_unfinished(&self) -> bool {
        let news = self.outcome.output().and_then(|output| TaskNews::deserialize(&**output).ok());
        news.is_some_and(|news| !matches!(news, TaskNews::Ended(CallReply::Done(_))))
    }
}

fn answer_entry(key: &Key, hash: &str, answer: &Answer) -> Entry {
    let kind = match answer.response {
        Value::Bool(true) => AnswerKind::Approval,
        Value::Bool(false) => AnswerKind::Rejection,
        _ => AnswerKind::Value,
    };
    let subject = Subject::Answer { kind, given_after: 0 };
    Entry::new(key, step_name(key), hash.to_owned(), subject, Outcome::Done(json!(answer).into()))
}

fn step_name(key: &Key) -> Arc<str> {
    key.steps().next_back().cloned().unwrap_or_default()
}
