//! `put`: a resource's `out`. Its result is the new version, or null.

use super::Fields;
use crate::effects::command::{Invocation, LazyWorkspace};
use crate::effects::tool_call::{ToolCall, structured_or_parsed};
use crate::effects::workspace::{mounted, read_artifact_file};
use crate::walk::{Flow, Place};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Put, Scope, Stage, parse_json};
use serde_json::{Value, json};
use std::sync::Arc;

pub(super) async fn run(at: &Place<'_>, put: &Put, scope: &Scope<'_>) -> Flow<Fields> {
    let mut texts = Vec::new();
    for (number, path) in put.files.iter().enumerate() {
        let text = read_artifact_file(
            &at.child(format!("#file{number}")),
            scope,
            Some(&put.inputs),
            &path.render(scope)?,
        )
        .await?;
        texts.push(
            text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned(),
        );
    }
    let params = put.params.resolve(&scope.branch().with(Put::FILES, json!(texts)))?;
    let data = put.resource.scope().with("params", params);
    match put.resource.kind.write.as_ref().ok_or_else(|| at.diverged())? {
        Stage::Mcp(stage) => {
            let mut reply =
                ToolCall::of_stage(stage, &data, "params")?.make_for_resource(at, &data).await?;
            Arc::make_mut(&mut reply)["result"] =
                structured_or_parsed(&reply, Value::is_object).unwrap_or_default();
            Ok(reply)
        }
        Stage::Shell(command) => {
            let invocation = Invocation {
                inputs: mounted(scope, &put.inputs)?,
                repeat: Repeat::Never,
                ..Invocation::reading(command.render(&data)?, &put.resource.env)
            };
            invocation
                .make(at, &LazyWorkspace::new(), |exit, _| async move {
                    exit.require_success()?;
                    Ok(json!({"result": parse_json(&exit.stdout).ok().filter(Value::is_object)}))
                })
                .await
        }
    }
}
