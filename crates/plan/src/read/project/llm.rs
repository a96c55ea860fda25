//! Reads an `llm` step, as an agent's.

use super::flow::FlowReader;
use crate::format::project as format;
use crate::read::item::{Fields, Item};
use crate::read::{references::Visible, values};
use crate::{
    Agent, AgentStep, Binding, Choice, Grant, GrantKind, ModelUse, StepKind, Template, Writes,
    tool_alias,
};
use serde_json::json;

impl FlowReader<'_> {
    pub(super) fn llm(
        &mut self,
        fields: Fields,
        folder: &str,
        body: Option<&str>,
    ) -> Option<StepKind> {
        let input = self.view.map(fields, "input");
        let instructions = match (fields.get("instructions"), body) {
            (Some(item), Some(_)) => item.error("the Markdown body is the `instructions` already"),
            (_, Some(body)) => Some(body),
            _ => fields.need("instructions").and_then(Item::text),
        };
        let output_schema = fields.need("output").and_then(|item| match item.as_text() {
            Some(_) => item.word(&["text"]).and(None),
            None => self.settings.files.schema(
                item.fields(&format::OUTPUT)?.need("schema")?,
                folder,
                |item| item.schema(),
            ),
        });
        let (grants, choice) =
            fields.read("tools", |item| self.tools(item)).unwrap_or((Vec::new(), Choice::Free));
        let message = message(fields.get("prompt"), input.as_deref()?, fields.item);
        let profile = match (fields.get("model"), self.model) {
            (Some(item), _) => self.settings.profiles.find(item)?,
            (None, Some(default)) => default.clone()?,
            (None, None) => {
                return fields
                    .item
                    .error("an `llm` step needs a `model`, or its workflow `defaults.model`");
            }
        };
        let agent = Agent {
            name: self.job.name.clone(),
            models: vec![profile.model],
            system: Some(Template::literal(instructions?)),
            max_turns: Some(
                fields
                    .read("max_iterations", |item| item.integer(1..=10_000))
                    .unwrap_or(8)
                    .min(self.settings.turns_per_step),
            ),
            has_last_word: false,
            max_calls: Some(self.settings.calls_per_step),
            retry: profile.retry,
            env: Vec::new(),
            sampling: profile.sampling,
            token_budget: None,
            grants,
            choice,
        };
        self.job.models.push(ModelUse {
            agent: agent.name.clone(),
            models: agent.models.clone(),
            preflight: false,
        });
        Some(StepKind::Agent(Box::new(AgentStep {
            values: input.map(Binding::Map),
            output_schema,
            ..AgentStep::new(agent, vec![message?])
        })))
    }

    fn tools(&mut self, item: Item) -> Option<(Vec<Grant>, Choice)> {
        let fields = item.fields(&format::TOOLS)?;
        let server = self.settings.servers.find(fields.need("server")?)?;
        let list = fields.need("allow")?;
        let allowed = list.list(|item| self.use_tool(&server, item).and(item.string()))?;
        if allowed.is_empty() {
            return list.error("allow at least one tool, or leave `tools` out");
        }
        let choice = fields.read("choice", |item| {
            if item.as_text().is_some() {
                return Some(if item.word(&["auto", "required"])? == "auto" {
                    Choice::Free
                } else {
                    Choice::Any
                });
            }
            let item = item.fields(&format::CHOICE)?.need("name")?;
            let name = item
                .string()
                .filter(|name| allowed.contains(name))
                .or_else(|| item.error("this tool is not in `allow`"))?;
            Some(Choice::Named(tool_alias(&server.name, &name)))
        });
        let grant = Grant::new(
            server.name.clone(),
            GrantKind::Mcp { server, tools: Some(allowed), writes: Writes::Deny },
        );
        Some((vec![grant], choice.unwrap_or(Choice::Free)))
    }
}

/// All of the prompt but its `{{ name }}`s is quoted, so that it stays text.
fn message(prompt: Option<Item>, input: &[(String, Binding)], step: Item) -> Option<Template> {
    let roots = Visible::only(&["input"]);
    let Some(prompt) = prompt else {
        return values::template_from("{{ toJson .input }}", step, &roots, false);
    };
    let text = prompt.text()?;
    let placeholder = regex::Regex::new(r"\{\{\s*([\w.-]+)\s*\}\}").expect("a valid pattern");
    let mut names = placeholder.captures_iter(text).map(|found| found.extract::<1>().1[0]);
    let mut source = String::new();
    for literal in placeholder.split(text) {
        source += &format!("{{{{ {} }}}}", json!(literal));
        match names.next() {
            Some(name) if input.iter().any(|(known, _)| known == name) => {
                source += &format!("{{{{ index .input {} | toJson }}}}", json!(name))
            }
            Some(name) => {
                return prompt.unknown(
                    "input",
                    name,
                    input.iter().map(|(known, _)| known.as_str()),
                );
            }
            None => {}
        }
    }
    values::template_from(&source, prompt, &roots, false)
}
