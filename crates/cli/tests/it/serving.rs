//! Jobs as MCP tools.

use crate::support::*;

const TWO_GATES: &str = "jobs:
- name: Pay Out
  description: Pays.
  input_schema: {type: object, properties: {sum: {type: integer}, tags: {type: array}}, required: [sum]}
  plan:
  - {name: first, approval: {message: one}}
  - {name: second, approval: {message: two}}
  output: {pointer: /payload}";

#[test]
fn a_token_and_the_publish_switch_come_before_any_mcp() {
    let project = Project::new(TWO_GATES);
    let project = project.on_sqlite();
    let token = project.token(&[]);
    let served = project.serve(&[]);
    assert_eq!(fetch("GET", &format!("{}/healthz", served.origin), &[], "").status, 200);
    let client = served.client(&token);
    let anonymous = fetch("POST", &client.url, &[], "not even JSON");
    anonymous.refuses(401, "TRIGGER_TOKEN_INVALID");
    assert_eq!(anonymous.headers["www-authenticate"], "Bearer");
    served.client("wft_wrong").post("tools/list", json!({})).refuses(401, "TRIGGER_TOKEN_INVALID");
    client.post("tools/list", json!({})).refuses(403, "MCP_SERVER_DISABLED");

    project.cli("publish", &["--job", "Pay Out"]).exits(0);
    let by_header = Client {
        url: format!("{}/", client.url),
        headers: vec![("x-workflow-token", token.clone())],
    };
    let listed = by_header.post("tools/list", json!({})).json();
    let names: Vec<_> =
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["run_pay_out", "get_run", "resume_run"]);
    assert_eq!(listed["result"]["tools"][0]["inputSchema"]["required"], json!(["sum"]));

    let becomes = |status| {
        eventually("the status", || (client.post("ping", json!({})).status == status).then_some(()))
    };
    project.cli("publish", &["--off"]).exits(0);
    becomes(403);
    project.cli("token revoke", &["Pay Out"]).exits(0);
    becomes(401);
    let stored = std::fs::read(project.path(".ratchetflow/state.db-wal")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains(&token));
}

#[test]
fn foreign_hosts_and_origins_are_refused() {
    let project = Project::new(TWO_GATES);
    let token = project.publish();
    let served = project.serve(&["--public-url", "https://flows.example"]);
    let status =
        |name, value| served.client(&token).with(name, value).post("ping", json!({})).status;
    assert_eq!(
        [status("host", "evil.example"), status("origin", "https://evil.example")],
        [403, 403]
    );
    assert_eq!(
        [status("host", "flows.example"), status("origin", "https://flows.example")],
        [200, 200]
    );
    assert_eq!(status("origin", &served.origin), 200);
}

#[test]
fn a_blind_retry_of_an_answer_decides_nothing() {
    let project = Project::new(TWO_GATES);
    let token = project.publish();
    let served = project.serve(&[]);
    let client = served.client(&token);
    let run = client.call("run_pay_out", json!({"sum": "5", "tags": "[1]"}));
    let approve = json!({"run_id": id(&run), "response": true});
    let second = client.call("resume_run", approve.clone());
    assert_eq!(second["waiting"]["step"], "second");
    client.refused("resume_run", approve, "WAIT_ID_REQUIRED");
    client.refused(
        "resume_run",
        json!({"run_id": id(&run), "response": "true"}),
        "WAIT_ID_REQUIRED",
    );

    let aimed = |at: &Value| {
        json!({
            "run_id": id(&run),
            "response": true,
            "wait_id": at["waiting"]["wait_id"],
        })
    };
    client.refused("resume_run", aimed(&run), "RUN_NOT_WAITING");
    assert_eq!(
        client.call("resume_run", aimed(&second))["final_state"],
        json!({"sum": 5, "tags": [1]})
    );
    assert_eq!(project.history()[0]["source"], "API");
}

