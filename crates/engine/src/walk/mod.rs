//! The walk: an ordinary async pass over a job's steps, made durable by its journal.

mod clock;
mod inheritance;
mod journal;
mod place;
mod record;
mod stop;
mod wait;

pub(crate) use clock::Clock;
pub(crate) use inheritance::{AFTERMATH, INHERITANCE, Inheritance};
pub(crate) use journal::{Journal, Urgency};
pub(crate) use place::step_key;
pub(crate) use place::{Doubt, Place, Request, Settled};
pub use record::{Outcome, Record, RecordKind};
pub use stop::{Class, Failure};
pub(crate) use stop::{Flow, Stop};
pub(crate) use wait::require_yes;

use crate::telemetry::{METRICS, Trace};
use crate::{Code, Error, Event, Identity, Result, Status, Version, engine::Core, steps};
use parking_lot::Mutex;
use ratchetflow_plan::Scope;
use ratchetflow_store::{self as store, Committed, Run, Take, Transition};
use serde::Deserialize;
use serde_json::Value;
use std::sync::atomic::AtomicBool;
use std::{collections::HashSet, sync::Arc, time::Instant};
use tokio_util::sync::CancellationToken;

/// The key of the first record.
pub(crate) const INPUT: &str = "#input";
const TRACE: &str = "#trace";
/// The ends of the keys of a write's intent, and of the note of a race's winner.
const INTENT: &str = "/#intent";
const REPEATABLE_INTENT: &str = "/#repeatable-intent";
pub(crate) const WINNER: &str = "#winner";

/// A run while this process owns it.
pub(crate) struct Walk {
    pub(crate) engine: Arc<Core>,
    pub(crate) version: Arc<Version>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) identity: Identity,
    /// When it was taken up again after a wait or a crash.
    pub(crate) resumed_at: Option<Instant>,
    /// The `per_run` servers in which earlier calls have left state.
    pub(crate) sessions: Mutex<HashSet<String>>,
    pub(crate) inheritance: Inheritance,
    /// Whether any work so far was done by this run itself.
    has_worked: AtomicBool,
    /// The versions that its gets have fetched.
    pub(crate) fetched: Mutex<Vec<Take>>,
    /// `payload`, `metadata`, and the `versions` that were fixed with it.
    input: Arc<Value>,
}

impl Walk {
    pub(crate) fn new(
        engine: Arc<Core>,
        version: Arc<Version>,
        journal: Arc<Journal>,
        resumed_at: Option<Instant>,
    ) -> Result<Self> {
        let noted = |key| journal.record(key).and_then(|record| record.value().cloned());
        let lost = || Error::new(Code::ReplayDiverged, "the run's journal has lost its input");
        let input =
            noted(INPUT).or_else(|| journal.is_scratch().then(Arc::default)).ok_or_else(lost)?;
        Ok(Self {
            identity: Identity::deserialize(&input["metadata"]["identity"]).unwrap_or_default(),
            inheritance: noted(INHERITANCE)
                .map(|stored| Inheritance::read(&stored))
                .transpose()?
                .unwrap_or_default(),
            sessions: Mutex::default(),
            has_worked: AtomicBool::new(false),
            fetched: Mutex::default(),
            input,
            engine,
            version,
            journal,
            resumed_at,
        })
    }

