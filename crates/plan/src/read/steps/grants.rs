//! Reads the tools that an agent is granted.

use super::mcp::{check_may_write, declared_tool, writes};
use super::{Fields, Item, StepReader, Visible, values};
use crate::agent::is_tool_name;
use crate::{Binding, Builtin, Effect, Grant, GrantKind, ToolUse, Writes, format, tool_alias};
use std::collections::HashSet;

const DEPTH_LIMIT: usize = 8;

impl<'d> StepReader<'_, 'd> {
    /// The last of `agents` is the one whose grants these are.
    pub(super) fn grants(
        &mut self,
        entry: Fields<'d>,
        step: Option<Fields<'d>>,
        agents: &mut Vec<String>,
    ) -> Option<Vec<Grant>> {
        let mut grants = match entry.get("tools") {
            Some(list) => list.list(|item| self.grant(item, agents))?,
            None => [Builtin::ReadFile, Builtin::ListDir, Builtin::SearchFiles]
                .map(|tool| Grant::new(tool, GrantKind::Builtin(tool)))
                .into(),
        };
        if let Some(list) = step.and_then(|step| step.get("tools")) {
            let known: Vec<_> = grants.iter().map(|grant| grant.name.clone()).collect();
            let picked = list.list(|item| match item.as_text() {
                Some(name) if known.iter().any(|known| known == name) => {
                    Some(grants.extract_if(.., |grant| grant.name == name).collect())
                }
                Some(name) => {
                    item.unknown("grant of this agent", name, known.iter().map(String::as_str))
                }
                None if item.as_fields().is_some_and(|fields| fields.get("run").is_some()) => {
                    Some(vec![self.grant(item, agents)?])
                }
                None => item.error(
                    "a step picks its agent's grants by name, and may add only custom tools",
                ),
            });
            grants = picked?.into_iter().flatten().collect();
        }
        let mut names = HashSet::from(["verdict".to_owned(), "read_output".to_owned()]);
        for grant in &grants {
            let offered = match &grant.kind {
                GrantKind::Mcp { server, tools, .. } => {
                    tools.iter().flatten().map(|tool| tool_alias(&server.name, tool)).collect()
                }
                _ => vec![grant.name.clone()],
            };
            if let Some(name) = offered.into_iter().find(|name| !names.insert(name.clone())) {
                return step
                    .and_then(|step| step.get("tools"))
                    .or(entry.get("tools"))?
                    .error(format!("there is a tool named `{name}` already"));
            }
            self.note_use(grant, agents.last()?);
        }
        Some(grants)
    }

    fn note_use(&mut self, grant: &Grant, agent: &str) {
        match &grant.kind {
            GrantKind::Mcp { server, tools, .. } => {
                for tool in tools.clone().unwrap_or_else(|| vec![String::new()]) {
                    let used = ToolUse {
                        server: server.clone(),
                        tool,
                        sends: None,
                        user: format!("agent {agent}"),
                        hint: None,
                    };
                    self.may_write |= used.effect() != Some(Effect::Read);
                    self.tool_uses.push(used);
                }
            }
            kind => {
                self.may_write |= matches!(
                    kind,
                    GrantKind::Builtin(Builtin::RunShell)
                        | GrantKind::Custom { effect: Effect::Write, .. }
                )
            }
        }
    }

    fn grant(&mut self, item: Item<'d>, agents: &mut Vec<String>) -> Option<Grant> {
        let Some(unchecked) = item.as_fields() else { return builtin(item) };
        let has = |key| unchecked.get(key).is_some();
        let shape = [
            ("mcp", &format::MCP_GRANT),
            ("agent", &format::AGENT_GRANT),
            ("builtin", &format::BUILTIN_GRANT),
        ]
        .into_iter()
        .find(|(key, _)| has(key));
        let fields = item.fields(shape.map_or(&format::CUSTOM_TOOL, |(_, shape)| shape))?;
        let pinned = fields.read("args", |item| values::map_binding(item, &self.visible));
        let grant = match shape.map(|(key, _)| key) {
            Some("mcp") => self.mcp_grant(fields)?,
            Some("agent") => self.sub_agent(fields.get("agent")?, agents)?,
            Some(key) => builtin(fields.get(key)?)?,
            None => custom_tool(fields, pinned.as_ref())?,
        };
        Some(Grant {
            description: fields.read("description", Item::string).or(grant.description),
            required: fields.read("required", Item::flag).unwrap_or(false),
            max_calls: fields.read("max_calls", |item| item.integer(1..=1_000_000)),
            max_output_bytes: fields
                .read("max_output_bytes", |item| item.integer(100..=1 << 30))
                .unwrap_or(grant.max_output_bytes),
            allow_if: fields.read("allow_if", Item::schema),
            pinned,
            ..grant
        })
    }

    fn mcp_grant(&self, fields: Fields) -> Option<Grant> {
        let server = self.declared.servers.find(fields.get("mcp")?)?;
        let writes = writes(fields, &self.visible)?;
        let named = |item: Item| {
            check_may_write(declared_tool(&server, item)?, item, fields);
            item.name()
        };
        let (name, tools) = match (fields.get("tool"), fields.get("tools")) {
            (Some(_), Some(list)) => return list.error("give `tool` or `tools`, not both"),
            (Some(item), None) => {
                named(item).map(|tool| (format!("{}__{tool}", server.name), Some(vec![tool])))?
            }
            (None, list) => {
                for item in ["description", "required", "max_calls", "args", "allow_if"]
                    .iter()
                    .filter_map(|key| fields.get(key))
                {
                    item.error_on_key(
                        format!("`{}` needs a grant of one `tool`", item.key()),
                        None,
                    );
                }
                let usable = |effect| effect == Effect::Read || !matches!(writes, Writes::Deny);
                let reviewed = server.catalog.as_ref().map(|catalog| {
                    catalog
                        .tools
                        .iter()
                        .filter(|(_, tool)| usable(tool.effect))
                        .map(|(name, _)| name.clone())
                        .collect()
                });
                (
                    server.name.clone(),
                    list.map_or(Some(reviewed), |list| list.list(named).map(Some))?,
                )
            }
        };
        Some(Grant::new(name, GrantKind::Mcp { server, tools, writes }))
    }

    fn sub_agent(&mut self, item: Item<'d>, callers: &mut Vec<String>) -> Option<Grant> {
        let entry = self.declared.agents.find(item)?;
        let name = tool_name(item)?;
        if callers.contains(&name) {
            return item.error("agents cannot call each other in a circle");
        }
        if callers.len() > DEPTH_LIMIT {
            return item.error(format!("agents may call each other {DEPTH_LIMIT} deep at most"));
        }
        self.count_step(item)?;
        let agent = self.agent(entry, None, callers)?;
        Some(Grant {
            description: entry.read("description", Item::string),
            ..Grant::new(name, GrantKind::Agent(agent.into()))
        })
    }
}

fn builtin(item: Item) -> Option<Grant> {
    if item.text()? == "web_fetch" {
        return item.error("`web_fetch` is not supported");
    }
    item.choice().map(|tool: Builtin| Grant::new(tool, GrantKind::Builtin(tool)))
}

fn custom_tool(fields: Fields, pinned: Option<&Binding>) -> Option<Grant> {
    let name = fields.need("name").and_then(tool_name);
    let run = values::command(fields.need("run")?, &Visible::only(&["args"]))?;
    let pinned = pinned.and_then(Binding::keys).unwrap_or_default();
    let parameters =
        run.fields_of("args").into_iter().filter(|name| !pinned.contains(name)).cloned().collect();
    let effect = fields.read("effect", Item::choice).unwrap_or(Effect::Write);
    Some(Grant::new(name?, GrantKind::Custom { run, parameters, effect }))
}

fn tool_name(item: Item) -> Option<String> {
    item.string().filter(|name| is_tool_name(name)).or_else(|| {
        item.error("a tool's name is 1 to 64 of A-Z, a-z, 0-9, `_` and `-`, starting with a letter")
    })
}
