//! The pipeline's MCP servers: who uses each, and whether it works.

use super::engine::Engine;
use crate::access::{Action, Caller};
use futures::future::join_all;
use ratchetflow_gate::catalog::{Drift, drift};
use ratchetflow_plan::{Auth, Code, Error, Plan, Result, Server, Transport, counted};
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
    /// One line for people.
    pub status: String,
    #[serde(skip)]
    pub connection: Connection,
    pub tools: Vec<String>,
    pub drift: Vec<Drift>,
    pub error: Option<Error>,
}

/// What a probe of a server has found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connection {
    NotProbed,
    Works,
    Fails,
}

/// One of a pipeline's MCP servers, to look at and log in to. Only a run can call its tools.
pub struct McpServer(Arc<ratchetflow_gate::Server>);

impl McpServer {
    pub fn declared(&self) -> &Server {
        &self.0.declared
    }

    /// As the server lists them now.
    pub async fn tools(&self) -> Result<Vec<Arc<ratchetflow_gate::Tool>>> {
        self.0.tools().await
    }

    /// The port that the redirect of a login must come to, if the file names one.
    pub fn callback_port(&self) -> Result<Option<u16>> {
        self.0.callback_port()
    }

    pub async fn begin_login(
        &self,
        redirect_uri: &str,
    ) -> Result<ratchetflow_gate::oauth::PendingLogin> {
        self.0.begin_login(redirect_uri).await
    }

    /// False if there was no login.
    pub async fn logout(&self) -> Result<bool> {
        self.0.logout().await
    }
}

impl Engine {
    pub fn mcp_server(&self, declared: &Arc<Server>, caller: &Caller) -> Result<McpServer> {
        caller.check(Action::Administer)?;
        self.runtime.services.gate.server(declared).map(McpServer)
    }

    /// With `probe`, asks all servers for their tools at once.
    pub async fn inventory(
        &self,
        plan: &Plan,
        probe: bool,
        caller: &Caller,
    ) -> Result<Vec<ServerReport>> {
        caller.check(Action::SeeSetup)?;
        Ok(join_all(plan.servers.iter().map(|server| self.report_on(plan, server, probe))).await)
    }

    async fn report_on(&self, plan: &Plan, server: &Arc<Server>, probe: bool) -> ServerReport {
        let (transport, target, auth) = describe(&server.transport);
        let mut report = ServerReport {
            name: server.name.clone(),
            used_by: plan.users_of(&server.name),
            status: "· not probed".to_owned(),
            connection: Connection::NotProbed,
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
        let wait_limit = plan.settings.preflight.timeout;
        let listed = tokio::time::timeout(wait_limit, async {
            self.runtime.services.gate.server(server)?.tools().await
        });
        let late = |_| {
            Err(Error::new(Code::Timeout, format!("it did not list its tools in {wait_limit:?}")))
        };
        match listed.await.unwrap_or_else(late) {
            Ok(tools) => {
                report.tools = tools.iter().map(|tool| tool.advertised.name.clone()).collect();
                report.connection = Connection::Works;
                report.drift = drift(server, &tools);
                report.status = format!("✓ {}", counted(tools.len(), "tool"));
                if !report.drift.is_empty() {
                    report.status += &format!(", {} changed since the catalog", report.drift.len());
                }
            }
            Err(error) => {
                report.connection = Connection::Fails;
                report.status = format!("✗ {}", error.cause());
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
