//! What is known of a write.

use super::failure::Failure;
use super::record::{Effect, Outcome};
use ratchetflow_plan::Code;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ops::RangeInclusive;

/// A shell exits with 128 and the signal's number when the program that it ran was killed.
/// 129 is left out, since git uses it for a wrong usage.
const KILLED: RangeInclusive<i64> = 130..=159;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Known {
    /// It was never sent, or was turned away unread.
    #[default]
    NotPerformed,
    /// The tool said no, or the command exited by itself with a failure.
    Declined,
    /// It succeeded, or a person said so. Its result may be unusable all the same.
    Happened,
    InDoubt(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    /// No definite answer came, or something else killed the command.
    NoAnswer,
    /// We stopped the command ourselves: for a timeout, a cancel or a lost race.
    Stopped,
}

impl Known {
    /// Of a write that was sent.
    pub(crate) fn of<E: Effect>(outcome: &Outcome<E::Output>) -> Self {
        match outcome {
            Outcome::Done(_) => Self::Happened,
            Outcome::Failed(failure) if !failure.is_unanswered => E::known_after(failure),
            Outcome::Failed(_) | Outcome::Unknown(_) | Outcome::Intent => {
                Self::InDoubt(Doubt::NoAnswer)
            }
        }
    }

    pub(crate) fn may_have_happened(self) -> bool {
        match self {
            Self::NotPerformed | Self::Declined => false,
            Self::Happened | Self::InDoubt(_) => true,
        }
    }

    pub(crate) fn of_failed_call(failure: &Failure) -> Self {
        match failure.error.code {
            Code::ToolError => Self::Declined,
            Code::InvalidOutput | Code::ToolOutputLimitExceeded => Self::Happened,
            _ if failure.is_final => Self::Happened,
            _ => Self::NotPerformed,
        }
    }

    pub(super) fn of_failed_command(failure: &Failure) -> Self {
        let exit_code = failure.error.detail("exit_code").and_then(Value::as_i64);
        match (failure.error.code, exit_code) {
            (Code::Cancelled | Code::CommandOutputLimitExceeded, _) => {
                Self::InDoubt(Doubt::Stopped)
            }
            _ if failure.is_final => Self::Happened,
            (_, Some(0)) => Self::Happened,
            (_, Some(code)) if exit_means_killed(code) => Self::InDoubt(Doubt::NoAnswer),
            (_, Some(_)) => Self::Declined,
            (_, None) => Self::NotPerformed,
        }
    }
}

pub(crate) fn exit_means_killed(code: i64) -> bool {
    KILLED.contains(&code)
}
