//! Reads `mcp_servers`.

use super::item::{Fields, Item};
use super::yaml::Origin;
use super::{Files, Named, catalog};
use crate::{Auth, Http, OAuth, Retry, Server, Session, Setting, Stdio, Transport};
use crate::{digest, format};
use serde_json::json;
use std::{num::NonZeroU32, sync::Arc, time::Duration};

pub(super) type Servers = Named<Arc<Server>>;

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

impl Servers {
    /// The server that `item` names, for a user that has no workspace to run it in.
    pub(super) fn find_shared(&self, item: Item) -> Option<Arc<Server>> {
        let server = self.find(item)?;
        let help = "make its `cwd` absolute, or leave it out for the pipeline's folder";
        if server.workspace_folder().is_some() {
            item.error_with(
                "a server with a relative `cwd` runs in an agent's workspace, \
                 so only agents can use it",
                help,
            )
        } else {
            Some(server)
        }
    }
}

pub(super) fn read(list: Option<Item>, files: &Files) -> Servers {
    Named::read("MCP server", list, &format::SERVER, |name, fields| {
        server(fields, fields, name, files).map(Arc::new)
    })
}

/// `way` has the keys of the transport, and `fields` all the others.
pub(super) fn server(fields: Fields, way: Fields, name: String, files: &Files) -> Option<Server> {
    let transport = transport(way, fields.get("auth"));
    let catalog = fields.get("catalog").map(|item| catalog::read(item, &name, files));
    let catalog_text =
        fields.read("catalog", |item| files.texts.borrow().get(item.as_text()?).cloned());
    let count = |key, least| fields.read(key, |item| item.integer::<usize>(least..=1_000_000));
    let output_limit = fields.read("output_limit_bytes", |item| item.integer(1024..=256 << 20));
    let protocol = fields.read("protocol", |item| item.word(&REVISIONS)).map(str::to_owned);
    let target = ["endpoint", "command", "args"].map(|key| way.get(key).map(Item::json));
    Some(Server {
        name,
        target_digest: digest(&json!(target)),
        digest: digest(&json!([fields.item.json(), catalog_text])),
        concurrency: count("concurrency", 1).unwrap_or(4),
        queue_limit: count("queue_limit", 0).unwrap_or(16),
        rate_limit: count("rate_limit", 1).and_then(|calls| NonZeroU32::new(calls as u32)),
        request_timeout: fields
            .read("request_timeout", Item::positive_duration)
            .unwrap_or(Duration::from_secs(30)),
        output_limit_bytes: output_limit.unwrap_or(1 << 20),
        retry: retry(fields.get("retry")),
        session: fields.read("session", Item::choice).unwrap_or(Session::Shared),
        protocol,
        is_strict: false,
        identity_meta_key: fields.read("identity_meta_key", Item::name),
        catalog: catalog.map_or(Some(None), |catalog| catalog.map(Some))?,
        transport: transport?,
    })
}

fn transport(fields: Fields, auth: Option<Item>) -> Option<Transport> {
    let (own, foreign) = match (fields.get("endpoint"), fields.get("command")) {
        (Some(endpoint), _) => (endpoint, format::STDIO_KEYS),
        (None, Some(command)) => (command, format::HTTP_KEYS),
        (None, None) => return fields.item.error("an MCP server needs `endpoint` or `command`"),
    };
    for item in
        fields.all().chain(auth).filter(|item| foreign.iter().any(|key| key.0 == item.key()))
    {
        item.error_on_key(format!("`{}` cannot stand beside `{}`", item.key(), own.key()), None);
    }
    if own.key() == "endpoint" { http(fields, own, auth) } else { stdio(fields, own) }
}

fn http(fields: Fields, endpoint: Item, credential: Option<Item>) -> Option<Transport> {
    let allow_insecure_http = fields.read("allow_insecure_http", Item::flag).unwrap_or(false);
    let auth = credential.and_then(auth).unwrap_or(Auth::None);
    let headers = fields.read("headers", |item| item.map(|item| header(item, &auth)));
    Some(Transport::Http(Http {
        allow_insecure_http,
        headers: headers.unwrap_or_default(),
        auth,
        proxy: fields.read("proxy", whole_setting),
        ca_file: fields.read("ca_file", whole_setting),
        endpoint: super::models::endpoint(endpoint, allow_insecure_http)?,
    }))
}

fn header(item: Item, auth: &Auth) -> Option<Setting> {
    let name = item.key().to_ascii_lowercase();
    let ours = ["accept", "content-type", "content-length", "last-event-id"];
    if name.starts_with("mcp-") || ours.contains(&name.as_str()) {
        item.error_on_key(format!("the protocol sets `{}` itself", item.key()), None);
    } else if name == "authorization" && *auth != Auth::None {
        item.error_on_key("`auth` sets this header already".into(), None);
    }
    whole_setting(item)
}

