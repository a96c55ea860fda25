//! A place in the walk, and the notes that are made there.
//!
//! An effect's key is its place. The journal is asked first: a recorded effect returns its
//! record, and a new one is performed and recorded.

use super::Walk;
use super::stop::{Flow, Stop};
use crate::journal::{
    Counter, Effect, Exchange, Failure, Key, Mark, Note, Outcome, Segment, Urgency,
};
use crate::lineage::Tracker;
use crate::services::{Context, Progress};
use crate::telemetry::Trace;
use ratchetflow_plan::{Code, Error, Result, digest};
use ratchetflow_store as store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Place<'w> {
    pub(crate) walk: &'w Walk,
    pub(crate) key: Key,
    /// The name that people know this place by.
    pub(crate) step: Arc<str>,
    /// Once cancelled, no new effect starts here. A token's own clone would take a lock.
    pub(crate) stop: Arc<CancellationToken>,
    /// After this, the job's `timeout` lets no step begin.
    pub(crate) deadline: Option<Instant>,
    /// The run's count of tokens at which a job's `budget` is spent.
    pub(crate) token_ceiling: Option<u64>,
    pub(crate) trace: Trace,
    pub(crate) tracker: Option<Tracker>,
    /// An earlier sending of the call here got no answer, and was safe to repeat then.
    pub(crate) follows_unanswered: bool,
}

/// What is asked of the world.
pub(crate) struct Request<E> {
    /// Ties a record to the plan: a replay that asks for anything else has diverged.
    pub(crate) hash: String,
    pub(super) shown: Option<Arc<E>>,
    /// A hash of what else its outcome depends on. It counts only between runs and attempts.
    also: String,
}

impl<E: Effect> Request<E> {
    pub(crate) fn of(effect: E) -> Self {
        Self { hash: digest(&json!(effect)), shown: Some(effect.into()), also: String::new() }
    }

    /// For what its place alone tells apart.
    pub(crate) fn bare() -> Self {
        static HASH: std::sync::LazyLock<String> =
            std::sync::LazyLock::new(|| digest(&Value::Null));
        Self::hashed(HASH.clone())
    }

    pub(crate) fn hashed(hash: String) -> Self {
        Self { hash, shown: None, also: String::new() }
    }

    /// Shows something that the hash does not depend on.
    pub(crate) fn showing(effect: E) -> Self {
        Self { shown: Some(effect.into()), ..Self::bare() }
    }

    /// Makes the hash depend on something that is not shown.
    pub(crate) fn salted(mut self, digest: &str) -> Self {
        self.hash.extend(digest.get(..8));
        self
    }

    /// Keeps its outcome from standing in a later run, if `value` has changed by then.
    pub(crate) fn depending_on(self, value: &Value) -> Self {
        Self { also: digest(value), ..self }
    }

    pub(super) fn identity(&self) -> String {
        format!("{}{}", self.hash, self.also)
    }
}

impl<'w> Place<'w> {
    pub(crate) fn child(&self, segment: impl Into<Segment>) -> Self {
        Self { key: self.key.child(segment), ..self.clone() }
    }

    /// The place of a repeat. The first time has none of its own, which keeps common keys short.
    pub(crate) fn nth(&self, counter: Counter, earlier: usize) -> Self {
        if earlier == 0 { self.clone() } else { self.child(counter.at(earlier + 1)) }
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

    /// Whether it lies in a step whose failure stands.
    pub(crate) fn is_settled(&self) -> bool {
        self.tracker.as_ref().is_some_and(|tracker| tracker.is_settled)
    }

    pub(super) fn recorded<E: Effect>(
        &self,
        request: &Request<E>,
    ) -> Flow<Option<Outcome<E::Output>>> {
        let Some(record) = self.walk.journal.record(&self.key) else { return Ok(None) };
        let exchange = E::in_record(&record).filter(|exchange| exchange.hash == request.hash);
        Ok(Some(exchange.ok_or_else(|| self.diverged())?.outcome.clone()))
    }

    pub(crate) fn diverged(&self) -> Stop {
        let message =
            format!("step `{}` now asks for something else than its journal records", self.step);
        Stop::Diverged(
            Error::new(Code::ReplayDiverged, message).with_detail("key", self.key.as_str()),
        )
    }

    pub(super) fn exchange<E: Effect>(
        &self,
        request: &Request<E>,
        outcome: Outcome<E::Output>,
    ) -> Exchange<E> {
        Exchange {
            step: self.step.clone(),
            at: store::now(),
            duration_ms: 0,
            hash: request.hash.clone(),
            request: request.shown.clone(),
            outcome,
            inherited: false,
            origin: None,
        }
    }

    pub(super) fn append<E: Effect>(&self, exchange: Exchange<E>, urgency: Urgency) {
        let record = Arc::new(E::into_record(exchange));
        self.walk.emit(|| Progress::Recorded(self.key.clone(), record.clone()));
        self.walk.journal.append(self.key.clone(), record, urgency);
    }

    /// An effect that touches nothing, but whose result belongs on the record.
    pub(crate) fn note<E: Effect>(
        &self,
        request: &Request<E>,
        work: impl FnOnce() -> Result<E::Output, Failure>,
    ) -> Flow<E::Output> {
        let outcome = self.recorded(request)?.unwrap_or_else(|| {
            let outcome = Outcome::from(work());
            self.append(self.exchange(request, outcome.clone()), Urgency::Relaxed);
            outcome
        });
        match outcome {
            Outcome::Done(output) => Ok(output),
            Outcome::Failed(failure) => Err(failure.into()),
            Outcome::Intent | Outcome::Unknown(_) => Err(self.diverged()),
        }
    }

    /// Notes what `work` gives, unless something is noted here already. Returns what stands.
    pub(crate) fn decide_by<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Flow<T> {
        let noted = self.note(&Request::<Note>::bare(), || Ok(json!(work()?).into()))?;
        T::deserialize(&*noted).map_err(|_| self.diverged())
    }

    /// Like [`Self::decide_by`], for a value that is at hand.
    pub(crate) fn decide<T: Serialize + DeserializeOwned>(&self, value: T) -> Flow<T> {
        self.decide_by(|| Ok(value))
    }

    /// What has been decided here, if anything.
    pub(crate) fn decided<T: DeserializeOwned>(&self) -> Option<T> {
        self.walk.journal.record(&self.key)?.noted()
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
        let at = self.child(Mark::Pause);
        if !at.is_recorded() && !self.is_rehearsed() {
            self.unless_stopped(tokio::time::sleep(delay)).await?;
        }
        at.decide(())
    }
}
