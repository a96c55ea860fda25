//! How a step or an effect failed. This is a stored format.

use super::key::Key;
use super::known::Known;
use ratchetflow_gate::{Fate, Fault};
use ratchetflow_plan::{Code, Error, Retry};
use ratchetflow_store::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::time::Duration;

/// A server or a provider that asks for a longer pause has the request fail instead.
const RETRY_AFTER_LIMIT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Class {
    /// The work ran, and its answer was no.
    Failed,
    /// The work could not run as written.
    Errored,
    Aborted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) class: Class,
    #[serde(with = "StoredError")]
    pub(crate) error: Error,
    /// Set if the cause may pass: the least wait before another try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_after_ms: Option<u64>,
    /// The server found the request itself invalid.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) refused: bool,
    /// No attempt may follow it: it is a timeout, say, or came after a write had happened.
    #[serde(rename = "performed", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_final: bool,
    /// A sending got no definite answer. That was no cause to ask a person, as it was safe to repeat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unanswered: bool,
    /// What it says of the write that has failed, if one has.
    #[serde(skip)]
    pub(crate) known: Known,
    /// The message says which step it is about.
    #[serde(skip)]
    pub(crate) is_placed: bool,
    /// In a tracked walk, the slots of the steps that it has come from and passed through.
    #[serde(skip)]
    pub(crate) failed_steps: Vec<Key>,
}

/// An error with its cause, which callers are not sent.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
struct StoredError {
    code: Code,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    details: Option<Box<Map<String, Value>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cause: Option<Box<str>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let class = match error.code {
            Code::Cancelled | Code::WaitExpired => Class::Aborted,
            Code::ToolError
            | Code::Rejected
            | Code::Timeout
            | Code::WriteUnconfirmed
            | Code::CommandFailed
            | Code::AssertionFailed
            | Code::JobAssertionFailed
            | Code::MaxVisitsExceeded
            | Code::RequiredToolUnmet
            | Code::AgentLooping => Class::Failed,
            _ => Class::Errored,
        };
        Self {
            class,
            error,
            retry_after_ms: None,
            refused: false,
            is_final: false,
            is_unanswered: false,
            known: Known::NotPerformed,
            is_placed: false,
            failed_steps: Vec::new(),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self {
            retry_after_ms: fault.retry_after.map(|wait| wait.as_millis() as u64),
            refused: fault.request_invalid,
            is_final: fault.fate == Fate::Answered && fault.error.code != Code::ToolError,
            ..fault.error.into()
        }
    }
}

impl Failure {
    /// For a write whose result is unusable, and for whatever else must not be tried again.
    pub(crate) fn conclusive(error: Error) -> Self {
        Self { is_final: true, ..error.into() }
    }

    /// After so many `failures`: exponential, with full jitter. None if there is to be no retry.
    pub(crate) fn pause_before_retry(&self, retry: Retry, failures: u32) -> Option<Duration> {
        let floor = Duration::from_millis(self.retry_after_ms?);
        let ceiling = retry.initial_delay.saturating_mul(2u32.saturating_pow(failures - 1));
        let pause = ceiling.min(retry.max_delay).mul_f64(rand::random()).max(floor);
        (failures < retry.max_attempts && floor <= RETRY_AFTER_LIMIT).then_some(pause)
    }

    pub(crate) fn ends_attempts(&self) -> bool {
        self.is_final || self.class == Class::Aborted || self.error.code == Code::Rejected
    }

    pub(crate) fn is_cancellation(&self) -> bool {
        self.error.code == Code::Cancelled
    }

    /// Why a write with an intent and no outcome is in doubt.
    pub(crate) fn unrecorded() -> Self {
        Error::new(Code::DependencyFailure, "the process stopped before the outcome was recorded")
            .into()
    }

    pub(crate) fn cancelled() -> Self {
        Error::new(Code::Cancelled, "it was cancelled").into()
    }
}

impl From<Class> for Status {
    fn from(class: Class) -> Self {
        match class {
            Class::Failed => Self::Failed,
            Class::Errored => Self::Errored,
            Class::Aborted => Self::Aborted,
        }
    }
}
