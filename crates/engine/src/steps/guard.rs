//! `when`: whether a step runs at all.

use crate::process::{Desk, Invocation, mounted};
use crate::walk::{Class, Failure, Flow, Place, RecordKind, Request};
use ratchetflow_plan::{Command, Condition, Guard, Mount, Scope, Step};
use serde_json::Value;

pub(super) async fn holds(at: &Place<'_>, step: &Step, scope: &Scope<'_>) -> Flow<bool> {
    match &step.when {
        None => Ok(true),
        Some(Guard::Condition(condition)) => {
            evaluate(&at.child("#when"), RecordKind::Guard, condition, scope)
        }
        Some(Guard::Command(command)) => {
            Box::pin(ask_shell(&at.child("#when"), command, step, scope)).await
        }
    }
}

pub(crate) fn evaluate(
    at: &Place,
    kind: RecordKind,
    condition: &Condition,
    scope: &Scope,
) -> Flow<bool> {
    Ok(*at.note(&Request::new(kind, Value::Null), || Ok(condition.holds(scope)?.into()))? == true)
}

/// Any status but 0 and 1 is an error, so that a broken guard skips no approval.
async fn ask_shell(
    at: &Place<'_>,
    command: &Command,
    step: &Step,
    scope: &Scope<'_>,
) -> Flow<bool> {
    let inputs: Vec<_> =
        step.inputs().iter().map(|mount| Mount { optional: true, ..mount.clone() }).collect();
    let guard = Invocation {
        kind: RecordKind::Guard,
        inputs: mounted(scope, &inputs)?,
        ..Invocation::reading(command.render(scope)?, step.env())
    };
    let held = guard
        .make(at, &Desk::new(), |exit, _| async move {
            match exit.code {
                0 | 1 => Ok((exit.code == 0).into()),
                _ => Err(Failure {
                    class: Class::Errored,
                    ..exit.failure().within("its `when`").into()
                }),
            }
        })
        .await?;
    Ok(*held == true)
}
