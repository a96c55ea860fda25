//! A run's result, its place in the history, and its waits.

use super::privacy::{error_for, step_name_for};
use crate::access::{Action, Caller};
use crate::waits::{Expects, Policy, action_of_answering};
use crate::words::timestamp;
use ratchetflow_plan::Error;
use ratchetflow_store::{self as store, Metrics, Millis, Run, Status, Wait, WaitKind, WaitState};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunResult {
    pub run_id: String,
    pub status: Status,
    pub final_state: Value,
    pub error: Option<Error>,
    /// The oldest open wait.
    pub waiting: Option<WaitView>,
    /// All open waits, when there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<WaitView>,
    pub metrics: RunMetrics,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct RunMetrics {
    pub duration_ms: i64,
    #[serde(flatten)]
    pub counts: Metrics,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaitView {
    pub wait_id: String,
    pub kind: WaitKind,
    pub step: String,
    pub prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// A draft of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// A write's exact arguments. Tokens do not get them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    pub expires_at: Option<String>,
    #[serde(skip)]
    pub expects: Expects,
    /// Whether the caller who got this may answer it.
    #[serde(skip)]
    pub may_answer: bool,
    /// Whether `false` declines it, though it is an `ask`.
    #[serde(skip)]
    pub is_declinable: bool,
    #[serde(skip)]
    pub opened_at: Millis,
}

/// A run result with its place in the history.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunSummary {
    #[serde(flatten)]
    pub result: RunResult,
    pub job: String,
    pub source: String,
    pub version: String,
    pub started_at: String,
    /// When it started, last waited, was last answered or ended, in milliseconds since 1970.
    #[serde(skip)]
    pub updated_at: Millis,
    #[serde(skip)]
    pub began_at: Millis,
    /// It is `running`, but has not had its turn yet.
    pub queued: bool,
    /// The run that resumed it.
    pub resumed_as: Option<String>,
}

impl RunResult {
    pub(crate) fn of(run: Run, caller: &Caller) -> Self {
        let open = || run.waits.iter().filter(|wait| wait.state == WaitState::Open);
        let mut waits: Vec<_> = open().map(|wait| WaitView::of(wait, caller)).collect();
        let holds_call =
            run.status == Status::Running && open().any(|wait| wait.question.holds_call);
        let duration_ms = (run.ended_at.unwrap_or_else(store::now) - run.start.started_at).max(0);
        Self {
            run_id: run.start.id,
            status: if holds_call { Status::Waiting } else { run.status },
            final_state: run.output,
            error: run.error.map(|error| error_for(error, caller)),
            waiting: if waits.len() == 1 { waits.pop() } else { waits.first().cloned() },
            waits,
            metrics: RunMetrics { duration_ms, counts: run.metrics },
        }
    }

    pub fn open_waits(&self) -> &[WaitView] {
        if self.waits.is_empty() { self.waiting.as_slice() } else { &self.waits }
    }
}

impl RunSummary {
    pub(crate) fn of(run: Run, caller: &Caller) -> Self {
        let start = run.start.clone();
        Self {
            queued: run.queued,
            began_at: start.started_at,
            updated_at: run
                .waits
                .iter()
                .map(|wait| wait.answer.as_ref().map_or(wait.opened_at, |answer| answer.at))
                .chain(run.ended_at)
                .fold(start.started_at, Millis::max),
            resumed_as: run.successor.clone(),
            result: RunResult::of(run, caller),
            job: start.job,
            source: start.source,
            version: start.version,
            started_at: timestamp(start.started_at),
        }
    }
}

impl WaitView {
    pub(crate) fn of(wait: &Wait, caller: &Caller) -> Self {
        let question = wait.question.clone();
        let expects = Policy::of(wait.kind).expects;
        let may_answer = expects != Expects::Nothing && caller.may(action_of_answering(wait));
        let sees_internals = caller.may(Action::SeeInternals);
        Self {
            wait_id: wait.id.clone(),
            kind: wait.kind,
            step: step_name_for(wait, caller),
            prompt: question.prompt,
            schema: question.schema,
            default: question.draft.filter(|_| sees_internals || may_answer),
            approvers: question.approvers,
            details: question.details.filter(|_| sees_internals),
            expires_at: wait.expires_at.map(timestamp),
            is_declinable: question.declinable,
            opened_at: wait.opened_at,
            may_answer,
            expects,
        }
    }
}
