//! An MCP client's `mcpServers` as our `mcp_servers`. What may be a secret becomes `$NAME`.

use crate::output::{self, Exit, plain};
use ratchetflow::{Error, Result};
use ratchetflow_gate::{is_credential_name, read_file};
use ratchetflow_plan::{as_text, check_endpoint, parse_json};
use serde_json::{Map, Value, json};
use std::{collections::BTreeMap, path::PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration of Claude Desktop, Claude Code, Cursor or VS Code
    #[arg(value_name = "CLIENT.json")]
    file: PathBuf,
}

pub fn run(Args { file }: Args, as_json: bool) -> Result<Exit> {
    let refuse = |why: String| Error::configuration(format!("{}: {why}", file.display()));
    let text = read_file(&file).map_err(|error| refuse(error.to_string()))?;
    let client = parse_json(&text).map_err(refuse)?;
    let listed = client["mcpServers"].as_object().or(client["servers"].as_object());
    let listed = listed.ok_or_else(|| refuse("it has no `mcpServers`".into()))?;
    let mut variables = Variables::default();
    let convert = |(name, entry): (&String, &Value)| {
        let server = server(name, entry, &mut variables);
        server.inspect_err(|why| output::warning(format!("`{name}` is left out: {why}"))).ok()
    };
    let imported = json!({"mcp_servers": listed.iter().filter_map(convert).collect::<Vec<_>>()});
    match as_json {
        true => output::json(&imported),
        false => output::data(
            serde_saphyr::to_string(&imported).map_err(|e| refuse(e.to_string()))?.trim_end(),
        ),
    }
    for (name, (origin, _)) in &variables.0 {
        output::note(plain(&format!("set {name}, in the environment or .env, to {origin}")));
    }
    Ok(Exit::Succeeded)
}

fn server(name: &str, entry: &Value, variables: &mut Variables) -> Result<Value, String> {
    let mut server = json!({"name": name});
    if entry["disabled"] == true {
        return Err("it is disabled".into());
    }
    if let Some(url) = ["url", "serverUrl", "httpUrl"].iter().find_map(|key| entry[key].as_str()) {
        if entry["type"] == "sse" {
            return Err(
                "it uses the old SSE transport; use its Streamable HTTP address, or mcp-remote"
                    .into(),
            );
        }
        server["endpoint"] = variables.setting(name, "url", url, false).into();
        if url.starts_with("http:") && check_endpoint(url, false).is_err() {
            output::warning(format!(
                "`{name}` uses plain HTTP, which needs `allow_insecure_http: true`"
            ));
        }
        for (header, value) in texts(&entry["headers"]) {
            match value
                .strip_prefix("Bearer ")
                .filter(|_| header.eq_ignore_ascii_case("authorization"))
            {
                Some(token) => {
                    let variable = variables.setting(name, "token", token, true);
                    server["auth"] = json!({"type": "bearer", "api_key_env": variable[1..]});
                }
                None => {
                    server["headers"][header] =
                        variables.setting(name, header, &value, is_credential_name(header)).into()
                }
            }
        }
        return Ok(server);
    }
    let command = entry["command"].as_str().ok_or("it has neither `command` nor `url`")?;
    server["command"] = variables.setting(name, "command", command, false).into();
    let mut args = Vec::new();
    let mut previous = String::new();
    for (position, arg) in entry["args"].as_array().into_iter().flatten().map(as_text).enumerate() {
        let follows_flag =
            previous.starts_with('-') && !previous.contains('=') && is_credential_name(&previous);
        let names_one = arg.split_once(['=', ':']).is_some_and(|(key, _)| is_credential_name(key));
        args.push(variables.setting(
            name,
            &format!("arg {}", position + 1),
            &arg,
            follows_flag || names_one,
        ));
        previous = arg;
    }
    if !args.is_empty() {
        server["args"] = args.into();
    }
    if let Some(cwd) = entry["cwd"].as_str() {
        server["cwd"] = variables.setting(name, "cwd", cwd, false).into();
    }
    for (key, value) in texts(&entry["env"]) {
        server["env"][key] = variables.setting("", key, &value, is_credential_name(key)).into();
    }
    Ok(server)
}

fn texts(map: &Value) -> impl Iterator<Item = (&String, String)> {
    map.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| (key, as_text(value)))
}

/// By name: where the value stood, and the value, so that two different ones get two names.
#[derive(Default)]
struct Variables(BTreeMap<String, (String, String)>);

impl Variables {
    /// `value` as the pipeline file should spell it.
    fn setting(&mut self, server: &str, key: &str, value: &str, is_secret: bool) -> String {
        let reference = value.strip_circumfix("${", '}');
        let reference = reference.map(|name| name.trim_start_matches("env:"));
        if let Some(name) =
            reference.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return format!("${name}");
        }
        if !is_secret && !value.contains("${") && !looks_secret(value) {
            return value.replace('$', "$$");
        }
        let letter = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let mut name: String = format!("{server} {key}").trim().chars().map(letter).collect();
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        // Only variables named like a credential are redacted.
        if !is_credential_name(&name) && !value.contains("${") {
            name += "_SECRET";
        }
        while self.0.get(&name).is_some_and(|(_, taken)| taken != value) {
            name += "_2";
        }
        let origin = format!("what the file has for {}", format!("{server} {key}").trim());
        self.0.insert(name.clone(), (origin, value.to_owned()));
        format!("${name}")
    }
}

/// A URL that carries a password or a query, or a long run of letters mixed with digits.
fn looks_secret(value: &str) -> bool {
    let random = |word: &str| word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit());
    let carries = |url: url::Url| url.password().is_some() || url.query().is_some();
    value.parse().is_ok_and(carries)
        || value.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(random)
}
