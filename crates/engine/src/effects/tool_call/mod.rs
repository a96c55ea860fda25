//! A tool call made durable: its approval, its retries, and the questions or task that it may
//! turn into. Each message that goes out is an effect of its own.

mod forms;
mod pages;
mod send;
mod stage;
mod task;

pub(crate) use pages::collect_pages;
pub(crate) use stage::structured_or_parsed;

use crate::effects::workspace::AgentWorkspace;
use crate::journal::RecordKind;
use crate::waits::signature;
use crate::walk::{Flow, Place, Settled, Stop, require_yes};
use forms::Forms;
use ratchetflow_gate::{Call, Reply, Round, SessionUse};
use ratchetflow_plan::{self as plan, Audience, Code, Condition, Error, Scope, Writes};
use ratchetflow_store::{Answer, Question, WaitKind};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

const ROUND_LIMIT: usize = 32;

pub(crate) struct ToolCall<'c> {
    pub(crate) server: &'c Arc<plan::Server>,
    pub(crate) tool: &'c str,
    pub(crate) arguments: Value,
    pub(crate) writes: &'c Writes,
    /// It is repeated freely whatever the server says, as a resource's `check` and `in` are.
    pub(crate) is_read: bool,
    /// Set for a server that runs in an agent's workspace.
    pub(crate) agent_workspace: Option<&'c AgentWorkspace<'c>>,
}

impl ToolCall<'_> {
    /// Returns `{result, content}`, with `answer` if a person had a say.
    pub(crate) async fn make(&self, at: &Place<'_>, scope: &Scope<'_>) -> Flow<Arc<Value>> {
        let approval = match self.writes {
            Writes::Approve { audience, when } => {
                Box::pin(self.approve(at, scope, audience, when.as_ref())).await?
            }
            _ => None,
        };
        let output =
            self.server.declared_tool(self.tool).and_then(|tool| tool.output_schema.as_ref());
        let describe = || Question {
            prompt: format!("The call of `{}` on `{}`", self.tool, self.server.name),
            schema: output.map(|schema| schema.json().clone()),
            details: Some(self.describe()),
            ..Question::default()
        };
        let mut fields = at.settle(describe, |at| self.converse(at)).await?;
        if let Some(answer) = approval {
            Arc::make_mut(&mut fields)["answer"] = signature(&answer);
        }
        Ok(fields)
    }

    fn describe(&self) -> Value {
        Value::from_iter([
            ("server", self.server.name.as_str().into()),
            ("tool", self.tool.into()),
            ("arguments", self.arguments.clone()),
        ])
    }

    fn for_gate<'a>(&'a self, at: &'a Place) -> Call<'a> {
        let walk = at.walk;
        let continued = walk.sessions.lock().contains(&self.server.name);
        Call {
            tool: self.tool,
            arguments: &self.arguments,
            may_write: !matches!(self.writes, Writes::Deny),
            identity: &walk.identity,
            session: SessionUse { run_id: &walk.journal.run.id, continued },
            listed_after: walk.resumed_at,
        }
    }

    async fn approve(
        &self,
        at: &Place<'_>,
        scope: &Scope<'_>,
        audience: &Audience,
        when: Option<&Condition>,
    ) -> Flow<Option<Answer>> {
        let at = at.child("#approve");
        if let Some(when) = when
            && !at.child("#when").evaluate(RecordKind::Decision, when, scope)?
        {
            return Ok(None);
        }
        // Nobody should be asked about a call that would be refused.
        ratchetflow_gate::check_policy(self.server, &self.for_gate(&at))?;
        let prompt = format!("Allow this call of `{}` on `{}`?", self.tool, self.server.name);
        let question = Question { prompt, details: Some(self.describe()), ..Question::default() };
        require_yes(at.ask(WaitKind::Write, question, audience).await?).map(Some)
    }

    /// Calls the tool until it has no more questions.
    async fn converse(&self, at: Place<'_>) -> Flow<Settled> {
        let (mut round, mut forms, mut started_over) = (Round::default(), Forms::default(), false);
        for earlier in 0..ROUND_LIMIT {
            let at = at.nth("round", earlier);
            let reply = match self.send(&at, &round).await {
                Ok(Ok(reply)) if reply.get("result").is_none() => reply,
                // The server's state may not have lived as long as our wait. The answers have.
                Err(Stop::Failure(failure))
                    if failure.refused && round.state.is_some() && !started_over =>
                {
                    (round, started_over) = (Round::default(), true);
                    forms.reuse_answers();
                    continue;
                }
                settled => return settled,
            };
            match Reply::deserialize(&*reply) {
                Ok(Reply::Task { task_id }) => {
                    return Box::pin(self.follow_task(&at, &task_id)).await;
                }
                Ok(Reply::NeedsInput { forms: asked, state }) => {
                    if asked.is_empty() {
                        at.pause(Duration::from_millis(100)).await?;
                    }
                    round = Round { responses: Box::pin(forms.fill(&at, asked)).await?, state };
                }
                _ => return Err(at.diverged()),
            }
        }
        Err(self.exhausted(format_args!("it still asks for input after {ROUND_LIMIT} rounds")))
    }

    fn exhausted(&self, why: std::fmt::Arguments) -> Stop {
        self.error(Code::BudgetExhausted, why).into()
    }

    fn error(&self, code: Code, why: impl std::fmt::Display) -> Error {
        Error::new(
            code,
            format!("tool `{}` of MCP server `{}`: {why}", self.tool, self.server.name),
        )
    }
}
