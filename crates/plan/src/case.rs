//! A test case: a job, all that it meets, and what must come of it.

use crate::{Code, Pointer};
use serde_json::{Map, Value};
use std::{collections::BTreeMap, time::Duration};

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub job: String,
    pub input: Value,
    pub metadata: Map<String, Value>,
    pub versions: Value,
    /// By server and tool.
    pub tools: BTreeMap<String, BTreeMap<String, Fake>>,
    pub handlers: BTreeMap<String, Fake>,
    /// These two are by step.
    pub turns: BTreeMap<String, Vec<ScriptedTurn>>,
    pub commands: BTreeMap<String, Vec<ScriptedCommand>>,
    pub real_commands: Vec<String>,
    pub denied: Vec<String>,
    pub answers: Vec<ScriptedAnswer>,
    pub expect: Expected,
}

#[derive(Debug)]
pub struct Fake {
    pub replies: Vec<FakeReply>,
    /// Its one reply is given every time.
    pub repeats: bool,
    /// Fields of the protocol's tool, which replace those made from the catalog.
    pub advertised: Map<String, Value>,
}

#[derive(Debug)]
pub struct FakeReply {
    pub arguments: Map<String, Value>,
    pub delay: Duration,
    /// The protocol's result; none for no definite answer.
    pub result: Option<Value>,
}

#[derive(Debug)]
pub struct ScriptedCommand {
    pub run: Option<String>,
    pub code: i32,
    pub stdout: String,
}

#[derive(Debug)]
pub struct ScriptedTurn {
    pub after: Option<String>,
    pub text: Option<String>,
    pub calls: Vec<CallPattern>,
    pub error: Option<String>,
}

#[derive(Debug)]
pub struct ScriptedAnswer {
    pub step: Option<String>,
    pub response: Value,
    pub by: String,
    pub comment: Option<String>,
}

#[derive(Debug, Default)]
pub struct Expected {
    pub status: Option<&'static str>,
    pub error: Option<Code>,
    pub values: Vec<(Pointer, Value)>,
    pub calls: Option<Vec<CallPattern>>,
    pub any_order: bool,
}

/// What is left out matches anything.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CallPattern {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}
