//! Input requests and tasks, for the clients that declare them.

use crate::support::*;

const TWO_WAITS: &str = "plan:
- {name: check, approval: {message: ok?}}
- {name: note, ask: {message: why?, schema: {type: array}, default: [1]}}
output: {pointer: /steps/note/result}";

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[test]
fn only_an_explicit_decision_answers_an_input_request() {
    let project = Project::job(TWO_WAITS);
    let token = project.publish();
    let other = project.token(&[]);
    let call = |served: &Served, token: &str, asked: &Value, responses: Value| {
        let mut params = json!({
            "name": "run_j",
            "requestState": asked["requestState"],
            "inputResponses": responses,
        });
        params.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        served.client(token).modern(&json!({"elicitation": {}}), "tools/call", params)
    };
    let asked = call(&project.serve(&[]), &token, &Value::Null, Value::Null)["result"].take();
    assert_eq!(
        asked["inputRequests"]["check"]["params"]["requestedSchema"]["required"],
        json!(["approve"])
    );

    let served = project.serve(&[]);
    let reply = |asked: &Value, responses| call(&served, &token, asked, responses)["result"].take();
    let approval = json!({"check": accept(json!({"approve": true}))});
    assert_eq!(
        reply(&asked, json!({"check": {"action": "decline"}}))["structuredContent"]["status"],
        "waiting"
    );
    assert_eq!(
        reply(&asked, json!({"check": accept(json!({}))}))["inputRequests"],
        asked["inputRequests"]
    );
    assert_eq!(call(&served, &other, &asked, approval.clone())["error"]["code"], -32602);

    let second = reply(&asked, approval.clone());
    assert_eq!(
        second["inputRequests"]["note"]["params"]["requestedSchema"]["properties"]["answer"]["default"],
        "[1]"
    );
    let note = json!({"note": accept(json!({"answer": "[2]"}))});
    assert_eq!(reply(&asked, note.clone())["resultType"], "input_required", "the state is stale");
    assert_eq!(reply(&second, note)["structuredContent"]["final_state"], json!([2]));
    assert!(
        reply(&Value::Null, approval)["inputRequests"].get("check").is_some(),
        "nobody has seen this question"
    );
}

#[test]
fn a_task_outlives_its_server_and_asks_nothing_that_is_for_others() {
    let project = Project::job(
        "plan:\n- {name: mine, approval: {message: a}}\n\
         - approval: {message: b, approvers: [finance]}",
    );
    let token = project.publish();
    let other = project.token(&[]);
    let declared = json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let task =
        project.serve(&[]).client(&token).modern(&declared, "tools/call", json!({"name": "run_j"}))
            ["result"]
            .take();
    let served = project.serve(&[]);
    let of_task = json!({"taskId": task["taskId"]});
    let get = |key: &str, value: &str| {
        eventually(value, || {
            Some(
                served.client(&token).modern(&declared, "tasks/get", of_task.clone())["result"]
                    .take(),
            )
            .filter(|task| task[key] == value)
        })
    };
    assert_eq!(
        served.client(&other).modern(&declared, "tasks/cancel", of_task.clone())["error"]["code"],
        -32602
    );
    let approve = |wait_id: &str| {
        let responses = json!({wait_id: accept(json!({"approve": true}))});
        served.client(&token).modern(
            &declared,
            "tasks/update",
            json!({"taskId": task["taskId"], "inputResponses": responses}),
        )
    };
    approve(
        get("status", "input_required")["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap(),
    );
    assert_eq!(get("statusMessage", "waiting for a person: b")["status"], "working");
    let run = project.await_run("waiting");
    approve(run["waiting"]["wait_id"].as_str().unwrap());
    project.answer(&run, "false").exits(1);
    assert_eq!(get("status", "completed")["result"]["isError"], true);
}
