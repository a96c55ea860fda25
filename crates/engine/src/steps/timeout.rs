//! `timeout`: on a step it interrupts one attempt, and on a job it lets nothing more begin.

use super::{Fields, run_kind};
use crate::effects::command::LazyWorkspace;
use crate::journal::{Failure, Mark};
use crate::walk::{Clock, Flow, Place, Stop};
use ratchetflow_plan::{Code, Error, Scope, Step};
use std::time::Instant;

pub(super) async fn run(
    context: &Place<'_>,
    at: &Place<'_>,
    step: &Step,
    scope: &mut Scope<'_>,
    lazy_workspace: &LazyWorkspace,
) -> Flow<Fields> {
    let Some(limit) = step.timeout else {
        return run_kind(context, at, step, scope, lazy_workspace).await;
    };
    Box::pin(async {
        let stop = at.stop.child_token();
        let expiry = at.child(Mark::Timeout);
        let context = context.with_stop(&stop);
        let at = at.with_stop(&stop);
        let clock = Clock::start(&expiry, limit);
        let alarm = tokio::time::sleep_until(clock.deadline.into());
        match clock.stop(
            expiry
                .cut_off(&stop, alarm, run_kind(&context, &at, step, scope, lazy_workspace))
                .await,
        ) {
            Err(Stop::Failure(failure)) if failure.is_cancellation() && expiry.is_recorded() => {
                let late =
                    Error::new(Code::Timeout, format!("it ran over its `timeout` of {limit:?}"));
                Err(Failure { failed_steps: failure.failed_steps, ..Failure::conclusive(late) }
                    .into())
            }
            ended => ended,
        }
    })
    .await
}

pub(super) fn check_job_deadline(at: &Place) -> Flow<()> {
    match at.deadline {
        Some(deadline) if at.child(Mark::Late).decide(Instant::now() > deadline)? => Err(Failure {
            is_placed: true,
            ..Failure::conclusive(Error::new(Code::Timeout, "the job ran over its `timeout`"))
        }
        .into()),
        _ => Ok(()),
    }
}
