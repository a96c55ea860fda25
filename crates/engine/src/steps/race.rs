//! `race`: the first branch to succeed supplies the result, and stops the others.

use super::fork::{self, Fork};
use super::{Ended, Fields, result};
use crate::journal::{Failure, WINNER};
use crate::walk::{Flow, Place, Stop};
use ratchetflow_plan::{Scope, Step};

pub(super) async fn run(
    context: &Place<'_>,
    at: &Place<'_>,
    steps: &[Step],
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let note = at.child(WINNER);
    // In a resumed run the losers must not get a second start, and with it a second write.
    if let Some(winner) = at.walk.inheritance.winner(&note.key).and_then(|winner| steps.get(winner))
    {
        match fork::branch(context.clone(), winner, scope).await {
            (Ok(Some(fields)), added) => {
                scope.merge(added);
                return Ok(result(fields["result"].clone()));
            }
            (Ok(None) | Err(Stop::Failure(_)), _) => {}
            (Err(unfinished), _) => return Err(unfinished),
        }
    }
    let fork = Fork {
        note,
        count: steps.len(),
        limit: steps.len(),
        decides: |ended: &Ended| matches!(ended, Ok(Some(_))),
    };
    let joined = fork
        .run(|position, stop| fork::branch(context.with_stop(&stop), &steps[position], scope))
        .await?;
    let winner = joined.decider.filter(|decider| joined.branches[*decider].0.is_ok());
    let ended = match winner {
        Some(winner) => Ok(fork::value_of(&joined.branches[winner].0)),
        None => joined.worst().map_or(Ok(serde_json::Value::Null), Err::<_, Failure>),
    };
    let cut_short: Vec<_> =
        (0..steps.len()).map(|position| joined.was_cut_short(position)).collect();
    for (position, (_, added)) in
        joined.branches.into_iter().enumerate().filter(|(position, _)| !cut_short[*position])
    {
        if winner == Some(position) {
            scope.merge(added)
        } else {
            scope.added.log.extend(added.log)
        }
    }
    Ok(result(ended?))
}
