//! A call that the server turned into a task. Its id is on the record, so a restart polls on
//! instead of calling again.

use super::forms::Forms;
use super::{ROUND_LIMIT, ToolCall};
use crate::journal::{Class, Failure, Outcome, RecordKind};
use crate::walk::{Flow, Place, Request, Settled, Stop, UnknownOutcome};
use ratchetflow_gate::{Fate, Repeat, Reply, Round, TaskState};
use ratchetflow_plan::{Code, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const TASK_LIMIT: Duration = Duration::from_hours(24);

impl ToolCall<'_> {
    pub(super) async fn follow_task(&self, call: &Place<'_>, id: &str) -> Flow<Settled> {
        let mut answers = Round::default();
        for earlier in 0..ROUND_LIMIT {
            let at = call.child(format_args!("#task{earlier}"));
            let request = Request::new(
                RecordKind::Task,
                json!({"task_id": id, "responses": answers.responses}),
            );
            // The task's id and its answers are on disk before we rely on them.
            at.walk.journal.sync().await;
            let was_live = !at.is_recorded();
            let watch = async {
                Ok((Repeat::Read, async { Outcome::from(self.watch(&at, id, &answers).await) }))
            };
            let reply = match at.act(request, watch).await {
                Ok(Ok(reply)) if reply.get("forms").is_some() => reply,
                Ok(Ok(reply)) if reply.get("lost").is_some() => {
                    return self.lose_track(
                        call,
                        Failure::deserialize(&reply["lost"]).map_err(|_| at.diverged())?,
                    );
                }
                Err(Stop::Failure(failure)) if failure.class == Class::Aborted => {
                    if was_live && let Ok(admitted) = self.admit(&at).await {
                        admitted.cancel_task(id).await.ok();
                    }
                    return self.lose_track(call, failure);
                }
                settled => return settled,
            };
            let asked = BTreeMap::deserialize(&reply["forms"]).map_err(|_| at.diverged())?;
            answers.responses = Forms::default().fill(&at, asked).await?;
        }
        Err(self
            .exhausted(format_args!("its task still asks for input after {ROUND_LIMIT} rounds")))
    }

    /// A task whose end we will never see is in doubt, if it writes.
    fn lose_track(&self, call: &Place, failure: Failure) -> Flow<Settled> {
        let declared = self.server.declared_tool(self.tool);
        let repeatable = match declared {
            Some(tool) => tool.is_repeatable(),
            None => !call.walk.journal.has_intent_under(&call.key),
        };
        if repeatable { Err(failure.into()) } else { Ok(Err(UnknownOutcome(failure.error))) }
    }

    /// Delivers any answers, and polls until the task ends or has a new question.
    async fn watch(&self, at: &Place<'_>, id: &str, answers: &Round) -> Result<Value, Failure> {
        let (began, mut last_heard) = (Instant::now(), Instant::now());
        let mut delivered = answers.responses.is_empty();
        while began.elapsed() < TASK_LIMIT {
            let polled = async {
                if !delivered {
                    // Delivering twice is harmless: a task ignores answers that it has had.
                    self.admit(at).await?.answer_task(id, answers).await?;
                    delivered = true;
                }
                Ok::<_, Failure>(self.admit(at).await?.poll_task(id).await)
            };
            let failure = match polled.await {
                Ok(Ok(TaskState::Done(result))) => return Ok(Reply::Done(result).into_json()),
                Ok(Ok(TaskState::NeedsInput(forms)))
                    if forms.keys().any(|key| !answers.responses.contains_key(key)) =>
                {
                    return Ok(json!({"forms": forms}));
                }
                Ok(Ok(state)) => {
                    last_heard = Instant::now();
                    let pause = if let TaskState::Working { poll_after } = state {
                        poll_after
                    } else {
                        Duration::from_millis(200)
                    };
                    tokio::time::sleep(pause).await;
                    continue;
                }
                Ok(Err(fault)) if fault.fate == Fate::Answered => return Err(fault.into()),
                Ok(Err(fault)) => fault.into(),
                Err(failure) => failure,
            };
            if failure.retry_after_ms.is_none()
                || last_heard.elapsed() > self.server.request_timeout
            {
                return Ok(json!({"lost": failure}));
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let late = self.error(Code::Timeout, "its task did not end in 24 hours");
        Ok(json!({"lost": Failure::from(late)}))
    }
}
