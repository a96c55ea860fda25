//! Untidy child processes.

use crate::support::*;

fn calling_script(quirk: &str, settings: &str, plan: &str) -> Project {
    let server = format!("{{name: s, command: sh, args: [server.sh, '{quirk}'], {settings}}}");
    let project =
        Project::new(&format!("mcp_servers: [{server}]\njobs: [{{name: j, plan: {plan}}}]"));
    project.write("server.sh", include_str!("support/stdio_server.sh"));
    project
}

#[test]
fn a_child_gets_the_safe_environment_and_its_overlay_only() {
    let project = Project::new(
        "mcp_servers:
- {name: s, command: sh, args: [../server.sh, 8080], cwd: $FOLDER, env: {API_TOKEN: $MINE, PRICE: $$5}}
jobs: [{name: j, plan: [{mcp: s, tool: noisy}, {mcp: s, tool: env}]}]",
    );
    let project = project.env("PRIVATE", "leaked").env("FOLDER", "sub").env("MINE", "abcdef123456");
    project.write("server.sh", include_str!("support/stdio_server.sh"));
    project.write("sub/.keep", "");
    assert_eq!(project.run(json!({})).result(), "[redacted]|unset|$5|sub|8080");
}

#[test]
fn a_child_that_cannot_start_is_quoted_without_its_secrets() {
    let project = calling_script("broken", "env: {API_TOKEN: $T}", "[{mcp: s, tool: pid}]")
        .env("T", "abcdef123456");
    let output = project.run(json!({})).fails(2, "DEPENDENCY_FAILURE");
    output
        .says("MCP server `s`")
        .says("exit status: 3")
        .says("cannot read config: token [redacted]");
    project.assert_never_saw("abcdef123456");

    let token = project.publish();
    let served = project.serve(&[]);
    assert!(
        !served.client(&token).call("run_j", json!({})).to_string().contains("cannot read config")
    );
}

#[test]
fn a_child_that_exits_at_the_probe_is_started_again() {
    calling_script("exits-on-probe", "", "[{mcp: s, tool: pid}]").run(json!({})).exits(0);
}

#[test]
fn a_bad_reply_ends_that_call_alone() {
    let tools = ["pid", "huge", "stall", "endless", "crash"];
    let plan = tools.map(|tool| {
        format!("{{mcp: s, tool: {tool}, when: {{pointer: /payload/tool, equals: {tool}}}}}")
    });
    let project = calling_script(
        "",
        "output_limit_bytes: 4096, request_timeout: 2",
        &format!("[{}]", plan.join(", ")),
    );
    let token = project.publish();
    let served = project.serve(&[]);
    let call = |tool| served.client(&token).call("run_j", json!({"tool": tool}));
    let first = call("pid")["final_state"].take();
    assert_eq!(call("huge")["error"]["code"], "TOOL_OUTPUT_LIMIT_EXCEEDED");
    assert_eq!(call("stall")["waiting"]["kind"], "uncertain");
    assert_eq!(call("pid")["final_state"], first, "neither closes the connection");
    assert_eq!(project.read("server.log"), "listed\nstalled\n");

    assert_eq!(call("endless")["waiting"]["kind"], "uncertain");
    assert!(call("crash")["waiting"]["prompt"].as_str().unwrap().contains("exit status: 9"));
    assert_eq!(call("pid")["status"], "succeeded");
}

#[test]
fn word_of_a_changed_list_is_heeded_before_the_next_call() {
    let project = calling_script("", "", "[{mcp: s, tool: change}, {mcp: s, tool: gone}]");
    project.run(json!({})).exits(2).says("the server offers no such tool");
}

#[test]
fn no_child_or_grandchild_outlives_us_even_when_we_are_killed() {
    for (tool, killed) in [("pid", false), ("stall", true)] {
        let project = calling_script("stubborn", "", &format!("[{{mcp: s, tool: {tool}}}]"));
        let running = project.spawn("run", &[]);
        if killed {
            eventually("the call", || project.read("server.log").contains("stalled").then_some(()));
            assert!(project.read("server.pids").lines().all(is_running));
            drop(running);
        } else {
            running.finish().exits(0);
        }
        let pids = project.read("server.pids");
        assert_eq!(pids.lines().count(), 2);
        let deadline = std::time::Instant::now() + Duration::from_secs(30);
        eventually("the children to end", || (!pids.lines().any(is_running)).then_some(()));
        assert!(std::time::Instant::now() < deadline, "they ended only by themselves");
    }
}

#[test]
fn a_legacy_question_is_a_wait_while_its_call_stays_open() {
    let project = calling_script("", "request_timeout: 1", "[{mcp: s, tool: ask}]");
    let project = project.on_sqlite();
    let running = project.spawn("run", &["--json"]);
    let run = project.await_run("waiting");
    assert_eq!(
        (&run["waiting"]["kind"], &run["waiting"]["prompt"]),
        (&json!("ask"), &json!("Size?"))
    );
    std::thread::sleep(Duration::from_millis(1200));
    project.answer(&run, "{}").exits(0);
    assert_eq!(
        running.finish().result()["result"],
        json!({"action": "accept", "content": {"size": 3}})
    );

    // The question dies with its call, and the call is then a write like any other.
    let running = project.spawn("run", &[]);
    let run = project.await_run("waiting");
    drop(running);
    let resumed = project.cli("run", &["--resume", id(&run), "--json"]).waits("uncertain");
    assert_eq!(resumed.get("waits"), None);
}
