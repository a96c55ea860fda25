//! The calls that a model asks for. It chooses among its tools, and never widens them.

use super::conversation::{Assignment, Shared, converse};
use super::toolbox::{FINAL_RESULT, READ_OUTPUT, Tool, VERDICT};
use crate::effects::command::{Exit, Invocation, LazyWorkspace};
use crate::effects::tool_call::ToolCall;
use crate::effects::workspace::Workspace;
use crate::journal::{
    Class, CommandOutput, Counter, ErrorForModel, FailedModelCall, Failure, Mark, RequestedCall,
    ToolOutput, Turn,
};
use crate::lineage::{Facts, Judgement, Lane, Reason, judge, next_tick};
use crate::walk::{Flow, Place, Request, Stop};
use futures::future::{BoxFuture, FutureExt, join_all};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{
    self as plan, Agent, Builtin, Code, Grant, GrantKind, Result, Scope, Script, Server, Writes,
    as_text, did_you_mean, digest,
};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const EXCERPT_BYTES: usize = 32_000;

/// What a conversation remembers of its calls.
pub(super) struct Calls<'c> {
    pub(super) agent: &'c Agent,
    /// Of all that the conversation was given, which ties its records to it.
    pub(super) hash: String,
    pub(super) tools: Vec<Tool<'c>>,
    /// The names of the tools that have succeeded.
    pub(super) met: HashSet<String>,
    /// The arguments of the last call of `verdict`.
    pub(super) verdict: Value,
    /// What the model has given to `final_result`.
    pub(super) final_result: Option<Value>,
    counts: HashMap<String, u32>,
    /// Writes that may have happened although the model was given an error.
    unrepeatable: HashSet<String>,
    /// The results that the model has an excerpt of.
    long_results: Vec<String>,
}

/// A call that has passed the conversation's own checks, with its pinned arguments in.
struct Allowed {
    tool: usize,
    arguments: Value,
}

impl<'c> Calls<'c> {
    pub(super) fn new(agent: &'c Agent, tools: Vec<Tool<'c>>, hash: String) -> Self {
        Self {
            agent,
            hash,
            tools,
            met: HashSet::new(),
            verdict: Value::Null,
            final_result: None,
            counts: HashMap::new(),
            unrepeatable: HashSet::new(),
            long_results: Vec::new(),
        }
    }

    /// What the model is told of each call. Reads that stand together run together.
    pub(super) async fn make(
        &mut self,
        turn_at: &Place<'_>,
        turn: &Turn,
        shared: &Shared<'_>,
    ) -> Flow<Vec<String>> {
        let requested: Vec<_> = turn.calls().collect();
        let mut results = Vec::new();
        while results.len() < requested.len() {
            let reads =
                requested[results.len()..].iter().take_while(|call| self.only_reads(call)).count();
            let batch: Vec<_> = (results.len()..)
                .take(reads.max(1))
                .map(|position| {
                    let is_cut_off = turn.is_cut_off && position + 1 == requested.len();
                    (position, self.check(requested[position], is_cut_off))
                })
                .collect();
            let made: Vec<_> = batch
                .iter()
                .map(|(position, allowed)| {
                    self.make_one(
                        turn_at.child(Counter::Call.at(*position)),
                        requested[*position],
                        allowed,
                        shared,
                    )
                })
                .collect();
            let made = join_all(made).await.into_iter().collect::<Flow<Vec<_>>>()?;
            for ((_, allowed), result) in batch.into_iter().zip(made) {
                results.push(match (allowed, result) {
                    (Ok(allowed), Ok(result)) => self.remember(allowed, result),
                    (Ok(allowed), Err(told)) => {
                        if told.may_have_taken_effect {
                            self.unrepeatable.insert(fingerprint(
                                &self.tools[allowed.tool].name,
                                &allowed.arguments,
                            ));
                        }
                        self.remember(allowed, json!(told))
                    }
                    (Err(_), result) => result.unwrap_or_else(|told| json!(told)).to_string(),
                });
            }
        }
        Ok(results)
    }

    fn only_reads(&self, call: &RequestedCall) -> bool {
        let reads_files = |grant: &Grant| match grant.kind {
            GrantKind::Builtin(builtin) => builtin.only_reads(),
            _ => false,
        };
        let tool = self.tools.iter().find(|tool| tool.name == call.name);
        tool.is_some_and(|tool| tool.listed.reads || tool.grant.is_some_and(reads_files))
    }

