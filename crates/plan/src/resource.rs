//! Resources: things outside that have versions, and how to check, fetch and write them.

use crate::{Binding, Command, Listing, Scope, Server, ToolUse, digest};
use serde_json::Value;
use std::{sync::Arc, time::Duration};

#[derive(Debug)]
pub struct Resource {
    pub name: String,
    pub kind: Arc<ResourceType>,
    pub source: Arc<Value>,
    /// Its own variables and its type's.
    pub env: Vec<String>,
    pub check_every: Option<Duration>,
    pub check_timeout: Duration,
    pub webhook_token_env: Option<String>,
}

#[derive(Debug)]
pub struct ResourceType {
    /// Of its declaration.
    pub digest: String,
    pub env: Vec<String>,
    pub check: Option<Stage>,
    pub fetch: Option<Stage>,
    pub write: Option<Stage>,
    /// The fields that identify a version. Empty, all do.
    pub key: Vec<String>,
    pub newest_first: bool,
}

#[derive(Debug)]
pub enum Stage {
    Shell(Command),
    Mcp(McpStage),
}

#[derive(Debug)]
pub struct McpStage {
    pub server: Arc<Server>,
    pub tool: String,
    /// Absent, `source` is sent, or by `out` its `params`.
    pub args: Option<Binding>,
    pub listing: Option<Listing>,
}

impl Resource {
    /// What its stages see, before their `version` and `params`.
    pub fn scope(&self) -> Scope<'static> {
        Scope::default().with("source", self.source.clone())
    }

    /// What tells this version from others.
    pub fn identify(&self, version: &Value) -> String {
        match self.kind.key.as_slice() {
            [] => digest(version),
            fields => digest(&fields.iter().map(|field| version[field].clone()).collect()),
        }
    }

    pub(crate) fn tool_uses(&self) -> Vec<ToolUse> {
        self.reading_uses().chain(self.writing_use(None)).collect()
    }

    pub fn checking_use(&self) -> Option<ToolUse> {
        self.tool_use("check", self.kind.check.as_ref(), self.source_keys())
    }

    pub(crate) fn reading_uses(&self) -> impl Iterator<Item = ToolUse> {
        self.checking_use().into_iter().chain(self.tool_use(
            "in",
            self.kind.fetch.as_ref(),
            self.source_keys(),
        ))
    }

    pub(crate) fn writing_use(&self, params: Option<&Binding>) -> Option<ToolUse> {
        self.tool_use("out", self.kind.write.as_ref(), params.and_then(Binding::keys))
    }

    fn source_keys(&self) -> Option<Vec<String>> {
        self.source.as_object().map(|source| source.keys().cloned().collect())
    }

    fn tool_use(
        &self,
        name: &str,
        stage: Option<&Stage>,
        by_default: Option<Vec<String>>,
    ) -> Option<ToolUse> {
        let Stage::Mcp(stage) = stage? else { return None };
        let sent = if name == "out" { "the put's `params`" } else { "the resource's `source`" };
        let hint = format!(
            "without `mcp.{name}.args`, the arguments are {sent}: add it there, \
             or map it in `args`"
        );
        Some(ToolUse {
            server: stage.server.clone(),
            tool: stage.tool.clone(),
            sends: stage.args.as_ref().map_or(by_default, Binding::keys),
            user: format!("resource {}", self.name),
            hint: stage.args.is_none().then_some(hint),
        })
    }
}
