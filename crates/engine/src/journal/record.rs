//! What the journal holds for one effect. This is a stored format.

use super::calls::{CallRequest, CommandRequest, HandlerRequest, TaskWatch};
use super::failure::Failure;
use super::key::Key;
use super::known::Known;
use super::reads::{
    ConversationStart, EarlierAnswer, FailedModelCall, FileAccess, GivenInput, GuardCheck, Note,
    StepEnd, TurnRequest, VersionChoice,
};
use ratchetflow_plan::Result;
use ratchetflow_store::Millis;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt::Debug;
use std::sync::Arc;

const USUAL_BYTES: usize = 512;

/// A kind of thing that a run asks for, as its record shows it.
pub(crate) trait Effect:
    Clone + Debug + Serialize + DeserializeOwned + Send + Sync + InRecord + 'static
{
    type Output: Clone + Debug + Serialize + DeserializeOwned + Send + Sync;
    /// Whether it is a step's own work, which people know the step by.
    const IS_WORK: bool = false;

    /// What a failure says of a write of this kind that was sent.
    fn known_after(_failure: &Failure) -> Known {
        Known::Declined
    }
}

/// Ties an effect to its variant of [`Record`].
pub(crate) trait InRecord: Sized {
    fn into_record(exchange: Exchange<Self>) -> Record
    where
        Self: Effect;
    fn in_record(record: &Record) -> Option<&Exchange<Self>>
    where
        Self: Effect;
}

/// A request, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Exchange<E: Effect> {
    pub(crate) step: Arc<str>,
    /// When it was recorded.
    pub(crate) at: Millis,
    pub(crate) duration_ms: u64,
    /// Of the request. A replay that asks for anything else has diverged.
    pub(crate) hash: String,
    /// Left out of an intent's outcome, since the intent has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Arc<E>>,
    pub(crate) outcome: Outcome<E::Output>,
    /// It was not performed here, but taken over from an earlier run or attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) inherited: bool,
    /// What it was taken over from. Release 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
}

/// Names one thing that an earlier run or attempt did. Each answers for one place at most.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// Its position in what the run has inherited.
    EarlierRun(usize),
    /// Its key in this run.
    EarlierAttempt(Key),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome<T> {
    /// A write is about to be sent.
    Intent,
    Done(T),
    Failed(Failure),
    /// It may or may not have happened.
    Unknown(Failure),
}

macro_rules! records {
    ($($variant:ident($effect:ty),)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        pub(crate) enum Record {
            $($variant(Exchange<$effect>),)*
        }

        impl Record {
            pub(crate) fn origin(&self) -> Option<&Origin> {
                match self {
                    $(Self::$variant(exchange) => exchange.origin.as_ref(),)*
                }
            }

            /// What it says of its write, if it is the outcome of one that was sent.
            pub(crate) fn known(&self) -> Known {
                match self {
                    $(Self::$variant(exchange) => Known::of::<$effect>(&exchange.outcome),)*
                }
            }
        }

        $(impl InRecord for $effect {
            fn into_record(exchange: Exchange<Self>) -> Record {
                Record::$variant(exchange)
            }

            fn in_record(record: &Record) -> Option<&Exchange<Self>> {
                if let Record::$variant(exchange) = record { Some(exchange) } else { None }
            }
        })*
    };
}

records! {
    Input(GivenInput),
    Guard(GuardCheck),
    Call(CallRequest),
    Task(TaskWatch),
    Handler(HandlerRequest),
    Command(CommandRequest),
    Conversation(ConversationStart),
    Turn(TurnRequest),
    Refusal(FailedModelCall),
    Selection(VersionChoice),
    Files(FileAccess),
    Answer(EarlierAnswer),
    Decision(Note),
    Step(StepEnd),
}

impl Record {
    pub(crate) fn to_json(&self) -> String {
        let mut text = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut text, self).expect("records have only text keys");
        String::from_utf8(text).expect("JSON is UTF-8")
    }

    /// One of the run's own records, which no step has asked for.
    pub(crate) fn given<E: Effect>(at: Millis, output: E::Output) -> Self {
        E::into_record(Exchange {
            step: Arc::default(),
            at,
            duration_ms: 0,
            hash: String::new(),
            request: None,
            outcome: Outcome::Done(output),
            inherited: false,
            origin: None,
        })
    }

    /// Its output, if it is the record of an `E` that succeeded.
    pub(crate) fn output<E: Effect>(&self) -> Option<&E::Output> {
        E::in_record(self)?.outcome.output()
    }

    /// What it notes, if it is a note of a `T`.
    pub(crate) fn noted<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&**self.output::<Note>()?).ok()
    }
}

impl<T> Outcome<T> {
    pub(crate) fn output(&self) -> Option<&T> {
        if let Self::Done(output) = self { Some(output) } else { None }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) | Self::Unknown(failure) = self { Some(failure) } else { None }
    }

    /// The same outcome with another type of output. None if that could not be made.
    pub(crate) fn convert<U>(&self, convert: impl FnOnce(&T) -> Option<U>) -> Option<Outcome<U>> {
        Some(match self {
            Self::Intent => Outcome::Intent,
            Self::Done(output) => Outcome::Done(convert(output)?),
            Self::Failed(failure) => Outcome::Failed(failure.clone()),
            Self::Unknown(failure) => Outcome::Unknown(failure.clone()),
        })
    }
}

impl<T, E: Into<Failure>> From<Result<T, E>> for Outcome<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(|failure| Self::Failed(failure.into()), Self::Done)
    }
}
