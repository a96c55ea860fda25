//! Work at each limit is done, and work past it refused, under a cap on memory and processor time.

use crate::support::*;

fn capped(project: &Project, command: &str) -> Output {
    let script = format!("ulimit -d 2000000 && ulimit -t 120 && exec ratchetflow {command} --json");
    project.spawn_program("sh", &["-c", &script]).finish()
}

#[test]
fn steps() {
    let plan = |count| format!("plan:\n{}", "- approval: {message: a}\n".repeat(count));
    capped(&Project::job(&plan(10_000)), "validate pipeline.yml").exits(0);
    capped(&Project::job(&plan(10_001)), "validate pipeline.yml").exits(2).says("10,000 steps");
}

#[test]
fn input() {
    let project = Project::job("output: '{{ len .payload.text }}'");
    let run = |length| {
        project.write("input.json", json!({"text": "x".repeat(length)}).to_string());
        capped(&project, "run pipeline.yml --input @input.json")
    };
    let longest = (1 << 20) - r#"{"text":""}"#.len();
    run(longest).exits(0);
    run(longest + 1).fails(2, "RUN_INPUT_TOO_LARGE");
}

#[test]
fn tools() {
    let fake = Fake::start();
    let project = Project::calling(&fake, "", "plan: [{mcp: s, tool: t0}]");
    let run = |count| {
        let tool = |n| json!({"name": format!("t{n}"), "inputSchema": {"type": "object"}});
        *fake.tools.lock() = (0..count).map(tool).collect();
        capped(&project, "run pipeline.yml")
    };
    run(10_000).exits(0);
    run(10_001).exits(2).says("10,000 tools");
}

#[test]
fn cells() {
    let axis = |name, count| json!({"var": name, "values": Vec::from_iter(0..count)});
    let run = |count| {
        let across = [axis("a", 1000), axis("b", count)];
        let step = json!({"job": "cell", "across": across});
        let caller = json!({"name": "j", "plan": [step], "output": "{{ len .steps.cell.result }}"});
        let jobs = json!({"jobs": [caller, {"name": "cell", "output": 1}]});
        capped(&Project::new(&jobs.to_string()).on_sqlite(), "run pipeline.yml --job j")
    };
    assert_eq!(run(100).result(), "100000");
    run(101).exits(2).says("100,000");
}

#[test]
fn versions() {
    let project = Project::new(
        "
resource_types: [{name: listed, config: {check: cat ~/versions.json}}]
resources: [{name: item, type: listed}]
jobs: [{name: j, plan: [{get: item}]}]",
    );
    let project = project.on_sqlite();
    let run = |count| {
        let versions = Value::from_iter((1..=count).map(|n| json!({"n": n})));
        project.write("versions.json", versions.to_string());
        capped(&project, "run pipeline.yml")
    };
    assert_eq!(run(100_000).result(), json!({"n": 100_000}));
    run(100_001).exits(2).says("100,000");
}
