//! Answering a wait: which one is meant, who may, and what counts as an answer.

use super::engine::Engine;
use super::resume::RESUME_SOURCE;
use crate::access::Caller;
use crate::steps::INPUT_LIMIT_BYTES;
use crate::transcript::step_name_for;
use crate::waits::{action_of_answering, interpret, leads_to_work};
use ratchetflow_gate::json_size;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{self as store, Answer, Run, Wait, WaitState};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Response {
    /// Text stands for the JSON that it spells, where the wait rules text out.
    pub value: Value,
    pub wait_id: Option<String>,
    pub comment: Option<String>,
}

impl Engine {
    /// Records the answer and wakes the run. The first answer wins.
    pub async fn answer(&self, run_id: &str, response: Response, caller: &Caller) -> Result<()> {
        let run = self.visible_run(run_id, caller).await?;
        let wait = intended(&run, response.wait_id.as_deref(), caller)?;
        caller.check(action_of_answering(wait))?;
        if json_size(&response.value) + response.comment.as_ref().map_or_default(String::len)
            > INPUT_LIMIT_BYTES
        {
            return Err(Error::new(
                Code::RunResponseInvalid,
                "the answer is over the limit of 1 MiB",
            ));
        }
        // A resumed run does not hold the answers that were given before it.
        let is_resumed = caller.token_id().is_some() && run.start.source == RESUME_SOURCE;
        if response.wait_id.is_none()
            && (is_resumed || repeats_an_answer(&run, &response.value, caller))
        {
            let message = "this could be your answer to an earlier question of the run; if it is \
                           meant for the open one, send it with that `wait_id`";
            return Err(Error::new(Code::WaitIdRequired, message));
        }
        let answer = Answer {
            response: interpret(wait, response.value)
                .map_err(|why| Error::new(Code::RunResponseInvalid, why))?,
            by: caller.name.clone(),
            token_id: caller.token_id().map(str::to_owned),
            at: store::now(),
            comment: response.comment,
        };
        self.check_can_continue(&run, wait, &answer).await?;
        if !self.store().answer(wait, answer).await? {
            let run = self.visible_run(run_id, caller).await?;
            return Err(already_settled(
                run.waits.iter().find(|now| now.id == wait.id).unwrap_or(wait),
                caller,
            ));
        }
        self.runtime.active(&run.start.id).inspect(|active| active.wake());
        Ok(())
    }

    /// An answer given where the job's variables or servers are missing would only doom the run.
    async fn check_can_continue(&self, run: &Run, wait: &Wait, answer: &Answer) -> Result<()> {
        if self.runtime.options.serves.includes(&run.start.job)
            || run.owner.is_some()
            || self.store().is_served(&run.start.job).await?
        {
            return Ok(());
        }
        let version = self.runtime.versions.get(&run.start.version).await?;
        let job = version.plan.job(&run.start.job)?;
        let checked = self.runtime.check_runnable([job]);
        // A no needs no server, and must get through while one is down.
        let needs_servers = leads_to_work(wait.kind, answer);
        let checked = if checked.is_ok() && needs_servers {
            self.runtime.preflight.probe_servers(&version, job).await
        } else {
            checked
        };
        checked.map_err(|error| {
            error.within("the answer was not recorded, since the run could not go on here")
        })
    }
}

fn intended<'r>(run: &'r Run, wait_id: Option<&str>, caller: &Caller) -> Result<&'r Wait> {
    let mut open = run.waits.iter().filter(|wait| wait.state == WaitState::Open);
    let wait = match (wait_id, open.next(), open.next()) {
        (Some(id), ..) => run.waits.iter().find(|wait| wait.id == id),
        (None, Some(_), Some(_)) => {
            return Err(Error::new(
                Code::WaitIdRequired,
                "the run has several open waits; name one by its `wait_id`",
            ));
        }
        (None, only, _) => only.or(run.waits.last()),
    };
    match wait {
        Some(wait) if wait.state == WaitState::Open => Ok(wait),
        Some(settled) => Err(already_settled(settled, caller)),
        None => {
            let which = if wait_id.is_some() { "no such wait" } else { "no wait" };
            Err(Error::new(
                Code::RunNotWaiting,
                format!("the run has {which}; its status is {}", run.status),
            ))
        }
    }
}

fn already_settled(wait: &Wait, caller: &Caller) -> Error {
    let how = match (&wait.answer, wait.state) {
        (Some(answer), _) if answer.response.is_boolean() => {
            format!(
                "was {} by {}",
                if answer.response == true { "approved" } else { "rejected" },
                answer.by
            )
        }
        (Some(answer), _) => format!("was answered by {}", answer.by),
        (None, WaitState::Closed) => "was closed".to_owned(),
        (None, _) => "has expired".to_owned(),
    };
    let step = step_name_for(wait, caller);
    Error::new(Code::RunNotWaiting, format!("the wait of step `{step}` {how}"))
}

/// A program that resends an answer blindly must not decide the next question with it.
fn repeats_an_answer(run: &Run, value: &Value, caller: &Caller) -> bool {
    run.waits.iter().any(|wait| {
        let earlier = wait
            .answer
            .as_ref()
            .filter(|a| a.token_id.is_some() && a.token_id.as_deref() == caller.token_id());
        earlier.is_some_and(|earlier| {
            interpret(wait, value.clone()).is_ok_and(|same| same == earlier.response)
        })
    })
}
