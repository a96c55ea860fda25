//! `in_parallel`: every branch, at once. Its result is the list of theirs.

use super::fork::{self, Fork};
use super::{Ended, Fields, result};
use crate::journal::Mark;
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Scope, Step};

pub(super) async fn run(
    context: &Place<'_>,
    at: &Place<'_>,
    steps: &[Step],
    limit: usize,
    fail_fast: bool,
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let decides = if fail_fast { Ended::is_err } else { |_: &Ended| false };
    let fork = Fork { note: at.child(Mark::Stopped), count: steps.len(), limit, decides };
    let joined = fork
        .run(|position, branch| fork::branch(branch.enter(context), &steps[position], scope))
        .await?;
    joined.join(|_| true);
    let worst = joined.worst();
    let results = joined.branches.iter().map(|(ended, _)| fork::value_of(ended)).collect();
    joined.branches.into_iter().for_each(|(_, added)| scope.merge(added));
    worst.map_or(Ok(result(results)), |failure| Err(failure.into()))
}
