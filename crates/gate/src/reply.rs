//! The way back of every call: size bound, result schema, and redaction.

use crate::{Elicitation, Fate, Fault, Server, Tool};
use ratchetflow_plan::{Code, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, io, time::Duration};

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reply {
    Done(ToolResult),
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

impl ToolResult {
    /// As it serializes, but without copying a large result.
    pub fn into_json(self) -> Value {
        let Self { result, content, from_text } = self;
        let fields = [("result", result), ("content", content.into())];
        fields.into_iter().chain(from_text.then(|| ("from_text", true.into()))).collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolResult {
    /// The structured content; else a lone text block that is a JSON map or list; else the text.
    pub result: Value,
    /// The raw blocks.
    pub content: Vec<Value>,
    /// The tool sent no structured content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_text: bool,
}

pub enum TaskState {
    Working {
        poll_after: Duration,
    },
    NeedsInput(BTreeMap<String, Elicitation>),
    /// It has ended, with the call's outcome.
    Ended(Result<ToolResult, Fault>),
}

/// What a result says beside its content.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    result_type: Option<String>,
    is_error: Option<bool>,
    input_requests: Option<BTreeMap<String, Value>>,
    request_state: Option<String>,
    task_id: Option<String>,
}

pub(crate) fn read(reply: Value, server: &Server, tool: &Tool) -> Result<Reply, Fault> {
    let size = json_size(&reply);
    let limit = server.declared.output_limit_bytes;
    if size > limit {
        return Err(Fault::oversized(limit, Some(size as u64)));
    }
    let envelope = Envelope::deserialize(&reply).map_err(Fault::invalid_reply)?;
    match (envelope.result_type.as_deref(), envelope.task_id) {
        (None | Some("complete"), _) => {
            complete(reply, envelope.is_error == Some(true), server, tool).map(Reply::Done)
        }
        (Some("input_required"), _) => Ok(Reply::NeedsInput {
            forms: forms(envelope.input_requests, server)?,
            state: envelope.request_state,
        }),
        (Some("task"), Some(task_id)) => Ok(Reply::Task { task_id }),
        (Some(other), _) => Err(Fault::invalid_reply(format!("unknown resultType `{other}`"))),
    }
}

/// Moves a field out, where deserializing would build it a second time.
fn take(map: &mut Value, key: &str) -> Value {
    map.get_mut(key).map(Value::take).unwrap_or_default()
}

fn complete(
    mut reply: Value,
    is_error: bool,
    server: &Server,
    tool: &Tool,
) -> Result<ToolResult, Fault> {
    let mut content = match take(&mut reply, "content") {
        Value::Array(blocks) => blocks,
        Value::Null => Vec::new(),
        _ => return Err(Fault::invalid_reply("its `content` is not a list")),
    };
    let structured = Some(take(&mut reply, "structuredContent")).filter(|value| !value.is_null());
    let texts = || {
        content.iter().filter(|block| block["type"] == "text").filter_map(|b| b["text"].as_str())
    };
    let joined = || texts().collect::<Vec<_>>().join("\n");
    if is_error {
        let said = Some(joined()).filter(|text| !text.is_empty());
        let said = said.or(structured.map(|detail| detail.to_string()));
        let message = said.unwrap_or_else(|| "it reported an error, with no message".to_owned());
        return Err(Fault { fate: Fate::Answered, ..Error::new(Code::ToolError, message).into() });
    }
    let from_text = structured.is_none();
    let mut result = structured.unwrap_or_else(|| {
        let lone = texts().next().filter(|_| content.len() == 1);
        let json = lone.and_then(|text| serde_json::from_str::<Value>(text).ok());
        json.filter(|json| json.is_object() || json.is_array()).unwrap_or_else(|| joined().into())
    });
    let contract = tool.contract(server.declared.declared_tool(&tool.advertised.name))?;
    if let Some(schema) = &contract.output {
        schema
            .check(&result)
            .map_err(|why| Fault::invalid_reply(format!("it breaks the output schema: {why}")))?;
    }
    let secrets = &server.shared.environment.secrets;
    content.iter_mut().chain([&mut result]).for_each(|value| secrets.redact(value));
    Ok(ToolResult { result, content, from_text })
}

fn forms(
    requests: Option<BTreeMap<String, Value>>,
    server: &Server,
) -> Result<BTreeMap<String, Elicitation>, Fault> {
    let form = |(key, mut request): (String, Value)| {
        server.shared.environment.secrets.redact(&mut request);
        let is_form = request["method"] == "elicitation/create";
        match Elicitation::deserialize(&request["params"]) {
            Ok(form) if is_form => Ok((key, form)),
            _ => {
                let why = format!("it asks for {}, and we answer only forms", request["method"]);
                Err(Fault::invalid_reply(why))
            }
        }
    };
    requests.into_iter().flatten().map(form).collect()
}

/// An error says only that the reply is of no use, and nothing of the task.
pub(crate) fn read_task(mut task: Value, server: &Server, tool: &Tool) -> Result<TaskState, Fault> {
    let mut take = |key| take(&mut task, key);
    match take("status").as_str() {
        Some("working") => {
            let asked = Duration::from_millis(take("pollIntervalMs").as_u64().unwrap_or(500));
            Ok(TaskState::Working {
                poll_after: asked.clamp(Duration::from_millis(20), Duration::from_mins(1)),
            })
        }
        Some("input_required") => {
            let requests =
                serde_json::from_value(take("inputRequests")).map_err(Fault::invalid_reply)?;
            forms(requests, server).map(TaskState::NeedsInput)
        }
        Some("completed") => Ok(TaskState::Ended(match read(take("result"), server, tool) {
            Ok(Reply::Done(result)) => Ok(result),
            Ok(_) => Err(Fault::invalid_reply("its completed task has no result")),
            Err(fault) => Err(fault),
        })),
        Some("failed") => {
            let error = serde_json::from_value(take("error")).map_err(Fault::invalid_reply)?;
            let fault = Fault::from_rpc(&error);
            let fate = if fault.fate == Fate::Unknown { Fate::Unknown } else { Fate::Answered };
            Ok(TaskState::Ended(Err(Fault { fate, retry_after: None, ..fault })))
        }
        // Stopped half-way, for all we know.
        Some("cancelled") => Ok(TaskState::Ended(Err(Fault::new(
            Fate::Unknown,
            Code::ToolError,
            "its task was cancelled",
        )))),
        other => Err(Fault::invalid_reply(format!("unknown task status {}", json!(other)))),
    }
}

/// The length of `value` as compact JSON.
pub fn json_size(value: &Value) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}
