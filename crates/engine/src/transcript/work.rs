//! The kinds of work that a transcript shows, each made from its record.

use super::entries::{AnswerView, Earlier, EntryState, WorkEntry, first_step};
use crate::journal::{
    CallReply, CallRequest, ChosenVersion, Class, CommandRequest, Effect, Exchange, FileAccess,
    HandlerRequest, Key, Mark, Origin, Outcome, Record, TaskNews, ToolOutput, Turn, TurnRequest,
};
use crate::lineage::ResumeDecision;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A result is None until there is one, and after a failure.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Work {
    Input {
        payload: Arc<Value>,
        metadata: Arc<Value>,
    },
    /// The run resumes another.
    Resume(ResumeDecision),
    /// The versions that a job's gets fetch, by the keys of their steps.
    Selection {
        versions: BTreeMap<String, ChosenVersion>,
    },
    /// A step's `when`.
    Guard {
        command: Option<CommandView>,
        holds: Option<bool>,
    },
    Call {
        server: String,
        tool: String,
        arguments: Arc<Value>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        responses: BTreeMap<String, Value>,
        /// Its intent was recorded before it was sent.
        is_write: bool,
        /// Also None if the tool has asked for input, or has begun a task.
        #[serde(flatten)]
        output: Option<ToolOutput>,
    },
    /// A stretch of waiting on a tool's background task.
    Task {
        task_id: String,
        #[serde(flatten)]
        output: Option<ToolOutput>,
    },
    Handler {
        handler: String,
        arguments: Value,
        result: Option<Value>,
    },
    Command {
        command: Option<CommandView>,
        result: Option<Value>,
        #[serde(skip_serializing_if = "String::is_empty")]
        stderr: String,
        /// An agent ran it, so its `result` is its whole exit.
        #[serde(skip)]
        is_of_agent: bool,
    },
    Conversation {
        system: Option<String>,
    },
    Turn {
        model: String,
        messages: Vec<String>,
        reply: Option<Turn>,
    },
    /// The error that a model got for a call.
    Refusal {
        tool: String,
        told: String,
    },
    /// One of an agent's built-in tools.
    FileTool {
        tool: String,
        arguments: Value,
        result: Option<Value>,
    },
    /// A `get` has made its artifact.
    Fetch {
        version: Value,
    },
    /// An answer that stands, and so was not asked for.
    Answer {
        prompt: String,
        answer: AnswerView,
    },
    /// A step has ended in something else than success.
    Step,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CommandView {
    pub run: String,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub values: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
}

impl CommandView {
    fn of(command: &CommandRequest) -> Self {
        Self {
            run: command.run.clone(),
            values: command.values.clone(),
            stdin: command.stdin.clone(),
        }
    }
}

impl WorkEntry {
    /// `intent` is the record that has the request, if this one is a write's outcome. None for
    /// what is only the engine's bookkeeping.
    pub(crate) fn of(key: &Key, record: &Record, intent: Option<&Record>) -> Option<Self> {
        match record {
            Record::Input(own) => Self::new(key, own, intent, |_, input| {
                Some(Work::Input {
                    payload: input?.payload.clone(),
                    metadata: input?.metadata.clone(),
                })
            }),
            Record::Decision(own) if key.ends_in(Mark::Lineage) => {
                Self::new(key, own, intent, |_, noted| {
                    Some(Work::Resume(DecisionOnly::deserialize(&**noted?).ok()?.decision?))
                })
            }
            Record::Decision(_) => None,
            Record::Selection(own) => Self::new(key, own, intent, |_, chosen| {
                Some(Work::Selection { versions: chosen?.clone() })
            }),
            Record::Guard(own) => Self::new(key, own, intent, |check, holds| {
                Some(Work::Guard {
                    command: check.map(|check| CommandView::of(&check.0)),
                    holds: holds.copied(),
                })
            }),
            Record::Call(own) => Self::new(key, own, intent, |call, reply| {
                let CallRequest { server, tool, arguments, responses } = call?.clone();
                let is_write = intent.is_some() || key.intent().is_some();
                Some(Work::Call {
                    server,
                    tool,
                    arguments,
                    responses,
                    is_write,
                    output: reply.and_then(tool_output),
                })
            }),
            Record::Task(own) => Self::new(key, own, intent, |watch, news| {
                let output =
                    if let Some(TaskNews::Ended(reply)) = news { tool_output(reply) } else { None };
                Some(Work::Task { task_id: watch?.task_id.clone(), output })
            }),
            Record::Handler(own) => Self::new(key, own, intent, |call, fields| {
                let HandlerRequest { handler, arguments } = call?.clone();
                Some(Work::Handler {
                    handler,
                    arguments,
                    result: fields.map(|fields| fields["result"].clone()),
                })
            }),
            Record::Command(own) => Self::new(key, own, intent, |command, output| {
                Some(Work::Command {
                    command: command.map(CommandView::of),
                    result: output
                        .filter(|output| output.artifact.is_none())
                        .map(|output| output.result.clone()),
                    stderr: output.map_or_default(|output| output.stderr.clone()),
                    is_of_agent: output.is_some_and(|output| output.files.is_some()),
                })
            }),
            Record::Conversation(own) => Self::new(key, own, intent, |start, _| {
                Some(Work::Conversation { system: start?.system.clone() })
            }),
            Record::Turn(own) => Self::new(key, own, intent, |asked, reply| {
                let TurnRequest { model, messages } = asked?.clone();
                Some(Work::Turn { model, messages, reply: reply.cloned() })
            }),
            Record::Refusal(own) => Self::new(key, own, intent, |call, told| {
                Some(Work::Refusal { tool: call?.tool.clone(), told: told?.error.clone() })
            }),
            Record::Files(own) => {
                Self::new(key, own, intent, |access, fields| match access?.clone() {
                    FileAccess::Tool { tool, arguments } => Some(Work::FileTool {
                        tool,
                        arguments,
                        result: fields.map(|fields| fields["result"].clone()),
                    }),
                    FileAccess::Fetch { version } => Some(Work::Fetch { version }),
                    FileAccess::Read { .. } => None,
                })
            }
            Record::Answer(own) => Self::new(key, own, intent, |asked, answer| {
                Some(Work::Answer {
                    prompt: asked?.prompt.clone(),
                    answer: AnswerView::of(answer?),
                })
            }),
            Record::Step(own) => Self::new(key, own, intent, |_, _| Some(Work::Step)),
        }
    }

    fn new<E: Effect>(
        key: &Key,
        own: &Exchange<E>,
        intent: Option<&Record>,
        work: impl FnOnce(Option<&E>, Option<&E::Output>) -> Option<Work>,
    ) -> Option<Self> {
        let request = intent.and_then(E::in_record).unwrap_or(own).request.as_deref();
        let work = work(request, own.outcome.output())?;
        let state = match (&own.outcome, &work) {
            (Outcome::Done(_), Work::Guard { holds: Some(false), .. }) => EntryState::Skipped,
            (Outcome::Done(_), Work::Refusal { .. }) => EntryState::Failed,
            (Outcome::Done(_), Work::Answer { answer, .. }) if answer.response == false => {
                EntryState::Failed
            }
            (Outcome::Done(_), _) => EntryState::Succeeded,
            (Outcome::Intent, _) => EntryState::Running,
            (Outcome::Unknown(_), _) => EntryState::Unknown,
            (Outcome::Failed(failure), _) => match failure.class {
                Class::Failed => EntryState::Failed,
                Class::Errored => EntryState::Errored,
                Class::Aborted => EntryState::Aborted,
            },
        };
        let earlier = if matches!(own.origin, Some(Origin::EarlierAttempt(_))) {
            Earlier::Attempt
        } else {
            Earlier::Run
        };
        Some(Self {
            step: own.step.clone(),
            step_key: first_step(key),
            at: own.at,
            duration_ms: own.duration_ms,
            stands_from: own.inherited.then_some(earlier),
            error: own.outcome.failure().map(|failure| failure.error.clone()),
            work,
            state,
        })
    }
}

/// Of an inheritance, which may be large.
#[derive(Deserialize)]
struct DecisionOnly {
    decision: Option<ResumeDecision>,
}

fn tool_output(reply: &CallReply) -> Option<ToolOutput> {
    if let CallReply::Done(output) = reply { Some(output.clone()) } else { None }
}