fn stdio(fields: Fields, command: Item) -> Option<Transport> {
    Some(Transport::Stdio(Stdio {
        args: fields.read("args", |item| item.list(setting)).unwrap_or_default(),
        cwd: fields.read("cwd", whole_setting),
        env: fields.read("env", |item| item.map(setting)).unwrap_or_default(),
        command: whole_setting(command)?,
    }))
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

fn setting(item: Item) -> Option<Setting> {
    let text = item.text_as_typed()?;
    // A var's value is data, even if it starts with a dollar.
    if !matches!(item.origin(), Origin::File) {
        return Some(Setting::Text(text));
    }
    let name = text.strip_prefix('$').unwrap_or_default();
    let braced = name.strip_circumfix('{', '}');
    if let Some(name) = braced.filter(|name| is_variable_name(name)) {
        return item.error_with("a variable takes no braces", &format!("write `${name}`"));
    }
    Some(match is_variable_name(name) {
        true => Setting::Variable(name.to_owned()),
        false => Setting::Text(text.replace("$$", "$")),
    })
}

/// A setting where a variable inside longer text can only be a mistake. In `args` and `env` it
/// may be meant for a shell.
pub(super) fn whole_setting(item: Item) -> Option<Setting> {
    let setting = setting(item)?;
    let text = item.json_as_written().as_str().unwrap_or_default().replace("$$", "");
    let starts_name = |rest: &str| rest.starts_with(|c: char| c.is_ascii_uppercase() || c == '{');
    if matches!(setting, Setting::Text(_)) && text.split('$').skip(1).any(starts_name) {
        let help = "put all of it in the variable, or write `$$` for a dollar";
        return item.error_with("`$NAME` is filled in only as a whole value", help);
    }
    Some(setting)
}

pub(super) fn variable_name(item: Item) -> Option<String> {
    match item.text()? {
        name if is_variable_name(name) => Some(name.to_owned()),
        _ => item.error("expected the name of an environment variable, with no `$` and no value"),
    }
}

fn auth(item: Item) -> Option<Auth> {
    if let Some(name) = item.as_text() {
        let is_a_type = ["none", "bearer", "oauth", "client_credentials"].contains(&name);
        return if is_a_type {
            item.error_with(
                "a name alone is a host's provider",
                &format!("write `auth: {{type: {name}}}`"),
            )
        } else {
            item.name().map(Auth::Provider)
        };
    }
    let kind = item.as_fields().or_else(|| item.expected("a map"))?.get("type");
    match kind.map_or(Some("none"), Item::text)? {
        "none" => item.fields(&format::AUTH_NONE).map(|_| Auth::None),
        "bearer" => {
            let fields = item.fields(&format::AUTH_BEARER)?;
            Some(Auth::Bearer { api_key_env: variable_name(fields.need("api_key_env")?)? })
        }
        "oauth" => Some(Auth::OAuth(oauth(item.fields(&format::AUTH_OAUTH)?))),
        "client_credentials" => {
            let fields = item.fields(&format::AUTH_CLIENT)?;
            fields.need("client_secret_env");
            Some(Auth::ClientCredentials(oauth(fields)))
        }
        other => kind?.unknown("type", other, ["none", "bearer", "oauth", "client_credentials"]),
    }
}

fn oauth(fields: Fields) -> OAuth {
    if fields.get("client_secret_env").is_some() {
        fields.need("client_id");
    }
    OAuth {
        scopes: fields.read("scopes", |item| item.list(Item::string)).unwrap_or_default(),
        client_id: fields.read("client_id", Item::string),
        client_secret_env: fields.read("client_secret_env", variable_name),
        client_metadata_url: fields.read("client_metadata_url", Item::string),
        callback_port: fields.read("callback_port", |item| item.integer(1024..=65535)),
        issuer: fields.read("issuer", Item::string),
    }
}

pub(super) fn retry(item: Option<Item>) -> Retry {
    let keys = ["max_attempts", "initial_delay_seconds", "max_delay_seconds"];
    let fields = item.and_then(|item| item.fields(&format::RETRY));
    let [attempts, initial, max] = keys.map(|key| fields?.get(key));
    Retry {
        max_attempts: attempts.and_then(|item| item.integer(1..=100)).unwrap_or(1),
        initial_delay: initial.and_then(Item::duration).unwrap_or(Duration::from_millis(250)),
        max_delay: max.and_then(Item::duration).unwrap_or(Duration::from_secs(5)),
    }
}
