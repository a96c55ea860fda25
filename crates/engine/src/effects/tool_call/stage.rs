//! The calls that a resource's stages make.

use super::ToolCall;
use crate::journal::{Class, Failure};
use crate::walk::{Flow, Place};
use ratchetflow_plan::{McpStage, Result, Scope, Writes};
use serde_json::Value;
use std::sync::Arc;

impl<'c> ToolCall<'c> {
    /// Without `args`, the root `payload` of `data` is sent: `source` to read, `params` to write.
    pub(crate) fn of_stage(stage: &'c McpStage, data: &Scope, payload: &str) -> Result<Self> {
        let arguments = match &stage.args {
            Some(args) => args.resolve(data)?,
            None => data.root(payload).map(|value| Value::clone(value)).unwrap_or_default(),
        };
        let is_read = payload == "source";
        Ok(Self {
            server: &stage.server,
            tool: &stage.tool,
            arguments,
            writes: if is_read { &Writes::Deny } else { &Writes::Allow },
            is_read,
            agent_workspace: None,
        })
    }

    /// A tool's own error is an error here, where for an `mcp` step it is a failure.
    pub(crate) async fn make_for_resource(
        &self,
        at: &Place<'_>,
        data: &Scope<'_>,
    ) -> Flow<Arc<Value>> {
        let as_error =
            |failure: Failure| Failure { class: failure.class.max(Class::Errored), ..failure };
        self.make(at, data).await.map_err(|stop| stop.map(as_error))
    }
}

/// A reply's structured content if it `fits`, or else its first text block that parses and does.
pub(crate) fn structured_or_parsed(reply: &Value, fits: fn(&Value) -> bool) -> Option<Value> {
    let texts = reply["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str());
    let parsed = texts.filter_map(|text| serde_json::from_str(text).ok());
    std::iter::once(reply["result"].clone()).chain(parsed).find(fits)
}
