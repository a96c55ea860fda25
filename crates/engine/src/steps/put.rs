//! `put`: a resource's `out`. Its result is the new version, or null.

use super::Fields;
use crate::effects::command::{Exit, Invocation, LazyWorkspace};
use crate::effects::tool_call::{Direction, ToolCall, structured_or_parsed};
use crate::effects::workspace::{mounted, read_artifact_file};
use crate::journal::{CommandOutput, Counter};
use crate::walk::{Flow, Place};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Put, Scope, Stage, parse_json};
use serde_json::{Value, json};
use std::sync::Arc;

pub(super) async fn run(at: &Place<'_>, put: &Put, scope: &Scope<'_>) -> Flow<Fields> {
    let mut texts = Vec::new();
    for (number, path) in put.files.iter().enumerate() {
        let text = read_artifact_file(
            &at.child(Counter::File.at(number)),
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
            let call = ToolCall::of_stage(stage, &data, Direction::Write(&put.resource.name))?;
            let reply = call.make_for_resource(at, &data).await?;
            let version = structured_or_parsed(&reply, Value::is_object).unwrap_or_default();
            let mut fields = reply.0;
            Arc::make_mut(&mut fields)["result"] = version;
            Ok(fields)
        }
        Stage::Shell(command) => {
            let invocation = Invocation {
                inputs: mounted(scope, &put.inputs)?,
                repeat: Repeat::Never,
                resource: Some(&put.resource.name),
                ..Invocation::reading(command.render(&data)?, &put.resource.env)
            };
            let finish = |exit: Exit, _| async move {
                exit.require_success()?;
                let result =
                    parse_json(&exit.stdout).ok().filter(Value::is_object).unwrap_or_default();
                Ok(CommandOutput { result, ..CommandOutput::default() })
            };
            Ok(json!(invocation.make(at, &LazyWorkspace::new(), finish).await?).into())
        }
    }
}
