//! Durable workflows over MCP.
//!
//! An [`Engine`] walks a checked plan over a journal, so that a run only ever moves forward: it
//! survives a crash, waits for people without holding memory, and never repeats a write on a
//! guess. The `ratchetflow` command and its server are built on this interface alone.

mod agent;
mod caller;
mod engine;
mod notify;
mod pipeline;
mod process;
mod report;
mod steps;
mod tool_call;
mod triggers;
mod walk;
pub mod words;

pub use agent::{Part, RequestedCall, Turn};
pub use caller::Caller;
pub use engine::{
    Access, Engine, Event, INPUT_LIMIT_BYTES, NewToken, Observer, Options, Response, RunHandle,
    SESSION_LIFE, ServerReport, Start, State,
};
pub use pipeline::{PipelineFile, Version};
pub use report::{Entry, RunMetrics, RunResult, RunSummary, Transcript, WaitView, timestamp};
pub use triggers::{Build, ResourceReport, TriggerReport};
pub use walk::{Class, Failure, Outcome, Record, RecordKind};

pub use ratchetflow_gate as gate;
pub use ratchetflow_gate::Identity;
pub use ratchetflow_plan as plan;
pub use ratchetflow_plan::{Code, Error, Result};
pub use ratchetflow_store::{Role, RunFilter, Serves, Status, Token, User, WaitKind, WaitState};

/// Where a server is, unless it is told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:8088";
