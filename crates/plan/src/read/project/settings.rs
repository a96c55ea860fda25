//! Reads `settings.yaml`.

use crate::read::item::{Fields, Item};
use crate::read::servers::{self, Servers, whole_setting};
use crate::read::{Files, Named, Need, models};
use crate::{
    Model, OutputMode, Retry, Sampling, Server, Setting, digest, format::project as format,
};
use std::{sync::Arc, time::Duration};

pub(super) struct Settings<'f> {
    pub(super) files: &'f Files<'f>,
    pub(super) servers: Servers,
    pub(super) profiles: Named<Profile>,
    pub(super) run_timeout: Duration,
    pub(super) max_steps: u32,
    pub(super) turns_per_step: u32,
    pub(super) calls_per_step: u32,
}

#[derive(Clone)]
pub(super) struct Profile {
    pub(super) model: Model,
    pub(super) sampling: Sampling,
    pub(super) retry: Retry,
}

impl<'f> Settings<'f> {
    pub(super) fn read(fields: Option<Fields>, files: &'f Files<'f>) -> Self {
        let execution =
            fields.and_then(|fields| fields.get("execution")?.fields(&format::EXECUTION));
        let time = |key, seconds| {
            execution
                .and_then(|limits| limits.read(key, Item::positive_duration))
                .unwrap_or(Duration::from_secs(seconds))
        };
        let count = |key, default| {
            execution.and_then(|limits| limits.get(key)?.integer(1..=10_000)).unwrap_or(default)
        };
        let tool_timeout = time("tool_timeout", 30);
        let model_timeout = time("model_timeout", 300);
        Self {
            servers: Named::of_map(
                "MCP server",
                fields.and_then(|fields| fields.get("mcp")),
                |item| server(item, tool_timeout, files).map(Arc::new),
            ),
            profiles: Named::of_map(
                "model profile",
                fields.and_then(|fields| fields.get("models")),
                |item| profile(item, model_timeout),
            ),
            run_timeout: time("run_timeout", 900),
            max_steps: count("max_steps", 128),
            turns_per_step: count("model_requests_per_step", 16),
            calls_per_step: count("tool_calls_per_step", 16),
            files,
        }
    }
}

impl<T> Named<T> {
    fn of_map(noun: &'static str, map: Option<Item>, read: impl Fn(Item) -> Option<T>) -> Self {
        let read = map.and_then(|map| map.map(|item| Some(read(item)))).unwrap_or_default();
        let positions =
            read.iter().enumerate().map(|(position, (name, _))| (name.clone(), position)).collect();
        Self { noun, positions, entries: read.into_iter().map(|(_, entry)| entry).collect() }
    }
}

fn server(item: Item, tool_timeout: Duration, files: &Files) -> Option<Server> {
    let fields = item.fields(&format::SERVER)?;
    let transport = fields.need("transport")?;
    let kind = transport
        .as_fields()
        .and_then(|way| way.get("type"))
        .or_else(|| transport.error("a transport is a map with a `type`"))?;
    let way = transport.fields(if kind.word(&["streamable_http", "stdio"])? == "stdio" {
        &format::STDIO
    } else {
        &format::HTTP
    })?;
    let mut server =
        Server { is_strict: true, ..servers::server(fields, way, item.key().to_owned(), files)? };
    server.request_timeout = fields
        .get("request_timeout")
        .map_or(tool_timeout, |_| server.request_timeout.min(tool_timeout));
    server.digest =
        digest(&serde_json::json!([server.name, server.digest, server.request_timeout]));

    for item in way.get("endpoint").into_iter().chain(way.get("cwd")) {
        if let Some(Setting::Text(text)) = whole_setting(item)
            && let Err(why) = server.check_strictly(&text)
        {
            item.error::<()>(why);
        }
    }
    if files.need == Need::Everything
        && fields.need("catalog").is_some()
        && server.catalog.as_ref()?.tools.is_empty()
    {
        fields.get("catalog")?.error::<()>("the catalog needs at least one tool");
    }
    let is_reverse_dns = |key: &str| {
        key.split_once('/').is_some_and(|(domain, name)| domain.contains('.') && !name.is_empty())
    };
    if server.identity_meta_key.as_deref().is_some_and(|key| !is_reverse_dns(key)) {
        fields.get("identity_meta_key")?.error::<()>("write it like com.example/identity");
    }
    Some(server)
}

fn profile(item: Item, model_timeout: Duration) -> Option<Profile> {
    let fields = item.fields(&format::MODEL)?;
    let allow_insecure_http = fields.read("allow_insecure_http", Item::flag).unwrap_or(false);
    let endpoint = fields.read("base_url", |item| models::endpoint(item, allow_insecure_http));
    let api_key_env = fields.read("api_key", |item| match whole_setting(item)? {
        Setting::Variable(name) => Some(name),
        Setting::Text(_) => {
            item.error_on_key(
                "a key does not belong in the file".into(),
                Some("write `$NAME`, and put the key in .env".into()),
            );
            None
        }
    });
    let provider = fields
        .need("provider")
        .and_then(|item| item.word(&["openai_compatible", "openai", "anthropic", "google"]));
    let name = whole_setting(fields.need("model")?)?;
    let usual = match provider? {
        "openai_compatible" => {
            models::compatible(&name.to_string(), fields.need("base_url").and(endpoint.clone())?)
        }
        "google" => models::of_provider("gemini", &name.to_string())?,
        other => models::of_provider(other, &name.to_string())?,
    };
    let model = Model {
        name_env: if let Setting::Variable(name) = name { Some(name) } else { None },
        endpoint: endpoint.unwrap_or(usual.endpoint),
        api_key_env: api_key_env.or(usual.api_key_env),
        output_mode: if fields.read("output_mode", |item| item.word(&["native", "tool"]))
            == Some("tool")
        {
            OutputMode::Tool
        } else {
            OutputMode::Native
        },
        request_timeout: fields
            .read("request_timeout", Item::positive_duration)
            .unwrap_or(model_timeout)
            .min(model_timeout),
        allow_insecure_http,
        ..usual
    };
    let options = fields.read("options", |item| item.fields(&format::OPTIONS));
    Some(Profile {
        model,
        sampling: models::sampling(|key| options?.get(key)),
        retry: servers::retry(fields.get("retry")),
    })
}
