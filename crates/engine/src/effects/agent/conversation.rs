//! The loop: ask the model, make its calls, and hold it to what the step requires.

use super::calls::Calls;
use super::loops::{self, LoopWatch, Repetition};
use super::provider;
use super::toolbox::{self, FINAL_RESULT, Tool, VERDICT};
use crate::effects::workspace::AgentWorkspace;
use crate::journal::{
    ConversationStart, Counter, Failure, Note, Part, RequestedCall, Turn, TurnRequest,
};
use crate::lineage::Refusal;
use crate::services::{Demand, Prompt, redacted};
use crate::walk::{Flow, Place, Request, Stop};
use genai::chat::{ChatMessage, ChatRequest, MessageContent, ToolResponse};
use ratchetflow_plan::{
    Agent, Builtin, Code, Error, OutputMode, Result, Schema, Scope, digest, parse_json,
};
use serde_json::{Value, json};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How often the model is reminded of a tool or a file that is due, and of the schema.
const REMINDERS: u32 = 5;
const REPAIRS: u32 = 2;

/// What an agent shares with its sub-agents.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'s> {
    pub(crate) scope: &'s Scope<'s>,
    pub(crate) agent_workspace: &'s AgentWorkspace<'s>,
    /// The tokens used so far, and the count at which the tightest budget is spent.
    pub(crate) tokens: &'s AtomicU64,
    pub(crate) ceiling: u64,
}

/// What one conversation is to do.
#[derive(Default)]
pub(crate) struct Assignment<'b> {
    pub(crate) messages: Vec<String>,
    /// Paths to read first, and the bytes of each.
    pub(crate) context: (Vec<String>, usize),
    pub(crate) verdicts: &'b [String],
    pub(crate) schema: Option<&'b Schema>,
    pub(crate) files: &'b [String],
    /// Anything else that decides its work.
    pub(crate) inputs: Value,
}

impl Assignment<'_> {
    pub(super) fn of(messages: Vec<String>) -> Self {
        Self { messages, ..Self::default() }
    }
}

pub(crate) struct Conclusion {
    pub(crate) text: String,
    /// The text, or its JSON under a schema.
    pub(crate) result: Value,
    /// `choice` and `note`.
    pub(crate) verdict: Value,
    pub(crate) calls: Vec<RequestedCall>,
}

struct Conversation<'c> {
    at: &'c Place<'c>,
    assignment: &'c Assignment<'c>,
    shared: Shared<'c>,
    calls: Calls<'c>,
    chat: ChatRequest,

    turns: u32,
    model: Option<usize>,
    /// What the user has said since the last turn, for the transcript.
    said: Vec<String>,
    requested: Vec<RequestedCall>,
    loops: LoopWatch,
}

pub(crate) async fn converse(
    at: &Place<'_>,
    agent: &Agent,
    assignment: &Assignment<'_>,
    shared: &Shared<'_>,
) -> Flow<Conclusion> {
    let mut system = agent.system.as_ref().map(|system| system.render(shared.scope)).transpose()?;
    let mut tools = toolbox::open(at, agent, shared).await?;
    let granted: Vec<_> = tools
        .iter()
        .map(|tool| {
            json!([
                tool.name,
                tool.pinned,
                tool.grant
                    .map(|grant| (grant.max_calls, grant.allow_if.as_ref().map(Schema::json)))
            ])
        })
        .collect();
    let hash = digest(&json!([
        agent.models[0],
        agent.sampling,
        agent.env,
        system,
        granted,
        assignment.messages,
        assignment.context.0,
        assignment.verdicts,
        assignment.schema.map(Schema::json),
        assignment.inputs
    ]));
    begin(at, Request::showing(ConversationStart { system: system.clone() }).salted(&hash))?;

    tools.extend((!assignment.verdicts.is_empty()).then(|| Tool::verdict(assignment.verdicts)));
    let ends_by_tool = agent.models[0].output_mode == OutputMode::Tool;
    tools.extend(assignment.schema.filter(|_| ends_by_tool).map(Tool::final_result));
    if let Some(schema) = assignment.schema.filter(|_| !ends_by_tool) {
        let rule = format!(
            "Your final reply must be one JSON value and nothing else. \
             It must fit this JSON Schema: {}",
            schema.json()
        );
        system = Some(system.map_or(rule.clone(), |system| format!("{system}\n\n{rule}")));
    }
    let ceiling = agent
        .token_budget
        .map_or(u64::MAX, |budget| shared.tokens.load(Relaxed) + budget)
        .min(shared.ceiling);
    let conversation = Conversation {
        shared: Shared { ceiling, ..*shared },
        calls: Calls::new(agent, tools, hash),
        chat: ChatRequest { system, ..ChatRequest::default() },
        turns: 0,
        model: None,
        said: Vec::new(),
        requested: Vec::new(),
        loops: LoopWatch::default(),
        at,
        assignment,
    };
    conversation.run().await
}

