//! All that a run did, in order, with each write's intent and outcome as one entry.

use super::privacy::allowed_for;
use super::results::{RunSummary, WaitView};
use super::work::Work;
use crate::access::Caller;
use crate::journal::{Key, Record};
use crate::words::{plain, timestamp};
use ratchetflow_plan::{Error, Result};
use ratchetflow_store::{self as store, Answer, Claim, Millis, Wait, WaitState};
use serde::Serialize;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    #[serde(flatten)]
    pub summary: RunSummary,
    #[serde(rename = "transcript")]
    pub entries: Vec<TranscriptEntry>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum TranscriptEntry {
    Work(Box<WorkEntry>),
    Wait(Box<WaitEntry>),
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkEntry {
    #[serde(flatten)]
    pub work: Work,
    pub step: Arc<str>,
    /// The key of the step of the run's own job that it belongs to.
    #[serde(skip)]
    pub step_key: Arc<str>,
    pub state: EntryState,
    /// When it ended or, until then, began, in milliseconds since 1970.
    pub at: Millis,
    pub duration_ms: u64,
    /// Set if it was not done here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_from: Option<Earlier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct WaitEntry {
    #[serde(flatten)]
    pub wait: WaitView,
    #[serde(skip)]
    pub step_key: Arc<str>,
    pub state: WaitState,
    pub answer: Option<AnswerView>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AnswerView {
    pub by: String,
    pub at: String,
    pub comment: Option<String>,
    pub response: Value,
    #[serde(skip)]
    pub given_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryState {
    Running,
    Waiting,
    Succeeded,
    Skipped,
    Failed,
    Errored,
    Aborted,
    /// It is a write that may or may not have happened.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Earlier {
    #[strum(to_string = "the earlier run")]
    Run,
    #[strum(to_string = "an earlier attempt")]
    Attempt,
}

impl Transcript {
    pub(crate) fn of(Claim { run, journal }: Claim, caller: &Caller) -> Result<Self> {
        let mut waits = run.waits.iter().peekable();
        let mut entries = Vec::new();
        // By the key of the outcome that each awaits: its position among the entries, and itself.
        let mut intents = HashMap::<Key, (usize, Record)>::new();
        for stored in &journal {
            while let Some(wait) = waits.next_if(|wait| wait.question.position <= stored.position) {
                entries.push(WaitEntry::of(wait, caller)?);
            }
            let key = Key::parse(&stored.key)?;
            let record: Record = store::from_json(&stored.record)?;
            let intent = intents.remove(&key);
            let entry = WorkEntry::of(&key, &record, intent.as_ref().map(|(_, intent)| intent));
            let Some(entry) = entry.and_then(|entry| allowed_for(entry, caller)) else { continue };
            let entry = TranscriptEntry::Work(entry.into());
            if let Some((position, _)) = intent {
                entries[position] = entry;
                continue;
            }
            if let Some((message, _)) = key.intent() {
                intents.insert(message, (entries.len(), record));
            }
            entries.push(entry);
        }
        for wait in waits {
            entries.push(WaitEntry::of(wait, caller)?);
        }
        Ok(Self { summary: RunSummary::of(run, caller), entries })
    }

    /// The run's `payload`. None if its steps have been pruned.
    pub fn payload(&self) -> Option<&Value> {
        self.work().find_map(|entry| {
            if let Work::Input { payload, .. } = &entry.work { Some(&**payload) } else { None }
        })
    }

    pub fn work(&self) -> impl DoubleEndedIterator<Item = &WorkEntry> {
        self.entries.iter().filter_map(|entry| {
            if let TranscriptEntry::Work(work) = entry { Some(&**work) } else { None }
        })
    }
}

impl TranscriptEntry {
    pub fn step_key(&self) -> &str {
        match self {
            Self::Work(entry) => &entry.step_key,
            Self::Wait(entry) => &entry.step_key,
        }
    }

    pub fn state(&self) -> EntryState {
        match self {
            Self::Work(entry) => entry.state,
            Self::Wait(entry) => match (entry.state, &entry.answer) {
                (WaitState::Open, _) => EntryState::Waiting,
                (_, Some(answer)) if answer.response == false => EntryState::Failed,
                (_, Some(_)) => EntryState::Succeeded,
                (_, None) => EntryState::Aborted,
            },
        }
    }
}

impl WaitEntry {
    fn of(wait: &Wait, caller: &Caller) -> Result<TranscriptEntry> {
        let entry = Self {
            wait: WaitView::of(wait, caller),
            step_key: first_step(&Key::parse(&wait.key)?),
            state: wait.state,
            answer: wait.answer.as_ref().map(AnswerView::of),
        };
        Ok(TranscriptEntry::Wait(entry.into()))
    }
}

impl AnswerView {
    pub(super) fn of(answer: &Answer) -> Self {
        Self {
            by: answer.by.clone(),
            at: timestamp(answer.at),
            comment: answer.comment.clone(),
            response: answer.response.clone(),
            given_at: answer.at,
        }
    }

    /// `approved by ada`.
    pub fn summary(&self) -> String {
        let verb = match self.response {
            Value::Bool(true) => "approved",
            Value::Bool(false) => "rejected",
            _ => "answered",
        };
        format!("{verb} by {}", plain(&self.by))
    }
}

pub(super) fn first_step(key: &Key) -> Arc<str> {
    key.steps().next().cloned().unwrap_or_default()
}
