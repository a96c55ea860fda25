//! A declared server, ready to be asked.

use crate::{Fault, Shared, Tool, connection::Connection, http::Endpoint};
use crate::{limits::Limits, pool::Pool, stdio::Launch, tools::ToolList};
use ratchetflow_plan::{self as plan, Code, Error, Result, Transport, did_you_mean};
use serde_json::Value;
use std::{fmt, sync::Arc, time::Instant};

/// How much of a server's own words an error repeats.
const QUOTE_LIMIT_BYTES: usize = 2048;

pub struct Server {
    pub declared: Arc<plan::Server>,
    pub(crate) target: Target,
    pub(crate) limits: Arc<Limits>,
    pub(crate) pool: Pool,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) enum Target {
    Http(Arc<Endpoint>),
    Stdio(Launch),
    StandIn(Arc<dyn crate::StandIn>),
}

impl Server {
    pub(crate) fn new(
        declared: Arc<plan::Server>,
        shared: Arc<Shared>,
        base: &std::path::Path,
        identity: &crate::Identity,
    ) -> Result<Self> {
        let target = match &declared.transport {
            _ if let Some(stand_in) =
                shared.stand_in.clone().filter(|stand_in| stand_in.plays(&declared.name)) =>
            {
                Ok(Target::StandIn(stand_in))
            }
            Transport::Http(http) => Endpoint::resolve(&declared, http, &shared, identity)
                .map(|e| Target::Http(e.into())),
            Transport::Stdio(stdio) => {
                Launch::resolve(&declared, stdio, &shared.environment, base).map(Target::Stdio)
            }
        };
        let target = target.map_err(|mut error| {
            shared.environment.secrets.redact_error(&mut error);
            error.within(format_args!("MCP server `{}`", declared.name))
        })?;
        Ok(Self {
            target,
            limits: Limits::of(&declared).into(),
            pool: Pool::default(),
            declared,
            shared,
        })
    }

    /// Whether its queue has no room for the calls of another run.
    pub fn is_full(&self) -> bool {
        self.limits.is_full()
    }

    /// All that it advertises, whatever the catalog says.
    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Arc<Tool>>> {
        let listed =
            self.listed("", false, None).await.map_err(|fault| self.present(fault, None).error)?;
        Ok(listed.1.tools.values().cloned().collect())
    }

    /// Checks, without calling them, that these tools could be called.
    pub async fn check_tools(self: &Arc<Self>, names: &[&str]) -> Result<Vec<Result<Arc<Tool>>>> {
        let (_, list) =
            self.listed("", false, None).await.map_err(|fault| self.present(fault, None).error)?;
        let check = |name: &&str| {
            self.usable_tool(&list, name)
                .map_err(|error| self.present(error.into(), Some(name)).error)
        };
        Ok(names.iter().map(check).collect())
    }

    /// A connection and its tools. A session that turns out to be gone is replaced once.
    pub(crate) async fn listed(
        self: &Arc<Self>,
        session: &str,
        must_exist: bool,
        newer_than: Option<Instant>,
    ) -> Result<(Arc<Connection>, Arc<ToolList>), Fault> {
        let mut replaced = false;
        loop {
            let connection = self.connection(session, must_exist).await?;
            match connection.tools(self, newer_than).await {
                Err(_) if !replaced && !connection.is_usable() => replaced = true,
                listed => return Ok((connection, listed?)),
            }
        }
    }

    pub(crate) fn usable_tool(&self, list: &ToolList, name: &str) -> Result<Arc<Tool>> {
        let declared = self.declared.declared_tool(name);
        let Some(tool) = list.tools.get(name) else {
            let help = did_you_mean(name, list.tools.keys().map(String::as_str));
            let code = if declared.is_some() {
                Code::ToolCatalogMismatch
            } else {
                Code::InvalidConfiguration
            };
            return Err(Error::new(code, format!("the server offers no such tool; {help}")));
        };
        tool.contract(declared)?;
        Ok(tool.clone())
    }

    /// Every fault leaves the gate through here: named, free of secrets, and of bounded length.
    pub(crate) fn present(&self, mut fault: Fault, tool: Option<&str>) -> Fault {
        self.shared.environment.secrets.redact_error(&mut fault.error);
        let details = fault.error.details.iter_mut().flat_map(|details| details.values_mut());
        let quotes = details
            .filter_map(|detail| if let Value::String(text) = detail { Some(text) } else { None });
        for text in
            quotes.chain([&mut fault.error.message]).filter(|text| text.len() > QUOTE_LIMIT_BYTES)
        {
            text.replace_range(text.floor_char_boundary(QUOTE_LIMIT_BYTES).., "…");
        }
        fault.error = match tool {
            Some(tool) => fault.error.within(format_args!("tool `{tool}` of {self}")),
            None => fault.error.within(self),
        };
        fault
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MCP server `{}`", self.declared.name)
    }
}
