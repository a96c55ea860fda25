//! `get`: the version that the job has chosen becomes an artifact.

use super::job::VERSIONS;
use super::{Fields, result};
use crate::effects::command::{Invocation, LazyWorkspace};
use crate::effects::tool_call::{Direction, ToolCall};
use crate::effects::workspace::Workspace;
use crate::journal::{CommandOutput, FileAccess, Mark, Note, ToolOutput};
use crate::walk::{Flow, Place, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use ratchetflow_plan::{Code, Error, Get, Resource, Result, Scope, Stage, digest};
use ratchetflow_store::Take;
use serde_json::{Value, json};

pub(super) async fn run(
    at: &Place<'_>,
    key: &str,
    get: &Get,
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let resource = &get.resource;
    let version =
        scope.root(VERSIONS).map(|chosen| chosen[key]["version"].clone()).unwrap_or_default();
    let params = get.params.resolve(scope)?;
    let hash = digest(&json!([
        resource.kind.digest,
        resource.env,
        resource.source,
        version,
        params,
        at.walk.identity
    ]));
    let data = resource.scope().with("version", version.clone()).with("params", params);
    let artifact = match at.walk.version.plan.settings.resource_cache {
        Some(limit) => fetch_through_cache(at, resource, &data, &hash, limit).await?,
        None => fetch(at, resource, &data).await?,
    };
    scope.added.artifacts.insert(get.artifact.clone(), artifact);
    at.walk
        .fetched
        .lock()
        .push(Take { resource: resource.name.clone(), digest: resource.identify(&version) });
    Ok(result(version))
}

async fn fetch_through_cache(
    at: &Place<'_>,
    resource: &Resource,
    data: &Scope<'_>,
    hash: &str,
    limit: u32,
) -> Flow<String> {
    let services = &at.walk.services;
    let look = async {
        let found = if services.settings.bypasses_cache {
            None
        } else {
            services.store.cached_fetch(hash).await?
        };
        Ok(found.inspect(|artifact| at.walk.journal.keep_artifact(artifact)))
    };
    let request = || Request::<Note>::bare().depending_on(&json!(hash));
    if let Some(artifact) = at.child(Mark::Cached).read_value(request(), look).await? {
        return Ok(artifact);
    }
    let artifact = fetch(at, resource, data).await?;
    let keep = async { Ok(services.store.cache_fetch(hash, &artifact, limit).await?) };
    at.child(Mark::Cache).read_value(request(), keep).await?;
    Ok(artifact)
}

/// Returns the artifact's id.
async fn fetch(at: &Place<'_>, resource: &Resource, data: &Scope<'_>) -> Flow<String> {
    let reply = match &resource.kind.fetch {
        Some(Stage::Shell(command)) => {
            let invocation = Invocation::reading(command.render(data)?, &resource.env);
            let fetched = invocation
                .make(at, &LazyWorkspace::new(), |exit, workspace| async move {
                    exit.require_success()?;
                    Ok(CommandOutput {
                        artifact: Some(workspace.save(at, "").await?),
                        ..CommandOutput::default()
                    })
                })
                .await?;
            return fetched.artifact.clone().ok_or_else(|| at.diverged());
        }
        Some(Stage::Mcp(stage)) => Some(
            ToolCall::of_stage(stage, data, Direction::Read)?.make_for_resource(at, data).await?,
        ),
        None => None,
    };
    let version = data.root("version").cloned().unwrap_or_default();
    let save = async {
        let workspace = Workspace::new(at, &[], &[]).await?;
        for (name, bytes) in files(&version, reply.as_ref())? {
            workspace.write(&name, &bytes).await?;
        }
        Ok(workspace.save(at, "").await?)
    };
    let request = Request::of(FileAccess::Fetch { version: Value::clone(&version) })
        .depending_on(&json!(reply));
    at.child(Mark::Files).read_value(request, save).await
}

fn files(version: &Value, reply: Option<&ToolOutput>) -> Result<Vec<(String, Vec<u8>)>> {
    let pretty = |value: &Value| format!("{value:#}\n").into_bytes();
    let mut files = vec![("version.json".to_owned(), pretty(version))];
    let Some(reply) = reply else { return Ok(files) };
    if !reply.is_from_text() {
        files.push(("result.json".to_owned(), pretty(reply.result())));
    }
    for (number, block) in reply.content().iter().enumerate() {
        let (extension, bytes) =
            match (block["type"].as_str(), block["text"].as_str(), block["data"].as_str()) {
                (Some("text"), Some(text), _) => ("txt", text.into()),
                (Some("image" | "audio"), _, Some(data)) => {
                    let invalid = |why| {
                        Error::new(
                            Code::InvalidOutput,
                            format!("block {number} of its result is not base64: {why}"),
                        )
                    };
                    (
                        extension(block["mimeType"].as_str().unwrap_or_default()),
                        BASE64_STANDARD.decode(data).map_err(invalid)?,
                    )
                }
                _ => ("json", pretty(block)),
            };
        files.push((format!("content-{number}.{extension}"), bytes));
    }
    Ok(files)
}

fn extension(media_type: &str) -> &str {
    match media_type.split(['/', ';']).nth(1).unwrap_or_default().trim() {
        same @ ("png" | "gif" | "webp" | "avif" | "bmp" | "tiff" | "wav" | "ogg" | "flac"
        | "aac" | "webm") => same,
        "jpeg" => "jpg",
        "svg+xml" => "svg",
        "mpeg" | "mp3" => "mp3",
        "x-wav" => "wav",
        "mp4" => "m4a",
        _ => "bin",
    }
}