#[test]
fn refused_starts_leave_no_run_and_tokens_see_only_their_own() {
    let project = Project::new(TWO_GATES);
    let token = project.publish();
    let other = project.token(&[]);
    let served = project.serve(&["--trigger-rate-limit", "2"]);
    let client = served.client(&token);
    let other = served.client(&other);
    assert!(client.refused("run_pay_out", json!({}), "RUN_INPUT_INVALID").contains("sum"));
    client.refused(
        "run_pay_out",
        json!({"sum": 1, "x": "x".repeat(1 << 20)}),
        "RUN_INPUT_TOO_LARGE",
    );
    client.refused("get_run", json!({}), "INVALID_ARGUMENTS");
    assert_eq!(
        client.post("tools/call", json!({"name": "run_other"})).json()["error"]["code"],
        -32602
    );
    assert_eq!(project.history().len(), 0);

    let run = client.call("run_pay_out", json!({"sum": 1}));
    client.call("run_pay_out", json!({"sum": 1}));
    client.refused("run_pay_out", json!({"sum": 1}), "RATE_LIMITED");
    assert_eq!(other.call("run_pay_out", json!({"sum": 1}))["status"], "waiting");
    other.refused("get_run", json!({"run_id": id(&run), "cancel": true}), "RUN_NOT_FOUND");
    other.refused("resume_run", json!({"run_id": id(&run), "response": true}), "RUN_NOT_FOUND");
    assert_eq!(
        client.call("get_run", json!({"run_id": id(&run), "cancel": true}))["status"],
        "aborted"
    );
}

#[test]
fn a_token_never_answers_what_is_for_people() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let job = "plan:
- approval: {message: ok?, approvers: [finance]}
- {mcp: s, tool: write, writes: approve, arguments: {account: private}}";
    let project = Project::calling(&fake, "", job);
    let token = project.publish();
    let served = project.serve(&[]);
    let client = served.client(&token);
    let run = client.call("run_j", json!({}));
    for (kind, response) in [("approval", "true"), ("write", "true"), ("uncertain", "done")] {
        let seen = client.call("get_run", json!({"run_id": id(&run)}));
        assert_eq!(seen["waiting"]["kind"], kind);
        assert!(!seen.to_string().contains("private"), "{seen}");
        let answer = json!({
            "run_id": id(&run),
            "response": response,
            "wait_id": seen["waiting"]["wait_id"],
        });
        client.refused("resume_run", answer, "FORBIDDEN");
        project.answer(&run, response);
    }
    assert_eq!(
        (project.history()[0]["status"].as_str(), fake.count("write")),
        (Some("succeeded"), 1)
    );
}

#[test]
fn a_slow_run_is_reported_as_running_and_goes_on() {
    let fake = Fake::start();
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = parking_lot::Mutex::new(held);
    fake.on("read", move |request| {
        held.lock().recv().ok();
        request.structured(json!({"late": true}))
    });
    let project =
        Project::calling(&fake, "concurrency: 1\nqueue_limit: 1", "plan: [{mcp: s, tool: read}]");
    let token = project.publish();
    let served = project.serve(&["--sync-wait-max", "0.3"]);
    let client = served.client(&token);
    let runs = [(); 2].map(|()| client.call("run_j", json!({})));
    assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["running", "running"]);
    client.refused("run_j", json!({}), "CAPACITY_EXCEEDED");
    assert_eq!(fake.count("read"), 1);

    drop(release);
    for run in runs {
        let poll = || client.call("get_run", json!({"run_id": id(&run), "wait_seconds": 5}));
        let ended = eventually("the run", || Some(poll()).filter(|run| run["status"] != "running"));
        assert_eq!(
            (&ended["final_state"], &ended["metrics"]["tool_calls"]),
            (&json!({"late": true}), &json!(1))
        );
    }
    assert_eq!(fake.count("initialize"), 1, "the connection is kept open");
}

#[test]
fn the_starter_runs_through_this_program_served_over_stdio() {
    let project = Project::new("");
    let project = project.on_sqlite();
    let ratchetflow = |args: &[&str]| project.spawn_program("ratchetflow", args).finish();
    ratchetflow(&["init", "demo"]).exits(0);
    ratchetflow(&["init", "demo"]).exits(2).says("nothing was written");
    assert_eq!(ratchetflow(&["run", "demo/refund.yml", "--json"]).result()["amount"], 40);
    let run = ratchetflow(&["run", "demo/refund.yml", "--json", "--input", r#"{"amount": 250}"#])
        .waits("approval");
    let refunds = || {
        ratchetflow(&["runs", "demo/shop.yml", "--job", "refund", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(refunds(), 1);
    ratchetflow(&["answer", "demo/refund.yml", id(&run), "true"]).exits(0).says("refund_id");
    assert_eq!(refunds(), 2);
}
