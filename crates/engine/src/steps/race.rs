//! `race`: the first branch to succeed supplies the result, and stops the others.

use super::ending::has_begun;
use super::fork::{self, Fork};
use super::{Ended, Fields, result};
use crate::journal::{Failure, Mark, Note};
use crate::lineage::{Entry, RaceWinner, Subject, winner_identity};
use crate::walk::{Flow, Place, Request, Search, Stop};
use ratchetflow_plan::{Scope, Step};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) async fn run(
    context: &Place<'_>,
    at: &Place<'_>,
    steps: &[Step],
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let won = at.child(Mark::Won);
    // The winner counts as coming before the race's writes, so that it stands with them.
    let order = at.tracker.as_ref().map(|tracker| tracker.checkpoint().order);
    // Where the winner stands, the losers must not get a second start, and with it a second write.
    if let Some((winner, entry)) = standing_winner(context, &won, steps)? {
        match fork::branch(context.clone(), winner, scope).await {
            (Ok(Some(fields)), added) => {
                won.keep_in_order(entry, order);
                scope.merge(added);
                return Ok(result(fields["result"].clone()));
            }
            (Ok(None) | Err(Stop::Failure(_)), _) => {}
            (Err(unfinished), _) => return Err(unfinished),
        }
    }

    let fork = Fork {
        note: at.child(Mark::Winner),
        count: steps.len(),
        limit: steps.len(),
        decides: |ended: &Ended| matches!(ended, Ok(Some(_))),
    };
    let joined = fork
        .run(|position, branch| fork::branch(branch.enter(context), &steps[position], scope))
        .await?;
    let winner = joined.decider.filter(|decider| joined.branches[*decider].0.is_ok());
    joined.join(|position| winner.is_none_or(|winner| winner == position));
    let ended = match winner {
        Some(position) => {
            let noted =
                Ok(json!(RaceWinner { position, step: Some(steps[position].key.clone()) }).into());
            if let Some((tracker, entry)) =
                at.tracker.as_ref().zip(won.entry_of(&winner_request(), Subject::Winner, &noted))
            {
                tracker.conclude(Entry { order, ..entry }, None);
            }
            Ok(fork::value_of(&joined.branches[position].0))
        }
        None => joined.worst().map_or(Ok(Value::Null), Err::<_, Failure>),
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

fn winner_request() -> Request<Note> {
    Request::hashed(winner_identity())
}

fn standing_winner<'s>(
    context: &Place,
    won: &Place,
    steps: &'s [Step],
) -> Flow<Option<(&'s Step, Entry)>> {
    let step_of = |entry: &Entry| {
        let winner = RaceWinner::deserialize(&**entry.outcome.output()?).ok()?;

        steps
            .iter()
            .find(|step| Some(&step.key) == winner.step.as_ref())
            .or(steps.get(winner.position))
    };
    // A race that this run has begun anew is replayed as it went.
    let has_no_rival = |entry: &Entry| {
        step_of(entry).is_some_and(|winner| {
            steps.iter().all(|step| step.key == winner.key || !has_begun(context, step))
        })
    };
    let entry =
        won.inherit(&winner_request(), Search { can_move: true, target: None }, has_no_rival)?;
    Ok(entry.and_then(|entry| Some((step_of(&entry)?, entry))))
}
