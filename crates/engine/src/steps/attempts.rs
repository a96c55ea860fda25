//! `attempts`: a step that did not succeed runs again.

use super::{Fields, repeat, timeout};
use crate::effects::command::LazyWorkspace;
use crate::journal::{Class, Failure};
use crate::walk::{Flow, Place, Stop};
use ratchetflow_plan::{Code, Scope, Step};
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
    let mut earlier = 0;
    loop {
        let context = repeat(context, step, "attempt", earlier as usize);
        let at =
            Place { step: at.step.clone(), trace: at.trace.clone(), ..context.child(&step.key) };
        if earlier > 0 {
            at.pause(PAUSE * earlier).await?;
        }
        // An attempt that is given up leaves nothing behind for later steps.
        let mut branch = scope.branch();
        match timeout::run(&context, &at, step, &mut branch, &lazy_workspace).await {
            Err(Stop::Failure(failure)) if earlier + 1 < step.attempts && may_retry(&failure) => {
                earlier += 1
            }
            ended => {
                let added = branch.added;
                scope.merge(added);
                return ended;
            }
        }
    }
}

fn may_retry(failure: &Failure) -> bool {
    failure.class != Class::Aborted && !failure.performed && failure.error.code != Code::Rejected
}
