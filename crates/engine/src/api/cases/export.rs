//! A real run as a test case.

use crate::access::Caller;
use crate::api::engine::Engine;
use crate::journal::{Outcome, Record, RecordKind, Turn};
use crate::transcript::Entry;
use ratchetflow_plan::{Code, Error, Plan, Result, StepKind, as_text};
use ratchetflow_store::{Status, WaitKind};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;

impl Engine {
    /// A file of one case, which meets what the run met and expects what it did.
    pub async fn export_case(&self, run_id: &str, caller: &Caller) -> Result<Value> {
        let run = self.transcript(run_id, caller).await?;
        let (result, version) =
            (&run.summary.result, self.version(&run.summary.version, caller).await?);
        if run.transcript.is_empty() || result.status == Status::Running {
            return Err(Error::configuration(
                "the run is still going, or its steps have been pruned",
            ));
        }
        let mut case = json!({"name": format!("run {run_id}"), "job": run.summary.job});
        let mut calls = Vec::new();
        let mut intents = HashMap::new();
        for entry in &run.transcript {
            match entry {
                Entry::Wait { wait, answer: Some(answer), .. } if wait.kind != WaitKind::Login => {
                    let mut given = json!({"step": wait.step});
                    for key in ["response", "by", "comment"] {
                        given[key] = answer[key].clone();
                    }
                    push(&mut case["answers"], present(given));
                }
                Entry::Wait { .. } => {}
                Entry::Effect(record) if matches!(record.outcome, Outcome::Intent) => {
                    intents.insert((&record.step, &record.hash), record);
                }
                Entry::Effect(record) => {
                    let intent = intents.remove(&(&record.step, &record.hash));
                    let request =
                        intent.unwrap_or(record).request.as_deref().unwrap_or(&Value::Null);
                    calls.extend(add(&mut case, record, request, intent.is_some(), &version.plan)?);
                }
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

/// Adds what the record met to the case. Returns its tool call, if it sent one.
fn add(
    case: &mut Value,
    record: &Record,
    request: &Value,
    is_write: bool,
    plan: &Plan,
) -> Result<Option<Value>> {
    let error = if let Outcome::Failed(failure) | Outcome::Unknown(failure) = &record.outcome {
        Some(&failure.error)
    } else {
        None
    };
    let done = record.value().map_or(&Value::Null, |value| value);
    match record.kind {
        RecordKind::Input => {
            (case["input"], case["metadata"]) = (done["payload"].clone(), done["metadata"].clone())
        }
        RecordKind::Selection if error.is_none() => case["versions"] = done.clone(),
        RecordKind::Call => return add_call(case, request, done, error, is_write, plan),
        RecordKind::Handler => {
            let reply = match (&record.outcome, error) {
                (Outcome::Unknown(_), _) => json!({"broken": true}),
                (_, Some(error)) => json!({"error": error.message}),
                _ => json!({"result": done["result"]}),
            };
            push(&mut case["handlers"][as_text(&request["handler"])]["replies"], reply);
            return Ok(Some(
                json!({"tool": request["handler"], "arguments": request["arguments"]}),
            ));
        }
        RecordKind::Turn => {
            let turn = Turn::deserialize(done).unwrap_or_default();
            let calls: Vec<_> = turn
                .calls()
                .map(|call| json!({"tool": call.name, "arguments": call.arguments}))
                .collect();
            let turn = json!({
                "after": request["messages"].as_array().and_then(|said| said.last()),
                "text": turn.text(),
                "calls": (!calls.is_empty()).then_some(calls),
                "error": error.map(|error| &error.message),
            });
            push(&mut case["turns"][&record.step], present(turn));
        }
        RecordKind::Command | RecordKind::Guard if request.get("run").is_some() => {
            let detail = |key| error.and_then(|error| error.detail(key));
            // An agent's command has its whole exit as its result.
            let exit = Some(&done["result"])
                .filter(|result| result.get("exit_code").is_some() && done.get("files").is_some());
            let stdout = exit
                .map(|exit| &exit["stdout"])
                .or(done.get("result"))
                .or(detail("stdout"))
                .map(as_text);
            let code = exit
                .map(|exit| &exit["exit_code"])
                .or(detail("exit_code"))
                .cloned()
                .or((*done == false).then(|| 1.into()));
            push(
                &mut case["commands"][&record.step],
                present(json!({"run": request["run"], "stdout": stdout, "code": code})),
            );
        }
        _ => {}
    }
    Ok(None)
}

fn add_call(
    case: &mut Value,
    request: &Value,
    done: &Value,
    error: Option<&Error>,
    is_write: bool,
    plan: &Plan,
) -> Result<Option<Value>> {
    let (server, tool) = (plan.server(&as_text(&request["server"]))?, as_text(&request["tool"]));
    let own_text = || json!([{"type": "text", "text": done["result"].to_string()}]);
    let mut reply = match error.map(|error| (error.code, error)) {
        Some((Code::InvalidArguments | Code::LoginRequired | Code::Cancelled, _)) => {
            return Ok(None);
        }
        Some((Code::Forbidden, _)) => {
            push(&mut case["deny"], format!("{}.{tool}", server.name).into());
            return Ok(None);
        }
        Some((Code::ToolError, error)) => {
            json!({"error": error.message.split_once("`: ").map_or_default(|(_, said)| said)})
        }
        Some((Code::Timeout, _)) => {
            json!({"broken": true, "delay": server.request_timeout.as_secs() + 1})
        }
        Some((Code::ToolOutputLimitExceeded, _)) => {
            json!({"text_bytes": server.output_limit_bytes})
        }
        Some((Code::InvalidOutput, _)) => json!({"raw": {"content": "malformed"}}),
        Some((Code::DependencyFailure, _)) => json!({"broken": true}),
        None if done["from_text"] == true => json!({"raw": {"content": done["content"]}}),
        None if done["content"] == own_text() => json!({"result": done["result"]}),
        None if done.get("result").is_some() => {
            json!({"raw": {"content": done["content"], "structuredContent": done["result"]}})
        }
        _ => {
            return Err(Error::configuration(format!(
                "a case cannot play what `{tool}` did: it asked for input, became a task, \
                 or could not be used"
            )));
        }
    };
    reply["arguments"] = request["arguments"].clone();
    let fake = &mut case["tools"][&server.name][&tool];
    if server.catalog.is_none() {
        fake["read_only"] = (!is_write).into();
    }
    push(&mut fake["replies"], reply);
    Ok(Some(json!({"server": server.name, "tool": tool, "arguments": request["arguments"]})))
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn present(mut map: Value) -> Value {
    map.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    map
}
