//! How a step or an effect failed. This is a stored format.

use ratchetflow_gate::{Fate, Fault};
use ratchetflow_plan::{Code, Error, Retry};
use ratchetflow_store::Status;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A server or a provider that asks for a longer pause has the request fail instead.
const RETRY_AFTER_LIMIT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// The work ran, and its answer was no.
    Failed,
    /// The work could not run as written.
    Errored,
    Aborted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub class: Class,
    pub error: Error,
    /// Set if the cause may pass: the least wait before another try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_after_ms: Option<u64>,
    /// The server found the request itself invalid.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) refused: bool,
    /// A write that happened, though its reply was unusable. Nothing may repeat it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) performed: bool,
    /// The message says which step it is about.
    #[serde(skip)]
    pub(crate) is_placed: bool,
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
            performed: false,
            is_placed: false,
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self {
            retry_after_ms: fault.retry_after.map(|wait| wait.as_millis() as u64),
            refused: fault.request_invalid,
            performed: fault.fate == Fate::Answered && fault.error.code != Code::ToolError,
            ..fault.error.into()
        }
    }
}

impl Failure {
    /// For a write whose result is unusable, and for whatever else must not be tried again.
    pub(crate) fn lasting(error: Error) -> Self {
        Self { performed: true, ..error.into() }
    }

    /// After so many `failures`: exponential, with full jitter. None if there is to be no retry.
    pub(crate) fn pause_before_retry(&self, retry: Retry, failures: u32) -> Option<Duration> {
        let floor = Duration::from_millis(self.retry_after_ms?);
        let ceiling = retry.initial_delay.saturating_mul(2u32.saturating_pow(failures - 1));
        let pause = ceiling.min(retry.max_delay).mul_f64(rand::random()).max(floor);
        (failures < retry.max_attempts && floor <= RETRY_AFTER_LIMIT).then_some(pause)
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
