//! Untidy HTTP servers: what is retried, what is a plain error, and what is uncertain.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const RETRYING: &str = "request_timeout: 1\noutput_limit_bytes: 20000\n\
                        retry: {max_attempts: 3, initial_delay_seconds: 0.01}";

fn call_once(
    tool: &'static str,
    reply: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (Output, usize) {
    let fake = Fake::start();
    fake.on(tool, reply);
    let output = Project::calling(&fake, RETRYING, &format!("plan: [{{mcp: s, tool: {tool}}}]"))
        .run(json!({}));
    (output, fake.count(tool))
}

fn events(body: impl ToString) -> Reply {
    Reply::status(200, body).header("content-type", "text/event-stream")
}

type Misbehaviour = fn(&Request) -> Reply;

#[test]
fn a_write_with_no_definite_answer_is_uncertain_and_never_retried() {
    let faults: [Misbehaviour; 8] = [
        |_| Reply::HangUp,
        |_| Reply::Stall,
        |_| Reply::status(502, "<html>Bad gateway</html>"),
        |_| Reply::status(408, ""),
        |_| {
            Reply::status(
                500,
                json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "x"}}),
            )
        },
        |request| request.error(-32603, "Internal error"),
        |_| events(": the stream ends with no reply\n\n"),
        |_| Reply::Endless { content_type: "text/event-stream", chunk: ": keep-alive\n\n".into() },
    ];
    for (case, fault) in faults.into_iter().enumerate() {
        let (output, sent) = call_once("write", fault);
        output.says("MCP server `s`").waits("uncertain");
        assert_eq!(sent, 1, "case {case}");
    }
}

#[test]
fn a_write_that_was_refused_or_badly_answered_is_a_plain_error() {
    let huge = |request: &Request| json!({"content": [{"type": "text", "text": request.path.repeat(9000)}]});
    type Fault = Box<dyn Fn(&Request) -> Reply + Send + Sync>;
    let faults: [(Fault, &str); 8] = [
        (Box::new(|_| Reply::status(401, "")), "UNAUTHENTICATED"),
        (
            Box::new(|_| Reply::status(307, "").header("location", dead_origin())),
            "DEPENDENCY_FAILURE",
        ),
        (Box::new(|request| request.error(-32602, "Unknown tool")), "DEPENDENCY_FAILURE"),
        (Box::new(|_| Reply::status(200, "{\"jsonrpc\": ")), "INVALID_OUTPUT"),
        (Box::new(|request| request.result(json!({"content": "no list"}))), "INVALID_OUTPUT"),
        (Box::new(move |request| request.result(huge(request))), "TOOL_OUTPUT_LIMIT_EXCEEDED"),
        (
            Box::new(move |request| {
                events(format!("data: {}\n\n", request.envelope(huge(request))))
            }),
            "TOOL_OUTPUT_LIMIT_EXCEEDED",
        ),
        (
            Box::new(|_| Reply::Endless {
                content_type: "application/json",
                chunk: "[".repeat(4096),
            }),
            "TOOL_OUTPUT_LIMIT_EXCEEDED",
        ),
    ];
    for (fault, code) in faults {
        let (output, sent) = call_once("write", fault);
        output.fails(2, code).says("tool `write` of MCP server `s`");
        assert_eq!(sent, 1, "{code}");
    }
}

#[test]
fn a_read_is_retried_up_to_its_limit_and_no_sooner_than_the_server_asks() {
    let (output, sent) = call_once("read", |_| Reply::status(503, "down"));
    output.fails(2, "DEPENDENCY_FAILURE").says("HTTP 503").says("down");
    assert_eq!(sent, 3);
    call_once("read", |_| Reply::Stall).0.fails(1, "TIMEOUT");

    let fake = Fake::start();
    fake.next("read", [Reply::HangUp, Reply::status(429, "").header("retry-after", 1)]);
    let run = Project::calling(&fake, RETRYING, "plan: [{mcp: s, tool: read}]")
        .run(json!({}))
        .exits(0)
        .json();
    assert_eq!(run["metrics"]["tool_calls"], 3);
    assert!(run["metrics"]["duration_ms"].as_u64() >= Some(1000));
}

#[test]
fn an_untidy_event_stream_is_read() {
    let (output, _) = call_once("read", |request| {
        let reply = format!("{:#}", request.envelope(json!({"structuredContent": {"ok": 1}})));
        events(format!(
            "\u{feff}: hello\r\nunknown: field\r\nbare\r\n\r\ndata: rubbish\n\ndata:{}\r\n\r\n",
            reply.replace('\n', "\ndata: ")
        ))
    });
    assert_eq!(output.result(), json!({"ok": 1}));
}

#[test]
fn a_dead_server_starts_no_run() {
    let file = format!(
        "mcp_servers: [{{name: shop, endpoint: '{}'}}]\n\
         jobs: [{{name: j, plan: [{{mcp: shop, tool: t}}]}}]",
        dead_origin()
    );
    let project = Project::new(&file);
    project.run(json!({})).fails(2, "DEPENDENCY_FAILURE").says("MCP server `shop`: cannot connect");
    assert_eq!(project.history().len(), 0);
    let unprobed = project.cli("run", &["--no-preflight", "--json"]).fails(2, "DEPENDENCY_FAILURE");
    assert_eq!(unprobed.json()["status"], "errored");
}

#[test]
fn however_a_legacy_server_meets_the_probe_we_fall_back() {
    let null_id =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No session"}});
    for reply in [
        Reply::status(400, null_id),
        Reply::status(404, ""),
        Reply::status(500, ""),
        Reply::status(200, "hm"),
        Reply::HangUp,
        Reply::Stall,
    ] {
        let fake = Fake::start();
        fake.next("server/discover", [reply]);
        Project::calling(&fake, "", "plan: [{mcp: s, tool: read}]").run(json!({})).exits(0);
        assert_eq!(fake.received("read")[0].header("mcp-protocol-version"), "2025-11-25");
    }
}

