//! The calls that a resource's stages make.

use super::ToolCall;
use crate::journal::{Class, Failure, ToolOutput};
use crate::walk::{Flow, Place};
use ratchetflow_plan::{McpStage, Result, Scope, Writes};
use serde_json::Value;

/// Which way a stage's call goes.
#[derive(Clone, Copy)]
pub(crate) enum Direction<'r> {
    /// `check` and `in`. Without `args`, the resource's `source` is sent.
    Read,
    /// `out`, of the resource with this name. Without `args`, the step's `params` are sent.
    Write(&'r str),
}

impl<'c> ToolCall<'c> {
    pub(crate) fn of_stage(
        stage: &'c McpStage,
        data: &Scope,
        direction: Direction<'c>,
    ) -> Result<Self> {
        let (root, writes, resource) = match direction {
            Direction::Read => ("source", &Writes::Deny, None),
            Direction::Write(resource) => ("params", &Writes::Allow, Some(resource)),
        };
        let arguments = match &stage.args {
            Some(args) => args.resolve(data)?.into(),
            None => data.root(root).cloned().unwrap_or_default(),
        };
        Ok(Self {
            server: &stage.server,
            tool: &stage.tool,
            is_read: resource.is_none(),
            agent_workspace: None,
            arguments,
            writes,
            resource,
        })
    }

    /// A tool's own error is an error here, where for an `mcp` step it is a failure.
    pub(crate) async fn make_for_resource(
        &self,
        at: &Place<'_>,
        data: &Scope<'_>,
    ) -> Flow<ToolOutput> {
        let as_error =
            |failure: Failure| Failure { class: failure.class.max(Class::Errored), ..failure };
        self.make(at, data).await.map_err(|stop| stop.map(as_error))
    }
}

/// A reply's structured content if it `fits`, or else its first text block that parses and does.
pub(crate) fn structured_or_parsed(reply: &ToolOutput, fits: fn(&Value) -> bool) -> Option<Value> {
    let texts = reply.content().iter().filter_map(|block| block["text"].as_str());
    let parsed = texts.filter_map(|text| serde_json::from_str(text).ok());
    std::iter::once(reply.result().clone()).chain(parsed).find(fits)
}
