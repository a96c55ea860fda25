//! A place in the walk, and the effects that happen there.
//!
//! An effect's key is its place. The journal is asked first: a recorded effect returns its
//! record, and a new one is performed and recorded.

use super::Walk;
use super::stop::{Flow, Stop};
use crate::journal::{Failure, INTENT, Outcome, REPEATABLE_INTENT, Record, RecordKind, Urgency};
use crate::services::{Context, Event};
use crate::telemetry::Trace;
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Condition, Error, Result, Scope, digest};
use serde_json::Value;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Place<'w> {
    pub(crate) walk: &'w Walk,
    pub(crate) key: String,
    /// The name that people know this place by.
    pub(crate) step: Arc<str>,
    /// Once cancelled, no new effect starts here. A token's own clone would take a lock.
    pub(crate) stop: Arc<CancellationToken>,
    /// After this, the job's `timeout` lets no step begin.
    pub(crate) deadline: Option<Instant>,
    /// The run's count of tokens at which a job's `budget` is spent.
    pub(crate) token_ceiling: Option<u64>,
    pub(crate) trace: Trace,
}

/// The outcome of an effect that may be a write.
pub(crate) type Settled = Result<Arc<Value>, UnknownOutcome>;

/// A write that may or may not have happened, and why we cannot tell.
pub(crate) struct UnknownOutcome(pub(crate) Error);

/// What is asked of the world. Its hash ties a record to the plan.
pub(crate) struct Request {
    kind: RecordKind,
    pub(crate) hash: String,
    shown: Option<Arc<Value>>,
    began: Instant,
}

impl Request {
    pub(crate) fn new(kind: RecordKind, value: impl Into<Arc<Value>>) -> Self {
        let value = value.into();
        let shown = Some(value.clone()).filter(|value| !value.is_null());
        Self { kind, hash: digest(&value), shown, began: Instant::now() }
    }

    /// For a note that depends on nothing.
    pub(crate) fn decision() -> Self {
        Self::new(RecordKind::Decision, Value::Null)
    }

    /// Shows something that the hash does not depend on.
    pub(crate) fn showing(self, value: Value) -> Self {
        Self { shown: Some(value.into()), ..self }
    }

    /// Makes the hash depend on something that is not shown.
    pub(crate) fn salted(mut self, digest: &str) -> Self {
        self.hash.extend(digest.get(..8));
        self
    }
}

impl<'w> Place<'w> {
    pub(crate) fn child(&self, part: impl fmt::Display) -> Self {
        let mut key = String::with_capacity(self.key.len() + 32);
        write!(key, "{}/{part}", self.key).ok();
        Self {
            key,
            walk: self.walk,
            step: self.step.clone(),
            stop: self.stop.clone(),
            deadline: self.deadline,
            token_ceiling: self.token_ceiling,
            trace: self.trace.clone(),
        }
    }

    /// The place of a repeat. The first time has none of its own, which keeps common keys short.
    pub(crate) fn nth(&self, what: &str, earlier: usize) -> Self {
        if earlier == 0 { self.clone() } else { self.child(format_args!("#{what}{}", earlier + 1)) }
    }

    pub(crate) fn with_stop(&self, stop: &CancellationToken) -> Self {
        Self { stop: stop.clone().into(), ..self.clone() }
    }

    /// Where in which run this is, as a host's code is told.
    pub(crate) fn context(&self) -> Context {
        let run = &self.walk.journal.run;
        Context {
            job: run.job.clone(),
            step: self.step.to_string(),
            run_id: run.id.clone(),
            identity: self.walk.identity.clone(),
        }
    }

    pub(crate) fn is_recorded(&self) -> bool {
        self.walk.journal.record(&self.key).is_some()
    }

    fn recorded(&self, request: &Request) -> Flow<Option<Outcome>> {
        match self.walk.journal.record(&self.key) {
            Some(record) if record.hash != request.hash => Err(self.diverged()),
            found => {
                Ok(found.inspect(|record| self.notice(record)).map(|record| record.outcome.clone()))
            }
        }
    }

    /// What this run has recorded here, or else inherits.
    pub(crate) fn recalled(&self, request: &Request) -> Flow<Option<Outcome>> {
        let inherit = || {
            Some(self.append(
                request,
                self.walk.inheritance.effect(&self.key, &request.hash)?,
                Urgency::Relaxed,
                true,
            ))
        };
        Ok(self.recorded(request)?.or_else(inherit))
    }

    fn notice(&self, record: &Record) {
        self.walk.has_worked.fetch_or(record.kind.is_work() && !record.inherited, Relaxed);
    }

    pub(crate) fn diverged(&self) -> Stop {
        let message =
            format!("step `{}` now asks for something else than its journal records", self.step);
        Stop::Diverged(
            Error::new(Code::ReplayDiverged, message).with_detail("key", self.key.as_str()),
        )
    }

    pub(crate) fn record(&self, request: &Request, outcome: Outcome, urgency: Urgency) -> Outcome {
        self.append(request, outcome, urgency, false)
    }

    fn append(
        &self,
        request: &Request,
        outcome: Outcome,
        urgency: Urgency,
        inherited: bool,
    ) -> Outcome {
        let record = Arc::new(Record {
            kind: request.kind,
            step: self.step.to_string(),
            at: ratchetflow_store::now(),
            duration_ms: request.began.elapsed().as_millis() as u64,
            hash: request.hash.clone(),
            request: request.shown.clone(),
            outcome: outcome.clone(),
            inherited,
        });
        self.notice(&record);
        self.walk.emit(|| Event::Recorded(record.clone()));
        self.walk.journal.append(self.key.clone(), record, urgency);
        outcome
    }

