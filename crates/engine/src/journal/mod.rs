//! A run's journal: its keys, its records, and their way to disk.

mod calls;
mod failure;
mod key;
mod known;
mod log;
mod reads;
mod record;
mod turn;

pub use calls::ToolOutput;
pub(crate) use calls::{
    CallReply, CallRequest, CommandOutput, CommandRequest, HandlerRequest, TaskNews, TaskWatch,
    Writable,
};
pub(crate) use failure::{Class, Failure};
pub(crate) use key::{Counter, Key, Mark, Segment, StepKey};
pub(crate) use known::{Doubt, Known, exit_means_killed};
pub(crate) use log::{Journal, Urgency};
pub use reads::ChosenVersion;
pub(crate) use reads::{
    ChosenVersions, ConversationStart, EarlierAnswer, ErrorForModel, FailedModelCall, FileAccess,
    FixedVersions, GivenInput, GuardCheck, Note, RunInput, StepEnd, TurnRequest, VersionChoice,
};
pub(crate) use record::{Effect, Exchange, InRecord, Origin, Outcome, Record};
pub use turn::{Part, RequestedCall, Turn};
