//! Hooks: the one for the outcome, and then `ensure`. They never clear a failure.

use super::{run_step, status_of};
use crate::journal::{Key, Mark, Segment};
use crate::walk::{Flow, Place, Stop};
use ratchetflow_plan::{Hook, Hooks, Scope, Step};
use ratchetflow_store::Status;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How long a hook may go on after an abort.
const GRACE: Duration = Duration::from_mins(1);

/// `owner` is the place of the step or the job whose hooks they are.
pub(super) async fn run<T>(
    context: &Place<'_>,
    owner: &Key,
    hooks: &Hooks,
    mut ended: Flow<T>,
    scope: &mut Scope<'_>,
) -> Flow<T> {
    let Some(status) = status_of(&ended).filter(|_| !hooks.0.is_empty()) else { return ended };
    let own = match status {
        Status::Failed => Hook::OnFailure,
        Status::Errored => Hook::OnError,
        Status::Aborted => Hook::OnAbort,
        _ => Hook::OnSuccess,
    };
    for hook in [own, Hook::Ensure].into_iter().filter_map(|hook| hooks.get(hook)) {
        let watch = context
            .tracker
            .as_ref()
            .filter(|_| status != Status::Succeeded)
            .map(|tracker| (tracker, tracker.checkpoint(), scope.watch_results()));
        let hook_ended = Box::pin(run_hook(context, hook, status, scope)).await;
        if let Some((tracker, began, mark)) = watch {
            tracker.note_failure_hook(owner, &began, &scope.results_read_since(mark));
        }
        match (hook_ended, &mut ended) {
            (Err(Stop::Failure(of_hook)), Err(Stop::Failure(failure))) => {
                failure.failed_steps.extend(of_hook.failed_steps)
            }
            // The write is not sent, and the failure that the run ends with stays its own.
            (Err(Stop::Refused(refusal)), Err(Stop::Failure(failure))) => {
                failure.error = failure.error.clone().with_detail("hook_not_sent", refusal.message);
            }
            (Err(Stop::Refused(_)), Err(_)) => {}
            (Err(stop @ Stop::Failure(_)), _) => ended = Err(stop),
            (other, _) => other?,
        }
    }
    ended
}

async fn run_hook(
    context: &Place<'_>,
    hook: &Step,
    after: Status,
    scope: &mut Scope<'_>,
) -> Flow<()> {
    let stop = CancellationToken::new();
    let own = if after == Status::Succeeded {
        context.clone()
    } else {
        context.child(Mark::AfterFailure)
    };
    let own = Place { deadline: None, ..own.with_stop(&stop) };
    let alarm = async {
        if after != Status::Aborted {
            context.stop.cancelled().await;
        }
        tokio::time::sleep(GRACE).await;
    };
    own.child(Segment::step(&hook.key))
        .child(Mark::Grace)
        .cut_off(&stop, alarm, run_step(&own, hook, scope))
        .await
        .map(drop)
}
