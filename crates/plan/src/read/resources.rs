//! Reads `resource_types` and `resources`.

use super::item::{Fields, Item};
use super::servers::{Servers, variable_name};
use super::{Named, document::Document, references::Visible, steps::mcp, values};
use crate::{Effect, McpStage, Resource, ResourceType, Server, Stage, digest, format};
use serde_json::json;
use std::sync::Arc;

pub(super) type Resources = Named<Arc<Resource>>;

/// Each stage, and the roots that it sees.
const STAGES: [(&str, &[&str]); 3] = [
    ("check", &["source", "version"]),
    ("in", &["source", "version", "params"]),
    ("out", &["source", "params"]),
];

pub(super) fn read(types: Option<Item>, resources: Option<Item>, servers: &Servers) -> Resources {
    let types = Named::read("resource type", types, &format::RESOURCE_TYPE, |_, fields| {
        resource_type(fields, servers)
    });
    Named::read("resource", resources, &format::RESOURCE, |name, fields| {
        let source = fields
            .read("source", |item| item.map(|_| Some(())).map(|_| item.json()))
            .unwrap_or(json!({}));
        let named = fields.need("type")?;
        let kind = match named.text()? {
            "git" if !types.has("git") => git(fields, servers)?,
            slack if slack.starts_with("slack-") && !types.has(slack) => {
                return named.error(
                    "the built-in Slack types are not supported; \
                     declare a resource type of this name",
                );
            }
            _ => types.find(named)?,
        };
        let uses_mcp = [&kind.check, &kind.fetch, &kind.write]
            .iter()
            .any(|stage| matches!(stage, Some(Stage::Mcp(_))));
        Some(Arc::new(Resource {
            name,
            env: [kind.env.clone(), env(fields, uses_mcp)].concat(),
            source: source.into(),
            check_every: fields.read("check_every", Item::positive_duration),
            check_timeout: fields
                .read("check_timeout", Item::positive_duration)
                .unwrap_or(std::time::Duration::from_mins(5)),
            webhook_token_env: fields.read("webhook_token_env", variable_name),
            kind,
        }))
    })
}

fn git(resource: Fields, servers: &Servers) -> Option<Arc<ResourceType>> {
    const SOURCE: format::Shape = format::Shape {
        id: "git_source",
        noun: "a git resource's `source`",
        groups: &[&[("uri", "text", ""), ("branch", "text", "")]],
        unsupported: &[],
    };
    resource.need("source")?.fields(&SOURCE)?.need("uri")?.text()?;
    let document = Document::parse("git.yml", include_str!("git.yml"), None);
    let kind = resource_type(document.root()?.as_fields()?, servers);
    Some(kind.expect("the built-in type is valid"))
}

fn resource_type(fields: Fields, servers: &Servers) -> Option<Arc<ResourceType>> {
    let config = fields.need("config")?.fields(&format::CONFIG)?;
    let (stages, check) = match config.get("mcp") {
        None => (
            STAGES.map(|(name, roots)| {
                config
                    .get(name)
                    .map(|item| values::command(item, &Visible::only(roots)).map(Stage::Shell))
            }),
            None,
        ),
        Some(item) => {
            for other in
                config.all().filter(|other| STAGES.iter().any(|stage| stage.0 == other.key()))
            {
                other.error_on_key(format!("`{}` cannot stand beside `mcp`", other.key()), None);
            }
            let mcp = item.fields(&format::MCP_CONFIG)?;
            let server = servers.find_shared(mcp.need("server")?)?;
            (
                STAGES
                    .map(|(name, roots)| mcp.get(name).map(|item| mcp_stage(item, roots, &server))),
                mcp.read("check", Item::as_fields),
            )
        }
    };
    if stages.iter().all(Option::is_none) && config.get("expr").is_none() {
        return config.item.error("a resource type needs `check`, `in` or `out`");
    }
    let [check_stage, fetch, write] =
        stages.map(|stage| stage.map_or(Some(None), |read| read.map(Some)));
    let key = check.and_then(|check| {
        check.read("key", |item| {
            item.as_text().map_or_else(|| item.list(Item::string), |one| Some(vec![one.to_owned()]))
        })
    });
    let order = check
        .and_then(|check| check.read("order", |item| item.word(&["oldest_first", "newest_first"])));
    Some(Arc::new(ResourceType {
        digest: digest(&config.item.json_as_written()),
        env: env(fields, config.get("mcp").is_some()),
        key: key.unwrap_or_default(),
        newest_first: order == Some("newest_first"),
        check: check_stage?,
        fetch: fetch?,
        write: write?,
    }))
}

fn mcp_stage(item: Item, roots: &'static [&'static str], server: &Arc<Server>) -> Option<Stage> {
    let fields =
        item.fields(if item.key() == "check" { &format::MCP_CHECK } else { &format::MCP_STAGE })?;
    let args = fields.get("args").map(|item| values::map_binding(item, &Visible::only(roots)));
    let listing = mcp::listing(fields);
    let tool = fields.need("tool")?;
    let declared = mcp::declared_tool(server, tool)?;
    if item.key() != "out" && declared.is_some_and(|tool| tool.effect == Effect::Write) {
        return tool.error(format!(
            "the catalog says that this tool writes, and `{}` is repeated freely",
            item.key()
        ));
    }
    let args = args.map_or(Some(None), |read| read.map(Some))?;
    Some(Stage::Mcp(McpStage { server: server.clone(), tool: tool.name()?, args, listing }))
}

fn env(fields: Fields, uses_mcp: bool) -> Vec<String> {
    let read = |item: Item| match uses_mcp {
        true => item.error("an MCP resource runs no command; give `env` to its server"),
        false => item.list(variable_name),
    };
    fields.read("env", read).unwrap_or_default()
}
