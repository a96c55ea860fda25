//! Agents: a model, what it is told, and the tools that it is granted.

use crate::{Binding, Command, Effect, Mount, Schema, Server, Setting, Template, Writes};
use serde::Serialize;
use std::sync::Arc;

/// An entry of `agents`, with the overrides of the step that uses it.
#[derive(Debug)]
pub struct Agent {
    pub name: String,
    /// The first, and then its fallbacks.
    pub models: Vec<Model>,
    pub system: Option<Template>,
    pub grants: Vec<Grant>,
    pub max_turns: Option<u32>,
    /// After its last turn it gets one more, with no tools, instead of running out.
    pub has_last_word: bool,
    /// Of all its tools together.
    pub max_calls: Option<u32>,
    pub choice: Choice,
    /// For one request.
    pub retry: crate::Retry,
    pub env: Vec<String>,
    pub sampling: Sampling,
    pub token_budget: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Model {
    pub wire: Wire,
    /// As the provider knows it.
    pub name: String,
    pub endpoint: Setting,
    pub allow_insecure_http: bool,
    pub api_key_env: Option<String>,
    /// The server knows `tool_choice: required`, but not the form that names a tool.
    pub string_tool_choice: bool,
    /// Holds the name, of which `name` is then only the spelling in the file.
    pub name_env: Option<String>,
    pub output_mode: OutputMode,
    pub request_timeout: std::time::Duration,
}

/// How a model is held to a schema. Its reply is checked in any case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum OutputMode {
    Prompt,
    Native,
    Tool,
}

/// What the model must call, until one such call has succeeded.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Free,
    Any,
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Wire {
    OpenAi,
    Anthropic,
    Gemini,
}

/// Each is sent only if it is set.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    pub reasoning_effort: Option<&'static str>,
}

#[derive(Debug)]
pub struct AgentStep {
    pub agent: Agent,
    pub messages: Vec<Template>,
    /// What its messages read as `input`.
    pub values: Option<Binding>,
    pub inputs: Vec<Mount>,
    pub outputs: Vec<Mount>,
    pub dir: Option<Template>,
    pub context_paths: Vec<Template>,
    pub max_context_bytes: usize,
    pub verdicts: Vec<String>,
    pub output_schema: Option<Schema>,
    pub expect: crate::Expectations,
}

#[derive(Debug)]
pub struct Grant {
    /// What a step's `tools` calls it.
    pub name: String,
    pub kind: GrantKind,
    pub description: Option<String>,
    pub required: bool,
    pub max_calls: Option<u32>,
    /// The model sees an excerpt of a longer result.
    pub max_output_bytes: usize,
    /// Arguments that the model neither sees nor sets.
    pub pinned: Option<Binding>,
    /// What the arguments must fit, beside the tool's own schema.
    pub allow_if: Option<Schema>,
}

#[derive(Debug)]
pub enum GrantKind {
    /// No `tools` is all that a server without a catalog advertises.
    Mcp {
        server: Arc<Server>,
        tools: Option<Vec<String>>,
        writes: Writes,
    },
    Builtin(Builtin),
    Custom {
        run: Command,
        parameters: Vec<String>,
        effect: Effect,
    },
    Agent(Box<Agent>),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Builtin {
    ReadFile,
    ListDir,
    SearchFiles,
    WriteFile,
    EditFile,
    RunShell,
}

impl Builtin {
    pub fn only_reads(self) -> bool {
        matches!(self, Self::ReadFile | Self::ListDir | Self::SearchFiles)
    }
}

impl AgentStep {
    pub(crate) fn new(agent: Agent, messages: Vec<Template>) -> Self {
        Self {
            agent,
            messages,
            values: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            dir: None,
            context_paths: Vec::new(),
            max_context_bytes: 0,
            verdicts: Vec::new(),
            output_schema: None,
            expect: crate::Expectations::default(),
        }
    }
}

impl Grant {
    pub fn new(name: impl ToString, kind: GrantKind) -> Self {
        Self {
            name: name.to_string(),
            kind,
            description: None,
            required: false,
            max_calls: None,
            max_output_bytes: 32_000,
            pinned: None,
            allow_if: None,
        }
    }
}

/// What a model calls a server's tool. Where that would not suit every provider, the name is cut
/// down and ends in a hash, which keeps it apart from all others.
pub fn tool_alias(server: &str, tool: &str) -> String {
    let name = format!("{server}__{tool}");
    if is_tool_name(&name) {
        return name;
    }
    let plain: String = name
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' })
        .take(54)
        .collect();
    let start = if plain.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{start}{plain}_{}", &crate::digest_bytes(name.as_bytes())[..8])
}

/// OpenAI and Anthropic set the characters and the length, and Gemini the first character.
pub(crate) fn is_tool_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
}
