//! One message to a tool, sent again only where that is safe.

use super::{ToolCall, forms};
use crate::journal::{Failure, Outcome, RecordKind};
use crate::services::ProposedCall;
use crate::telemetry::METRICS;
use crate::walk::{Flow, Place, Request, Settled, Stop};
use futures::FutureExt;
use ratchetflow_gate::{Admitted, Fate, Fault, Repeat, Round};
use ratchetflow_plan::{CatalogTool, Code, Error, Result, Session};
use ratchetflow_store::{Question, WaitKind};
use serde_json::{Value, json};
use std::pin::pin;
use std::time::Duration;

const AUTHORIZER_TIMEOUT: Duration = Duration::from_secs(30);

impl ToolCall<'_> {
    pub(super) async fn send(&self, at: &Place<'_>, round: &Round) -> Flow<Settled> {
        let (retry, mut retries, mut tries) = (self.server.retry, 0, 0);
        loop {
            let this_try = at.nth("try", tries);
            tries += 1;
            let sent = self.send_once(&this_try, round).await;
            if self.server.session == Session::PerRun && matches!(sent, Ok(Ok(_))) {
                at.walk.sessions.lock().insert(self.server.name.clone());
            }
            let Err(Stop::Failure(failure)) = &sent else { return sent };
            if failure.error.code == Code::LoginRequired
                && Box::pin(self.wait_for_login(&this_try, &failure.error)).await?
            {
                continue;
            }
            retries += 1;
            let Some(pause) = failure.pause_before_retry(retry, retries) else { return sent };
            at.nth("try", tries).pause(pause).await?;
        }
    }

    async fn send_once(&self, at: &Place<'_>, round: &Round) -> Flow<Settled> {
        let mut request = self.describe();
        if !round.responses.is_empty() {
            request["responses"] = json!(round.responses);
        }
        let prepare = async {
            self.authorize(at).await?;
            let mut admitted = self.admit(at).await?;
            let repeat = if self.is_read { Repeat::Read } else { admitted.repeat };
            let perform = async move {
                at.walk.journal.count(|metrics| metrics.tool_calls += 1);
                at.walk.services.stand_in.note_call(&self.server.name, self.tool, &self.arguments);
                let asker = |form| forms::fill_during_call(at, form).boxed();
                let span =
                    at.trace.child("tools/call", self.tool, &[("mcp.server", &self.server.name)]);
                let began = std::time::Instant::now();
                admitted.meta.extend(span.headers());
                let sent = admitted
                    .send(round, &asker)
                    .await
                    .inspect_err(|fault| span.fail(fault.error.code));
                METRICS.call_ended(&self.server.name, self.tool, sent.is_err(), began.elapsed());
                outcome(sent.map(ratchetflow_gate::Reply::into_json), repeat)
            };
            Ok((repeat, Box::pin(perform)))
        };
        at.act(
            Request::new(RecordKind::Call, request).salted(&self.server.target_digest),
            pin!(prepare),
        )
        .await
    }

    /// The host is asked only about a call that the catalog allows.
    async fn authorize(&self, at: &Place<'_>) -> Result<()> {
        let Some(authorizer) = &at.walk.services.plugins.authorizer else { return Ok(()) };
        ratchetflow_gate::check_policy(self.server, &self.for_gate(at))
            .map_err(|error| self.error(error.code, error.message))?;
        let call = ProposedCall {
            server: self.server.name.clone(),
            tool: self.tool.to_owned(),
            arguments: self.arguments.clone(),
            context: at.context(),
        };
        let verdict = Box::pin(tokio::time::timeout(AUTHORIZER_TIMEOUT, authorizer(call))).await;
        let verdict = verdict
            .map_or(Err("the authorizer did not answer in 30 s".to_owned()), |verdict| {
                verdict.map_err(|refusal| refusal.message)
            });
        verdict.map_err(|why| self.error(Code::Forbidden, why))
    }

    pub(super) async fn admit<'a>(&'a self, at: &'a Place<'_>) -> Result<Admitted<'a>, Failure> {
        let services = &at.walk.services;
        if services.revocations.forbid(&at.walk.version, self.server, self.tool) {
            let why = "it has been taken out of the catalog, or marked as less safe, \
                       since this run began";
            return Err(self.error(Code::Forbidden, why).into());
        }
        let server = match self.agent_workspace {
            Some(agent_workspace) => Box::pin(agent_workspace.server(at, self.server)).await?,
            None => services.gate.server_for(self.server, &at.walk.identity)?,
        };
        let admitted = server.admit(self.for_gate(at)).await;
        let declared = self.server.declared_tool(self.tool);
        let repeatable = declared.is_none_or(CatalogTool::is_repeatable);
        admitted.map_err(|fault| failure(fault, repeatable))
    }

    /// False if this process cannot wait for one.
    async fn wait_for_login(&self, at: &Place<'_>, error: &Error) -> Flow<bool> {
        let may_wait = at.walk.services.settings.waits_for_logins && !at.walk.journal.is_scratch();
        if *at.child("#may-wait").decide(may_wait)? == false {
            return Ok(false);
        }
        let details = Some(json!({"server": self.server.name, "identity": at.walk.identity}));
        let question = Question { prompt: error.message.clone(), details, ..Question::default() };
        at.child("#login").ask(WaitKind::Login, question, &Default::default()).await.map(|_| true)
    }
}

pub(super) fn outcome(sent: Result<Value, Fault>, repeat: Repeat) -> Outcome {
    match sent {
        Ok(reply) => Outcome::Done(reply.into()),
        Err(fault) if fault.fate == Fate::Unknown => Outcome::Unknown(fault.into()),
        Err(fault) => Outcome::Failed(failure(fault, repeat != Repeat::Never)),
    }
}

fn failure(fault: Fault, repeatable: bool) -> Failure {
    let failure = Failure::from(fault);
    Failure { retry_after_ms: failure.retry_after_ms.filter(|_| repeatable), ..failure }
}
