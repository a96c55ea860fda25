//! Questions to people, among them whether a write happened.

use super::place::{Place, Request, Settled, UnknownOutcome};
use super::stop::{Flow, Stop};
use crate::journal::Failure;
use crate::telemetry::METRICS;
use crate::waits::{Expiry, Policy, signature};
use ratchetflow_plan::{Audience, Code, Error, digest};
use ratchetflow_store::{self as store, Answer, Question, Wait, WaitKind, WaitState};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Place<'_> {
    /// The answer, or [`Stop::Waiting`] until there is one.
    pub(crate) async fn ask(
        &self,
        kind: WaitKind,
        mut question: Question,
        audience: &Audience,
    ) -> Flow<Answer> {
        let journal = &self.walk.journal;
        question.step = self.step.to_string();
        question.approvers = audience.approvers.clone();
        let policy = Policy::of(kind);
        let asked = json!([
            kind,
            question.schema,
            question.approvers,
            question.details,
            policy.prompt_is_binding.then_some(&question.prompt)
        ]);
        question.request = digest(&asked);

        let is_stopped = self.stop.is_cancelled() && !policy.outlives_cancel;
        let Some(wait) = journal.wait(&self.key) else {
            // An answer stands in a resumed run only while all that led to it stands too.
            let still_stands = kind == WaitKind::Uncertain || !self.walk.has_worked.load(Relaxed);
            let inherited =
                self.walk.inheritance.answer(&self.key, &question.request).filter(|_| still_stands);
            if is_stopped || inherited.is_some() || self.is_recorded() {
                let settled = self.note(&Request::decision(), || {
                    inherited.map(|answer| json!(answer)).ok_or_else(Failure::cancelled)
                })?;
                return Answer::deserialize(&*settled).map_err(|_| self.diverged());
            }
            let opened_at = store::now();
            let wait = Wait {
                id: store::new_id(),
                run_id: journal.run.id.clone(),
                key: self.key.clone(),
                kind,
                opened_at,
                expires_at: match policy.expiry {
                    Expiry::Never => None,
                    Expiry::Aborts => Some(opened_at + audience.timeout.as_millis() as i64),
                },
                state: WaitState::Open,
                question,
                answer: None,
            };
            METRICS.wait_opened(&journal.run.job, kind);
            let notice = self.walk.announcer.and_then(|announce| announce(self.walk, &wait));
            journal.open_wait(notice, wait);
            return Err(Stop::Waiting);
        };
        if wait.question.request != question.request {
            return Err(self.diverged());
        }
        match (wait.state, wait.answer.clone()) {
            (_, Some(answer)) => Ok(answer),
            (WaitState::Open, _) => {
                if is_stopped {
                    Box::pin(self.withdraw(&wait)).await;
                }
                Err(Stop::Waiting)
            }
            (WaitState::Expired, _) => {
                Err(Error::new(Code::WaitExpired, "nobody answered in time").into())
            }
            _ => Err(Failure::cancelled().into()),
        }
    }

    /// Closing a wait wakes the run, and the replay finds out whether an answer came first.
    async fn withdraw(&self, wait: &Wait) {
        self.walk.journal.sync().await;
        if let Err(error) = self.walk.services.store.close_wait(wait).await {
            tracing::warn!(run = wait.run_id, "cannot close a wait: {}", error.message);
        }
        self.walk.journal.wake();
    }

    /// Asks while a call stays open, so the run cannot park. None if no answer will come.
    pub(crate) async fn ask_holding_call(&self, question: Question) -> Option<Answer> {
        // The question dies with its call, and no replay comes back to it.
        let at = self.child(format_args!("#held-{}", store::new_id()));
        let question = Question { holds_call: true, ..question };
        let mut wakeups = self.walk.journal.wakeups.subscribe();
        loop {
            match at.ask(WaitKind::Ask, question.clone(), &Audience::default()).await {
                Err(Stop::Waiting) => at.unless_stopped(wakeups.changed()).await.ok()??.ok()?,
                settled => return settled.ok(),
            }
        }
    }

    /// Runs `attempt`, and while its outcome is in doubt has a person say what happened.
    /// `describe` names the write in its prompt, and gives it exactly in its details.
    pub(crate) async fn settle<F: Future<Output = Flow<Settled>>>(
        &self,
        describe: impl Fn() -> Question,
        attempt: impl Fn(Self) -> F,
    ) -> Flow<Arc<Value>> {
        let mut earlier = 0;
        loop {
            let at = self.nth("again", earlier);
            let cause = match attempt(at.clone()).await? {
                Ok(value) => return Ok(value),
                Err(UnknownOutcome(cause)) => cause,
            };
            let mut question = describe();
            question.prompt = format!(
                "{} may or may not have happened ({}). Find out, then answer `done` if it did, \
                 `retry` to do it again, or `fail` to give up.",
                question.prompt, cause.message
            );
            let answer = at
                .child("#uncertain")
                .ask(WaitKind::Uncertain, question, &Audience::default())
                .await?;
            match answer.response["decision"].as_str() {
                Some("retry") => earlier += 1,
                Some("done") => {
                    let result = &answer.response["result"];
                    return Ok(
                        json!({"result": result, "content": [], "answer": signature(&answer)})
                            .into(),
                    );
                }
                _ => {
                    let message =
                        format!("{} gave up on a write whose outcome was unknown", answer.by);
                    return Err(
                        Failure::lasting(Error::new(Code::WriteUnconfirmed, message)).into()
                    );
                }
            }
        }
    }
}

/// Turns a no into the step's failure.
pub(crate) fn require_yes(answer: Answer) -> Flow<Answer> {
    if answer.response == true {
        return Ok(answer);
    }
    let comment = answer.comment.map_or_default(|comment| format!(": {comment}"));
    Err(Error::new(Code::Rejected, format!("rejected by {}{comment}", answer.by)).into())
}
