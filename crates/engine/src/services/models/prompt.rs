//! What a model is asked in one turn, in the form that its provider takes.

use genai::chat::{ChatOptions, ChatRequest, JsonSpec, ReasoningEffort, ToolChoice};
use ratchetflow_plan::{Model, OutputMode, Sampling, Schema, Wire};
use serde_json::json;

/// Anthropic requires `max_tokens`, and advises against waiting for much more without streaming.
const ANTHROPIC_MAX_TOKENS: u32 = 16_000;

/// What the model may or must do with its tools in one turn.
#[derive(Clone, PartialEq)]
pub(crate) enum Demand {
    Free,
    Call(String),
    AnyCall,
    Answer,
}

pub(crate) struct Prompt<'q> {
    pub(crate) chat: &'q ChatRequest,
    pub(crate) sampling: &'q Sampling,
    pub(crate) demand: &'q Demand,
    pub(crate) schema: Option<&'q Schema>,
}

pub(super) fn prepare(
    model: &Model,
    Prompt { chat, sampling, demand, schema }: &Prompt,
) -> (ChatRequest, ChatOptions) {
    let mut chat = ChatRequest::clone(chat);
    let is_anthropic = model.wire == Wire::Anthropic;
    // Anthropic wants the tools that the history uses, and cannot be forced while it reasons.
    chat.tools = chat
        .tools
        .filter(|tools| !tools.is_empty() && (is_anthropic || **demand != Demand::Answer));
    let tool_choice = match demand {
        Demand::Answer => chat.tools.as_ref().map(|_| ToolChoice::None),
        Demand::Call(_) | Demand::AnyCall
            if is_anthropic && sampling.reasoning_effort.is_some() =>
        {
            None
        }
        Demand::Call(_) if model.string_tool_choice => Some(ToolChoice::Required),
        Demand::AnyCall => Some(ToolChoice::Required),
        Demand::Call(name) => Some(ToolChoice::tool(name)),
        Demand::Free => None,
    };
    // The library would make OpenAI's format strict, which refuses a schema with an optional field.
    let native = schema
        .filter(|_| {
            model.output_mode == OutputMode::Native
                && matches!(demand, Demand::Free | Demand::Answer)
        })
        .map(|schema| schema.json());
    let mut extra_body = json!({"model": model.name});
    if let Some(schema) = native {
        extra_body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "result", "schema": schema}});
    }
    let options = ChatOptions {
        response_format: native
            .filter(|_| model.wire != Wire::OpenAi)
            .map(|schema| JsonSpec::new("result", schema.clone()).into()),
        temperature: sampling.temperature,
        top_p: sampling.top_p,
        max_tokens: sampling
            .max_tokens
            .or((is_anthropic && sampling.reasoning_effort.is_none())
                .then_some(ANTHROPIC_MAX_TOKENS)),
        reasoning_effort: sampling.reasoning_effort.and_then(ReasoningEffort::from_keyword),
        extra_body: (model.wire == Wire::OpenAi).then_some(extra_body),
        capture_raw_body: Some(true),
        tool_choice,
        ..ChatOptions::default()
    };
    (chat, options)
}
