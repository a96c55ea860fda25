//! The pipeline's MCP servers: who uses each, and whether it works.

use super::Engine;
use crate::{Code, Error};
use futures::future::join_all;
use ratchetflow_gate::catalog::{Drift, drift};
use ratchetflow_plan::{Auth, Plan, Server, Transport, counted};
use serde::Serialize;
use std::sync::Arc;

/// It holds the names of variables, never their values.
#[derive(Debug, Serialize)]
pub struct ServerReport {
    pub name: String,
    pub transport: &'static str,
    pub target: String,
    pub auth: String,
    pub used_by: Vec<String>,
    /// One line, starting with ✓, ✗ or · for one that was not probed.
    pub status: String,
    pub tools: Vec<String>,
    pub drift: Vec<Drift>,
    pub error: Option<Error>,
}

impl Engine {
    /// With `probe`, asks all servers for their tools at once.
    pub async fn inventory(&self, plan: &Plan, probe: bool) -> Vec<ServerReport> {
        join_all(plan.servers.iter().map(|server| self.report_on(plan, server, probe))).await
    }

    async fn report_on(&self, plan: &Plan, server: &Arc<Server>, probe: bool) -> ServerReport {
        let (transport, target, auth) = describe(&server.transport);
        let mut report = ServerReport {
            name: server.name.clone(),
            used_by: plan.users_of(&server.name),
            status: "· not probed".to_owned(),
            tools: Vec::new(),
            drift: Vec::new(),
            error: None,
            transport,
            target,
            auth,
        };
        if let Some(cwd) = server.workspace_folder() {
            report.status += &format!(" (cwd: {cwd} resolves per step)");
        }
        if !probe || server.workspace_folder().is_some() {
            return report;
        }
        let patience = plan.settings.preflight.timeout;
        let listed =
            tokio::time::timeout(patience, async { self.gate().server(server)?.tools().await });
        let late = |_| {
            Err(Error::new(Code::Timeout, format!("it did not list its tools in {patience:?}")))
        };
        match listed.await.unwrap_or_else(late) {
            Ok(tools) => {
                report.tools = tools.iter().map(|tool| tool.advertised.name.clone()).collect();
                report.drift = drift(server, &tools);
                report.status = format!("✓ {}", counted(tools.len(), "tool"));
                if !report.drift.is_empty() {
                    report.status += &format!(", {} changed since the catalog", report.drift.len());
                }
            }
            Err(error) => {
                let cause = error.message.strip_prefix(&format!("MCP server `{}`: ", server.name));
                report.status = format!("✗ {}", cause.unwrap_or(&error.message));
                report.error = Some(error);
            }
        }
        report
    }
}

fn describe(transport: &Transport) -> (&'static str, String, String) {
    match transport {
        Transport::Http(http) => {
            let auth = match &http.auth {
                Auth::None => "none".to_owned(),
                Auth::Bearer { api_key_env } => format!("bearer ${api_key_env}"),
                Auth::Provider(name) => format!("provider {name}"),
                Auth::OAuth(_) => "oauth".to_owned(),
                Auth::ClientCredentials(_) => "client_credentials".to_owned(),
            };
            // A query may hold a key.
            let endpoint = http.endpoint.to_string();
            (
                "http",
                endpoint.split_once('?').map_or(endpoint.clone(), |(base, _)| format!("{base}?…")),
                auth,
            )
        }
        Transport::Stdio(stdio) => {
            let words: Vec<_> =
                [&stdio.command].into_iter().chain(&stdio.args).map(ToString::to_string).collect();
            let cwd = stdio.cwd.as_ref().map_or_default(|cwd| format!(" (cwd: {cwd})"));
            ("stdio", words.join(" ") + &cwd, "none".to_owned())
        }
    }
}
