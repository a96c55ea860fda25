//! Source text to a checked [`Plan`], and the small languages inside it: bindings, templates
//! and conditions. This crate knows no network, database, clock or environment.

mod binding;
mod condition;
mod digest;
mod error;
mod job;
mod json;
mod read;
mod schema;
mod scope;
mod server;
mod template;

pub use binding::{Binding, Pointer};
pub use condition::Condition;
pub use digest::{digest, digest_bytes};
pub use error::{Code, Error, Result, counted, did_you_mean};
pub use job::{
    Ask, Audience, Job, McpStep, Paging, Plan, Preflight, Question, Step, StepKind, Writes,
};
pub use json::parse_json;
pub use read::{FILE_LIMIT_BYTES, Sources, parse_duration, read_plan, read_servers};
pub use schema::{Schema, kind_of};
pub use scope::Scope;
pub use server::{
    Auth, Catalog, CatalogTool, Effect, Http, OAuth, Retry, Server, Session, Setting, Stdio,
    Transport, check_endpoint, is_loopback,
};
pub use template::Template;
