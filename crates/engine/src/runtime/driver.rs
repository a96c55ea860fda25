//! Walks one run until it ends, parks or is released, and stores how it was left.

use super::notices::notice_of_run;
use super::{Purpose, Runtime};
use crate::journal::{Journal, Key, Mark, Note, Record, Urgency};
use crate::steps::run_from_top;
use crate::telemetry::{METRICS, Trace, TraceHeaders};
use crate::waits::is_rejection;
use crate::walk::{Place, Stop, Walk};
use ratchetflow_plan::Result;
use ratchetflow_store::{self as store, Committed, Run, RunStart, Status, Transition, Wait};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

impl Runtime {
    /// Returns the run as it was stored.
    pub(super) async fn drive(&self, walk: &Walk) -> Result<Run> {
        let journal = &walk.journal;
        loop {
            let wakeups = *journal.wakeups.borrow();
            let done = CancellationToken::new();
            let pass = async {
                let _done = done.drop_guard_ref();
                let trace = begin_trace(walk, self.options.traces);
                Ok(run_from_top(Place { trace, ..walk.root(&journal.run.job) }).await)
            };
            let (flow, ()) = tokio::try_join!(biased; pass, journal.tend(&done))?;
            let (status, output, error) = match flow {
                Ok(output) => (Status::Succeeded, output, None),
                Err(Stop::Failure(failure)) => {
                    (failure.class.into(), Value::Null, Some(failure.error))
                }
                Err(Stop::Diverged(error) | Stop::Refused(error)) => {
                    (Status::Errored, Value::Null, Some(error))
                }
                Err(Stop::Waiting) => (Status::Waiting, Value::Null, None),
                Err(Stop::Released) => (Status::Running, Value::Null, None),
            };
            let ended_at = status.has_ended().then(store::now);
            close_waits(walk, |wait| wait.question.holds_call || status.has_ended()).await?;
            let run = Run {
                status,
                wakeups,
                ended_at,
                error,
                output,
                ..journal.as_run(journal.open_waits())
            };
            let is_announced = status.has_ended() && self.purpose == Purpose::RealRuns;
            let notice = is_announced.then(|| notice_of_run(&walk.version, &run)).flatten();
            if journal.commit(transition(walk, &run), notice).await? == Committed::Done {
                self.count_end(&run);
                return Ok(run);
            }
            journal.refresh().await?;
        }
    }

    fn count_end(&self, run: &Run) {
        let Some(ended_at) = run.ended_at else { return };
        let RunStart { id, job, started_at, .. } = &run.start;
        METRICS.run_ended(&self.file.name, job, run.status, ended_at - started_at);
        tracing::info!(run = id, job, status = %run.status, "run ended");
    }
}

fn transition(walk: &Walk, run: &Run) -> Transition {
    let status = run.status;
    match run.ended_at {
        Some(at) => Transition::End {
            status,
            at,
            output: run.output.clone(),
            error: run.error.clone(),
            passed: if status == Status::Succeeded {
                walk.fetched.lock().clone()
            } else {
                Vec::new()
            },
            releases_keys: matches!(status, Status::Failed | Status::Errored)
                && !has_consequences(&walk.journal),
        },
        None if status == Status::Waiting => Transition::Park { wakeups: run.wakeups },
        None => Transition::Release,
    }
}

/// Whether a write may have been sent, or a person has said no.
fn has_consequences(journal: &Journal) -> bool {
    journal.may_have_written()
        || journal.has_wait(|wait| {
            wait.answer.as_ref().is_some_and(|answer| is_rejection(wait.kind, answer))
        })
}

/// Closes open waits that nothing will come back to.
pub(super) async fn close_waits(walk: &Walk, is_abandoned: impl Fn(&Wait) -> bool) -> Result<()> {
    let waits: Vec<_> = walk.journal.open_waits().into_iter().filter(is_abandoned).collect();
    if waits.is_empty() {
        return Ok(());
    }
    walk.journal.commit(Transition::Continue, None).await?;
    for wait in &waits {
        walk.services.store.close_wait(wait).await?;
    }
    walk.journal.refresh().await
}

/// Each later stretch of the run is a child of its first.
fn begin_trace(walk: &Walk, traces_all: bool) -> Trace {
    let key = Key::of_run(Mark::Trace);
    let first: Option<TraceHeaders> = walk.journal.record(&key).and_then(|record| record.noted());
    if first.is_none() && walk.input.trace.is_empty() && !traces_all {
        return Trace::default();
    }
    let run = &walk.journal.run;
    let parent = Trace::continuing(first.as_ref().unwrap_or(&walk.input.trace));
    let trace = parent.child("run", &run.job, &[("ratchetflow.run_id", &run.id)]);
    if first.is_none() {
        let record = Record::given::<Note>(store::now(), json!(trace.headers()).into());
        walk.journal.append(key, record.into(), Urgency::Relaxed);
    }
    trace
}
