//! A resource's `check`. It belongs to no run, so it is made on a scratch walk.

use crate::effects::command::Shell;
use crate::effects::tool_call::{Direction, ToolCall, collect_pages, structured_or_parsed};
use crate::journal::Journal;
use crate::pipeline::Version;
use crate::services::Services;
use crate::walk::{Flow, Place, Stop, Walk};
use ratchetflow_plan::{Code, Error, Job, Resource, Result, Scope, Selection, Stage, kind_of};
use ratchetflow_store::{Poll, Sighting};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::timeout;

const VERSION_LIMIT: usize = 100_000;
const STDOUT_LIMIT_BYTES: usize = 64 << 20;

/// Checks the resource and adds what it finds to the history. Returns that, oldest first.
pub(crate) async fn check_resource(
    services: &Arc<Services>,
    version: &Arc<Version>,
    resource: &Resource,
    poll: Option<Poll>,
) -> Result<Vec<(String, Value)>> {
    let cursor = services.store.poll_cursor(&resource.name).await?;
    let data = resource.scope().with("version", cursor.unwrap_or(json!({})));
    let walk = Walk::new(
        services.clone(),
        version.clone(),
        Journal::scratch(services.store.clone(), "").into(),
        None,
    )?;
    let at = walk.root(&resource.name);
    let found = match timeout(resource.check_timeout, list(&at, resource, &data)).await {
        Ok(Ok(found)) => identify(resource, found),
        Ok(Err(Stop::Failure(failure))) => Err(failure.error),
        Ok(Err(Stop::Diverged(error) | Stop::Refused(error))) => Err(error),
        Ok(Err(Stop::Waiting)) => {
            Err(failed("it needs an answer from a person, which a check cannot wait for"))
        }
        // Whoever asked is being shut down too, and must record no failure.
        Ok(Err(Stop::Released)) => std::future::pending().await,
        Err(_) => {
            Err(failed(format!("it ran over its `check_timeout` of {:?}", resource.check_timeout)))
        }
    };
    let versions = found.map_err(|error| {
        as_check_error(error).within(format_args!("the check of resource `{}`", resource.name))
    })?;
    let takes_all = |job: &&Job| {
        job.gets.iter().any(|(_, get)| {
            get.resource.name == resource.name
                && get.version == Selection::Every
                && get.passed.is_empty()
        })
    };
    services
        .store
        .record_sighting(Sighting {
            resource: resource.name.clone(),
            versions: versions.clone(),
            history_limit: version.plan.settings.version_history,
            awaited_by: version
                .plan
                .jobs
                .iter()
                .filter(takes_all)
                .map(|job| job.name.clone())
                .collect(),
            poll,
        })
        .await?;
    Ok(versions)
}

async fn list(at: &Place<'_>, resource: &Resource, data: &Scope<'_>) -> Flow<Vec<Value>> {
    let (found, help) = match resource.kind.check.as_ref().ok_or_else(|| at.diverged())? {
        Stage::Shell(command) => {
            let shell = Shell {
                script: &command.render(data)?,
                env: &resource.env,
                stdin: None,
                stdout_limit: STDOUT_LIMIT_BYTES,
            };
            let exit = shell.run(at, &at.walk.services.settings.directory).await?;
            exit.require_success()?;
            let unparsed = |why| {
                exit.explain(failed(format!(
                    "it must print a JSON list of versions, `[]` for none: {why}"
                )))
            };
            (ratchetflow_plan::parse_json(&exit.stdout).map_err(unparsed)?, "")
        }
        Stage::Mcp(stage) => {
            let call = ToolCall::of_stage(stage, data, Direction::Read)?;
            if let Some(listing) = &stage.listing {
                return collect_pages(at, call, data, listing).await;
            }
            let reply = call.make(at, data).await?;
            let help = "; if the list is inside it, point at it with `items`, and if it is prose, \
                        no check can use this tool";
            (
                structured_or_parsed(&reply, Value::is_array)
                    .unwrap_or_else(|| reply.result().clone()),
                help,
            )
        }
    };
    match found {
        Value::Array(versions) => Ok(versions),
        other => Err(failed(format!(
            "a list of versions is due, but its result is {}{help}",
            kind_of(&other)
        ))
        .into()),
    }
}

fn identify(resource: &Resource, mut versions: Vec<Value>) -> Result<Vec<(String, Value)>> {
    if versions.len() > VERSION_LIMIT {
        return Err(failed("it is over the limit of 100,000 versions"));
    }
    for (position, version) in versions.iter().enumerate() {
        if !version.is_object() {
            return Err(failed(format!(
                "a version is a map, but item {position} is {}",
                kind_of(version)
            )));
        }
        if let Some(field) = resource.kind.key.iter().find(|field| version[field].is_null()) {
            return Err(failed(format!("item {position} has no `{field}`, which its `key` names")));
        }
    }
    if resource.kind.newest_first {
        versions.reverse();
    }
    Ok(versions.into_iter().map(|version| (resource.identify(&version), version)).collect())
}

fn failed(why: impl Into<String>) -> Error {
    Error::new(Code::CheckFailed, why)
}

/// What would merely fail a step is an error in a check.
fn as_check_error(error: Error) -> Error {
    match error.code {
        Code::CommandFailed | Code::ToolError | Code::Timeout => {
            Error { code: Code::CheckFailed, ..error }
        }
        _ => error,
    }
}
