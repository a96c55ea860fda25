//! A place in the walk, and the effects that happen there.
//!
//! An effect's key is its place. The journal is asked first: a recorded effect returns its
//! record, and a new one is performed and recorded.

use super::{Failure, Flow, Outcome, Record, RecordKind, Stop, Urgency, Walk};
use crate::{Code, Error, Event};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::digest;
use serde_json::Value;
use std::{fmt, sync::Arc, time::Duration, time::Instant};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Place<'w> {
    pub(crate) walk: &'w Walk,
    pub(crate) key: String,
    /// The name that people know this place by.
    pub(crate) step: Arc<str>,
    /// Once cancelled, no new effect starts here.
    pub(crate) stop: CancellationToken,
}

/// The outcome of an effect that may be a write.
pub(crate) type Settled = Result<Arc<Value>, Doubt>;

/// A write that may or may not have happened, and why we cannot tell.
pub(crate) struct Doubt(pub(crate) Error);

/// What is asked of the world. Its hash ties a record to the plan.
pub(crate) struct Request {
    kind: RecordKind,
    hash: String,
    shown: Option<Arc<Value>>,
    began: Instant,
}

impl Request {
    pub(crate) fn new(kind: RecordKind, value: impl Into<Arc<Value>>) -> Self {
        let value = value.into();
        let shown = Some(value.clone()).filter(|value| !value.is_null());
        Self { kind, hash: digest(&value), shown, began: Instant::now() }
    }
}

impl<'w> Place<'w> {
    pub(crate) fn child(&self, part: impl fmt::Display) -> Self {
        Self {
            key: format!("{}/{part}", self.key),
            walk: self.walk,
            step: self.step.clone(),
            stop: self.stop.clone(),
        }
    }

    /// The place of a repeat. The first time has none of its own, which keeps common keys short.
    pub(crate) fn nth(&self, what: &str, earlier: usize) -> Self {
        if earlier == 0 { self.clone() } else { self.child(format_args!("#{what}{}", earlier + 1)) }
    }

    pub(crate) fn is_recorded(&self) -> bool {
        self.walk.journal.record(&self.key).is_some()
    }

    fn recorded(&self, request: &Request) -> Flow<Option<Outcome>> {
        match self.walk.journal.record(&self.key) {
            Some(record) if record.hash != request.hash => Err(self.diverged()),
            found => Ok(found.map(|record| record.outcome.clone())),
        }
    }

    pub(crate) fn diverged(&self) -> Stop {
        let message =
            format!("step `{}` now asks for something else than its journal records", self.step);
        Stop::Diverged(
            Error::new(Code::ReplayDiverged, message).with_detail("key", self.key.as_str()),
        )
    }

    pub(crate) fn record(&self, request: &Request, outcome: Outcome, urgency: Urgency) -> Outcome {
        let record = Arc::new(Record {
            kind: request.kind,
            step: self.step.to_string(),
            at: ratchetflow_store::now(),
            duration_ms: request.began.elapsed().as_millis() as u64,
            hash: request.hash.clone(),
            request: request.shown.clone(),
            outcome: outcome.clone(),
        });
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
        let outcome = self.recorded(request)?;
        self.conclude(
            outcome.unwrap_or_else(|| self.record(request, work().into(), Urgency::Relaxed)),
        )?
        .map_err(|Doubt(error)| error.into())
    }

    /// An effect on the world. `prepare` must change nothing; it returns whether the effect may
    /// be repeated, and the future that performs it.
    pub(crate) async fn act<P: Future<Output = Outcome>>(
        &self,
        mut request: Request,
        prepare: impl Future<Output = Result<(Repeat, P), Failure>>,
    ) -> Flow<Settled> {
        let journal = &self.walk.journal;
        if let Some(outcome) = self.recorded(&request)? {
            return self.conclude(outcome);
        }
        let intent = self.child("#intent");
        if intent.recorded(&request)?.is_some() {
            let lost = Error::new(
                Code::DependencyFailure,
                "the process stopped before the answer was recorded",
            );
            return self.conclude(self.record(
                &request,
                Outcome::Unknown(lost.into()),
                Urgency::Pressing,
            ));
        }
        self.walk.emit(|| Event::Started {
            step: self.step.clone(),
            kind: request.kind,
            request: request.shown.clone(),
        });
        let (repeat, perform) = match self.unless_stopped(prepare).await? {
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
            if repeat == Repeat::Never {
                intent.record(&request, Outcome::Intent, Urgency::Pressing);
                request.shown = None;
            }
            journal.sync().await;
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

    fn conclude(&self, outcome: Outcome) -> Flow<Settled> {
        match outcome {
            Outcome::Done(value) => Ok(Ok(value)),
            Outcome::Failed(failure) => Err(failure.into()),
            Outcome::Unknown(failure) => Ok(Err(Doubt(failure.error))),
            Outcome::Intent => Err(self.diverged()),
        }
    }

    /// Runs work that is safe to abandon. None if this place was stopped first.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Flow<Option<T>> {
        let closing = &self.walk.engine.closing;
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

    /// Waits before a retry, unless the retry at this place is being replayed.
    pub(crate) async fn pause(&self, delay: Duration) -> Flow<()> {
        if !self.is_recorded() {
            self.unless_stopped(tokio::time::sleep(delay)).await?;
        }
        Ok(())
    }
}
