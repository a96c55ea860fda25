//! Reads an `mcp` step, and checks it against the server's catalog.

use super::{Fields, Item, StepReader, Visible, questions, values};
use crate::read::references::closed_properties;
use crate::{Audience, Binding, CatalogTool, Effect, Listing, McpStep, Paging, Schema, Server};
use crate::{StepKind, ToolUse, Writes, format};
use serde_json::json;

impl StepReader<'_, '_> {
    pub(super) fn mcp(&mut self, selector: Item, fields: Fields) -> Option<StepKind> {
        let server = self.declared.servers.find_shared(selector);
        let arguments = self.arguments(fields, "arguments");
        let writes = writes(fields, &self.visible);
        let listing = listing(fields);
        let at = fields.need("tool")?;
        let server = server?;
        let declared = declared_tool(&server, at)?;
        let tool = at.name()?;
        check_may_write(declared, at, fields);
        if let (Some(declared), Some(Binding::Map(arguments))) = (declared, &arguments) {
            check_arguments(&declared.input_schema, &tool, arguments, fields.get("arguments"), at);
        }
        let arguments = arguments?;
        let user = format!("job {}", self.job);
        let used = ToolUse {
            server: server.clone(),
            tool: tool.clone(),
            sends: arguments.keys(),
            user,
            hint: None,
        };
        self.may_write |= used.effect() != Some(Effect::Read);
        self.tool_uses.push(used);
        Some(StepKind::Mcp(McpStep { server, tool, arguments, writes: writes?, listing }))
    }
}

/// The catalog's entry for the tool that `item` names, if the server has a catalog.
pub(in crate::read) fn declared_tool<'s>(
    server: &'s Server,
    item: Item,
) -> Option<Option<&'s CatalogTool>> {
    let (name, Some(catalog)) = (item.text()?, &server.catalog) else { return Some(None) };
    catalog.tools.get(name).map(Some).or_else(|| {
        let help = item.suggest(name, catalog.tools.keys().map(String::as_str));
        item.error_near("", format!("the server's catalog has no tool `{name}`"), help)
    })
}

pub(in crate::read) fn check_may_write(declared: Option<&CatalogTool>, tool: Item, owner: Fields) {
    if declared.is_some_and(|tool| tool.effect == Effect::Write) && owner.get("writes").is_none() {
        let help = "add `writes: allow`, or `writes: approve` to show a person the arguments first";
        tool.error_with::<()>(
            format!(
                "`{}` writes, and that is not allowed here",
                tool.as_text().unwrap_or_default()
            ),
            help,
        );
    }
}

pub(in crate::read) fn writes(owner: Fields, visible: &Visible) -> Option<Writes> {
    let Some(item) = owner.get("writes") else { return Some(Writes::Deny) };
    if item.as_text().is_some() {
        let always = Writes::Approve { audience: Audience::default(), when: None };
        return Some(if item.word(&["allow", "approve"])? == "allow" {
            Writes::Allow
        } else {
            always
        });
    }
    item.as_fields().or_else(|| item.expected("`allow`, `approve` or {approve: …}"))?;
    let fields = item.fields(&format::WRITES)?.need("approve")?.fields(&format::APPROVE)?;
    let when = fields.read("when", |item| values::condition(item, visible));
    Some(Writes::Approve { audience: questions::audience(fields), when })
}

pub(in crate::read) fn listing(owner: Fields) -> Option<Listing> {
    let page = owner.read("page", |item| {
        if owner.get("items").is_none() {
            item.error::<()>("`page` needs `items`, which says what to collect from each page");
        }
        let fields = item.fields(&format::PAGE)?;
        let next = fields.need("next").and_then(values::pointer);
        Some(Paging { argument: fields.need("argument")?.name()?, next: next? })
    });
    Some(Listing { items: owner.read("items", values::pointer)?, page })
}

/// Finds what is wrong whatever the run's data: absent names, unknown names and bad literals.
pub(in crate::read) fn check_arguments(
    schema: &Schema,
    tool_name: &str,
    arguments: &[(String, Binding)],
    written: Option<Item>,
    tool: Item,
) {
    let known = closed_properties(schema.json());
    let items = written.and_then(Item::as_fields).into_iter().flat_map(Fields::all);
    let mut misspelt = false;
    for ((name, binding), item) in arguments.iter().zip(items) {
        if let Some(known) = known.as_ref().filter(|known| !known.contains(&name.as_str())) {
            let help = item.suggest(name, known.iter().copied());
            item.error_on_key(format!("`{tool_name}` has no argument `{name}`"), help);
            misspelt = true;
        } else if let Binding::Literal(value) = binding {
            // Problems of the map as a whole come from the arguments that are left out here.
            let problems = schema.problems(&json!({ name: value }));
            let conditional = ["if", "dependentSchemas", "dependencies"];
            let certain = conditional.iter().all(|key| schema.json().get(key).is_none());
            for (_, why) in problems.iter().filter(|(place, _)| certain && !place.is_empty()) {
                item.error::<()>(format!("invalid argument of `{tool_name}`: {why}"));
            }
        }
    }
    let required = schema.json()["required"].as_array().into_iter().flatten();
    for name in required.filter_map(|name| name.as_str()).filter(|_| !misspelt) {
        if arguments.iter().all(|(given, _)| given != name) {
            let message = format!("`{tool_name}` needs the argument `{name}`");
            written.unwrap_or(tool).error::<()>(message);
        }
    }
}
