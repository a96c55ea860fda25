//! A real run as a test case.

use crate::access::Caller;
use crate::api::engine::Engine;
use crate::journal::ToolOutput;
use crate::transcript::{
    AnswerView, CommandView, Earlier, EntryState, TranscriptEntry, Work, WorkEntry,
};
use crate::waits::Expects;
use ratchetflow_plan::{self as plan, Code, Error, Plan, Result, StepKind, as_text};
use ratchetflow_store::Status;
use serde_json::{Value, json};

impl Engine {
    /// A file of one case, which meets what the run met and expects what it did.
    pub async fn export_case(&self, run_id: &str, caller: &Caller) -> Result<Value> {
        let run = self.transcript(run_id, caller).await?;
        let result = &run.summary.result;
        let version = self.version(&run.summary.version, caller).await?;
        if run.entries.is_empty() || result.status == Status::Running {
            return Err(Error::configuration(
                "the run is still going, or its steps have been pruned",
            ));
        }
        let mut case = json!({"name": format!("run {run_id}"), "job": run.summary.job});
        let mut calls = Vec::new();
        for entry in &run.entries {
            match entry {
                TranscriptEntry::Wait(entry) => {
                    if let Some(answer) =
                        entry.answer.as_ref().filter(|_| entry.wait.expects != Expects::Nothing)
                    {
                        add_answer(&mut case, &entry.wait.step, answer);
                    }
                }
                // The case's own attempts will take it over in the same way.
                TranscriptEntry::Work(entry) if entry.stands_from == Some(Earlier::Attempt) => {}
                TranscriptEntry::Work(entry) => calls.extend(add(&mut case, entry, &version.plan)?),
            }
        }
        let at_once = |step: &&ratchetflow_plan::Step| {
            step.across.is_some()
                || matches!(
                    step.kind,
                    StepKind::Parallel { .. }
                        | StepKind::Race(_)
                        | StepKind::Agent(_)
                        | StepKind::Job { .. }
                )
        };
        let any_order =
            version.plan.job(&run.summary.job)?.all_steps().iter().any(at_once).then_some(true);
        let code = result.error.as_ref().map(|error| error.code);
        case["expect"] = present(json!({
            "status": result.status,
            "error": code,
            "values": {"/final_state": result.final_state},
            "calls": calls,
            "any_order": any_order,
        }));
        Ok(json!({"cases": [case]}))
    }
}

/// Adds what the entry met to the case. Returns its call, if it made one.
fn add(case: &mut Value, entry: &WorkEntry, plan: &Plan) -> Result<Option<Value>> {
    let error = entry.error.as_ref();
    let detail = |key| error.and_then(|error| error.detail(key));
    let mut add_command = |command: &CommandView, stdout: Option<&Value>, code: Option<Value>| {
        let stdout = stdout.or(detail("stdout")).map(as_text);
        let code = code.or(detail("exit_code").cloned());
        push(
            &mut case["commands"][&*entry.step],
            present(json!({"run": command.run, "stdout": stdout, "code": code})),
        );
    };
    match &entry.work {
        Work::Command { command: Some(command), result: Some(exit), is_of_agent: true, .. } => {
            add_command(command, exit.get("stdout"), exit.get("exit_code").cloned())
        }
        Work::Command { command: Some(command), result, .. } => {
            add_command(command, result.as_ref(), None)
        }
        Work::Guard { command: Some(command), holds } => {
            add_command(command, None, (*holds == Some(false)).then(|| 1.into()))
        }
        Work::Input { payload, metadata } => {
            case["input"] = json!(payload);
            case["metadata"] = json!(metadata);
        }
        Work::Selection { versions } => case["versions"] = json!(versions),
        Work::Answer { answer, .. } => add_answer(case, &entry.step, answer),
        Work::Call { server, tool, arguments, is_write, output, .. } => {
            let call = Call { server: plan.server(server)?, tool, arguments, is_write: *is_write };
            return add_call(case, call, output.as_ref(), error);
        }
        Work::Handler { handler, arguments, result } => {
            let reply = match error {
                _ if entry.state == EntryState::Unknown => json!({"broken": true}),
                Some(error) => json!({"error": error.message}),
                None => json!({"result": result}),
            };
            push(&mut case["handlers"][handler]["replies"], reply);
            return Ok(Some(json!({"tool": handler, "arguments": arguments})));
        }
        Work::Turn { messages, reply, .. } => {
            let turn = reply.clone().unwrap_or_default();
            let calls: Vec<_> = turn
                .calls()
                .map(|call| json!({"tool": call.name, "arguments": call.arguments}))
                .collect();
            let turn = json!({
                "after": messages.last(),
                "text": turn.text(),
                "calls": (!calls.is_empty()).then_some(calls),
                "error": error.map(|error| &error.message),
            });
            push(&mut case["turns"][&*entry.step], present(turn));
        }
        _ => {}
    }
    Ok(None)
}

fn add_answer(case: &mut Value, step: &str, answer: &AnswerView) {
    let given = json!({"step": step, "response": answer.response, "by": answer.by, "comment": answer.comment});
    push(&mut case["answers"], present(given));
}

struct Call<'c> {
    server: &'c plan::Server,
    tool: &'c str,
    arguments: &'c Value,
    is_write: bool,
}

fn add_call(
    case: &mut Value,
    Call { server, tool, arguments, is_write }: Call,
    output: Option<&ToolOutput>,
    error: Option<&Error>,
) -> Result<Option<Value>> {
    let own_text =
        |output: &ToolOutput| [json!({"type": "text", "text": output.result().to_string()})];
    let mut reply = match error.map(|error| (error.code, error)) {
        Some((Code::InvalidArguments | Code::LoginRequired | Code::Cancelled, _)) => {
            return Ok(None);
        }
        Some((Code::Forbidden, _)) => {
            push(&mut case["deny"], format!("{}.{tool}", server.name).into());
            return Ok(None);
        }
        Some((Code::ToolError, error)) => json!({"error": error.cause()}),
        Some((Code::Timeout, _)) => {
            json!({"broken": true, "delay": server.request_timeout.as_secs() + 1})
        }
        Some((Code::ToolOutputLimitExceeded, _)) => {
            json!({"text_bytes": server.output_limit_bytes})
        }
        Some((Code::InvalidOutput, _)) => json!({"raw": {"content": "malformed"}}),
        Some((Code::DependencyFailure, _)) => json!({"broken": true}),
        None if let Some(output) = output => {
            if output.is_from_text() {
                json!({"raw": {"content": output.content()}})
            } else if output.content() == own_text(output) {
                json!({"result": output.result()})
            } else {
                json!({"raw": {"content": output.content(), "structuredContent": output.result()}})
            }
        }
        _ => {
            return Err(Error::configuration(format!(
                "a case cannot play what `{tool}` did: it asked for input, became a task, \
                 or could not be used"
            )));
        }
    };
    reply["arguments"] = arguments.clone();
    let fake = &mut case["tools"][&server.name][tool];
    if server.catalog.is_none() {
        fake["read_only"] = (!is_write).into();
    }
    push(&mut fake["replies"], reply);
    Ok(Some(json!({"server": server.name, "tool": tool, "arguments": arguments})))
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn present(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    map
}