    /// An effect that touches nothing, but whose result belongs on the record.
    pub(crate) fn note(
        &self,
        request: &Request,
        work: impl FnOnce() -> Result<Value, Failure>,
    ) -> Flow<Arc<Value>> {
        let outcome = self
            .recorded(request)?
            .unwrap_or_else(|| self.record(request, work().into(), Urgency::Relaxed));
        self.conclude(outcome)?.map_err(|UnknownOutcome(error)| error.into())
    }

    /// Whether the condition holds, or held when it was first asked here.
    pub(crate) fn evaluate(
        &self,
        kind: RecordKind,
        condition: &Condition,
        scope: &Scope,
    ) -> Flow<bool> {
        Ok(*self.note(&Request::new(kind, Value::Null), || Ok(condition.holds(scope)?.into()))?
            == true)
    }

    /// Notes a value, unless one is noted here already. Returns the one that stands.
    pub(crate) fn decide(&self, value: impl Into<Value>) -> Flow<Arc<Value>> {
        self.note(&Request::decision(), || Ok(value.into()))
    }

    /// What has been decided here, if anything.
    pub(crate) fn decided(&self) -> Option<Arc<Value>> {
        self.walk.journal.record(&self.key)?.value().cloned()
    }

    /// An effect that changes nothing, and so may be abandoned and made again.
    pub(crate) async fn read(
        &self,
        request: Request,
        work: impl Future<Output = Result<Value, Failure>>,
    ) -> Flow<Arc<Value>> {
        let work = Box::pin(work);
        self.act(request, async { Ok((Repeat::Read, async { work.await.into() })) })
            .await?
            .map_err(|UnknownOutcome(error)| error.into())
    }

    /// An effect on the world. `prepare` must change nothing; it returns whether the effect may
    /// be repeated, and the future that performs it.
    pub(crate) async fn act<P: Future<Output = Outcome>>(
        &self,
        mut request: Request,
        prepare: impl Future<Output = Result<(Repeat, P), Failure>>,
    ) -> Flow<Settled> {
        let journal = &self.walk.journal;
        if let Some(outcome) = self.recalled(&request)? {
            return self.conclude(outcome);
        }
        let [intent, repeatable_intent] =
            [INTENT, REPEATABLE_INTENT].map(|part| self.child(&part[1..]));
        if intent.recorded(&request)?.is_some() {
            return self.lose(&request);
        }
        let was_sent = repeatable_intent.is_recorded();
        self.walk.emit(|| Event::Started {
            step: self.step.clone(),
            kind: request.kind,
            request: request.shown.clone(),
        });
        let (repeat, perform) = match self.unless_stopped(prepare).await? {
            // It was safe to repeat when it was sent, but that has been withdrawn since.
            Some(Ok((Repeat::Never, _)) | Err(_)) if was_sent => return self.lose(&request),
            Some(Ok(prepared)) => prepared,
            unprepared => {
                let failure = unprepared.and_then(Result::err).unwrap_or_else(Failure::cancelled);
                return self.conclude(self.record(
                    &request,
                    Outcome::Failed(failure),
                    Urgency::Relaxed,
                ));
            }
        };
        let outcome = if repeat == Repeat::Read {
            journal.sync_writes().await;
            self.unless_stopped(perform).await?.unwrap_or(Outcome::Failed(Failure::cancelled()))
        } else {
            if !was_sent {
                let intent = if repeat == Repeat::Never { intent } else { repeatable_intent };
                intent.record(&request, Outcome::Intent, Urgency::Pressing);
            }
            request.shown = None;
            journal.sync_intent().await;
            perform.await
        };
        let outcome = match outcome {
            Outcome::Unknown(failure) | Outcome::Failed(failure) if repeat != Repeat::Never => {
                Outcome::Failed(Failure { performed: false, ..failure })
            }
            other => other,
        };
        let urgency = if repeat == Repeat::Read { Urgency::Relaxed } else { Urgency::Pressing };
        let outcome = self.record(&request, outcome, urgency);
        if repeat == Repeat::Never {
            journal.mark_write();
        }
        self.conclude(outcome)
    }

    fn lose(&self, request: &Request) -> Flow<Settled> {
        let lost = Error::new(
            Code::DependencyFailure,
            "the process stopped before the outcome was recorded",
        );
        self.conclude(self.record(request, Outcome::Unknown(lost.into()), Urgency::Pressing))
    }

    fn conclude(&self, outcome: Outcome) -> Flow<Settled> {
        match outcome {
            Outcome::Done(value) => Ok(Ok(value)),
            Outcome::Failed(failure) => Err(failure.into()),
            Outcome::Unknown(failure) => Ok(Err(UnknownOutcome(failure.error))),
            Outcome::Intent => Err(self.diverged()),
        }
    }

    /// Runs work that is safe to abandon. None if this place was stopped first.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Flow<Option<T>> {
        let closing = &self.walk.services.closing;
        if self.stop.is_cancelled() {
            return Ok(None);
        }
        if closing.is_cancelled() {
            return Err(Stop::Released);
        }
        tokio::select! {
            biased;
            done = work => Ok(Some(done)),
            () = self.stop.cancelled() => Ok(None),
            () = closing.cancelled() => Err(Stop::Released),
        }
    }

    /// Waits before what comes next at this place, unless that is being replayed.
    pub(crate) async fn pause(&self, delay: Duration) -> Flow<()> {
        let at = self.child("#pause");
        if !at.is_recorded() {
            self.unless_stopped(tokio::time::sleep(delay)).await?;
        }
        at.decide(Value::Null).map(drop)
    }
}
