//! What the journal holds for one effect. This is a stored format.

use super::failure::Failure;
use ratchetflow_plan::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

const USUAL_BYTES: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub kind: RecordKind,
    pub step: String,
    /// When it was recorded, in milliseconds since 1970.
    pub at: i64,
    pub duration_ms: u64,
    /// Of the request. A replay that asks for anything else has diverged.
    pub hash: String,
    /// Left out of an intent's outcome, since the intent has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Arc<Value>>,
    pub outcome: Outcome,
    /// It was not performed by this run, but taken over from the one that it resumes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordKind {
    /// The run's `payload` and `metadata`.
    Input,
    /// Whether a step's `when` held.
    Guard,
    Call,
    /// A host program's function.
    Handler,
    /// A shell command.
    Command,
    /// An agent's start, with the hash of all that it is given.
    Conversation,
    /// A model's reply.
    Turn,
    /// The error that a model got for a call.
    Refusal,
    /// The versions that a job's gets fetch.
    Selection,
    /// Files read from an artifact, or made into one.
    Files,
    /// A stretch of waiting on a tool's background task.
    Task,
    /// A choice of the engine's that could fall otherwise in another process.
    Decision,
    /// How a step ended, where that was not in success.
    Step,
}

impl Record {
    /// One of the records that a run is created with.
    pub(crate) fn given(kind: RecordKind, at: i64, value: Value) -> Self {
        Self {
            kind,
            step: String::new(),
            at,
            duration_ms: 0,
            hash: String::new(),
            request: None,
            outcome: Outcome::Done(value.into()),
            inherited: false,
        }
    }

    pub(crate) fn to_json(&self) -> String {
        let mut text = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut text, self).expect("records have only text keys");
        String::from_utf8(text).expect("JSON is UTF-8")
    }

    /// Whether it is only the engine's own, and says nothing of a step's work.
    pub fn is_bookkeeping(&self) -> bool {
        match self.kind {
            RecordKind::Guard => self.value().is_none_or(|held| **held != false),
            RecordKind::Files => self
                .request
                .as_ref()
                .is_none_or(|request| request.get("version").or(request.get("tool")).is_none()),
            RecordKind::Input
            | RecordKind::Decision
            | RecordKind::Selection
            | RecordKind::Conversation => true,
            _ => false,
        }
    }

    pub fn value(&self) -> Option<&Arc<Value>> {
        if let Outcome::Done(value) = &self.outcome { Some(value) } else { None }
    }
}

impl RecordKind {
    /// Whether it is a step's own work, which a resumed run does not do again.
    pub(crate) fn is_work(self) -> bool {
        matches!(
            self,
            Self::Call
                | Self::Handler
                | Self::Command
                | Self::Task
                | Self::Conversation
                | Self::Turn
                | Self::Refusal
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A write is about to be sent.
    Intent,
    Done(Arc<Value>),
    Failed(Failure),
    /// It may or may not have happened.
    Unknown(Failure),
}

impl<E: Into<Failure>> From<Result<Value, E>> for Outcome {
    fn from(result: Result<Value, E>) -> Self {
        result.map_or_else(|failure| Self::Failed(failure.into()), |value| Self::Done(value.into()))
    }
}
