//! Agents: a bounded loop of model turns and tool calls, each of them an effect of its own.
//!
//! Only the model's replies and the tools' results are recorded. The conversation is built from
//! them again on every replay, so the journal grows in proportion to it.

mod builtins;
mod calls;
mod conversation;
mod duties;

pub(crate) use conversation::{Assignment, Conclusion, Shared, converse};

mod loops;
mod provider;

mod schema;

mod toolbox;
