//! `when`: whether a step runs at all.

use crate::effects::command::{Invocation, LazyWorkspace};
use crate::effects::workspace::mounted;
use crate::journal::{Class, Failure, RecordKind};
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Command, Guard, Mount, Scope, Step};

pub(super) async fn holds(at: &Place<'_>, step: &Step, scope: &Scope<'_>) -> Flow<bool> {
    match &step.when {
        None => Ok(true),
        Some(Guard::Condition(condition)) => {
            at.child("#when").evaluate(RecordKind::Guard, condition, scope)
        }
        Some(Guard::Command(command)) => {
            Box::pin(ask_shell(&at.child("#when"), command, step, scope)).await
        }
    }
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
        .make(at, &LazyWorkspace::new(), |exit, _| async move {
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
