//! The tools that a conversation is offered, each under the name that the model knows it by.

use super::builtins::definition;
use super::conversation::Shared;
use super::schema::{object, portable};
use crate::journal::{Counter, Note};
use crate::walk::{Flow, Place, Request};
use ratchetflow_plan::{self as plan, Agent, Error, Grant, GrantKind, Result, Schema, tool_alias};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::sync::{Arc, OnceLock};

pub(super) const VERDICT: &str = "verdict";
pub(super) const FINAL_RESULT: &str = "final_result";
pub(super) const READ_OUTPUT: &str = "read_output";

pub(super) struct Tool<'t> {
    pub(super) name: String,
    /// None for the conversation's own tools.
    pub(super) grant: Option<&'t Grant>,
    pub(super) listed: Listed,
    pub(super) pinned: Map<String, Value>,
    compiled: OnceLock<Option<Schema>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Listed {
    /// As its server knows it.
    pub(super) name: String,
    description: Option<String>,
    schema: Value,
    /// It may run beside other reads.
    pub(super) reads: bool,
}

impl<'t> Tool<'t> {
    fn new(name: &str, grant: Option<&'t Grant>, description: Option<&str>, schema: Value) -> Self {
        let listed =
            Listed { description: description.map(str::to_owned), schema, ..Listed::default() };
        Self { name: name.to_owned(), grant, listed, pinned: Map::new(), compiled: OnceLock::new() }
    }

    pub(super) fn verdict(choices: &[String]) -> Self {
        let note = json!({"type": "string", "description": "Why, in a sentence."});
        let properties = json!({"choice": {"type": "string", "enum": choices}, "note": note});
        Self::new(
            VERDICT,
            None,
            Some("Gives your verdict. Call it before your final reply."),
            object(properties, &["choice"]),
        )
    }

    /// Arguments are a map, so the result is one of them.
    pub(super) fn final_result(schema: &Schema) -> Self {
        let mut result = schema.json().clone();
        let mut wrapper = json!({"type": "object", "required": ["result"]});
        // References point to the root.
        for key in ["$schema", "$defs", "definitions"] {
            if let Some(part) = result.as_object_mut().and_then(|keys| keys.remove(key)) {
                wrapper[key] = part;
            }
        }
        wrapper["properties"] = json!({"result": result});
        Self::new(
            FINAL_RESULT,
            None,
            Some("Gives your final result, and ends the conversation."),
            wrapper,
        )
    }

    pub(super) fn read_output() -> Self {
        let properties =
            json!({"output_id": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}});
        Self::new(
            READ_OUTPUT,
            None,
            Some("Reads on in a tool's result of which you got an excerpt."),
            object(properties, &["output_id", "offset"]),
        )
    }

    /// None if the server's schema is broken, and so is left to the server to check.
    pub(super) fn schema(&self) -> Option<&Schema> {
        self.compiled.get_or_init(|| Schema::compile(self.listed.schema.clone()).ok()).as_ref()
    }

    pub(super) fn offer(&self) -> genai::chat::Tool {
        let mut offer = genai::chat::Tool::new(&self.name)
            .with_schema(portable(&self.listed.schema, &self.pinned.keys().collect::<Vec<_>>()));
        offer.description = Some(
            self.grant
                .and_then(|grant| grant.description.clone())
                .or(self.listed.description.clone())
                .unwrap_or_default(),
        );
        offer
    }
}

pub(super) async fn open<'t>(
    at: &Place<'_>,
    agent: &'t Agent,
    shared: &Shared<'_>,
) -> Flow<Vec<Tool<'t>>> {
    let mut tools = Vec::new();
    for (position, grant) in agent.grants.iter().enumerate() {
        let mut granted = match &grant.kind {
            GrantKind::Mcp { server, tools: names, .. } => {
                let listed =
                    list(&at.child(Counter::Tools.at(position)), server, names.as_deref(), shared)
                        .await?;
                listed
                    .into_iter()
                    .map(|listed| Tool {
                        name: tool_alias(&server.name, &listed.name),
                        listed,
                        ..Tool::new("", Some(grant), None, Value::Null)
                    })
                    .collect()
            }
            GrantKind::Builtin(tool) => {
                let (description, schema) = definition(*tool);
                vec![Tool::new(&grant.name, Some(grant), Some(description), schema)]
            }
            GrantKind::Custom { parameters, .. } => {
                vec![Tool::new(&grant.name, Some(grant), None, texts(parameters))]
            }
            GrantKind::Agent(_) => {
                vec![Tool::new(&grant.name, Some(grant), None, texts(&["request".to_owned()]))]
            }
        };
        if let (Some(pinned), Some(tool)) = (&grant.pinned, granted.first_mut()) {
            tool.pinned = pinned.resolve(shared.scope)?.as_object().cloned().unwrap_or_default();
        }
        tools.extend(granted);
    }
    let mut names = std::collections::HashSet::new();
    match tools.iter().find(|tool| !names.insert(tool.name.clone())) {
        Some(twice) => {
            Err(Error::configuration(format!("it is granted two tools named `{}`", twice.name))
                .into())
        }
        None => Ok(tools),
    }
}

/// The schema of arguments that are all text, and all required.
fn texts(names: &[String]) -> Value {
    object(names.iter().map(|name| (name, json!({"type": "string"}))).collect(), names)
}

/// With a catalog, the model sees its text and nothing of the server's.
async fn list(
    at: &Place<'_>,
    server: &Arc<plan::Server>,
    names: Option<&[String]>,
    shared: &Shared<'_>,
) -> Flow<Vec<Listed>> {
    if server.catalog.is_some() {
        let reviewed = |name: &String| {
            let tool = server.declared_tool(name)?;
            Some(Listed {
                name: name.clone(),
                description: tool.description.clone(),
                schema: tool.input_schema.json().clone(),
                reads: tool.effect == plan::Effect::Read,
            })
        };
        return Ok(names.into_iter().flatten().filter_map(reviewed).collect());
    }
    let ask = async {
        let open = if server.workspace_folder().is_some() {
            shared.agent_workspace.server(at, server).await?
        } else {
            at.walk.services.gate.server_for(server, &at.walk.identity)?
        };
        let tools = match names {
            Some(names) => open
                .check_tools(&names.iter().map(String::as_str).collect::<Vec<_>>())
                .await?
                .into_iter()
                .collect::<Result<_>>()?,
            None => open.tools().await?,
        };
        let listed = tools.iter().map(|tool| &tool.advertised).map(|tool| Listed {
            name: tool.name.clone(),
            description: tool.description.clone(),
            schema: tool.input_schema.clone(),
            reads: tool.hints("readOnlyHint"),
        });
        Ok(listed.collect())
    };
    at.read_value(Request::<Note>::bare().depending_on(&json!([server.digest, names])), ask).await
}
