//! `attempts`: a step that did not succeed runs again, under the rule for writes.

use super::{Fields, timeout};
use crate::effects::command::LazyWorkspace;
use crate::journal::Segment;
use crate::lineage::Attempts;
use crate::walk::{Flow, Place, Stop};
use ratchetflow_plan::{Scope, Step};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn run(
    context: &Place<'_>,
    at: &Place<'_>,
    step: &Step,
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let lazy_workspace = LazyWorkspace::new();
    if step.attempts == 1 {
        return timeout::run(context, at, step, scope, &lazy_workspace).await;
    }
    Box::pin(run_several(context, at, step, scope, &lazy_workspace)).await
}

async fn run_several(
    context: &Place<'_>,
    at: &Place<'_>,
    step: &Step,
    scope: &mut Scope<'_>,
    lazy_workspace: &LazyWorkspace,
) -> Flow<Fields> {
    let context_of = |number: u32| match number {
        1 => context.clone(),
        _ => context.child(Segment::Attempt(step.key.as_str().into(), number as usize)),
    };
    let mut attempts = Attempts::begin(context.tracker.as_ref());
    let mut number = 1;
    loop {
        let context = Place { tracker: Some(attempts.tracker().clone()), ..context_of(number) };
        let at = Place {
            step: at.step.clone(),
            trace: at.trace.clone(),
            ..context.child(Segment::step(&step.key))
        };
        if number > 1 {
            at.pause(PAUSE * (number - 1)).await?;
        }
        // An attempt that is given up leaves nothing behind for later steps.
        let mut branch = scope.branch();
        let ended = timeout::run(&context, &at, step, &mut branch, lazy_workspace).await;
        if let Err(Stop::Failure(failure)) = &ended
            && number < step.attempts
        {
            let failed = failure.failed_steps.iter().cloned().chain([at.key.slot()]).collect();
            // A replay follows the journal, under whatever rule that was written.
            let went_on = at.walk.journal.has_reached(&context_of(number + 1).key);
            if went_on || !failure.ends_attempts() && attempts.can_recover(&failed) {
                attempts.advance(&failed);
                number += 1;
                continue;
            }
        }
        attempts.finish();
        let added = branch.added;
        scope.merge(added);
        return ended;
    }
}
