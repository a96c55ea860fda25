use crate::commands::closing;
use crate::output::{self, Exit};
use crate::target::{Target, local_user};
use futures::future::join_all;
use ratchetflow::{Error, Result};
use ratchetflow_gate::catalog::{Drift, drift};
use ratchetflow_plan::Server;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Only this server [default: all that have a catalog]
    server: Option<String>,
}

pub async fn run(Args { target, server }: Args, json: bool) -> Result<Exit> {
    let plan = target.pipeline()?.read_servers()?;
    let mut servers = match &server {
        Some(name) => vec![plan.server(name)?],
        None => plan.servers.iter().collect(),
    };
    servers
        .retain(|server| server.catalog.as_ref().is_some_and(|catalog| !catalog.tools.is_empty()));
    if servers.is_empty() {
        return Err(Error::configuration(
            "there is no catalog to compare; `ratchetflow mcp pin` writes one",
        ));
    }
    let engine = target.open_scratch(target.options()).await?;
    let compare = async |declared: &Arc<Server>| {
        Ok(drift(declared, &engine.mcp_server(declared, &local_user())?.tools().await?))
    };
    let compared: Vec<Result<_>> =
        closing(&engine, join_all(servers.into_iter().map(compare))).await;
    let drifts: Vec<&Drift> = compared.iter().flatten().flatten().collect();
    let failure =
        Error::all_of(compared.iter().filter_map(|result| result.as_ref().err().cloned()));
    match json {
        true if failure.is_ok() => output::json(&drifts),
        true => {}
        false => drifts.iter().for_each(|drift| output::data(describe(drift))),
    }
    failure?;
    output::note(if drifts.is_empty() {
        "no changes"
    } else {
        "accept a change with `ratchetflow mcp pin FILE SERVER TOOL`"
    });
    Ok(if drifts.is_empty() { Exit::Succeeded } else { Exit::Failed })
}

pub fn describe(drift: &Drift) -> String {
    let verdict = if drift.blocked { "blocked" } else { "wording only" };
    let changes: String = drift.changes.iter().map(|change| format!("\n  {change}")).collect();
    format!("{}.{} ({verdict}){changes}", drift.server, drift.tool)
}
