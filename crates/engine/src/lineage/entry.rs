//! One thing that a lineage has done. A resumed run stores these, so they are a stored format.

use super::order::Order;
use super::rule::Facts;
use crate::journal::{Doubt, Exchange, Failure, Key, Known, Origin, Outcome, Record, Writable};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) slot: Key,
    /// The name that people know its step by.
    pub(crate) step: Arc<str>,
    /// The hash of all that was asked. For a write, that is its target and its exact arguments.
    pub(crate) identity: String,
    pub(crate) subject: Subject,
    /// As the record of its kind holds it.
    pub(crate) outcome: Outcome<Arc<Value>>,
    /// A random number, which it keeps for as long as it stands. See [`Tracker::fingerprint`].
    pub(crate) stamp: u64,
    pub(crate) standing: Standing,
    pub(crate) presence: Presence,
    /// It was done by a hook that followed a failure.
    pub(crate) follows_failure: bool,
    /// What a record that takes it over names it by.
    #[serde(skip)]
    pub(crate) id: Option<Origin>,
    /// None if the latest walk did not come to it.
    #[serde(skip)]
    pub(crate) order: Option<Order>,
    /// It has stood through one attempt, and so stands through the rest.
    #[serde(skip)]
    pub(crate) is_pinned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    /// An effect that has changed nothing. It `is_work` if people know its step by it.
    Read {
        is_work: bool,
    },
    Write(Write),
    Answer {
        kind: AnswerKind,
        /// The fingerprint of all that came before it.
        given_after: u64,
    },
    /// A step ended in a failure.
    StepFailure(Rerun),
    /// The branch that won a race.
    Winner,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    pub(crate) known: Known,
    /// None in what release 0.1.0 has handed down.
    pub(crate) target: Option<Target>,
    pub(crate) arguments: Value,
    pub(crate) was_repeatable: bool,
    /// A person said that it happened, and did not say what it gave.
    pub(crate) lacks_result: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// `endpoint` is a hash of where the server is, by which it is known under another name.
    Tool {
        server: String,
        endpoint: String,
        tool: String,
    },
    /// `server` is set if it is written through one.
    Resource {
        name: String,
        server: Option<String>,
    },
    Handler(String),
    /// Its text, without its values.
    Command(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AnswerKind {
    Approval,
    Rejection,
    Value,
}

/// How a failed step goes on, when its failure is the one to get past.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rerun {
    /// It is a block, a job or a set of cells, and the steps inside it go on.
    Inside,
    /// It was broken off, and goes on from there.
    Continue,
    /// It came to a wrong end, which its own reads would only lead it to again.
    Restart,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// It is history.
    Stands,
    /// It is the failure that the lineage is to get past.
    Reopened,
    /// It happened, and a person is to give the result that later steps have missed.
    NeedsResult,
    /// A person has chosen to send it again.
    Released,
}

/// Whether the current plan will come to an entry's place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Presence {
    Certain,
    /// A `when`, a route or an outcome may lead past it.
    Possible,
    Gone,
}

impl Entry {
    pub(crate) fn new(
        key: &Key,
        step: Arc<str>,
        identity: String,
        subject: Subject,
        outcome: Outcome<Arc<Value>>,
    ) -> Self {
        Self {
            slot: key.slot(),
            step,
            identity,
            subject,
            outcome,
            stamp: rand::random(),
            standing: Standing::Stands,
            presence: Presence::Certain,
            follows_failure: key.follows_failure(),
            id: Some(Origin::EarlierAttempt(key.clone())),
            order: None,
            is_pinned: false,
        }
    }

    pub(crate) fn write(&self) -> Option<&Write> {
        if let Subject::Write(write) = &self.subject { Some(write) } else { None }
    }

    /// Whether it is a write that happened, or may have.
    pub(crate) fn has_written(&self) -> bool {
        self.write().is_some_and(|write| write.known.may_have_happened())
    }

    /// Whether it is such a write, and nobody has chosen to send it again.
    pub(crate) fn is_standing_write(&self) -> bool {
        self.has_written() && self.standing != Standing::Released
    }

    pub(crate) fn is_answer(&self, of_kind: AnswerKind) -> bool {
        matches!(self.subject, Subject::Answer { kind, .. } if kind == of_kind)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.outcome.failure().is_some() || self.is_answer(AnswerKind::Rejection)
    }

    /// What the rule is told when this very thing is asked for again.
    pub(crate) fn facts(&self) -> Option<Facts> {
        let write = self.write()?;
        Some(Facts {
            has_result: !self.has_failed(),
            ..Facts::of_failure(write.known, write.was_repeatable)
        })
    }

    /// Makes its failure the one to get past. None if nothing of it need be remembered then.
    pub(super) fn reopened(self) -> Option<Self> {
        match self.subject {
            _ if self.standing == Standing::Released => Some(self),
            Subject::Read { .. } | Subject::Write(_) => {
                Some(Self { standing: Standing::Reopened, ..self })
            }
            Subject::Answer { .. } | Subject::StepFailure(_) | Subject::Winner => None,
        }
    }
}

impl Target {
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Tool { server, endpoint, tool },
                Self::Tool { server: other_server, endpoint: other_endpoint, tool: other_tool },
            ) => tool == other_tool && (server == other_server || endpoint == other_endpoint),
            (Self::Resource { name, .. }, Self::Resource { name: other, .. })
            | (Self::Handler(name), Self::Handler(other))
            | (Self::Command(name), Self::Command(other)) => name == other,
            _ => false,
        }
    }

    pub(crate) fn server(&self) -> Option<&str> {
        match self {
            Self::Tool { server, .. } => Some(server),
            Self::Resource { server, .. } => server.as_deref(),
            Self::Handler(_) | Self::Command(_) => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool { server, tool, .. } => write!(f, "{server}.{tool}"),
            Self::Resource { name, .. } | Self::Handler(name) => f.write_str(name),
            Self::Command(text) => f.write_str(text.trim()),
        }
    }
}

/// The outcome of a [`Subject::Winner`].
#[derive(Serialize, Deserialize)]
pub(crate) struct RaceWinner {
    pub(crate) position: usize,
    /// The key of its step, which counts before its position.
    pub(crate) step: Option<String>,
}

impl Entry {
    /// For a write of which nothing is known but that it was about to be sent.
    pub(crate) fn of_unexplained_intent(operation: &Key, intent: &Record) -> Option<Self> {
        match intent {
            Record::Call(call) => Self::in_doubt(operation, call),
            Record::Handler(call) => Self::in_doubt(operation, call),
            Record::Command(command) => Self::in_doubt(operation, command),
            _ => None,
        }
    }

    fn in_doubt<E: Writable>(operation: &Key, intent: &Exchange<E>) -> Option<Self> {
        let write = Write {
            known: Known::InDoubt(Doubt::NoAnswer),
            target: None,
            arguments: intent.request.as_deref().map_or_default(E::arguments),
            was_repeatable: false,
            lacks_result: false,
        };
        let outcome = Outcome::Unknown(Failure::unrecorded());
        Self::new(
            operation,
            intent.step.clone(),
            intent.hash.clone(),
            Subject::Write(write),
            outcome,
        )
        .reopened()
    }
}

/// That of every [`Subject::Winner`], and of nothing else, so that a renamed race finds its own.
pub(crate) fn winner_identity() -> String {
    "winner".to_owned()
}
