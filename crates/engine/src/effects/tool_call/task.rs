//! A call that the server turned into a task. Its id is on the record, so a restart polls on
//! instead of calling again.
//!
//! Only the task's own end says what became of its write. Any other end leaves that in doubt.

use super::forms::Forms;
use super::{ROUND_LIMIT, ToolCall};
use crate::journal::{
    CallReply, Class, Counter, Doubt, Failure, Known, Outcome, TaskNews, TaskWatch,
};
use crate::walk::{Flow, Place, Request, Settled, Stop, UnknownOutcome, may_send_after_no_answer};
use ratchetflow_gate::{Fate, Repeat, Reply, Round, TaskState};
use ratchetflow_plan::{Code, Result};
use std::time::{Duration, Instant};

const TASK_LIMIT: Duration = Duration::from_hours(24);

impl ToolCall<'_> {
    pub(super) async fn follow_task(&self, call: &Place<'_>, id: &str) -> Flow<Settled<CallReply>> {
        let mut answers = Round::default();
        for earlier in 0..ROUND_LIMIT {
            let at = call.child(Counter::Task.at(earlier));
            let request = Request::of(TaskWatch {
                task_id: id.to_owned(),
                responses: answers.responses.clone(),
            });
            // The task's id and its answers are on disk before we rely on them.
            at.walk.journal.sync().await;
            let is_live = !at.is_recorded();
            let watch = async {
                Ok((Repeat::Read, async { Outcome::from(self.watch(&at, id, &answers).await) }))
            };
            let forms = match at.act(&request, watch).await {
                Ok(Ok(TaskNews::NeedsInput { forms })) => forms,
                Ok(Ok(TaskNews::Ended(reply))) => return Ok(Ok(reply)),
                Ok(Ok(TaskNews::Lost { lost })) => return self.lose_track(call, lost),
                Ok(Err(UnknownOutcome(error))) => return self.lose_track(call, error.into()),
                Err(Stop::Failure(failure)) if failure.class == Class::Aborted => {
                    if is_live && let Ok(admitted) = self.admit(&at).await {
                        admitted.cancel_task(id).await.ok();
                    }
                    return self.lose_track(call, failure);
                }
                Err(Stop::Failure(failure)) => {
                    let known = match Known::of_failed_call(&failure) {
                        // The task was begun, so its call was read.
                        Known::NotPerformed => Known::Declined,
                        known => known,
                    };
                    return Err(Failure { known, ..failure }.into());
                }
                Err(stop) => return Err(stop),
            };
            answers.responses = match Forms::default().fill(&at, forms).await {
                Err(Stop::Failure(failure)) => return self.lose_track(call, failure),
                filled => filled?,
            };
        }
        let why = format_args!("its task still asks for input after {ROUND_LIMIT} rounds");
        self.lose_track(call, self.error(Code::BudgetExhausted, why).into())
    }

    /// A task whose end we will never see is in doubt, if it writes.
    fn lose_track(&self, call: &Place, failure: Failure) -> Flow<Settled<CallReply>> {
        let is_declared_unrepeatable =
            self.server.declared_tool(self.tool).is_some_and(|tool| !tool.is_repeatable());
        let intent = call.walk.journal.strictest_intent_in(&call.key);
        let repeat = if is_declared_unrepeatable && !self.is_read {
            Repeat::Never
        } else {
            intent.unwrap_or(Repeat::Read)
        };
        if may_send_after_no_answer(repeat) {
            return Err(Failure {
                is_unanswered: true,
                known: Known::InDoubt(Doubt::NoAnswer),
                ..failure
            }
            .into());
        }
        Ok(Err(UnknownOutcome(failure.error)))
    }

    /// Delivers any answers, and polls until the task ends or has a new question.
    async fn watch(&self, at: &Place<'_>, id: &str, answers: &Round) -> Result<TaskNews, Failure> {
        let began = Instant::now();
        let mut last_heard = began;
        let mut is_delivered = answers.responses.is_empty();
        while began.elapsed() < TASK_LIMIT {
            let poll = async {
                if !is_delivered {
                    // Delivering twice is harmless: a task ignores answers that it has had.
                    self.admit(at).await?.answer_task(id, answers).await?;
                    is_delivered = true;
                }
                Ok::<_, Failure>(self.admit(at).await?.poll_task(id).await?)
            };
            let pause = match poll.await {
                Ok(TaskState::Ended(Ok(result))) => {
                    return Ok(TaskNews::Ended(Reply::Done(result).into()));
                }
                Ok(TaskState::Ended(Err(fault))) if fault.fate == Fate::Unknown => {
                    return Ok(TaskNews::Lost { lost: fault.into() });
                }
                Ok(TaskState::Ended(Err(fault))) => return Err(fault.into()),
                Ok(TaskState::NeedsInput(forms))
                    if forms.keys().any(|key| !answers.responses.contains_key(key)) =>
                {
                    return Ok(TaskNews::NeedsInput { forms });
                }
                Ok(state) => {
                    last_heard = Instant::now();
                    if let TaskState::Working { poll_after } = state {
                        poll_after
                    } else {
                        Duration::from_millis(200)
                    }
                }
                Err(failure) => {
                    // An error of the server's own, as for too many requests, may pass as well.
                    let may_pass =
                        failure.retry_after_ms.is_some() || failure.error.code == Code::ToolError;
                    if !may_pass || last_heard.elapsed() > self.server.request_timeout {
                        return Ok(TaskNews::Lost { lost: failure });
                    }
                    Duration::from_millis(500)
                }
            };
            tokio::time::sleep(pause).await;
        }
        Ok(TaskNews::Lost {
            lost: self.error(Code::Timeout, "its task did not end in 24 hours").into(),
        })
    }
}
