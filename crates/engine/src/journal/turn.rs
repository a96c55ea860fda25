//! A model's reply as the journal keeps it. This is a stored format, and so is not the client
//! library's own type, whose opaque parts do not all survive being stored.

use genai::chat::{ChatMessage, ChatResponse, ContentPart, MessageContent, StopReason, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    pub parts: Vec<Part>,
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// It ran into `max_tokens`.
    pub is_cut_off: bool,
    /// Which of the agent's models replied.
    pub model: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Call(RequestedCall),
    Reasoning(String),
    /// This and the next go back to the provider unchanged.
    Signature(String),
    Opaque(Value),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    /// A map, unless the model sent something malformed.
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

impl Turn {
    pub(crate) fn of_response(response: ChatResponse) -> Self {
        let part = |part| {
            Some(match part {
                ContentPart::Text(text) => Part::Text(text),
                ContentPart::ReasoningContent(text) => Part::Reasoning(text),
                ContentPart::ThoughtSignature(signature) => Part::Signature(signature),
                ContentPart::Custom(custom) => Part::Opaque(custom.data),
                ContentPart::ToolCall(call) => Part::Call(RequestedCall {
                    id: call.call_id,
                    name: call.fn_name,
                    arguments: call.fn_arguments,
                    signatures: call.thought_signatures,
                }),
                ContentPart::Binary(_) | ContentPart::ToolResponse(_) => return None,
            })
        };
        let count = |tokens: Option<i32>| tokens.unwrap_or(0).max(0) as u64;
        Self {
            parts: response.content.into_parts().into_iter().filter_map(part).collect(),
            tokens_in: count(response.usage.prompt_tokens),
            tokens_out: count(response.usage.completion_tokens),
            is_cut_off: matches!(response.stop_reason, Some(StopReason::MaxTokens(_))),
            model: 0,
        }
    }

    /// Reads a chat completion that the library has refused whole, for one call with empty or
    /// malformed arguments, or with no id.
    pub(crate) fn salvage(body: &Value) -> Option<Self> {
        let choice = &body["choices"][0];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let message = &choice["message"];
        let calls = message["tool_calls"].as_array()?.iter().map(|call| {
            let arguments = match &call["function"]["arguments"] {
                Value::String(blank) if blank.trim().is_empty() => Value::Null,
                Value::String(written) => {
                    serde_json::from_str(written).unwrap_or_else(|_| written.as_str().into())
                }
                other => other.clone(),
            };
            Part::Call(RequestedCall {
                id: text(&call["id"]),
                name: text(&call["function"]["name"]),
                arguments,
                signatures: None,
            })
        });
        let opaque = message["reasoning_details"]
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .map(Part::Opaque);
        let said = Some(text(&message["content"])).filter(|said| !said.is_empty()).map(Part::Text);
        Some(Self {
            parts: opaque.chain(said).chain(calls).collect(),
            tokens_in: body["usage"]["prompt_tokens"].as_u64().unwrap_or(0),
            tokens_out: body["usage"]["completion_tokens"].as_u64().unwrap_or(0),
            is_cut_off: choice["finish_reason"] == "length",
            model: 0,
        })
    }

    /// Gives each call an id, and an empty map for no arguments.
    pub(crate) fn complete_calls(&mut self, number: u32) {
        for (position, part) in self.parts.iter_mut().enumerate() {
            let Part::Call(call) = part else { continue };
            if call.id.is_empty() {
                call.id = format!("call_{number}_{position}");
            }
            if call.arguments.is_null() {
                call.arguments = json!({});
            }
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &RequestedCall> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None })
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(crate) fn to_message(&self) -> ChatMessage {
        let part = |part: &Part| match part.clone() {
            Part::Text(text) => ContentPart::Text(text),
            Part::Reasoning(text) => ContentPart::ReasoningContent(text),
            Part::Signature(signature) => ContentPart::ThoughtSignature(signature),
            Part::Opaque(data) => ContentPart::from_custom(data, None),
            Part::Call(call) => {
                // Providers refuse a history in which arguments are not a map.
                let fn_arguments =
                    if call.arguments.is_object() { call.arguments } else { json!({}) };
                ContentPart::ToolCall(ToolCall {
                    call_id: call.id,
                    fn_name: call.name,
                    fn_arguments,
                    thought_signatures: call.signatures,
                })
            }
        };
        let mut parts: Vec<_> = self.parts.iter().map(part).collect();
        // Anthropic and Gemini refuse an empty message, too.
        if parts.is_empty() {
            parts.push(ContentPart::Text("(no reply)".into()));
        }
        ChatMessage::assistant(MessageContent::from_parts(parts))
    }
}
