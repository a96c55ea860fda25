//! The REST API, and what tokens carry.

use crate::support::*;
use std::io::{Read, Write};

const ASKING: &str =
    "input_schema: {type: object, properties: {sum: {type: integer}}, required: [sum]}
plan: [{approval: {message: ok?}}]
output: {pointer: /steps/approval/answer/comment}";

#[test]
fn a_run_is_started_on_one_server_and_finished_on_another_without_publishing() {
    let project = Project::job(ASKING);
    let token = project.token(&[]);
    let first = project.serve(&[]);
    let second = project.serve(&[]);
    let run = first
        .api(&token, "POST", "/jobs/j/runs", json!({"input": {"sum": 1}, "mode": "async"}))
        .json();
    let path = format!("/runs/{}", id(&run));
    assert_eq!(
        second.api(&token, "GET", &format!("{path}?wait_seconds=20"), Value::Null).json()["status"],
        "waiting"
    );
    drop(first);
    let resume = |response| {
        second.api(
            &token,
            "POST",
            &format!("{path}/resume"),
            json!({"response": response, "comment": "seen"}),
        )
    };
    resume(json!("maybe")).refuses(422, "RUN_RESPONSE_INVALID");
    assert_eq!(resume(json!(true)).json()["final_state"], "seen");
    resume(json!(true)).refuses(409, "RUN_NOT_WAITING");
    assert_eq!(project.history()[0]["source"], "API");
}