    fn check(&mut self, call: &RequestedCall, is_cut_off: bool) -> Result<Allowed, String> {
        let unknown = || {
            format!(
                "there is no such tool; {}",
                did_you_mean(&call.name, self.tools.iter().map(|tool| tool.name.as_str()))
            )
        };
        let (position, tool) = self
            .tools
            .iter()
            .enumerate()
            .find(|(_, tool)| tool.name == call.name)
            .ok_or_else(unknown)?;
        if is_cut_off {
            return Err(
                "your reply was cut off, so this call was not run; send a shorter one".into()
            );
        }
        let mut arguments = call
            .arguments
            .as_object()
            .ok_or("the arguments are not a valid JSON object, so this call was not run")?
            .clone();
        arguments.retain(|name, _| !tool.pinned.contains_key(name));
        let mut arguments = Value::from(arguments);
        tool.schema().inspect(|schema| schema.decode_fields(&mut arguments));
        tool.pinned.iter().for_each(|(name, value)| arguments[name] = value.clone());
        tool.schema()
            .map_or(Ok(()), |schema| schema.check(&arguments))
            .map_err(|why| format!("invalid arguments: {why}"))?;
        let (limit, narrowing) =
            tool.grant.map_or((None, None), |grant| (grant.max_calls, grant.allow_if.as_ref()));
        narrowing
            .map_or(Ok(()), |schema| schema.check(&arguments))
            .map_err(|why| format!("these arguments are not allowed: {why}"))?;
        if !self.unrepeatable.is_empty()
            && self.unrepeatable.contains(&fingerprint(&tool.name, &arguments))
        {
            return Err(
                "this very call may have taken effect before, so it is not run again".into()
            );
        }
        let count = self.counts.entry(tool.name.clone()).or_default();
        if let Some(limit) = limit.filter(|limit| *count >= *limit) {
            return Err(format!("this tool may be called {limit} times, and has been"));
        }
        *count += 1;
        Ok(Allowed { tool: position, arguments })
    }

    /// An error that the model gets is recorded, so that a resumed run tells it the same.
    async fn make_one(
        &self,
        at: Place<'_>,
        call: &RequestedCall,
        allowed: &Result<Allowed, String>,
        shared: &Shared<'_>,
    ) -> Flow<Result<Value, ErrorForModel>> {
        let refusal =
            Request::showing(FailedModelCall { tool: call.name.clone() }).salted(&self.hash);
        let noted_at = at.child(Mark::Refusal);
        // What the model was told stands, whatever the call would come to now.
        if noted_at.stands(&refusal) {
            let told = noted_at.note_lasting(&refusal, || Err(at.diverged()));
            if let Some(tracker) = &at.tracker {
                tracker.reserve(&at.key);
            }
            return told.map(Err);
        }
        let told = match allowed {
            Err(why) => ErrorForModel { error: why.clone(), may_have_taken_effect: false },
            Ok(allowed) => {
                // So a later run will not come to what a failed call has done, which must not count.
                let tracker = at
                    .tracker
                    .as_ref()
                    .map(|tracker| tracker.in_lane(Lane { fork: next_tick(), branch: 0 }));
                let at = Place { tracker, ..at.clone() };
                match self.perform(&at, allowed, shared).await {
                    Ok(result) => {
                        if let Some(tracker) = &at.tracker {
                            tracker.join();
                        }
                        return Ok(Ok(result));
                    }
                    Err(Stop::Failure(failure)) if is_for_model(&failure) => {
                        error_for_model(failure)
                    }
                    Err(stop) => return Err(stop),
                }
            }
        };
        noted_at.note_lasting(&refusal, || Ok(told)).map(Err)
    }

