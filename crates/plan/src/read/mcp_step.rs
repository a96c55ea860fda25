//! Reads an `mcp` step, and checks it against the server's catalog.

use super::item::{Fields, Item};
use super::references::{Visible, closed_properties};
use super::{servers::Servers, steps, values};
use crate::{Audience, Binding, Catalog, Effect, McpStep, Paging, Schema, Writes};
use serde_json::json;

pub(super) fn read(
    selector: Item,
    fields: Fields,
    servers: &Servers,
    visible: &Visible,
) -> Option<McpStep> {
    let server = selector.text().and_then(|name| match servers.iter().find(|s| s.0 == name) {
        Some((_, server)) => server.clone(),
        None => selector.unknown("MCP server", name, servers.iter().map(|s| s.0.as_str())),
    });
    let arguments = fields.get("arguments").map_or(Some(Binding::Map(Vec::new())), |item| {
        item.as_fields().or_else(|| item.expected("a map"))?;
        values::binding(item, visible)
    });
    let writes = fields.get("writes").map_or(Some(Writes::Deny), |item| writes(item, visible));
    let items = fields.read("items", values::pointer);
    let page = fields.read("page", |item| paging(item, fields));
    let tool = fields.need("tool")?;
    if let Some(catalog) = &server.as_ref()?.catalog {
        check_against(catalog, tool, fields, arguments.as_ref());
    }
    let (server, tool) = (server?, tool.name()?);
    Some(McpStep { server, tool, arguments: arguments?, writes: writes?, items, page })
}

fn writes(item: Item, visible: &Visible) -> Option<Writes> {
    match item.as_text() {
        Some("allow") => Some(Writes::Allow),
        Some("approve") => Some(Writes::Approve { audience: Audience::default(), when: None }),
        Some(other) => item.unknown("value", other, ["allow", "approve"]),
        None => {
            item.as_fields().or_else(|| item.expected("`allow`, `approve` or {approve: …}"))?;
            let approve = item.fields("`writes`", &["approve"])?.need("approve")?;
            let fields = approve.fields("`approve`", &["approvers", "timeout", "when"])?;
            let when = fields.read("when", |item| values::condition(item, visible));
            Some(Writes::Approve { audience: steps::audience(fields), when })
        }
    }
}

fn paging(item: Item, step: Fields) -> Option<Paging> {
    if step.get("items").is_none() {
        item.error::<()>("`page` needs `items`, which says what to collect from each page");
    }
    let fields = item.fields("`page`", &["next", "argument"])?;
    let next = fields.need("next").and_then(values::pointer);
    Some(Paging { argument: fields.need("argument")?.name()?, next: next? })
}

fn check_against(catalog: &Catalog, tool: Item, step: Fields, arguments: Option<&Binding>) {
    let Some(name) = tool.as_text() else { return };
    let Some(declared) = catalog.tools.get(name) else {
        let help = tool.suggest(name, catalog.tools.keys().map(String::as_str));
        tool.error_near::<()>("", format!("the server's catalog has no tool `{name}`"), help);
        return;
    };
    if declared.effect == Effect::Write && step.get("writes").is_none() {
        let help = "add `writes: allow`, or `writes: approve` to show a person the arguments first";
        tool.error_with::<()>(format!("`{name}` writes, and this step may not"), help);
    }
    if let Some(Binding::Map(arguments)) = arguments {
        check_arguments(&declared.input_schema, name, arguments, step.get("arguments"), tool);
    }
}

/// Finds what is wrong whatever the run's data: absent names, unknown names and bad literals.
fn check_arguments(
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
