//! What hosts, the server and the command call. Whatever is done for somebody takes a
//! [`Caller`](crate::Caller), and is checked here.

mod accounts;
mod answers;
mod application;
mod cases;
mod engine;
mod follow;
mod history;
mod keys;
mod resume;
mod servers;
mod start;
mod tokens;
mod triggers;
mod versions;

pub use accounts::{Accounts, SESSION_LIFE};
pub use answers::Response;
pub use application::{Application, Envelope, Prepared, prepare};
pub use cases::{Difference, Verdict};
pub use engine::Engine;
pub use servers::{Connection, McpServer, ServerReport};
pub use start::{RunHandle, Start};
pub use tokens::{Access, NewToken};
pub use triggers::{ResourceReport, TriggerReport};