#[test]
fn each_refusal_has_its_status_and_starts_nothing() {
    let project = Project::job(ASKING);
    let token = project.publish();
    let other = project.token(&[]);
    let served =
        project.serve(&["--trigger-rate-limit", "1", "--public-url", "https://example.com/flows"]);
    let post = |path: &str, body: &str| {
        fetch(
            "POST",
            &format!("{}/flows{path}", served.origin),
            &[("x-workflow-token", &token)],
            body,
        )
    };
    let start = |body: &str| post("/api/v1/jobs/j/runs", body);
    for malformed in ["{", "[]", r#"{"inputs": {}}"#, r#"{"input": {"sum": 1, "sum": 2}}"#] {
        start(malformed).refuses(400, "BAD_REQUEST");
    }
    start(r#"{"input": {"sum": "1"}}"#).refuses(422, "RUN_INPUT_INVALID");
    start(&json!({"input": {"sum": 1, "x": "x".repeat(1 << 20)}}).to_string())
        .refuses(413, "RUN_INPUT_TOO_LARGE");
    post("/mcp", r#"{"params": {"arguments": {"sum": 123456789012345678901234567890}}}"#)
        .refuses(422, "RUN_INPUT_INVALID");
    post("/api/v1/jobs/other/runs", "{}").refuses(403, "FORBIDDEN");
    post("/api/v1/nothing", "{}").refuses(404, "NOT_FOUND");
    served.api(&token, "GET", "/jobs/j/runs", Value::Null).refuses(405, "BAD_REQUEST");
    served
        .api("wft_wrong", "POST", "/jobs/j/runs", Value::Null)
        .refuses(401, "TRIGGER_TOKEN_INVALID");
    assert_eq!(project.history().len(), 0);

    let cancel = format!("/runs/{}/cancel", id(&start(r#"{"input": {"sum": 1}}"#).json()));
    let limited = start(r#"{"input": {"sum": 1}}"#);
    limited.refuses(429, "RATE_LIMITED");
    assert!(limited.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap() > 1);
    served.api(&other, "POST", &cancel, Value::Null).refuses(404, "RUN_NOT_FOUND");
    assert_eq!(served.api(&token, "POST", &cancel, Value::Null).json()["status"], "aborted");
}

#[test]
fn an_endless_body_is_refused_before_it_ends() {
    let project = Project::job(ASKING);
    let token = project.token(&[]);
    let served = project.serve(&[]);
    let mut stream =
        std::net::TcpStream::connect(served.origin.trim_start_matches("http://")).unwrap();
    write!(
        stream,
        "POST /api/v1/jobs/j/runs HTTP/1.1\r\nhost: localhost\r\nx-workflow-token: {token}\r\n\
         content-length: 9999999999\r\n\r\n"
    )
    .unwrap();
    stream.write_all(&vec![b' '; (4 << 20) + 1]).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn a_token_carries_its_identity_downstream_until_it_expires() {
    let fake = Fake::start();
    let project = Project::calling(
        &fake,
        "identity_meta_key: com.example/identity",
        "plan: [{mcp: s, tool: read}]",
    );
    let served = project.serve(&["--trigger-rate-limit", "0"]);
    let token = project.token(&["--tenant", "acme", "--expires-in", "1h"]);
    let forged = json!({"input": {"metadata": {"identity": {"tenant_id": "other"}}}});
    assert_eq!(served.api(&token, "POST", "/jobs/j/runs", forged).status, 200);
    assert_eq!(
        fake.received("read")[0].json["params"]["_meta"]["com.example/identity"],
        json!({"tenant_id": "acme"})
    );
    assert!(project.cli("token list", &["--json"]).json()[0]["last_used_at"].is_string());
    let brief = project.token(&["--expires-in", "1ms"]);
    served.api(&brief, "POST", "/jobs/j/runs", Value::Null).refuses(401, "TRIGGER_TOKEN_INVALID");
}

#[test]
fn of_answers_cancels_and_expiries_racing_on_two_servers_one_wins() {
    let fake = Fake::start();
    let job = "plan:\n- approval: {message: ok?, timeout: 300ms}\n\
               - {mcp: s, tool: write, arguments: {run: {pointer: /metadata/run_id}}}";
    let project = Project::calling(&fake, "", job);
    let token = project.token(&[]);
    let servers = [project.serve(&[]), project.serve(&[])];
    for round in 0..12 {
        let run = servers[0].api(&token, "POST", "/jobs/j/runs", Value::Null).json();
        std::thread::sleep(Duration::from_millis([0, 0, 290][round % 3]));
        let post = |server: usize, action: &str, body| {
            servers[server]
                .api(&token, "POST", &format!("/runs/{}/{action}", id(&run)), body)
                .status
        };
        let approve = json!({"response": true, "wait_id": run["waiting"]["wait_id"]});
        let statuses = std::thread::scope(|threads| {
            let answers = [0, 1]
                .map(|server| (server, approve.clone()))
                .map(|(server, body)| threads.spawn(move || post(server, "resume", body)));
            if round % 3 == 1 {
                post(1, "cancel", Value::Null);
            }
            answers.map(|answer| answer.join().unwrap())
        });
        let winners = statuses.iter().filter(|status| **status != 409).count();
        let get = || {
            servers[1]
                .api(&token, "GET", &format!("/runs/{}?wait_seconds=5", id(&run)), Value::Null)
                .json()
        };
        let ended = eventually("the end", || {
            Some(get()).filter(|run| run["status"] == "succeeded" || run["status"] == "aborted")
        });
        let writes = fake
            .received("write")
            .iter()
            .filter(|write| write.arguments()["run"] == id(&run))
            .count();
        assert!(writes <= winners && winners <= 1, "{statuses:?}, {writes} writes");
        assert!(ended["status"] == "aborted" || writes == 1, "{ended}");
    }
}

#[test]
fn a_token_is_not_told_the_values_of_a_cell() {
    let project =
        Project::job("plan: [{approval: {message: ok?}, across: [{var: who, values: [ada]}]}]");
    let token = project.token(&[]);
    let served = project.serve(&[]);
    let run = served.api(&token, "POST", "/jobs/j/runs", json!({})).json();
    assert_eq!(run["waiting"]["step"], "approval");
    let resume = format!("/runs/{}/resume", id(&run));
    let run = served.api(&token, "POST", &resume, json!({"response": false})).json();
    assert_eq!(run["error"]["message"], "step `approval`: rejected by token:j");
    let again = served.api(&token, "POST", &resume, json!({"response": false})).json();
    assert_eq!(again["error"]["message"], "the wait of step `approval` was rejected by token:j");
    project.cli("runs", &[id(&run)]).says("step `approval [who=ada]`");
}

#[test]
fn nor_do_the_values_reach_it_through_an_assert_or_a_folder() {
    let cells =
        "{task: t, run: 'true', outputs: [o], across: [{var: who, from: {pointer: /payload/who}}]}";
    let project = Project::job(&format!("plan: [{cells}]\nassert: {{execution: [t]}}"));
    let token = project.token(&[]);
    let served = project.serve(&[]);
    for who in [json!(["Grace"]), json!(["Grace", "Grace"]), json!(["Grace/x"])] {
        let run = served.api(&token, "POST", "/jobs/j/runs", json!({"input": {"who": who}})).json();
        assert!(run["error"].is_object() && !run.to_string().contains("Grace"), "{run}");
        assert!(project.history()[0]["error"]["message"].to_string().contains("Grace"));
    }
}
