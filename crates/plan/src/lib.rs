//! Source text to a checked [`Plan`], and the small languages inside it: bindings, templates
//! and conditions. This crate knows no network, database, clock or environment.

mod agent;
mod binding;
pub mod case;
mod condition;
mod digest;
mod error;
pub mod format;
pub mod graph;
mod job;
mod json;
mod notify;
mod read;
mod resource;
mod schedule;
mod schema;
mod scope;
mod server;
mod shell;
mod step;
mod template;
mod vars;

pub use agent::{
    Agent, AgentStep, Builtin, Choice, Grant, GrantKind, Model, OutputMode, Sampling, Wire,
    tool_alias,
};
pub use binding::{Binding, Pointer};
pub use condition::Condition;
pub use digest::{digest, digest_bytes, same_secret};
pub use error::{Code, Error, Result, counted, did_you_mean};
pub use job::{Job, JobExpectations, ModelUse, Plan, Preflight, Scheduling, Settings, ToolUse};
pub use json::{find_loss, parse_json, same_value};
pub use notify::{Notify, Occasion};
pub use read::{
    FILE_LIMIT_BYTES, PROJECT_ROOT, Sources, parse_duration, read_cases, read_plan, read_servers,
    read_vars,
};
pub use resource::{McpStage, Resource, ResourceType, Stage};
pub use schedule::Schedule;
pub use schema::{Schema, kind_of};
pub use scope::{Additions, Scope};
pub use server::{
    Auth, Catalog, CatalogTool, Effect, Http, OAuth, Retry, Server, Session, Setting, Stdio,
    Transport, check_endpoint, is_loopback,
};
pub use shell::{Command, Script};
pub use step::*;
pub use template::Template;
pub use vars::{Vars, as_text};
