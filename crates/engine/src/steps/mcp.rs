//! `mcp`: one call of a tool, or one a page.

use super::Fields;
use crate::effects::tool_call::{ToolCall, collect_pages};
use crate::walk::{Flow, Place};
use ratchetflow_plan::{McpStep, Scope};
use serde_json::json;

pub(super) async fn run(at: &Place<'_>, step: &McpStep, scope: &Scope<'_>) -> Flow<Fields> {
    let arguments = step.arguments.resolve(scope)?.into();
    let call = ToolCall {
        server: &step.server,
        tool: &step.tool,
        arguments,
        writes: &step.writes,
        is_read: false,
        resource: None,
        agent_workspace: None,
    };
    match &step.listing {
        None => Ok(call.make(at, scope).await?.0),
        Some(listing) => {
            let list = Box::pin(collect_pages(at, call, scope, listing)).await?;
            Ok(json!({"result": list, "content": []}).into())
        }
    }
}
