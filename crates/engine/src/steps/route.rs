//! A job's `plan`: its steps in order, unless one says where to go.

use super::{Ended, repeat, run_for_true_outcome, tolerate};
use crate::walk::{Class, Place};
use crate::{Code, Error};
use ratchetflow_plan::{Route, Scope, Step};

/// Returns the fields of the last step that ran.
pub(super) async fn run_plan(job: &Place<'_>, steps: &[Step], scope: &mut Scope<'_>) -> Ended {
    let (mut visits, mut position, mut last) = (vec![0; steps.len()], 0, None);
    while let Some(step) = steps.get(position) {
        let context = repeat(job, step, "visit", visits[position]);
        visits[position] += 1;
        let ended = run_for_true_outcome(&context, step, scope).await;
        let Some((route, target)) =
            step.route.as_ref().and_then(|route| Some((route, target(route, &ended)?)))
        else {
            last = tolerate(step, ended, scope)?.or(last);
            position += 1;
            continue;
        };
        if let Some(limit) =
            route.max_visits.filter(|limit| target <= position && visits[position] >= *limit)
        {
            let message = format!(
                "step `{}` has run {limit} times (`max_visits`), and would go back again",
                step.name
            );
            return Err(Error::new(Code::MaxVisitsExceeded, message).into());
        }
        (last, position) = (ended.unwrap_or_default(), target);
    }
    Ok(last)
}

fn target(route: &Route, ended: &Ended) -> Option<usize> {
    let outcome = match ended {
        Ok(Some(fields)) => {
            fields["verdict"].as_str().filter(|_| route.follows_verdicts).unwrap_or("success")
        }
        Err(stop) if stop.class() == Some(Class::Failed) => "failure",
        _ => return None,
    };
    route.targets.iter().find(|(name, _)| name == outcome).map(|(_, target)| *target)
}