    fn perform<'p>(
        &'p self,
        at: &'p Place<'p>,
        Allowed { tool, arguments }: &'p Allowed,
        shared: &'p Shared<'p>,
    ) -> BoxFuture<'p, Flow<Value>> {
        let tool = &self.tools[*tool];
        let text = move |name: &str| as_text(&arguments[name]);
        let perform = async move {
            let Some(grant) = tool.grant else { return Ok(json!({"recorded": true})) };
            match &grant.kind {
                GrantKind::Mcp { server, writes, .. } => {
                    call_server(at, server, writes, tool, arguments, shared).await
                }
                GrantKind::Builtin(Builtin::RunShell) => {
                    let script = Script { text: text("command"), values: Vec::new() };
                    self.run_command(at, script, plan::Effect::Write, shared).await
                }
                GrantKind::Builtin(builtin) => {
                    Ok(shared.agent_workspace.apply(at, *builtin, arguments, None).await?["result"]
                        .clone())
                }
                GrantKind::Custom { run, effect, .. } => {
                    let script = run.render(&Scope::default().with("args", arguments.clone()))?;
                    self.run_command(at, script, *effect, shared).await
                }
                GrantKind::Agent(agent) => {
                    let step = format!("{} › {}", at.step, agent.name).into();
                    let at = Place { step, ..at.clone() };
                    let assignment = Assignment::of(vec![text("request")]);
                    Ok(converse(&at, agent, &assignment, shared).await?.result)
                }
            }
        };
        perform.boxed()
    }

    /// What the command did to the files is saved before its result is.
    async fn run_command(
        &self,
        at: &Place<'_>,
        script: Script,
        effect: plan::Effect,
        shared: &Shared<'_>,
    ) -> Flow<Value> {
        let invocation = Invocation {
            repeat: Repeat::of(effect == plan::Effect::Read, false),
            agent_workspace: Some(shared.agent_workspace),
            ..Invocation::reading(script, &self.agent.env)
        };
        let finish = |Exit { code, stdout, stderr, .. }, workspace: Arc<Workspace>| async move {
            let files = workspace.save(at, "").await.map_err(Failure::conclusive)?;
            let result = json!({"exit_code": code, "stdout": stdout, "stderr": stderr});
            Ok(CommandOutput { result, files: Some(files), ..CommandOutput::default() })
        };
        let output = invocation.make(at, &LazyWorkspace::new(), finish).await?;
        shared.agent_workspace.start_from(output.files.as_deref());
        Ok(output.result.clone())
    }

    fn remember(&mut self, Allowed { tool, arguments }: Allowed, result: Value) -> String {
        let tool = &self.tools[tool];

        if result.get("error").is_none() && result.get("exit_code").is_none_or(|code| code == 0) {
            self.met.insert(tool.name.clone());
        }
        let limit = match tool.grant {
            None if tool.name == FINAL_RESULT => {
                self.final_result = Some(arguments["result"].clone());
                EXCERPT_BYTES
            }
            None if tool.name == VERDICT => {
                self.verdict = arguments;
                EXCERPT_BYTES
            }
            None => {
                let id = as_text(&arguments["output_id"]).parse().unwrap_or(usize::MAX);
                let offset = arguments["offset"].as_u64().unwrap_or(0);
                return self
                    .excerpt(id, offset as usize, EXCERPT_BYTES)
                    .unwrap_or_else(|| json!({"error": "there is no such output_id"}).to_string());
            }
            Some(grant) if matches!(grant.kind, GrantKind::Builtin(Builtin::ReadFile)) => {
                usize::MAX
            }
            Some(grant) => grant.max_output_bytes,
        };
        let text = as_text(&result);
        if text.len() <= limit {
            return text;
        }
        if self.long_results.is_empty() {
            self.tools.push(Tool::read_output());
        }
        self.long_results.push(text);
        self.excerpt(self.long_results.len() - 1, 0, limit).unwrap_or_default()
    }

    fn excerpt(&self, id: usize, offset: usize, limit: usize) -> Option<String> {
        let text = self.long_results.get(id)?;
        let start = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(offset.saturating_add(limit));
        let more = if end < text.len() {
            format!("; to read on, call {READ_OUTPUT} with output_id \"{id}\" and offset {end}")
        } else {
            String::new()
        };
        Some(format!(
            "[excerpt: bytes {start} to {end} of {}{more}]\n{}",
            text.len(),
            &text[start..end]
        ))
    }
}

async fn call_server(
    at: &Place<'_>,
    server: &Arc<Server>,
    writes: &Writes,
    tool: &Tool<'_>,
    arguments: &Value,
    shared: &Shared<'_>,
) -> Flow<Value> {
    let only_reads = server.declared_effect(&tool.listed.name) == Some(plan::Effect::Read);
    let agent_workspace = server.workspace_folder().is_some().then_some(shared.agent_workspace);
    let call = ToolCall {
        server,
        tool: &tool.listed.name,
        arguments: arguments.clone().into(),
        resource: None,
        writes: if only_reads { &Writes::Deny } else { writes },
        is_read: false,
        agent_workspace,
    };
    let reply = call.make(at, shared.scope).await?;
    if let Some(agent_workspace) = agent_workspace.filter(|_| !tool.listed.reads)
        && !agent_workspace.keep_changes(&at.child(Mark::Files)).await?
    {
        return Ok(json!({"error": "it ran, but a restart has lost what it did to the files"}));
    }
    Ok(for_model(&reply))
}

/// Other failures end the step: the model could do nothing about them.
fn is_for_model(failure: &Failure) -> bool {
    let ends_step = [Code::ResumeRefused, Code::BudgetExhausted, Code::InvalidArtifact];
    failure.class != Class::Aborted && !ends_step.contains(&failure.error.code)
}

fn error_for_model(failure: Failure) -> ErrorForModel {
    let judgement =
        judge(Facts::of_failure(failure.known, failure.is_unanswered), Reason::Recovering);
    ErrorForModel {
        error: failure.error.message,
        may_have_taken_effect: judgement != Judgement::Send,
    }
}

fn fingerprint(tool: &str, arguments: &Value) -> String {
    digest(&json!([tool, arguments]))
}

/// Blocks that are not text are named, so that no Base64 reaches the model.
fn for_model(reply: &ToolOutput) -> Value {
    let block = |block: &Value| {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str());
        let name = ["uri", "mimeType", "type"].iter().find_map(|key| block[key].as_str());
        text.map_or_else(|| format!("[{} left out]", name.unwrap_or("a block")), str::to_owned)
    };
    let content: Vec<_> = reply.content().iter().map(block).collect();
    let structured = (!reply.is_from_text()).then_some(reply.result());
    json!({"structured_content": structured, "content": content.join("\n")})
}
