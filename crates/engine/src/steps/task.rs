//! `task`: a command in a folder of its own.

use super::Fields;
use crate::effects::command::{Exit, Invocation, LazyWorkspace};
use crate::effects::workspace::{Workspace, mounted, publish_outputs};
use crate::journal::{CommandOutput, Failure};
use crate::walk::{Flow, Place};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{self as plan, Code, Error, Result, Scope, Task, as_text, parse_json};
use serde_json::{Value, json};

pub(super) async fn run(
    at: &Place<'_>,
    task: &Task,
    scope: &mut Scope<'_>,
    lazy_workspace: &LazyWorkspace,
) -> Flow<Fields> {
    let invocation = Invocation {
        stdin: task
            .stdin
            .as_ref()
            .map(|stdin| stdin.resolve(scope))
            .transpose()?
            .as_ref()
            .map(as_text),
        inputs: mounted(scope, &task.inputs)?,
        outputs: &task.outputs,
        repeat: Repeat::of(task.effect == plan::Effect::Read, false),
        result_schema: task.output_schema.as_ref(),
        expected_code: task.expect.code,
        ..Invocation::reading(task.run.render(scope)?, &task.env)
    };
    let output = invocation
        .make(at, lazy_workspace, |exit, workspace| async move {
            finish(at, task, exit, &workspace).await
        })
        .await?;
    publish_outputs(scope, &task.outputs, &output.outputs);
    Ok(json!(output).into())
}

async fn finish(
    at: &Place<'_>,
    task: &Task,
    exit: Exit,
    workspace: &Workspace,
) -> Result<CommandOutput, Failure> {
    let unmet = |why: String| {
        exit.explain(Error::new(
            Code::AssertionFailed,
            format!("its `assert` does not hold: {why}"),
        ))
    };
    match task.expect.code {
        None if exit.code != 0 => return Err(exit.failure().into()),
        Some(code) if code != exit.code => {
            return Err(unmet(format!("it exited with {}, not {code}", exit.code)).into());
        }
        _ => {}
    }
    // The command has succeeded, so whatever is wrong from here on, its write has happened.
    if let Some(text) = task.expect.stdout.as_ref().filter(|text| !exit.stdout.contains(*text)) {
        return Err(Failure::conclusive(unmet(format!("it did not print {text:?}"))));
    }
    if let Some(file) = workspace.first_missing(&task.expect.files) {
        return Err(Failure::conclusive(unmet(format!("{file} is missing or empty"))));
    }
    let result: Value = match &task.output_schema {
        None => exit.stdout.trim().into(),
        Some(schema) => {
            let parsed =
                parse_json(&exit.stdout).and_then(|value| schema.check(&value).map(|()| value));
            parsed.map_err(|why| {
                Failure::conclusive(exit.explain(Error::new(
                    Code::InvalidOutput,
                    format!("its stdout does not fit `output_schema`: {why}"),
                )))
            })?
        }
    };
    let outputs = workspace.save_outputs(at, &task.outputs).await.map_err(Failure::conclusive)?;
    Ok(CommandOutput { result, outputs, stderr: exit.stderr, ..CommandOutput::default() })
}
