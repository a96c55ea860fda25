//! The records of what may be a write: tool calls, handlers and commands. These are stored formats.

use super::failure::Failure;
use super::known::Known;
use super::record::Effect;
use ratchetflow_gate::{Elicitation, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An effect that may be a write, and so may end in a person's word.
pub(crate) trait Writable: Effect {
    /// The output of one that a person has found to have happened. `answer` says who and when.
    fn declared_done(result: Value, answer: Value) -> Self::Output;

    /// The values that it was given, for people to know it by.
    fn arguments(&self) -> Value;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallRequest {
    pub(crate) server: String,
    pub(crate) tool: String,
    pub(crate) arguments: Arc<Value>,
    /// The answers to the tool's questions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) responses: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub(crate) enum CallReply {
    Done(ToolOutput),
    /// The tool wants forms filled in, and to be called again with them and its state.
    NeedsInput {
        forms: BTreeMap<String, Elicitation>,
        state: Option<String>,
    },
    /// The tool goes on in the background.
    Task {
        task_id: String,
    },
}

/// A tool's result as later steps read it: `{result, content}`. It is shared with their scope.
#[derive(Clone, Debug, Serialize)]
pub struct ToolOutput(pub(crate) Arc<Value>);

impl ToolOutput {
    pub fn result(&self) -> &Value {
        &self.0["result"]
    }

    pub fn content(&self) -> &[Value] {
        self.0["content"].as_array().map_or_default(Vec::as_slice)
    }

    /// Whether the result was taken from the text, for want of structured content.
    pub fn is_from_text(&self) -> bool {
        self.0["from_text"] == true
    }
}

impl From<Reply> for CallReply {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Done(result) => Self::Done(ToolOutput(result.into_json().into())),
            Reply::NeedsInput { forms, state } => Self::NeedsInput { forms, state },
            Reply::Task { task_id } => Self::Task { task_id },
        }
    }
}

impl TryFrom<Value> for CallReply {
    type Error = serde_json::Error;

    /// The stored form has no tag. A result, which may be large, is kept without a copy.
    fn try_from(stored: Value) -> serde_json::Result<Self> {
        if stored.get("result").is_some() {
            return Ok(Self::Done(ToolOutput(stored.into())));
        }
        Reply::deserialize(stored).map(Self::from)
    }
}

impl Effect for CallRequest {
    type Output = CallReply;
    const IS_WORK: bool = true;

    fn known_after(failure: &Failure) -> Known {
        Known::of_failed_call(failure)
    }
}

impl Writable for CallRequest {
    fn declared_done(result: Value, answer: Value) -> CallReply {
        CallReply::Done(ToolOutput(
            json!({"result": result, "content": [], "answer": answer}).into(),
        ))
    }

    fn arguments(&self) -> Value {
        Value::clone(&self.arguments)
    }
}

/// A stretch of waiting on a tool's background task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskWatch {
    pub(crate) task_id: String,
    pub(crate) responses: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum TaskNews {
    NeedsInput {
        forms: BTreeMap<String, Elicitation>,
    },
    /// We can no longer ask about it.
    Lost {
        lost: Failure,
    },
    Ended(CallReply),
}

impl Effect for TaskWatch {
    type Output = TaskNews;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HandlerRequest {
    pub(crate) handler: String,
    pub(crate) arguments: Value,
}

impl Effect for HandlerRequest {
    /// As later steps read it: `{result}`.
    type Output = Arc<Value>;
    const IS_WORK: bool = true;
}

impl Writable for HandlerRequest {
    fn declared_done(result: Value, answer: Value) -> Arc<Value> {
        json!({"result": result, "content": [], "answer": answer}).into()
    }

    fn arguments(&self) -> Value {
        self.arguments.clone()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CommandRequest {
    pub(crate) run: String,
    /// The variables that stand for its template's values.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) values: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stdin: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) env: Vec<String>,
    /// The ids of artifacts, by the folders that they fill.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) inputs: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) outputs: Vec<String>,
}

/// Also the fields of its step, as later ones read them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CommandOutput {
    #[serde(default)]
    pub(crate) result: Value,
    /// A task's artifacts, by folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) outputs: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) stderr: String,
    /// What a resource's `in` has fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) artifact: Option<String>,
    /// The workspace as an agent's command left it. Its `result` is then its whole exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) files: Option<String>,
    /// Who said that it had happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<Value>,
    /// Empty after such an answer, as it is for a tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) content: Option<[(); 0]>,
}

impl Effect for CommandRequest {
    type Output = Arc<CommandOutput>;
    const IS_WORK: bool = true;

    fn known_after(failure: &Failure) -> Known {
        Known::of_failed_command(failure)
    }
}

impl Writable for CommandRequest {
    fn declared_done(result: Value, answer: Value) -> Arc<CommandOutput> {
        CommandOutput {
            result,
            answer: Some(answer),
            content: Some([]),
            ..CommandOutput::default()
        }
        .into()
    }

    fn arguments(&self) -> Value {
        let mut arguments = self.values.clone();
        arguments.extend(self.stdin.clone().map(|stdin| ("stdin".to_owned(), stdin.into())));
        arguments.into()
    }
}
