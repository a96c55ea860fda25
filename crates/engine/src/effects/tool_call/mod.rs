//! A tool call made durable: its approval, its retries, and the questions or task that it may
//! turn into. Each message that goes out is an effect of its own.

mod forms;
mod pages;
mod send;
mod stage;
mod task;

pub(crate) use pages::collect_pages;
pub(crate) use stage::{Direction, structured_or_parsed};

use crate::effects::workspace::AgentWorkspace;
use crate::journal::{CallReply, CallRequest, Counter, Mark, ToolOutput};
use crate::lineage::Target;
use crate::waits::signature;
use crate::walk::{Flow, Operation, Place, Request, Settled, Stop, require_yes};
use forms::Forms;
use ratchetflow_gate::{Call, Round, SessionUse};
use ratchetflow_plan::{self as plan, Audience, Code, Condition, Error, Scope, Writes};
use ratchetflow_store::{Answer, Question, WaitKind};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const ROUND_LIMIT: usize = 32;

pub(crate) struct ToolCall<'c> {
    pub(crate) server: &'c Arc<plan::Server>,
    pub(crate) tool: &'c str,
    pub(crate) arguments: Arc<Value>,
    pub(crate) writes: &'c Writes,
    /// It is repeated freely whatever the server says, as a resource's `check` and `in` are.
    pub(crate) is_read: bool,
    /// The name of the resource that it writes, if it is a `put`'s.
    pub(crate) resource: Option<&'c str>,
    /// Set for a server that runs in an agent's workspace.
    pub(crate) agent_workspace: Option<&'c AgentWorkspace<'c>>,
}

impl ToolCall<'_> {
    /// Its output also has `answer` if a person had a say.
    pub(crate) async fn make(&self, at: &Place<'_>, scope: &Scope<'_>) -> Flow<ToolOutput> {
        let approval = match self.writes {
            Writes::Approve { audience, when } => {
                Box::pin(self.approve(at, scope, audience, when.as_ref())).await?
            }
            _ => None,
        };
        let request = &self.request(BTreeMap::new());
        let operation = Operation {
            request,
            target: &|| self.target(),
            describe: &|| self.question_of_doubt(),
        };
        let CallReply::Done(mut output) =
            at.settle(operation, |at| self.converse(at, request)).await?
        else {
            return Err(at.diverged());
        };
        // Also where the call stands from an earlier run, whose session has ended with it.
        self.note_session(at);
        if let Some(answer) = approval {
            Arc::make_mut(&mut output.0)["answer"] = signature(&answer);
        }
        Ok(output)
    }

    fn describe(&self, responses: BTreeMap<String, Value>) -> CallRequest {
        CallRequest {
            server: self.server.name.clone(),
            tool: self.tool.to_owned(),
            arguments: self.arguments.clone(),
            responses,
        }
    }

    fn request(&self, responses: BTreeMap<String, Value>) -> Request<CallRequest> {
        Request::of(self.describe(responses)).salted(&self.server.target_digest)
    }

    fn target(&self) -> Option<Target> {
        let server = self.server.name.clone();
        match self.resource {
            _ if self.is_read
                || self.server.declared_effect(self.tool) == Some(plan::Effect::Read) =>
            {
                None
            }
            Some(name) => Some(Target::Resource { name: name.to_owned(), server: Some(server) }),
            None => Some(Target::Tool {
                server,
                endpoint: self.server.target_digest.clone(),
                tool: self.tool.to_owned(),
            }),
        }
    }

    fn question_of_doubt(&self) -> Question {
        let schema =
            self.server.declared_tool(self.tool).and_then(|tool| tool.output_schema.as_ref());
        Question {
            prompt: format!("The call of `{}` on `{}`", self.tool, self.server.name),
            schema: schema.map(|schema| schema.json().clone()),
            details: Some(json!(self.describe(BTreeMap::new()))),
            ..Question::default()
        }
    }

    /// Takes note that the run has left state in the server's session.
    fn note_session(&self, at: &Place) {
        if self.server.session == plan::Session::PerRun {
            at.walk.sessions.lock().insert(self.server.name.clone());
        }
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
        let at = at.child(Mark::Approve);
        if let Some(when) = when
            && !at.child(Mark::When).decide_by(|| Ok(when.holds(scope)?))?
        {
            return Ok(None);
        }
        // Nobody should be asked about a call that would be refused.
        ratchetflow_gate::check_policy(self.server, &self.for_gate(&at))?;
        let prompt = format!("Allow this call of `{}` on `{}`?", self.tool, self.server.name);
        let question = Question {
            prompt,
            details: Some(json!(self.describe(BTreeMap::new()))),
            ..Question::default()
        };
        require_yes(at.ask_once(WaitKind::Write, question, audience).await?).map(Some)
    }

    /// Calls the tool until it has no more questions. `first` is the request without any answers.
    async fn converse(
        &self,
        at: Place<'_>,
        first: &Request<CallRequest>,
    ) -> Flow<Settled<CallReply>> {
        let mut round = Round::default();
        let mut forms = Forms::default();
        let mut has_started_over = false;
        for earlier in 0..ROUND_LIMIT {
            let at = at.nth(Counter::Round, earlier);
            let with_answers =
                (!round.responses.is_empty()).then(|| self.request(round.responses.clone()));
            match self.send(&at, with_answers.as_ref().unwrap_or(first), &round).await {
                Ok(Ok(CallReply::Task { task_id })) => {
                    return Box::pin(self.follow_task(&at, &task_id)).await;
                }
                Ok(Ok(CallReply::NeedsInput { forms: asked, state })) => {
                    if asked.is_empty() {
                        at.pause(Duration::from_millis(100)).await?;
                    }
                    round = Round { responses: Box::pin(forms.fill(&at, asked)).await?, state };
                }
                // The server's state may not have lived as long as our wait. The answers have.
                Err(Stop::Failure(failure))
                    if failure.refused && round.state.is_some() && !has_started_over =>
                {
                    round = Round::default();
                    has_started_over = true;
                    forms.reuse_answers();
                }
                ended => return ended,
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