/// Notes the start. One that has changed begins anew, which is refused if it has written.
fn begin(at: &Place, request: Request<ConversationStart>) -> Flow<()> {
    at.note_lasting(&request, || {
        let earlier_write = at.tracker.as_ref().and_then(|tracker| tracker.begin_anew(&at.key));
        if earlier_write.is_some() && !at.is_recorded() {
            Err(at.refuse(Refusal::Conversation))
        } else {
            Ok(())
        }
    })
}

impl Conversation<'_> {
    async fn run(mut self) -> Flow<Conclusion> {
        let mut messages = self.assignment.messages.iter();
        self.say(messages.next().cloned().unwrap_or_default());
        self.deliver_context().await?;
        let mut demand = Demand::Free;
        let mut reminders = 0;
        let mut repairs = 0;
        let (text, result) = loop {
            let is_spent = self.calls.agent.max_turns.is_some_and(|limit| self.turns >= limit);
            if is_spent && !self.calls.agent.has_last_word {
                return Err(exhausted(format!("it has had its {} turns", self.turns)).into());
            }
            demand = self.calls.forced().unwrap_or(demand);
            if is_spent {
                if messages.len() > 0 {
                    self.calls.met.remove(VERDICT);
                }
                self.calls.unmet_tool().map_or(Ok(()), |tool| Err(unmet(&tool)))?;
                messages.by_ref().for_each(|message| self.say(message.clone()));
                self.say(
                    "You have no turns left. Give your final reply now, with no tool call.".into(),
                );
                demand = Demand::Answer;
            }
            let turn = self.take_turn(&std::mem::replace(&mut demand, Demand::Free)).await?;
            if turn.calls().next().is_some() && !is_spent {
                self.make_calls(&turn).await?;
                match self.calls.final_result.take().filter(|_| self.calls.unmet_choice().is_none())
                {
                    Some(result) => break (result.to_string(), result),
                    None => continue,
                }
            }
            if turn.is_cut_off {
                return Err(invalid("the model's reply was cut off; raise `max_tokens`".into()));
            }
            if self.calls.unmet_choice().is_some() {
                self.say("You must call a tool before you finish.".into());
            } else if let Some(tool) = self.calls.unmet_tool() {
                reminders += 1;
                if reminders > REMINDERS {
                    return Err(unmet(&tool).into());
                }
                self.say(format!("You must call the tool {tool} before you finish."));
                demand = Demand::Call(tool);
            } else if let Some(message) = messages.next() {
                self.calls.met.remove(VERDICT);
                self.say(message.clone());
            } else if let Some(file) = self.missing_file().await? {
                reminders += 1;
                if reminders > REMINDERS || is_spent {
                    let why = format!("its `assert` does not hold: {file} is missing or empty");
                    return Err(Error::new(Code::AssertionFailed, why).into());
                }
                self.say(format!(
                    "The file {file} of the workspace is missing or empty. \
                     Write it before you finish."
                ));
            } else {
                let text = turn.text();
                match result_of(&text, self.assignment.schema) {
                    Ok(result) => break (text, result),
                    Err(why) if repairs == REPAIRS || is_spent => {
                        let why = format!("the model's reply does not fit `output_schema`: {why}");
                        return Err(invalid(why));
                    }
                    Err(why) => self.say(format!(
                        "That does not fit the schema: {why}. Reply with the corrected JSON alone."
                    )),
                }
                repairs += 1;
            }
        };
        Ok(Conclusion { text, result, verdict: self.calls.verdict, calls: self.requested })
    }

    fn say(&mut self, message: String) {
        self.said.push(message.clone());
        self.chat.messages.push(ChatMessage::user(message));
    }

    fn tell_results(&mut self, turn: &Turn, results: Vec<String>) {
        let responses = turn.calls().zip(results).map(|(call, content)| ToolResponse {
            call_id: call.id.clone(),
            fn_name: Some(call.name.clone()),
            content,
        });
        self.chat
            .messages
            .push(ChatMessage::tool(MessageContent::from_tool_responses(responses.collect())));
    }

    /// As if the model had asked to read each.
    async fn deliver_context(&mut self) -> Flow<()> {
        let (paths, limit) = &self.assignment.context;
        let mut reading = Turn::default();
        let mut results = Vec::new();
        for (position, path) in paths.iter().enumerate() {
            let arguments = json!({"path": path});
            let at = self.at.child(Counter::Context.at(position));
            let agent_workspace = self.shared.agent_workspace;
            let read =
                agent_workspace.apply(&at, Builtin::ReadFile, &arguments, Some(*limit)).await?;
            if let Some(why) = read["result"]["error"].as_str() {
                return Err(Error::new(
                    Code::InvalidArtifact,
                    format!("cannot read {path} of its `context_paths`: {why}"),
                )
                .into());
            }
            results.push(read["result"].to_string());
            reading.parts.push(Part::Call(RequestedCall {
                id: format!("context_{position}"),
                name: Builtin::ReadFile.to_string(),
                arguments,
                signatures: None,
            }));
        }
        if !paths.is_empty() {
            self.chat.messages.push(reading.to_message());
            self.tell_results(&reading, results);
        }
        Ok(())
    }

    async fn take_turn(&mut self, demand: &Demand) -> Flow<Turn> {
        self.check_budgets(Counter::BudgetBefore)?;
        self.turns += 1;
        if self.chat.tools.as_ref().map(Vec::len) != Some(self.calls.tools.len()) {
            self.chat.tools = Some(self.calls.tools.iter().map(Tool::offer).collect());
        }
        let at = self.at.child(Counter::Turn.at(self.turns as usize));
        let agent = self.calls.agent;
        let model = &agent.models[self.model.unwrap_or(0)].name;
        let shown = TurnRequest { model: model.clone(), messages: std::mem::take(&mut self.said) };
        let prompt = Prompt {
            chat: &self.chat,
            sampling: &agent.sampling,
            demand,
            schema: self.assignment.schema,
        };
        let ask = async {
            let mut turn = provider::ask(&at, agent, self.model, &prompt).await?;
            turn.complete_calls(self.turns);
            Ok::<_, Failure>(redacted(at.walk.services.gate.environment(), turn))
        };
        let turn = at.read(Request::showing(shown).salted(&self.calls.hash), ask).await?;
        self.shared.tokens.fetch_add(turn.tokens_in + turn.tokens_out, Relaxed);
        self.model = Some(turn.model);
        self.chat.messages.push(turn.to_message());
        Ok(turn)
    }

    /// The job's count is shared with other branches, so its verdict goes on the record.
    fn check_budgets(&self, moment: Counter) -> Flow<()> {
        let decide = |ceiling| {
            self.at
                .child(moment.at(self.turns as usize))
                .decide(self.at.walk.tokens_used() > ceiling)
        };
        let whose = if self.shared.tokens.load(Relaxed) > self.shared.ceiling {
            "its"
        } else if self.at.token_ceiling.map(decide).transpose()? == Some(true) {
            "the job's"
        } else {
            return Ok(());
        };
        Err(exhausted(format!("it has gone over {whose} `budget` of tokens")).into())
    }

    async fn make_calls(&mut self, turn: &Turn) -> Flow<()> {
        self.check_budgets(Counter::BudgetAfter)?;
        let made = || {
            self.requested
                .iter()
                .chain(turn.calls())
                .filter(|call| call.name != FINAL_RESULT)
                .count()
        };
        if let Some(limit) = self.calls.agent.max_calls
            && made() > limit as usize
        {
            return Err(exhausted(format!("it asks for more than {limit} tool calls")).into());
        }
        let results = self
            .calls
            .make(&self.at.child(Counter::Turn.at(self.turns as usize)), turn, &self.shared)
            .await?;
        self.requested.extend(turn.calls().cloned());
        let repetition = self.loops.note(turn, &results);
        self.tell_results(turn, results);
        match repetition {
            Repetition::None => {}
            Repetition::First => self.say(loops::WARNING.into()),
            Repetition::Again => {
                let why = "it keeps making the same call, with the same result";
                return Err(Error::new(Code::AgentLooping, why).into());
            }
        }
        Ok(())
    }

    async fn missing_file(&self) -> Flow<Option<String>> {
        if self.assignment.files.is_empty() {
            return Ok(None);
        }
        let look = async {
            Ok(self
                .shared
                .agent_workspace
                .workspace(self.at)
                .await?
                .first_missing(self.assignment.files)
                .cloned())
        };
        let request = Request::<Note>::bare().depending_on(&json!(self.assignment.files));
        self.at.child(Counter::Missing.at(self.turns as usize)).read_value(request, look).await
    }
}

fn exhausted(why: String) -> Failure {
    Failure::conclusive(Error::new(Code::BudgetExhausted, why))
}

fn invalid(why: String) -> Stop {
    Error::new(Code::InvalidOutput, why).into()
}

fn unmet(tool: &str) -> Error {
    Error::new(
        Code::RequiredToolUnmet,
        format!("the model made no successful call of `{tool}`, which is required"),
    )
}

/// Models like to put JSON in a code fence.
fn result_of(text: &str, schema: Option<&Schema>) -> Result<Value, String> {
    let Some(schema) = schema else { return Ok(text.trim().into()) };
    let fenced = text.trim().strip_circumfix("```", "```");
    let value = parse_json(fenced.map_or(text, |inner| inner.trim_start_matches("json")))?;
    schema.check(&value).map(|()| value)
}
