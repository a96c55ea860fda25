//! A job's `plan`: its steps in order, unless one says where to go.

use super::{Ended, repeat, run_for_true_outcome, tolerate};
use crate::journal::Class;
use crate::walk::Place;
use ratchetflow_plan::{Code, Error, Result, Route, Scope, Step, as_text, kind_of};
use serde_json::Value;

/// Returns the fields of the last step that ran.
pub(super) async fn run_plan(job: &Place<'_>, steps: &[Step], scope: &mut Scope<'_>) -> Ended {
    let (mut visits, mut position, mut last) = (vec![0; steps.len()], 0, None);
    while let Some(step) = steps.get(position) {
        let context = repeat(job, step, "visit", visits[position]);
        visits[position] += 1;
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
            return Err(Error::new(Code::MaxVisitsExceeded, message).into());
        }
        (last, position) = (ended.unwrap_or_default(), target);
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