    pub(crate) fn root(&self, name: &str) -> Place<'_> {
        Place {
            walk: self,
            key: String::new(),
            step: name.into(),
            stop: self.journal.cancelled.clone().into(),
            deadline: None,
            token_ceiling: None,
            trace: Trace::default(),
        }
    }

    pub(crate) fn tokens_used(&self) -> u64 {
        let metrics = self.journal.metrics();
        metrics.tokens_in + metrics.tokens_out
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.engine.options.observer.is_some() && !self.journal.is_scratch()
    }

    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(observer) = self.engine.options.observer.as_ref().filter(|_| self.is_observed())
        {
            observer(&self.journal.run.id, event());
        }
    }

    /// Walks until the run has ended, parked or been released, and returns it as it was stored.
    pub(crate) async fn drive(&self) -> Result<Run> {
        loop {
            let wakeups = *self.journal.wakeups.borrow();
            let done = CancellationToken::new();
            let pass = async {
                let _done = done.drop_guard_ref();
                Ok(self.pass().await)
            };
            let (flow, ()) = tokio::try_join!(biased; pass, self.journal.tend(&done))?;
            let (status, output, error) = match flow {
                Ok(output) => (Status::Succeeded, output, None),
                Err(Stop::Failure(failure)) => {
                    (failure.class.into(), Value::Null, Some(failure.error))
                }
                Err(Stop::Diverged(error)) => (Status::Errored, Value::Null, Some(error)),
                Err(Stop::Waiting) => (Status::Waiting, Value::Null, None),
                Err(Stop::Released) => (Status::Running, Value::Null, None),
            };
            let ended_at = status.has_ended().then(store::now);
            let transition = match ended_at {
                Some(at) => {
                    let passed = if status == Status::Succeeded {
                        self.fetched.lock().clone()
                    } else {
                        Vec::new()
                    };
                    Transition::End {
                        status,
                        at,
                        output: output.clone(),
                        error: error.clone(),
                        passed,
                        releases_keys: matches!(status, Status::Failed | Status::Errored)
                            && !self.journal.has_consequences(),
                    }
                }
                None if status == Status::Waiting => Transition::Park { wakeups },
                None => Transition::Release,
            };
            self.close_waits(|wait| wait.question.holds_call || status.has_ended()).await?;
            let run = Run {
                status,
                wakeups,
                ended_at,
                error,
                output,
                ..self.as_run(self.journal.open_waits())
            };
            let notice =
                status.has_ended().then(|| crate::notify::of_run(self, || run.clone())).flatten();
            if self.journal.commit(transition, notice).await? == Committed::Done {
                if let Some(at) = ended_at {
                    METRICS.run_ended(
                        &self.engine.file.name,
                        &run.start.job,
                        status,
                        at - run.start.started_at,
                    );
                    tracing::info!(run = run.start.id, job = run.start.job, %status, "run ended");
                }
                return Ok(run);
            }
            self.journal.refresh().await?;
        }
    }

    /// The run as it would be stored if it parked with these waits.
    pub(crate) fn as_run(&self, waits: Vec<store::Wait>) -> Run {
        Run {
            start: (*self.journal.run).clone(),
            owner: None,
            queued: false,
            successor: None,
            cancelled: self.journal.cancelled.is_cancelled(),
            metrics: self.journal.metrics(),
            status: Status::Waiting,
            wakeups: 0,
            ended_at: None,
            error: None,
            output: Value::Null,
            waits,
        }
    }

    /// Closes open waits that nothing will come back to.
    pub(crate) async fn close_waits(&self, abandoned: impl Fn(&store::Wait) -> bool) -> Result<()> {
        let waits: Vec<_> = self.journal.open_waits().into_iter().filter(abandoned).collect();
        if waits.is_empty() {
            return Ok(());
        }
        self.journal.commit(Transition::Continue, None).await?;
        for wait in &waits {
            self.engine.store.close_wait(wait).await?;
        }
        self.journal.refresh().await
    }

    /// One pass from the top. What is recorded is replayed, which takes no time to speak of.
    async fn pass(&self) -> Flow<Value> {
        let job = self.version.plan.job(&self.journal.run.job)?;
        self.has_worked.store(false, std::sync::atomic::Ordering::Relaxed);
        self.fetched.lock().clear();
        let scope = Scope::default()
            .with("payload", self.input["payload"].clone())
            .with("metadata", self.input["metadata"].clone());
        let root = Place { trace: self.begin_trace(), ..self.root(&job.name) };
        steps::run_job(&root, job, scope, &self.input["versions"])
            .await
            .inspect_err(|stop| stop.mark(&root.trace))
    }

    /// Each later stretch of the run is a child of its first.
    fn begin_trace(&self) -> Trace {
        let first = self.journal.record(TRACE);
        let parent = first
            .as_ref()
            .and_then(|record| record.value())
            .map_or(&self.input["trace"], |headers| headers);
        if parent.is_null() && !self.engine.options.traces {
            return Trace::default();
        }
        let run = &self.journal.run;
        let trace = Trace::continuing(&Deserialize::deserialize(parent).unwrap_or_default()).child(
            "run",
            &run.job,
            &[("ratchetflow.run_id", &run.id)],
        );
        if first.is_none() {
            self.journal.append(
                TRACE.to_owned(),
                Record::given(
                    RecordKind::Decision,
                    store::now(),
                    serde_json::json!(trace.headers()),
                )
                .into(),
                Urgency::Relaxed,
            );
        }
        trace
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        let servers = self.version.plan.servers.iter();
        for server in servers.filter(|server| server.session == ratchetflow_plan::Session::PerRun) {
            self.engine
                .gate
                .server_for(server, &self.identity)
                .inspect(|open| open.end_session(&self.journal.run.id))
                .ok();
        }
    }
}
