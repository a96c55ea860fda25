//! Paged results, tools that ask for input or answer with a task, and `mcp` commands.

use crate::support::*;
use parking_lot::Mutex;
use std::sync::Arc;

const WRITE: &str = "plan: [{mcp: s, tool: write}]";

#[test]
fn pages_are_followed_and_prose_is_no_list() {
    let fake = Fake::start();
    fake.on("read", |request| match request.arguments()["after"].as_str() {
        None => request.structured(json!({"rows": [1, 2], "next": "p2"})),
        Some(_) => request.structured(json!({"rows": [3], "next": null})),
    });
    let job = "plan: [{mcp: s, tool: read, items: /rows, page: {next: /next, argument: after}}]";
    let project = Project::calling(&fake, "", job);
    assert_eq!(project.run(json!({})).result(), json!([1, 2, 3]));
    fake.on("read", |request| request.structured(json!({"rows": [], "next": "again"})));
    project.run(json!({})).fails(2, "INVALID_OUTPUT").says("circle");
    fake.on("read", |request| request.text("# No results", false));
    project.run(json!({})).fails(2, "INVALID_OUTPUT").says("a list is due at `/rows`");
}

fn form(message: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]});
    json!({
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    })
}

#[test]
fn a_tools_questions_park_the_run_and_outlive_the_servers_state() {
    let fake = Fake::modern();
    let generation = Arc::new(Mutex::new("first"));
    let current = generation.clone();
    fake.on("write", move |request| match request.json["params"]["requestState"].as_str() {
        None => request.result(json!({
            "resultType": "input_required", "requestState": *current.lock(),
            "inputRequests": {"a": form("A?"), "b": form("B?")},
        })),
        Some(state) if state == *current.lock() => {
            request.structured(request.json["params"]["inputResponses"].clone())
        }
        Some(_) => request.error(-32602, "Invalid or expired requestState"),
    });
    let project = Project::calling(&fake, "", WRITE);
    let run = project.run(json!({})).waits("ask");
    project.answer(&run, r#"{"ok": true}"#).fails(2, "WAIT_ID_REQUIRED");
    let second = run["waits"][1]["wait_id"].as_str().unwrap();
    project.cli("answer", &[id(&run), "false", "--wait-id", second]).exits(3);

    *generation.lock() = "restarted";
    let responses =
        json!({"a": {"action": "accept", "content": {"ok": true}}, "b": {"action": "decline"}});
    assert_eq!(project.answer(&run, r#"{"ok": true}"#).result(), responses);
}

fn with_task() -> (Fake, Arc<Mutex<Value>>) {
    let fake = Fake::modern();
    let state = Arc::new(Mutex::new(json!({"status": "working"})));
    let task = |result_type: &str, mut task: Value| {
        let fixed = json!({
            "resultType": result_type, "taskId": "t1", "ttlMs": null, "pollIntervalMs": 20,
            "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z",
        });
        task.as_object_mut().unwrap().extend(fixed.as_object().unwrap().clone());
        task
    };
    fake.on("write", move |request| request.result(task("task", json!({"status": "working"}))));
    let polled = state.clone();
    fake.on("tasks/get", move |request| request.result(task("complete", polled.lock().clone())));
    (fake, state)
}

#[test]
fn a_task_is_polled_across_a_kill_and_never_started_twice() {
    let (fake, state) = with_task();
    let updated = state.clone();
    fake.on("tasks/update", move |request| {
        let result =
            json!({"content": [], "structuredContent": request.json["params"]["inputResponses"]});
        *updated.lock() = json!({"status": "completed", "result": result});
        request.result(json!({"resultType": "complete"}))
    });
    let project = Project::calling(&fake, "", WRITE);
    let running = project.spawn("run", &[]);
    fake.await_count("tasks/get", 2);
    drop(running);

    *state.lock() = json!({"status": "input_required", "inputRequests": {"q": form("Sure?")}});
    let run = project.cli("run", &["--resume", id(&project.history()[0]), "--json"]).waits("ask");
    assert_eq!(
        project.answer(&run, r#"{"ok": false}"#).result()["q"]["content"],
        json!({"ok": false})
    );
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn a_writing_task_that_the_server_forgets_is_uncertain() {
    let (fake, _) = with_task();
    fake.on("tasks/get", |request| request.error(-32602, "Unknown task"));
    Project::calling(&fake, "", WRITE).run(json!({})).says("Unknown task").waits("uncertain");
}

#[test]
fn calls_past_the_rate_limit_wait_their_turn() {
    let fake = Fake::start();
    let project = Project::calling(
        &fake,
        "rate_limit: 2",
        "plan: [{mcp: s, tool: read}, {mcp: s, tool: read}, {mcp: s, tool: read}]",
    );
    let mut running = project.spawn("run", &[]);
    fake.await_count("read", 2);
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!((fake.count("read"), running.child.try_wait().unwrap()), (2, None));
}

#[test]
fn list_reports_every_server_and_exits_0() {
    let fake = Fake::start();
    let project = Project::new(&format!(
        "mcp_servers:
- {{name: good, endpoint: '{}?key=abcdef123456'}}
- {{name: keyless, endpoint: 'https://shop.example/mcp', auth: {{type: bearer, api_key_env: PAT}}}}
jobs: [{{name: j, plan: [{{mcp: good, tool: read}}]}}]",
        fake.url
    ));
    let table = project.cli("mcp list", &[]).exits(0).stdout;
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|row| row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect())
        .collect();
    assert_eq!(rows[0], ["NAME", "TRANSPORT", "TARGET", "AUTH", "USED BY", "STATUS"]);
    assert_eq!(rows[1], ["good", "http", &format!("{}?…", fake.url), "none", "job j", "✓ 2 tools"]);
    assert_eq!(rows[2][3..5], ["bearer $PAT", "(unused)"]);
    assert!(rows[2][5].starts_with("✗ environment variable \"PAT\" (api_key_env) is not set"));

    let before = fake.web.requests().len();
    project.cli("mcp list", &["--offline"]).exits(0).says("not probed");
    assert_eq!(fake.web.requests().len(), before);
}

#[test]
fn tools_follows_pages_and_call_takes_the_path_of_any_call() {
    let fake = Fake::start();
    fake.on("tools/list", |request| match request.json["params"]["cursor"].as_str() {
        None => request.result(json!({"tools": [], "nextCursor": ""})),
        Some(_) => request.result(json!({"tools": [{
            "name": "write", "description": "Writes it.",
            "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}},
        }]})),
    });
    let project = Project::calling(&fake, "", "plan: broken");
    project
        .cli("mcp tools", &["s"])
        .exits(0)
        .says("write  (may write)\n  Writes it.")
        .says("\"integer\"");
    assert_eq!(
        project.cli("mcp call", &["s", "write", r#"{"n": 1}"#]).exits(0).json(),
        json!({"n": 1})
    );
    project
        .cli("mcp call", &["s", "write", r#"{"n": "x"}"#, "--json"])
        .fails(2, "INVALID_ARGUMENTS");
    fake.next("write", [Reply::HangUp]);
    project.cli("mcp call", &["s", "write"]).exits(2).says("may or may not have happened");
    assert_eq!(fake.count("write"), 2);
    assert!(!project.path(".ratchetflow").exists());
}

#[test]
fn import_replaces_secrets_and_prints_a_valid_file() {
    let project = Project::new("");
    let client = json!({
        "mcpServers": {
            "git hub": {
                "url": "https://example.com/mcp",
                "headers": {
                    "Authorization": "Bearer s3cr3t-1",
                    "X-Api-Key": "s3cr3t-2",
                    "X-Team": "eng",
                },
            },
            "db": {
                "command": "npx",
                "args": [
                    "-y",
                    "@scope/server@1.2.3",
                    "postgres://me:s3cr3t-3@db/x",
                    "--api-key",
                    "s3cr3t-4",
                    "--token=s3cr3t-5",
                    "$5",
                ],
                "env": {
                    "API_TOKEN": "s3cr3t-6",
                    "MODE": "no",
                    "FROM": "${env:ELSEWHERE}",
                    "ODD": "s3cr3t0123456789abcdefgh",
                },
            },
            "hooked": {"url": "https://example.com/mcp?k=s3cr3t-7"},
            "old": {"type": "sse", "url": "https://example.com/sse"},
        },
    });
    project.write("client.json", format!("\u{feff}{client:#}"));
    let output =
        project.spawn_program("ratchetflow", &["mcp", "import", "client.json"]).finish().exits(0);
    let output = output
        .says("api_key_env: GIT_HUB_TOKEN")
        .says("API_TOKEN: $API_TOKEN")
        .says("FROM: $ELSEWHERE");
    let output = output
        .says("X-Team: eng")
        .says("@scope/server@1.2.3")
        .says("$$5")
        .says("`old` is left out");
    assert!(!format!("{output:?}").contains("s3cr3t"), "{output:#?}");
    project.write("pipeline.yml", output.stdout);
    project.cli("validate", &["--syntax-only"]).exits(0);
}
