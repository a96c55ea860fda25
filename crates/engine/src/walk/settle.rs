//! A tool call, a handler or a command as a whole: the unit that the rule for writes judges.

use super::act::{Settled, UnknownOutcome};
use super::place::{Place, Request};
use super::recall::{Recalled, Search};
use super::stop::{Flow, Stop};
use crate::journal::{Counter, Doubt, Failure, Known, Mark, Writable};
use crate::lineage::{Entry, Subject, Target, Write};
use crate::waits::{Decision, signature};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Audience, Code, Error};
use ratchetflow_store::{Question, WaitKind};

pub(crate) struct Operation<'o, E> {
    /// Its first message.
    pub(crate) request: &'o Request<E>,
    /// None if it is known only to read.
    pub(crate) target: &'o (dyn Fn() -> Option<Target> + Sync),
    /// Names it in the prompt, and gives it exactly in the details.
    pub(crate) describe: &'o (dyn Fn() -> Question + Sync),
}

/// What an earlier run or attempt knows of the operation.
#[derive(Clone, Copy)]
struct Before {
    is_unanswered: bool,
    /// Only its result is wanting.
    has_happened: bool,
}

struct Ending<T> {
    output: T,
    /// A person has said that it happened, and has not said what it gave.
    lacks_result: bool,
}

impl Place<'_> {
    /// Runs `send`, unless the operation stands from an earlier run or attempt, and has a person
    /// say what happened while its outcome is in doubt.
    pub(crate) async fn settle<E: Writable, F>(
        &self,
        operation: Operation<'_, E>,
        send: impl Fn(Self) -> F,
    ) -> Flow<E::Output>
    where
        F: Future<Output = Flow<Settled<E::Output>>>,
    {
        let target = self.tracker.as_ref().and_then(|_| (operation.target)());
        let search = Search { can_move: true, target: target.as_ref() };
        let (taken, is_unanswered) = match self.recall(operation.request, search)? {
            Recalled::Stands(ended) => return ended,
            Recalled::Own { taken, is_unanswered } => (taken, is_unanswered),
        };
        let has_happened = taken
            .as_ref()
            .and_then(|taken| taken.write())
            .is_some_and(|write| write.known == Known::Happened);
        let before = Before { is_unanswered, has_happened };
        let ended = self.send_until_known(&operation, before, send).await;
        let lacks_result = ended.as_ref().is_ok_and(|ending| ending.lacks_result);
        let ended = ended.map(|ending| ending.output);
        if self.tracker.is_some() {
            self.conclude_operation(
                operation.request,
                target,
                lacks_result,
                &ended,
                taken.as_deref(),
            );
        }
        ended
    }

    async fn send_until_known<E: Writable, F>(
        &self,
        operation: &Operation<'_, E>,
        before: Before,
        send: impl Fn(Self) -> F,
    ) -> Flow<Ending<E::Output>>
    where
        F: Future<Output = Flow<Settled<E::Output>>>,
    {
        let mut earlier = 0;
        loop {
            let at = self.nth(Counter::Again, earlier);
            let follows_unanswered = before.is_unanswered && earlier == 0;
            let cause = match send(Place { follows_unanswered, ..at.clone() }).await? {
                Ok(output) => return Ok(Ending { output, lacks_result: false }),
                Err(UnknownOutcome(cause)) => cause,
            };
            let mut question = (operation.describe)();
            question.prompt = prompt(&question.prompt, &cause, before.has_happened && earlier == 0);
            let in_doubt = |failure| Failure { known: Known::InDoubt(Doubt::NoAnswer), ..failure };
            let asked = at
                .child(Mark::Uncertain)
                .ask(WaitKind::Uncertain, question, &Audience::default())
                .await;
            let answer = asked.map_err(|stop| stop.map(in_doubt))?;
            match Decision::of(&answer) {
                Decision::Retry => earlier += 1,
                Decision::Done { result } => {
                    let lacks_result = result.is_none();
                    let output = E::declared_done(result.unwrap_or_default(), signature(&answer));
                    return Ok(Ending { output, lacks_result });
                }
                Decision::Fail => {
                    let message =
                        format!("{} gave up on a write whose outcome was unknown", answer.by);
                    return Err(in_doubt(Failure::conclusive(Error::new(
                        Code::WriteUnconfirmed,
                        message,
                    )))
                    .into());
                }
            }
        }
    }

    fn conclude_operation<E: Writable>(
        &self,
        request: &Request<E>,
        target: Option<Target>,
        lacks_result: bool,
        ended: &Flow<E::Output>,
        taken: Option<&Entry>,
    ) {
        let known = match ended {
            Ok(_) => Known::Happened,
            Err(Stop::Failure(failure)) => failure.known,
            Err(_) => return,
        };
        if let Some(rehearsal) = &self.walk.rehearsal {
            rehearsal.ended_operations.lock().insert(self.key.clone());
        }
        let journal = &self.walk.journal;
        let was_asked_about = journal.wait(&self.key.child(Mark::Uncertain)).is_some();
        let was_write = was_asked_about || taken.is_some_and(|taken| taken.write().is_some());
        let subject =
            match journal.strictest_intent_in(&self.key).or(was_write.then_some(Repeat::Never)) {
                None => Subject::Read { is_work: true },
                Some(repeat) => Subject::Write(Write {
                    arguments: request.shown.as_deref().map_or_default(E::arguments),
                    was_repeatable: repeat != Repeat::Never && !was_asked_about,
                    known,
                    target,
                    lacks_result,
                }),
            };
        self.conclude(request, subject, ended, taken);
    }
}

fn prompt(write: &str, cause: &Error, has_happened: bool) -> String {
    let cause = &cause.message;
    if has_happened {
        format!(
            "{write} has happened, but has no usable result ({cause}). Answer `done` to go on, with \
             the result if later steps need one, `retry` to do it a second time, or `fail` to give up."
        )
    } else {
        format!(
            "{write} may or may not have happened ({cause}). Find out, then answer `done` if it \
             did, `retry` to do it again, or `fail` to give up."
        )
    }
}
