//! Where a test case takes the place of the world. The gate has the same for MCP servers.

use crate::journal::Turn;
use ratchetflow_plan::Result;
use serde_json::Value;

/// Each method gives None where the real thing is to be used.
pub(crate) trait StandIn: Send + Sync {
    /// A model's reply to what the user last `said`.
    fn turn(&self, _step: &str, _said: Option<&str>) -> Option<Result<Turn>> {
        None
    }

    /// A command's exit code and output.
    fn command(&self, _step: &str, _run: &str) -> Option<Result<(i32, String)>> {
        None
    }

    /// Is told of each tool call as it is sent.
    fn note_call(&self, _server: &str, _tool: &str, _arguments: &Value) {}
}

/// Stands in for nothing.
pub(crate) struct RealWorld;

impl StandIn for RealWorld {}