#[test]
fn the_modern_era_is_preferred_unless_a_revision_is_pinned() {
    for (setting, revision, handshakes) in
        [("", "2026-07-28", 0), ("protocol: 2025-06-18", "2025-06-18", 1)]
    {
        let fake = Fake::modern();
        Project::calling(&fake, setting, "plan: [{mcp: s, tool: read}]").run(json!({})).exits(0);
        assert_eq!(fake.received("read")[0].header("mcp-protocol-version"), revision);
        assert_eq!(
            (fake.count("initialize"), fake.count("server/discover")),
            (handshakes, 1 - handshakes)
        );
    }
}

fn with_sessions() -> Fake {
    let fake = Fake::start();
    let sessions = Arc::new(AtomicUsize::new(0));
    fake.on("initialize", move |request| {
        request.initialized().header("mcp-session-id", sessions.fetch_add(1, SeqCst))
    });
    fake
}

#[test]
fn a_forgotten_session_is_replaced_and_its_tools_checked_before_the_one_resend() {
    for (status, body) in [(404, ""), (400, "Bad Request: No valid session ID provided")] {
        let fake = with_sessions();
        fake.next("write", [Reply::status(status, body)]);
        Project::calling(&fake, "", "plan: [{mcp: s, tool: write}]").run(json!({})).exits(0);
        let in_new_session = fake
            .web
            .requests()
            .into_iter()
            .filter(|request| request.header("mcp-session-id") == "1");
        let methods: Vec<_> = in_new_session
            .filter_map(|request| request.json["method"].as_str().map(str::to_owned))
            .collect();
        assert_eq!(methods, ["notifications/initialized", "tools/list", "tools/call"]);
    }
}

#[test]
fn another_400_in_a_session_does_not_resend_a_write() {
    let fake = with_sessions();
    fake.next("write", [Reply::status(400, "the amount is too large")]);
    Project::calling(&fake, "", "plan: [{mcp: s, tool: write}]").run(json!({})).exits(2);
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn per_run_sessions_are_isolated_and_their_loss_is_reported() {
    let fake = with_sessions();
    fake.on("read", |request| {
        request.structured(json!({"session": request.header("mcp-session-id")}))
    });
    let job = "plan:
- {mcp: s, tool: read, name: a}
- {approval: {message: ok?}, when: {pointer: /payload/wait, present: true}}
- {mcp: s, tool: read, name: b}
output: [{pointer: /steps/a/result/session}, {pointer: /steps/b/result/session}]";
    let project = Project::calling(&fake, "session: per_run", job);
    let token = project.publish();
    let served = project.serve(&[]);
    let client = served.client(&token);
    let [first, second] = std::thread::scope(|threads| {
        let runs = [(); 2]
            .map(|()| threads.spawn(|| client.call("run_j", json!({}))["final_state"].take()));
        runs.map(|run| run.join().unwrap())
    });
    assert!(first[0] == first[1] && second[0] == second[1] && first != second, "{first} {second}");

    let run = client.call("run_j", json!({"wait": true}));
    project.answer(&run, "true").fails(2, "SESSION_LOST");
    eventually("the sessions to end", || {
        (fake.web.requests().iter().filter(|r| r.method == "DELETE").count() == 3).then_some(())
    });
}

#[test]
fn secrets_that_a_server_echoes_are_never_shown_or_stored() {
    let fake = Fake::start();
    let echo = |request: &Request| {
        format!("{} {}", request.header("authorization"), request.header("x-api-key"))
    };
    fake.on("read", move |request| {
        request.structured(json!({echo(request): echo(request), "team": request.header("x-team")}))
    });
    fake.on("write", move |request| request.text(&echo(request), true));
    fake.next("write", [Reply::status(400, "bad key tok-0123456789")]);
    let settings = "auth: {type: bearer, api_key_env: SHOP}\n\
                    headers: {X-Api-Key: $OTHER, X-Team: $PROJECT_KEY}";
    let project =
        Project::calling(&fake, settings, "plan: [{mcp: s, tool: read}, {mcp: s, tool: write}]")
            .env("SHOP", "tok-0123456789")
            .env("OTHER", "key-\"9876543210")
            .env("PROJECT_KEY", "ENG")
            .env("RATCHETFLOW_LOG", "trace");
    project.run(json!({})).exits(2).says("bad key [redacted]");
    let run = project.run(json!({})).exits(1).says("Bearer [redacted] [redacted]").json();
    project.cli("runs", &[id(&run), "--json"]).says("\"team\": \"ENG\"");
    project.cli("mcp list", &[]).says("bearer $SHOP");
    project.assert_never_saw("0123456789");
    project.assert_never_saw("9876543210");
}

#[test]
fn requests_go_through_the_named_proxy() {
    let proxy = Fake::start();
    let file = format!(
        "mcp_servers: [{{name: s, endpoint: '{}/mcp', proxy: '{}'}}]\n\
         jobs: [{{name: j, plan: [{{mcp: s, tool: read}}]}}]",
        dead_origin(),
        proxy.web.origin
    );
    Project::new(&file).run(json!({})).exits(0);
    assert!(proxy.received("read")[0].path.starts_with("http://127.0.0.1:"));
}

#[test]
fn retry_sends_a_write_that_was_turned_away_unread() {
    let (output, sent) = call_once("write", |_| Reply::status(429, ""));
    output.fails(2, "DEPENDENCY_FAILURE");
    assert_eq!(sent, 3);
}
