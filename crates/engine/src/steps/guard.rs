//! `when`: whether a step runs at all.

use crate::effects::command::Invocation;
use crate::effects::workspace::mounted;
use crate::journal::{GuardCheck, Mark};
use crate::walk::{Flow, Place, Request};
use ratchetflow_plan::{Command, Guard, Mount, Scope, Step};

pub(super) async fn holds(at: &Place<'_>, step: &Step, scope: &Scope<'_>) -> Flow<bool> {
    match &step.when {
        None => Ok(true),
        Some(Guard::Condition(condition)) => at
            .child(Mark::When)
            .note(&Request::<GuardCheck>::bare(), || Ok(condition.holds(scope)?)),
        Some(Guard::Command(command)) => {
            Box::pin(ask_shell(&at.child(Mark::When), command, step, scope)).await
        }
    }
}

async fn ask_shell(
    at: &Place<'_>,
    command: &Command,
    step: &Step,
    scope: &Scope<'_>,
) -> Flow<bool> {
    let inputs: Vec<_> =
        step.inputs().iter().map(|mount| Mount { optional: true, ..mount.clone() }).collect();
    let guard = Invocation {
        inputs: mounted(scope, &inputs)?,
        ..Invocation::reading(command.render(scope)?, step.env())
    };
    guard.holds(at).await
}
