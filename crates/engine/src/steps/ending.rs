//! How a step begins and ends: its place, its name in its failure, and the failure that stands
//! from an earlier run or attempt.

use super::timeout::check_job_deadline;
use crate::journal::{Class, Failure, Mark, Segment, StepEnd};
use crate::lineage::{Checkpoint, Entry, Rerun, Subject};
use crate::walk::{Flow, Place, Request, Search, Stop, standing_failure};
use ratchetflow_plan::{Code, Scope, Step};
use serde_json::json;

/// One visit of a step, one of its cells, or its cells as a whole.
pub(super) struct StepRun<'w, 's> {
    step: &'s Step,
    /// For the steps inside it, and for its hooks.
    pub(super) context: Place<'w>,
    pub(super) at: Place<'w>,
    tracked: Option<Box<Tracked>>,
}

/// The steps or cells that do a step's work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parts {
    None,
    /// Those of a job that it calls.
    Hidden,
    /// Later steps can read their results.
    Visible,
}

struct Tracked {
    began: Checkpoint,
    /// How many results its scope had seen read.
    results_read: usize,
    request: Request<StepEnd>,
    /// Its failure, if that was handled before and so stands.
    standing: Option<Entry>,
}

impl<'w, 's> StepRun<'w, 's> {
    /// `name` is the step's, or a cell's. A step that a stopped run has begun is entered all the
    /// same: it may have a write to settle, and hooks to run.
    pub(super) fn begin(
        context: &Place<'w>,
        step: &'s Step,
        name: &str,
        scope: &mut Scope,
    ) -> Flow<Self> {
        if context.stop.is_cancelled() && !has_begun(context, step) {
            return Err(Failure { is_placed: true, ..Failure::cancelled() }.into());
        }
        let at = Place { step: name.into(), ..context.child(Segment::step(&step.key)) };
        let mut run = Self { step, context: context.clone(), at, tracked: None };
        if let Some(tracker) = &context.tracker {
            // Blocks without names are told apart by counting, and so are known by their steps.
            let mut inner_keys = Vec::new();
            for child in step.children() {
                child.each(&mut |inner| {
                    inner_keys.extend((!inner.is_block()).then_some(&inner.key))
                });
            }
            let request = Request::bare().depending_on(&json!(inner_keys));
            let standing =
                run.at
                    .child(Mark::Failed)
                    .inherit(&request, Search::default(), |_| !has_begun(context, step))?;
            let tracker = tracker.inside_step(&step.name, standing.is_some());
            run.tracked = Some(
                Tracked {
                    began: tracker.checkpoint(),
                    results_read: scope.watch_results(),
                    request,
                    standing,
                }
                .into(),
            );
            run.context.tracker = Some(tracker.clone());
            run.at.tracker = Some(tracker);
        }
        if !run.has_standing_failure() {
            check_job_deadline(&run.at)?;
        }
        Ok(run)
    }

    pub(super) fn has_standing_failure(&self) -> bool {
        self.tracked.as_ref().is_some_and(|tracked| tracked.standing.is_some())
    }

    /// Takes note that its `when` is false.
    pub(super) fn skip(&self) {
        self.at.note_passed();
        if let Some(tracker) = &self.context.tracker {
            tracker.note_skipped(&self.context.key, self.step);
        }
    }

    /// Names the step in its failure and puts that on the record, unless a step inside it has.
    pub(super) fn attribute(&self, stop: Stop) -> Stop {
        let Self { step, at, .. } = self;
        if !step.is_block() {
            stop.mark(&at.trace);
        }
        let mut failure = match stop {
            Stop::Failure(failure)
                if !self.has_standing_failure() && (!failure.is_placed || !step.is_block()) =>
            {
                failure
            }
            other => return other,
        };
        // A cell's name holds its values, which a token is not told.
        failure.error = failure.error.within_private(
            format_args!("step `{}`", at.step),
            format_args!("step `{}`", step.name),
        );
        let failed_steps = std::mem::take(&mut failure.failed_steps);
        let noted = at.child(Mark::End).note(&Request::<StepEnd>::bare(), || Err(failure));
        let stop = noted.err().unwrap_or_else(|| at.diverged());
        stop.map(|failure| Failure { is_placed: true, failed_steps, ..failure })
    }

    /// How it has ended, before its hooks.
    pub(super) fn end<T>(&self, ended: Flow<T>, parts: Parts, scope: &Scope) -> Flow<T> {
        let Some((tracked, tracker)) = self.tracked.as_ref().zip(self.at.tracker.as_ref()) else {
            return ended;
        };
        let at = self.at.child(Mark::Failed);
        let order = Some(tracked.began.order.clone());
        let mut failure = match (ended, &tracked.standing) {
            (Err(Stop::Failure(failure)), None) => failure,
            (ended @ (Ok(_) | Err(Stop::Failure(_))), Some(entry)) => {
                tracker.reserve(&self.at.key);
                let failure = entry.outcome.failure().ok_or_else(|| at.diverged())?.clone();
                let failed_steps = if let Err(Stop::Failure(inner)) = ended {
                    inner.failed_steps
                } else {
                    Vec::new()
                };
                Failure { is_placed: true, failed_steps, ..standing_failure(failure, entry) }
            }
            (ended, _) => return ended.inspect(|_| self.at.note_passed()),
        };
        self.at.note_passed();

        if failure.failed_steps.is_empty() {
            tracker.note_results_read(&self.at.key, scope.results_read_since(tracked.results_read));
        }
        if parts != Parts::Visible {
            // Should this failure stand, the walk will not come to what the step has done.
            tracker.disregard_since(&tracked.began);
        }
        if let Some(entry) = &tracked.standing {
            at.keep_in_order(entry.clone(), order);
        } else if !failure.is_cancellation() {
            // A cancellation does not stand, since whatever caused it may not do so next time.
            let subject = Subject::StepFailure(rerun_after(&failure, parts));
            let ended = Err(Failure { failed_steps: Vec::new(), ..failure.clone() }.into());
            if let Some(entry) = at.entry_of(&tracked.request, subject, &ended) {
                tracker.conclude(Entry { order, ..entry }, None);
            }
        }
        failure.failed_steps.push(self.at.key.slot());
        Err(failure.into())
    }
}

fn rerun_after(failure: &Failure, parts: Parts) -> Rerun {
    match (failure.class, failure.error.code) {
        _ if parts != Parts::None => Rerun::Inside,
        (_, Code::Timeout) => Rerun::Continue,
        (Class::Failed, _) | (_, Code::InvalidOutput) => Rerun::Restart,
        _ => Rerun::Continue,
    }
}

/// Whether the journal has anything of this step, or of one inside it.
pub(super) fn has_begun(context: &Place, step: &Step) -> bool {
    context.walk.journal.has_reached(&context.key.child(Segment::step(&step.key)))
        || step.children().iter().any(|child| has_begun(context, child))
}
