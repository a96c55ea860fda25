//! One message to a tool, sent again only where that is safe.

use super::{ToolCall, forms};
use crate::journal::{CallReply, CallRequest, Counter, Failure, Mark, Outcome};
use crate::lineage::{Facts, Judgement, Reason, judge};
use crate::services::ProposedCall;
use crate::telemetry::METRICS;
use crate::waits::LoginNeeded;
use crate::walk::{Flow, Place, Request, Settled, Stop};
use futures::FutureExt;
use ratchetflow_gate::{Admitted, Fate, Repeat, Round};
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{Question, WaitKind};
use serde_json::{Value, json};
use std::pin::pin;
use std::time::Duration;

const AUTHORIZER_TIMEOUT: Duration = Duration::from_secs(30);

impl ToolCall<'_> {
    pub(super) async fn send(
        &self,
        at: &Place<'_>,
        request: &Request<CallRequest>,
        round: &Round,
    ) -> Flow<Settled<CallReply>> {
        let mut this_try = at.clone();
        let mut tries = 0;
        let mut failures = 0;
        loop {
            let sent = self.send_once(&this_try, request, round).await;
            tries += 1;
            if matches!(sent, Ok(Ok(_))) {
                self.note_session(at);
            }
            let Err(Stop::Failure(failure)) = &sent else { return sent };
            let next_try =
                Place { follows_unanswered: failure.is_unanswered, ..at.nth(Counter::Try, tries) };
            let has_logged_in = failure.error.code == Code::LoginRequired
                && Box::pin(self.wait_for_login(&this_try, &failure.error)).await?;
            if !has_logged_in {
                failures += 1;
                // Only what was repeatable fails unanswered. The next sending checks that it still is.
                let facts = Facts::of_failure(failure.known, failure.is_unanswered);
                let pause = failure.pause_before_retry(self.server.retry, failures);
                let Some(pause) =
                    pause.filter(|_| judge(facts, Reason::Retrying) == Judgement::Send)
                else {
                    return sent;
                };
                next_try.pause(pause).await?;
            }
            this_try = next_try;
        }
    }

    async fn send_once(
        &self,
        at: &Place<'_>,
        request: &Request<CallRequest>,
        round: &Round,
    ) -> Flow<Settled<CallReply>> {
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
                match sent {
                    Ok(reply) => Outcome::Done(reply.into()),
                    Err(fault) if fault.fate == Fate::Unknown => Outcome::Unknown(fault.into()),
                    Err(fault) => Outcome::Failed(fault.into()),
                }
            };
            Ok((repeat, Box::pin(perform)))
        };
        at.act(request, pin!(prepare)).await
    }

    /// The host is asked only about a call that the catalog allows.
    async fn authorize(&self, at: &Place<'_>) -> Result<()> {
        let Some(authorizer) = &at.walk.services.plugins.authorizer else { return Ok(()) };
        ratchetflow_gate::check_policy(self.server, &self.for_gate(at))
            .map_err(|error| self.error(error.code, error.message))?;
        let call = ProposedCall {
            server: self.server.name.clone(),
            tool: self.tool.to_owned(),
            arguments: Value::clone(&self.arguments),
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
        Ok(server.admit(self.for_gate(at)).await?)
    }

    /// False if this process cannot wait for one.
    async fn wait_for_login(&self, at: &Place<'_>, error: &Error) -> Flow<bool> {
        let may_wait = at.walk.services.settings.waits_for_logins && !at.walk.journal.is_scratch();
        if !at.child(Mark::MayWait).decide(may_wait)? {
            return Ok(false);
        }
        let details = Some(json!(LoginNeeded {
            server: self.server.name.clone(),
            identity: at.walk.identity.clone()
        }));
        let question = Question { prompt: error.message.clone(), details, ..Question::default() };
        at.child(Mark::Login)
            .ask(WaitKind::Login, question, &Default::default())
            .await
            .map(|_| true)
    }
}
