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

// The layers, each of which uses only those after it. `.ci/boundaries` holds them to that.
mod api;

mod runtime;

mod transcript;

mod steps;

mod effects;

mod walk;

mod services;

mod lineage;

mod waits;

mod journal;

mod access;

mod logins;
mod pipeline;
mod state;
mod telemetry;
pub mod words;

pub use access::Caller;
pub use api::{
    Access, Accounts, Application, Connection, Difference, Engine, Envelope, McpServer, NewToken,
    Prepared, ResourceReport, Response, RunHandle, SESSION_LIFE, ServerReport, Start,
    TriggerReport, Verdict, prepare,
};
pub use effects::resources::Build;
pub use journal::{ChosenVersion, Part, RequestedCall, ToolOutput, Turn};
pub use lineage::{ResumeChoice, ResumeDecision};
pub use pipeline::{PipelineFile, Version};
pub use runtime::{DEFAULT_URL, Options};
pub use services::{Context, Plugins, ProposedCall};
pub use state::State;
pub use steps::INPUT_LIMIT_BYTES;
pub use telemetry::{TraceHeaders, metrics_text};
pub use transcript::{
    AnswerView, CommandView, Earlier, EntryState, Event, Observer, PreviewItem, ResumePreview,
    RunMetrics, RunResult, RunSummary, Transcript, TranscriptEntry, WaitEntry, WaitView, Work,
    WorkEntry,
};
pub use waits::Expects;
pub use words::timestamp;

pub use ratchetflow_gate::oauth::{LoginLock, LoginReport, LoginStore, PendingLogin};
pub use ratchetflow_gate::{CredentialProvider, CredentialScope, Identity, OAuthProvider};
pub use ratchetflow_plan::{Code, Error, OAuth, Result};
pub use ratchetflow_store::{Role, RunFilter, Serves, Status, Token, User, WaitKind, WaitState};
