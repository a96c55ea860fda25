//! Hooks: the one for the outcome, and then `ensure`. They never clear a failure.

use super::{run_step, status_of};
use crate::lineage::AFTERMATH;
use crate::walk::{Flow, Place, Stop};
use ratchetflow_plan::{Hook, Hooks, Scope, Step};
use ratchetflow_store::Status;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How long a hook may go on after an abort.
const GRACE: Duration = Duration::from_mins(1);

pub(super) async fn run<T>(
    context: &Place<'_>,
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
        match Box::pin(run_hook(context, hook, status, scope)).await {
            Err(Stop::Failure(_)) if ended.is_err() => {}
            Err(stop @ Stop::Failure(_)) => ended = Err(stop),
            other => other?,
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
    let own = if after == Status::Succeeded { context.clone() } else { context.child(AFTERMATH) };
    let own = Place { deadline: None, ..own.with_stop(&stop) };
    let alarm = async {
        if after != Status::Aborted {
            context.stop.cancelled().await;
        }
        tokio::time::sleep(GRACE).await;
    };
    own.child(&hook.key)
        .child("#grace")
        .cut_off(&stop, alarm, run_step(&own, hook, scope))
        .await
        .map(drop)
}
