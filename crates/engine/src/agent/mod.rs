//! Agents: a bounded loop of model turns and tool calls, each of them an effect of its own.
//!
//! Only the model's replies and the tools' results are recorded. The conversation is built from
//! them again on every replay, so the journal grows in proportion to it.

mod bench;
mod calls;
mod conversation;
mod duties;
mod files;
mod loops;
mod provider;
mod question;
mod reply;
mod schema;
mod search;
mod toolbox;
mod turn;

pub(crate) use bench::Bench;
pub(crate) use conversation::{Brief, Conclusion, Setting, converse};
pub(crate) use provider::Providers;
pub use turn::{Part, RequestedCall, Turn};
