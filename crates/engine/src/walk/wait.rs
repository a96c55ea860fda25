//! Questions to people.

use super::place::{Place, Request};
use super::recall::Search;
use super::stop::{Flow, Stop};
use crate::journal::{EarlierAnswer, Failure, Segment};
use crate::lineage::{AnswerKind, Entry, Subject};
use crate::telemetry::METRICS;
use crate::waits::{Expects, Expiry, Policy, is_rejection};
use ratchetflow_plan::{Audience, Code, Error, digest};
use ratchetflow_store::{self as store, Answer, Question, Wait, WaitKind, WaitState};
use serde_json::json;

impl Place<'_> {
    /// Like [`Self::ask`], for a question of the plan's, whose answer may stand from an earlier run
    /// or attempt. A no stands for the same question. Any other answer stands only while all that
    /// came before it does too.
    pub(crate) async fn ask_once(
        &self,
        kind: WaitKind,
        question: Question,
        audience: &Audience,
    ) -> Flow<Answer> {
        let question = self.address(kind, question, audience);
        let Some(tracker) = &self.tracker else {
            return self.wait_for(kind, question, audience).await;
        };
        let mut request = Request::showing(EarlierAnswer { prompt: question.prompt.clone() });
        request.hash = question.request.clone();
        if let Some(draft) = &question.draft {
            request = request.depending_on(draft);
        }
        let given_after = tracker.fingerprint();
        let is_new = self.walk.journal.wait(&self.key).is_none();
        let still_stands = |entry: &Entry| match entry.subject {
            Subject::Answer { kind, given_after: then } => {
                is_new
                    && (kind == AnswerKind::Rejection || then == given_after || tracker.is_settled)
            }
            _ => false,
        };
        if let Some(entry) = self.inherit(&request, Search::default(), still_stands)? {
            let answer = self.note(&request, || Err(Failure::unrecorded()));
            self.keep(entry);
            return answer;
        }
        if is_new && tracker.is_settled {
            return Err(Failure::cancelled().into());
        }

        let answer = self.wait_for(kind, question, audience).await?;
        let kind = match Policy::of(kind).expects {
            _ if is_rejection(kind, &answer) => AnswerKind::Rejection,
            Expects::YesOrNo => AnswerKind::Approval,
            _ => AnswerKind::Value,
        };
        let answered = Ok(answer);
        self.conclude(&request, Subject::Answer { kind, given_after }, &answered, None);
        answered
    }

    /// The answer, or [`Stop::Waiting`] until there is one.
    pub(crate) async fn ask(
        &self,
        kind: WaitKind,
        question: Question,
        audience: &Audience,
    ) -> Flow<Answer> {
        self.wait_for(kind, self.address(kind, question, audience), audience).await
    }

    /// Says who asks and who is asked, and adds the hash of all that an answer covers.
    fn address(&self, kind: WaitKind, question: Question, audience: &Audience) -> Question {
        let prompt = Policy::of(kind).prompt_is_binding.then_some(&question.prompt);
        let request =
            digest(&json!([kind, question.schema, audience.approvers, question.details, prompt]));
        Question {
            step: self.step.to_string(),
            approvers: audience.approvers.clone(),
            request,
            ..question
        }
    }

    async fn wait_for(
        &self,
        kind: WaitKind,
        question: Question,
        audience: &Audience,
    ) -> Flow<Answer> {
        let is_stopped = self.stop.is_cancelled() && !Policy::of(kind).outlives_cancel;
        let Some(wait) = self.walk.journal.wait(&self.key) else {
            // Release 0.1.0 also noted an inherited answer in this way.
            if is_stopped || self.is_recorded() {
                return self.decide_by(|| Err(Failure::cancelled()));
            }
            self.halt_if_rehearsed()?;
            self.open_wait(kind, question, audience);
            return Err(Stop::Waiting);
        };
        if wait.question.request != question.request {
            return Err(self.diverged());
        }
        match (wait.state, wait.answer.clone()) {
            (_, Some(answer)) => Ok(answer),
            (WaitState::Open, _) => {
                self.halt_if_rehearsed()?;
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

    fn open_wait(&self, kind: WaitKind, question: Question, audience: &Audience) {
        let journal = &self.walk.journal;
        let opened_at = store::now();
        let expires_at = match Policy::of(kind).expiry {
            Expiry::Never => None,
            Expiry::Aborts => Some(opened_at + audience.timeout.as_millis() as i64),
        };
        let wait = Wait {
            id: store::new_id(),
            run_id: journal.run.id.clone(),
            key: self.key.to_string(),
            state: WaitState::Open,
            answer: None,
            kind,
            opened_at,
            expires_at,
            question,
        };
        METRICS.wait_opened(&journal.run.job, kind);
        let notice = self.walk.announcer.and_then(|announce| announce(self.walk, &wait));
        journal.open_wait(self.key.clone(), wait, notice);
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
        let at = self.child(Segment::Held(store::new_id().into()));
        let question = Question { holds_call: true, ..question };
        let mut wakeups = self.walk.journal.wakeups.subscribe();
        loop {
            match at.ask(WaitKind::Ask, question.clone(), &Audience::default()).await {
                Err(Stop::Waiting) => at.unless_stopped(wakeups.changed()).await.ok()??.ok()?,
                settled => return settled.ok(),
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
