//! One message to the world, on the record.

use super::place::{Place, Request};
use super::stop::Flow;
use crate::journal::{Doubt, Effect, Exchange, Failure, Known, Mark, Outcome, Urgency};
use crate::lineage::{Facts, Judgement, Reason, judge};
use crate::services::Progress;
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Error, Result};
use std::time::Instant;

/// The outcome of an effect that may be a write.
pub(crate) type Settled<T> = Result<T, UnknownOutcome>;

/// A write that may or may not have happened, and why we cannot tell.
pub(crate) struct UnknownOutcome(pub(crate) Error);

impl Place<'_> {
    /// An effect on the world. `prepare` must change nothing; it returns whether the effect may
    /// be repeated, and the future that performs it.
    ///
    /// Anything but a read has its intent on disk before it is performed, and is not abandoned
    /// once begun. So an intent without an outcome means that the process died in between.
    pub(crate) async fn act<E: Effect, P: Future<Output = Outcome<E::Output>>>(
        &self,
        request: &Request<E>,
        prepare: impl Future<Output = Result<(Repeat, P), Failure>>,
    ) -> Flow<Settled<E::Output>> {
        let journal = &self.walk.journal;
        if let Some(outcome) = self.recorded(request)? {
            return self.settled::<E>(outcome);
        }
        let began = Instant::now();
        let earlier = journal.intent_at(&self.key);
        if earlier == Some(Repeat::Never) {
            self.child(Mark::Intent).recorded(request)?;
        }
        let record = |outcome, repeat| self.record_outcome(request, outcome, repeat, began);
        let lose = || record(Outcome::Unknown(Failure::unrecorded()), Repeat::Never);
        if earlier.is_some_and(|then| !may_send_after_no_answer(then)) {
            return lose();
        }
        self.halt_if_rehearsed()?;

        self.walk.emit(|| {
            Progress::Started(
                self.key.clone(),
                E::into_record(self.exchange(request, Outcome::Intent)).into(),
            )
        });
        let is_unanswered = earlier.is_some() || self.follows_unanswered;
        let failed = |failure| Outcome::Failed(Failure { is_unanswered, ..failure });
        let (repeat, perform) = match self.unless_stopped(prepare).await? {
            // It was safe to repeat when it was sent, but that has been withdrawn since.
            Some(Ok((now, _))) if is_unanswered && !may_send_after_no_answer(now) => {
                let why = "an earlier sending got no answer, and it is no longer safe to repeat";
                return record(
                    Outcome::Unknown(Error::new(Code::DependencyFailure, why).into()),
                    Repeat::Never,
                );
            }
            Some(Ok(prepared)) => prepared,
            Some(Err(_)) if earlier.is_some() => return lose(),
            Some(Err(failure)) => return record(failed(failure), Repeat::Read),
            None => return record(failed(Failure::cancelled()), Repeat::Read),
        };

        let outcome = if repeat == Repeat::Read {
            journal.sync_writes().await;
            self.unless_stopped(perform)
                .await?
                .unwrap_or_else(|| Outcome::Failed(Failure::cancelled()))
        } else {
            if earlier.is_none() {
                let mark =
                    if repeat == Repeat::Never { Mark::Intent } else { Mark::RepeatableIntent };
                self.child(mark).append(self.exchange(request, Outcome::Intent), Urgency::Pressing);
            }
            journal.sync_intent().await;
            perform.await
        };
        let outcome = match outcome {
            Outcome::Unknown(failure) if may_send_after_no_answer(repeat) => {
                Outcome::Failed(Failure { is_unanswered: true, ..failure })
            }
            Outcome::Failed(failure) if repeat != Repeat::Never => {
                failed(Failure { is_final: false, ..failure })
            }
            other => other,
        };
        record(outcome, repeat)
    }

    fn record_outcome<E: Effect>(
        &self,
        request: &Request<E>,
        outcome: Outcome<E::Output>,
        repeat: Repeat,
        began: Instant,
    ) -> Flow<Settled<E::Output>> {
        let journal = &self.walk.journal;
        let mut exchange = Exchange {
            duration_ms: began.elapsed().as_millis() as u64,
            ..self.exchange(request, outcome.clone())
        };
        self.walk
            .emit(|| Progress::Recorded(self.key.clone(), E::into_record(exchange.clone()).into()));
        let mut urgency = Urgency::Relaxed;
        if repeat != Repeat::Read {
            urgency = Urgency::Pressing;
            exchange.request.take_if(|_| journal.intent_at(&self.key).is_some());
        }
        journal.append(self.key.clone(), E::into_record(exchange).into(), urgency);
        if repeat == Repeat::Never {
            journal.mark_write();
        }
        self.settled::<E>(outcome)
    }

    fn settled<E: Effect>(&self, outcome: Outcome<E::Output>) -> Flow<Settled<E::Output>> {
        let known = Known::of::<E>(&outcome);
        match outcome {
            Outcome::Done(output) => Ok(Ok(output)),
            Outcome::Failed(failure)
                if failure.is_unanswered || self.walk.journal.intent_at(&self.key).is_some() =>
            {
                Err(Failure { known, ..failure }.into())
            }
            Outcome::Failed(failure) => Err(failure.into()),
            Outcome::Unknown(failure) => Ok(Err(UnknownOutcome(failure.error))),
            Outcome::Intent => Err(self.diverged()),
        }
    }
}

pub(crate) fn may_send_after_no_answer(repeat: Repeat) -> bool {
    let facts = Facts::of_failure(Known::InDoubt(Doubt::NoAnswer), repeat != Repeat::Never);
    judge(facts, Reason::Recovering) == Judgement::Send
}
