//! `agent`: a conversation, with the files that it is given and leaves.

use super::Fields;
use crate::effects::agent::{Assignment, Conclusion, Shared, converse};
use crate::effects::workspace::{AgentWorkspace, mounted, publish_outputs};
use crate::journal::{FileAccess, Mark};
use crate::walk::{Flow, Place, Request};
use ratchetflow_plan::{AgentStep, Code, Error, Expectations, Result, Scope, Template, as_text};
use serde_json::json;
use std::sync::atomic::AtomicU64;

pub(super) async fn run(at: &Place<'_>, step: &AgentStep, scope: &mut Scope<'_>) -> Flow<Fields> {
    let given = scope.branch().with(
        "input",
        step.values.as_ref().map(|values| values.resolve(scope)).transpose()?.unwrap_or_default(),
    );
    let render = |templates: &[Template]| {
        templates.iter().map(|template| template.render(&given)).collect::<Result<Vec<_>>>()
    };
    let inputs = mounted(scope, &step.inputs)?;
    let dir = render(step.dir.as_slice())?.concat();
    let assignment = Assignment {
        messages: render(&step.messages)?,
        context: (render(&step.context_paths)?, step.max_context_bytes),
        verdicts: &step.verdicts,
        schema: step.output_schema.as_ref(),
        files: &step.expect.files,
        inputs: json!([inputs, dir]),
    };
    let agent_workspace = AgentWorkspace::new(dir, inputs, &step.outputs);
    let conclusion = converse(
        at,
        &step.agent,
        &assignment,
        &Shared {
            scope,
            agent_workspace: &agent_workspace,
            tokens: &AtomicU64::new(0),
            ceiling: u64::MAX,
        },
    )
    .await?;
    check(&step.expect, &conclusion).map_err(|why| {
        Error::new(Code::AssertionFailed, format!("its `assert` does not hold: {why}"))
    })?;

    let mut fields = json!({"result": conclusion.result});
    if !step.verdicts.is_empty() {
        fields["verdict"] = conclusion.verdict["choice"].clone();
        fields["note"] = conclusion.verdict.get("note").map_or_default(as_text).into();
    }
    if !step.outputs.is_empty() {
        let save = async {
            Ok(agent_workspace.workspace(at).await?.save_outputs(at, &step.outputs).await?)
        };
        let folders: Vec<_> = step.outputs.iter().map(|mount| &mount.folder).collect();
        let request = Request::<FileAccess>::bare().depending_on(&json!(folders));
        let saved = at.child(Mark::Saved).read_value(request, save).await?;
        publish_outputs(scope, &step.outputs, &saved);
        fields["outputs"] = json!(saved);
    }
    Ok(fields.into())
}

fn check(expect: &Expectations, conclusion: &Conclusion) -> Result<(), String> {
    if let Some(text) = expect.stdout.as_ref().filter(|text| !conclusion.text.contains(*text)) {
        return Err(format!("its reply does not contain {text:?}"));
    }
    if let Some(verdict) =
        expect.verdict.as_ref().filter(|verdict| conclusion.verdict["choice"] != **verdict)
    {
        return Err(format!("its verdict is {}, not \"{verdict}\"", conclusion.verdict["choice"]));
    }
    let mut requested = conclusion.calls.iter();
    for (name, arguments) in &expect.tool_calls {
        if !requested.any(|call| {
            call.name == *name
                && arguments.iter().all(|(key, text)| {
                    call.arguments.get(key).is_some_and(|value| as_text(value) == *text)
                })
        }) {
            let names: Vec<_> = conclusion.calls.iter().map(|call| call.name.as_str()).collect();
            return Err(format!(
                "no fitting call of `{name}` is in its place among [{}]",
                names.join(", ")
            ));
        }
    }
    Ok(())
}
