//! A job's `plan`: its steps in order, unless one says where to go.

use super::{Ended, run_for_true_outcome, tolerate};
use crate::journal::{Class, Failure, Segment};
use crate::walk::{Place, Stop};
use ratchetflow_plan::{Code, Error, Result, Route, Scope, Step, as_text, kind_of};
use serde_json::Value;

/// Returns the fields of the last step that ran.
pub(super) async fn run_plan(job: &Place<'_>, steps: &[Step], scope: &mut Scope<'_>) -> Ended {
    let mut visits = vec![0; steps.len()];
    let mut position = 0;
    let mut last = None;
    while let Some(step) = steps.get(position) {
        visits[position] += 1;
        let context = match visits[position] {
            1 => job.clone(),
            visit => job.child(Segment::Visit(step.key.as_str().into(), visit)),
        };
        let ended = run_for_true_outcome(&context, step, scope).await;
        let target = step.route.as_ref().map(|route| target(route, &ended, scope)).transpose()?;
        let Some((route, target)) = step.route.as_ref().zip(target.flatten()) else {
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
            // The route is not taken, so it has not handled the last failure.
            let failed_steps = if let Err(Stop::Failure(failure)) = ended {
                failure.failed_steps
            } else {
                Vec::new()
            };
            return Err(Failure {
                failed_steps,
                ..Error::new(Code::MaxVisitsExceeded, message).into()
            }
            .into());
        }
        if let Some((tracker, passed)) = job.tracker.as_ref().zip(steps.get(position + 1..target)) {
            let unvisited =
                passed.iter().zip(&visits[position + 1..]).filter(|(_, visits)| **visits == 0);
            for (step, _) in unvisited {
                tracker.note_skipped(&job.key, step);
            }
        }
        last = ended.unwrap_or_default();
        position = target;
    }
    Ok(last)
}

fn target(route: &Route, ended: &Ended, scope: &Scope) -> Result<Option<usize>> {
    let named = |outcome: &str| route.targets.iter().find(|(name, _)| name == outcome);
    let chosen = match (ended, &route.switch) {
        (Ok(_), Some(binding)) => match binding.resolve(scope)? {
            Value::Null => route.targets.last(),
            whole @ (Value::Array(_) | Value::Object(_)) => {
                return Err(Error::new(
                    Code::InvalidCondition,
                    format!(
                        "a transition's `binding` is {}, which no case can match",
                        kind_of(&whole)
                    ),
                ));
            }
            scalar => named(&as_text(&scalar)).or(route.targets.last()),
        },
        (Ok(Some(fields)), None) => named(
            fields["verdict"].as_str().filter(|_| route.follows_verdicts).unwrap_or("success"),
        ),
        (Err(stop), None) if stop.class() == Some(Class::Failed) => named("failure"),
        _ => None,
    };
    Ok(chosen.map(|(_, target)| *target))
}
