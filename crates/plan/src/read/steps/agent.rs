//! Reads an `agent` step over its entry in `agents`. An entry is read for each use, since what
//! its templates may refer to depends on the place.

use super::{Fields, Item, StepReader, values};
use crate::read::{models, servers::variable_name};
use crate::{Agent, AgentStep, Choice, Expectations, ModelUse, Retry, StepKind, Template, format};
use std::time::Duration;

impl<'d> StepReader<'_, 'd> {
    pub(super) fn agent_step(&mut self, selector: Item<'d>, step: Fields<'d>) -> Option<StepKind> {
        let inputs = self.inputs(step.get("inputs"), step.get("input_mapping"));
        let outputs = self.outputs(step.get("outputs"), step.get("output_mapping"));
        let messages = self.messages(step);
        let entry = self.declared.agents.find(selector)?;
        let agent = self.agent(entry, Some(step), &mut Vec::new());
        let dir = step.read("dir", |item| {
            let dir = values::template(item, &self.visible)?;
            let folder = dir.as_literal().and_then(|dir| dir.split('/').next());
            match folder
                .filter(|folder| inputs.iter().chain(&outputs).all(|mount| mount.folder != *folder))
            {
                Some(folder) => {
                    item.error(format!("`{folder}` is not among the step's `inputs` or `outputs`"))
                }
                None => Some(dir),
            }
        });
        let verdicts: Vec<_> = super::routes::verdicts(step)
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| name != "failure")
            .collect();
        let expect = step.read("assert", |item| {
            let fields = item.fields(&format::AGENT_ASSERT)?;
            let chosen = |item: Item| {
                item.string()
                    .filter(|name| verdicts.contains(name))
                    .or_else(|| item.error("this verdict is not among the step's `verdicts`"))
            };
            let tool_calls = fields
                .read("tool_calls", |item| item.list(|item| expected_call(item, agent.as_ref()?)));
            Some(Expectations {
                verdict: fields.read("verdict", chosen),
                tool_calls: tool_calls.unwrap_or_default(),
                ..self.expectations(fields, &outputs)?
            })
        });
        let context_bytes = step
            .get("max_context_bytes")
            .or(entry.get("max_context_bytes"))
            .and_then(|item| item.integer(0..=1 << 30));
        Some(StepKind::Agent(Box::new(AgentStep {
            context_paths: step
                .read("context_paths", |item| {
                    item.list(|item| values::template(item, &self.visible))
                })
                .unwrap_or_default(),
            max_context_bytes: context_bytes
                .map_or(100_000, |bytes| if bytes == 0 { usize::MAX } else { bytes }),
            output_schema: step.read("output_schema", Item::schema),
            expect: expect.unwrap_or_default(),
            inputs,
            outputs,
            dir,
            verdicts,
            ..AgentStep::new(agent?, messages?)
        })))
    }

    /// An agent's `timeout` covers the conversation, and is there unless it is 0.
    pub(super) fn agent_timeout(&self, step: Fields<'d>) -> Option<Duration> {
        let entry = step.read("agent", |item| self.declared.agents.find(item));
        let given = step.get("timeout").or(entry.and_then(|entry| entry.get("timeout")));
        given.map_or(Some(Duration::from_mins(30)), Item::duration).filter(|limit| !limit.is_zero())
    }

    /// `callers` are the agents whose tool this one is.
    pub(super) fn agent(
        &mut self,
        entry: Fields<'d>,
        step: Option<Fields<'d>>,
        callers: &mut Vec<String>,
    ) -> Option<Agent> {
        let name = entry.get("name")?.string()?;
        let get = |key: &str| step.and_then(|step| step.get(key)).or(entry.get(key));
        let fallbacks = entry
            .read("fallback", |item| item.list(|item| item.fields(&format::FALLBACK)))
            .unwrap_or_default();
        let models: Vec<_> = [entry]
            .into_iter()
            .chain(fallbacks)
            .map(|owner| models::read(owner, self.declared.default_model))
            .collect();
        let system = [step, Some(entry)].into_iter().flatten().find_map(|owner| {
            match (owner.get("system"), owner.get("system_file")) {
                (Some(_), Some(file)) => file.error("give `system` or `system_file`, not both"),
                (Some(text), None) => values::template(text, &self.visible),
                (None, file) => self.template_in(file?),
            }
        });
        callers.push(name.clone());
        let grants = self.grants(entry, step, callers);
        callers.pop();
        // Beside `across`, a step's budget is that of all its cells.
        let budget = step
            .filter(|step| step.get("across").is_none())
            .and_then(|step| step.get("budget"))
            .or(entry.get("budget"));
        let agent = Agent {
            max_turns: Some(
                get("max_turns").and_then(|item| item.integer(0..=1_000_000)).unwrap_or(30),
            )
            .filter(|turns| *turns > 0),
            retry: Retry {
                max_attempts: get("attempts").and_then(|item| item.integer(1..=1000)).unwrap_or(3),
                initial_delay: Duration::from_secs(1),
                max_delay: Duration::from_secs(30),
            },
            has_last_word: true,
            max_calls: None,
            choice: Choice::Free,
            env: get("env").and_then(|item| item.list(variable_name)).unwrap_or_default(),
            sampling: models::sampling(get),
            token_budget: budget.and_then(token_budget),
            models: models.into_iter().collect::<Option<_>>()?,
            grants: grants?,
            name,
            system,
        };
        let used = ModelUse {
            agent: agent.name.clone(),
            models: agent.models.clone(),
            preflight: entry.read("preflight", Item::flag).unwrap_or(true),
        };
        if !self.models.contains(&used) {
            self.models.push(used);
        }
        Some(agent)
    }

    fn messages(&self, step: Fields) -> Option<Vec<Template>> {
        let given: Vec<_> = ["messages", "prompt", "message_files"]
            .iter()
            .filter_map(|key| step.get(key))
            .collect();
        let [given] = given[..] else {
            return step
                .item
                .error("an `agent` step needs one of `messages`, `prompt` and `message_files`");
        };
        let messages = match given.key() {
            "prompt" => vec![values::template(given, &self.visible)?],
            "messages" => given.list(|item| values::template(item, &self.visible))?,
            _ => given.list(|item| self.template_in(item))?,
        };
        if messages.is_empty() {
            given.error("an agent needs at least one message")
        } else {
            Some(messages)
        }
    }

    fn template_in(&self, file: Item) -> Option<Template> {
        values::template_from(&self.declared.files.included(file)?, file, &self.visible, false)
    }
}

pub(in crate::read) fn token_budget(item: Item) -> Option<u64> {
    item.fields(&format::BUDGET)?.need("tokens")?.integer(1..=u64::from(u32::MAX) << 8)
}

fn expected_call(item: Item, agent: &Agent) -> Option<(String, Vec<(String, String)>)> {
    let fields = item.fields(&format::EXPECTED_CALL)?;
    let name = fields.need("name")?.string()?;
    let pinned = agent
        .grants
        .iter()
        .find(|grant| grant.name == name)
        .and_then(|grant| grant.pinned.as_ref()?.keys())
        .unwrap_or_default();
    let compared = |item: Item| {
        if pinned.iter().any(|key| key == item.key()) {
            item.error("this argument is pinned, so the model never sends it")
        } else {
            item.text_as_typed()
        }
    };
    Some((name, fields.read("args", |item| item.map(compared)).unwrap_or_default()))
}
