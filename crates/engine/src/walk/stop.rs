//! The ways in which a step does not succeed.

use crate::journal::{Class, Failure};
use crate::telemetry::Trace;
use ratchetflow_plan::{Error, Result};

pub(crate) type Flow<T> = Result<T, Stop>;

#[derive(Debug)]
pub(crate) enum Stop {
    /// An outcome that the plan may react to.
    Failure(Failure),
    /// This branch waits for an answer. It is replayed when one comes.
    Waiting,
    /// The process is shutting down, and the next owner goes on from here; or a rehearsal can go no further.
    Released,
    /// The rule for writes forbids a step, so nothing more may run until a person has chosen.
    Refused(Error),
    /// The journal contradicts the plan, so nothing more may run.
    Diverged(Error),
}

impl Stop {
    pub(crate) fn class(&self) -> Option<Class> {
        if let Self::Failure(failure) = self { Some(failure.class) } else { None }
    }

    pub(crate) fn mark(&self, span: &Trace) {
        if let Self::Failure(failure) = self {
            span.fail(failure.error.code);
        }
    }

    pub(crate) fn is_cancellation(&self) -> bool {
        matches!(self, Self::Failure(failure) if failure.is_cancellation())
    }

    #[must_use]
    pub(crate) fn map(self, change: impl FnOnce(Failure) -> Failure) -> Self {
        if let Self::Failure(failure) = self { Self::Failure(change(failure)) } else { self }
    }
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Failure(failure.into())
    }
}
