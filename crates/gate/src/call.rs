//! The path of every call: allowlist, effect policy, argument schema, then the call itself.

use crate::reply::{self, Reply, TaskState};
use crate::{Asker, Fault, Server, Tool, connection::Connection, limits::Turn};
use ratchetflow_plan::{self as plan, Code, Effect, Error, Result, Session, did_you_mean, kind_of};
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, CustomRequest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Instant};

/// Whom a run acts for. It comes from a credential or the host, never from a run's input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,
}

/// Whether a call may be made again when its first outcome is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// It changes nothing.
    Read,
    /// It changes things, but no more the second time.
    Idempotent,
    Never,
}

impl Repeat {
    pub fn of(reads: bool, idempotent: bool) -> Self {
        match (reads, idempotent) {
            (true, _) => Self::Read,
            (_, true) => Self::Idempotent,
            _ => Self::Never,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub tool: &'c str,
    pub arguments: &'c Value,
    pub may_write: bool,
    pub identity: &'c Identity,
    pub session: SessionUse<'c>,
    /// The tool is checked against a list fetched after this moment: the end of a wait, say.
    pub listed_after: Option<Instant>,
}

/// For servers with `session: per_run`.
#[derive(Clone, Copy)]
pub struct SessionUse<'c> {
    pub run_id: &'c str,
    /// An earlier call of the run has left state in the session.
    pub continued: bool,
}

/// What a repeated call carries when the tool has asked for input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    pub responses: BTreeMap<String, Value>,
    pub state: Option<String>,
}

/// A call that has passed every check and holds its turn. Nothing has been sent.
pub struct Admitted<'c> {
    server: Arc<Server>,
    call: Call<'c>,
    connection: Arc<Connection>,
    tool: Arc<Tool>,
    pub repeat: Repeat,
    /// Further fields of the request's `_meta`.
    pub meta: Vec<(String, String)>,
    _turn: Turn,
}

/// The checks that need no connection.
pub fn check_policy(server: &plan::Server, call: &Call) -> Result<()> {
    let Some(catalog) = &server.catalog else { return check_arguments(None, call.arguments) };
    let Some(tool) = catalog.tools.get(call.tool) else {
        let help = did_you_mean(call.tool, catalog.tools.keys().map(String::as_str));
        return Err(Error::new(Code::Forbidden, format!("it is not in the catalog; {help}")));
    };
    if tool.effect == Effect::Write && !call.may_write {
        return Err(Error::new(Code::Forbidden, "it writes, and writing was not allowed"));
    }
    check_arguments(Some(&tool.input_schema), call.arguments)
}

impl Server {
    pub async fn admit<'c>(self: &Arc<Self>, call: Call<'c>) -> Result<Admitted<'c>, Fault> {
        let admit = async {
            check_policy(&self.declared, &call)?;
            let turn = self.limits.turn().await;
            let (connection, tool) = match self.reach(&call).await {
                Err(fault) if Box::pin(self.log_in_through_operator(&fault)).await? => {
                    Box::pin(self.reach(&call)).await?
                }
                reached => reached?,
            };
            let declared = self.declared.declared_tool(call.tool);
            let contract = tool.contract(declared)?;
            if declared.is_none() {
                check_arguments(contract.input.as_ref(), call.arguments)?;
            }
            let repeat = contract.repeat;
            Ok(Admitted {
                server: self.clone(),
                call,
                connection,
                tool,
                repeat,
                meta: Vec::new(),
                _turn: turn,
            })
        };
        admit.await.map_err(|fault| self.present(fault, Some(call.tool)))
    }

    async fn reach(
        self: &Arc<Self>,
        call: &Call<'_>,
    ) -> Result<(Arc<Connection>, Arc<Tool>), Fault> {
        let (session, must_exist) = match self.declared.session {
            Session::Shared => ("", false),
            Session::PerRun => (call.session.run_id, call.session.continued),
        };
        let (connection, list) = self.listed(session, must_exist, call.listed_after).await?;
        Ok((connection, self.usable_tool(&list, call.tool)?))
    }
}

fn check_arguments(schema: Option<&plan::Schema>, arguments: &Value) -> Result<()> {
    let checked = match schema {
        _ if !arguments.is_object() => {
            Err(format!("they must be a map, not {}", kind_of(arguments)))
        }
        Some(schema) => schema.check(arguments),
        None => Ok(()),
    };
    checked.map_err(|why| Error::new(Code::InvalidArguments, format!("invalid arguments: {why}")))
}

impl Admitted<'_> {
    pub async fn send(mut self, round: &Round, asker: Asker<'_>) -> Result<Reply, Fault> {
        let secrets = &self.server.shared.environment.secrets;
        let redacting = |mut form: crate::Elicitation| {
            secrets.redact_text(&mut form.message);
            secrets.redact(&mut form.schema);
            asker(form)
        };
        let mut sent = self.connection.request(self.request(round), Some(&redacting)).await;
        if let Err(fault) = &sent
            && (fault.session_gone || Box::pin(self.server.log_in_through_operator(fault)).await?)
        {
            sent = match Box::pin(self.server.reach(&self.call)).await {
                Ok((connection, tool)) => {
                    self.tool = tool;
                    connection.request(self.request(round), Some(&redacting)).await
                }
                Err(fault) => Err(fault),
            };
        }
        self.present(sent.and_then(|result| reply::read(result, &self.server, &self.tool)))
    }

    /// Asks how the task that this call started is doing.
    pub async fn poll_task(self, task_id: &str) -> Result<TaskState, Fault> {
        let polled = self.task_request("tasks/get", json!({"taskId": task_id})).await;
        let state =
            self.present(polled.and_then(|task| reply::read_task(task, &self.server, &self.tool)))?;
        Ok(if let TaskState::Ended(outcome) = state {
            TaskState::Ended(self.present(outcome))
        } else {
            state
        })
    }

    pub async fn answer_task(self, task_id: &str, round: &Round) -> Result<(), Fault> {
        let params = json!({"taskId": task_id, "inputResponses": round.responses});
        self.present(self.task_request("tasks/update", params).await.map(drop))
    }

    pub async fn cancel_task(self, task_id: &str) -> Result<(), Fault> {
        self.present(self.task_request("tasks/cancel", json!({"taskId": task_id})).await.map(drop))
    }

    async fn task_request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        self.connection.request(request, None).await
    }

    fn present<T>(&self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|fault| self.server.present(fault, Some(self.call.tool)))
    }

    fn request(&self, round: &Round) -> ClientRequest {
        let mut params = CallToolRequestParams::new(self.call.tool.to_owned());
        params.arguments = self.call.arguments.as_object().cloned();
        params.input_responses = (!round.responses.is_empty()).then(|| round.responses.clone());
        params.request_state = round.state.clone();
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        for (key, value) in &self.meta {
            rmcp::model::GetMeta::get_meta_mut(&mut request)
                .insert(key.clone(), value.as_str().into());
        }
        if let Some(key) = &self.server.declared.identity_meta_key
            && *self.call.identity != Identity::default()
        {
            rmcp::model::GetMeta::get_meta_mut(&mut request)
                .insert(key.clone(), json!(self.call.identity));
        }
        request
    }
}
