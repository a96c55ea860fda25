//! Durable workflows over MCP.
//!
//! A run only ever moves forward: it survives a crash, waits for people without holding memory,
//! and never repeats a write on a guess. A host program needs [`prepare`], [`Application`] and
//! [`Plugins`]:
//!
//! ```
//! use ratchetflow::{Application, Identity, Options, Plugins, Response, State, Status, prepare};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("greet.yml");
//! std::fs::write(&path, "
//! jobs:
//! - name: greet
//!   plan:
//!   - approval: { message: 'Greet {{ .payload.name }}?' }
//!   - { handler: hello, arguments: { name: { pointer: /payload/name } } }
//! ")?;
//! let plugins = Plugins::default().handler("hello", async |input, _| Ok(json!(["hello", input["name"]])));
//! let options = Options { state: State::Memory, plugins, ..Options::default() };
//! let app = Application::open(&prepare(&path)?, options).await?;
//!
//! let acme = Identity { tenant_id: Some("acme".into()), principal_id: None };
//! let run = app.run("greet", json!({"name": "Ada"}), &acme).await?;
//! assert_eq!(run.status, Status::Waiting);
//! assert!(app.get(&run.run_id, &Identity::default()).await.is_err());
//!
//! let yes = Response { value: json!(true), ..Response::default() };
//! assert_eq!(app.answer(&run.run_id, yes, &acme).await?.final_state, json!(["hello", "Ada"]));
//! app.close().await;
//! # Ok(()) }
//! ```
//!
//! Beneath it is the [`Engine`], on which the `ratchetflow` command and its server are built too.

mod agent;
mod application;
mod caller;
mod cases;
mod engine;
mod logins;
mod notify;
mod pipeline;
mod plugins;
mod process;
mod report;
mod state;
mod steps;
mod telemetry;
mod tool_call;
mod triggers;
mod walk;
pub mod words;

pub use agent::{Part, RequestedCall, Turn};
pub use application::{Application, Envelope, Prepared, prepare};
pub use caller::Caller;
pub use cases::{Difference, Verdict};
pub use engine::{
    Access, Engine, Event, INPUT_LIMIT_BYTES, NewToken, Observer, Options, Response, RunHandle,
    SESSION_LIFE, ServerReport, Start,
};
pub use pipeline::{PipelineFile, Version};
pub use plugins::{Context, Plugins, ProposedCall};
pub use report::{Entry, RunMetrics, RunResult, RunSummary, Transcript, WaitView, timestamp};
pub use state::State;
pub use telemetry::{TraceHeaders, metrics_text};
pub use triggers::{Build, ResourceReport, TriggerReport};
pub use walk::{Class, Failure, Outcome, Record, RecordKind};

pub use ratchetflow_gate as gate;
pub use ratchetflow_gate::{CredentialProvider, CredentialScope, Identity, OAuthProvider};
pub use ratchetflow_plan as plan;
pub use ratchetflow_plan::{Code, Error, Result};
pub use ratchetflow_store::{Role, RunFilter, Serves, Status, Token, User, WaitKind, WaitState};

/// Where a server is, unless it is told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:8088";
