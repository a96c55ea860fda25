//! The process dies, or is told to stop, at the worst moments.

use crate::support::*;
use rustix::process::Signal;

const READ_THEN_WRITE: &str = "
plan:
- {mcp: s, tool: read, arguments: {n: 1}}
- {mcp: s, tool: write, arguments: {from: {pointer: /steps/read/result/n}}}";

/// Starts a run through the server, and kills the server when `tool` has been called.
fn kill_during(tool: &'static str, job: &str) -> (Fake, Project) {
    let fake = Fake::start();
    fake.next(tool, [Reply::Stall]);
    let project = Project::calling(&fake, "", job);
    let token = project.publish();
    let served = project.serve(&[]);
    served.client(&token).call_in_background("run_j", json!({}));
    fake.await_count(tool, 1);
    project.await_run("running");
    drop(served);
    (fake, project)
}

#[test]
fn a_read_that_was_cut_off_is_made_again() {
    let (fake, project) = kill_during("read", READ_THEN_WRITE);
    let _restarted = project.serve(&[]);
    assert_eq!(project.await_run("succeeded")["final_state"], json!({"from": 1}));
    assert_eq!((fake.count("read"), fake.count("write")), (2, 1));
}

#[test]
fn a_write_that_was_cut_off_is_uncertain_and_was_sent_once() {
    for (decision, status, sent) in
        [("done", "succeeded", 1), ("retry", "succeeded", 2), ("fail", "failed", 1)]
    {
        let (fake, project) = kill_during("write", READ_THEN_WRITE);
        let _restarted = project.serve(&[]);
        let run = project.await_run("waiting");
        assert_eq!(run["waiting"]["kind"], "uncertain");
        assert_eq!(run["waiting"]["expires_at"], Value::Null);
        assert_eq!(run["waiting"]["details"]["arguments"], json!({"from": 1}));
        assert_eq!(fake.count("write"), 1);

        assert_eq!(project.answer(&run, decision).json()["status"], status);
        assert_eq!((fake.count("read"), fake.count("write")), (1, sent), "after {decision}");
    }
}

#[test]
fn a_finished_write_is_on_disk_before_the_next_call_goes_out() {
    let (fake, project) =
        kill_during("read", "plan: [{mcp: s, tool: write}, {mcp: s, tool: read}]");
    let run = &project.history()[0];
    project.cli("run", &["--resume", id(run)]).exits(0);
    assert_eq!((fake.count("write"), fake.count("read")), (1, 2));
}

#[test]
fn done_may_bring_the_result_that_later_steps_need() {
    let job = "plan: [{mcp: s, tool: write}]\noutput: {pointer: /steps/write/result/id}";
    let (_fake, project) = kill_during("write", job);
    let run =
        project.cli("run", &["--resume", id(&project.history()[0]), "--json"]).waits("uncertain");
    project.answer(&run, "yes").fails(2, "RUN_RESPONSE_INVALID");
    assert_eq!(project.answer(&run, r#"{"decision": "done", "result": {"id": 7}}"#).result(), 7);
}

#[test]
fn a_wait_survives_a_kill_and_its_run_finishes_on_its_own_version() {
    let fake = Fake::start();
    let job = |version| {
        format!(
            "plan:\n- approval: {{message: ok?}}\n\
             - {{mcp: s, tool: write, arguments: {{v: {version}}}}}"
        )
    };
    let project = Project::calling(&fake, "", &job(1));
    let token = project.publish();
    let served = project.serve(&[]);
    let run = served.client(&token).call("run_j", json!({}));
    drop(served);

    let edited = job(2).replace("plan:", "plan:\n- {mcp: s, tool: read}");
    project.write("pipeline.yml", pipeline(&fake, "", &edited));
    let served = project.serve(&[]);
    let client = served.client(&token);
    assert_eq!(client.call("get_run", json!({"run_id": id(&run)}))["waiting"], run["waiting"]);
    let ended = client.call("resume_run", json!({"run_id": id(&run), "response": true}));
    assert_eq!((&ended["final_state"], fake.count("read")), (&json!({"v": 1}), 0));

    let next = client.call("run_j", json!({}));
    let ended = client.call("resume_run", json!({"run_id": id(&next), "response": true}));
    assert_eq!((&ended["final_state"], fake.count("read")), (&json!({"v": 2}), 1));
}

#[test]
fn a_live_owner_keeps_its_run_and_a_dead_one_loses_it() {
    let fake = Fake::start();
    fake.next("read", [Reply::Stall]);
    let project = Project::calling(&fake, "", READ_THEN_WRITE);
    let owner = project.spawn("run", &[]);
    fake.await_count("read", 1);
    owner.signal(Signal::STOP);
    let _served = project.serve(&[]);
    std::thread::sleep(Duration::from_millis(600));
    assert_eq!(fake.count("read"), 1);

    drop(owner);
    project.await_run("succeeded");
    assert_eq!((fake.count("read"), fake.count("write")), (2, 1));
}

fn slow_write_then_read() -> (Fake, Project) {
    let fake = Fake::start();
    fake.on("write", |request| {
        std::thread::sleep(Duration::from_millis(700));
        request.structured(json!({"ok": true}))
    });
    let project =
        Project::calling(&fake, "", "plan: [{mcp: s, tool: write}, {mcp: s, tool: read}]");
    (fake, project)
}

#[test]
fn ctrl_c_lets_a_write_finish_and_starts_nothing_more() {
    let (fake, project) = slow_write_then_read();
    let running = project.spawn("run", &["--json"]);
    fake.await_count("write", 1);
    running.signal(Signal::INT);
    let run = running.finish().fails(130, "CANCELLED").json();
    assert_eq!((&run["status"], fake.count("read")), (&json!("aborted"), 0));
    project.cli("runs", &[id(&run)]).says(r#"result: {"ok":true}"#);
}

#[test]
fn a_server_that_shuts_down_finishes_its_write_and_hands_the_run_on() {
    let (fake, project) = slow_write_then_read();
    let token = project.publish();
    let served = project.serve(&[]);
    served.client(&token).call_in_background("run_j", json!({}));
    fake.await_count("write", 1);
    served.process.signal(Signal::TERM);
    served.process.finish().exits(0);
    assert_eq!(fake.count("read"), 0);

    let _restarted = project.serve(&[]);
    project.await_run("succeeded");
    assert_eq!((fake.count("write"), fake.count("read")), (1, 1));
}

fn catalog(keys: &str) -> String {
    format!(
        "catalog: {{tools: {{write: {{effect: write, input_schema: {{type: object}}{keys}}}}}}}"
    )
}

#[test]
fn an_idempotent_write_is_sent_again_only_while_the_catalog_still_says_so() {
    for (keys, exit, sent) in [(", idempotent: true", 0, 2), ("", 3, 1)] {
        let fake = Fake::start();
        let job = "plan: [{mcp: s, tool: write, writes: allow}]";
        fake.next("write", [Reply::Stall]);
        let project = Project::calling(&fake, &catalog(", idempotent: true"), job);
        let running = project.spawn("run", &[]);
        fake.await_count("write", 1);
        drop(running);
        project.write("pipeline.yml", pipeline(&fake, &catalog(keys), job));
        project.resume(&project.history()[0], &[]).exits(exit);
        assert_eq!(fake.count("write"), sent);
    }
}

#[test]
fn a_running_server_honours_a_revocation_that_another_process_has_saved() {
    let fake = Fake::start();
    let project = Project::calling(
        &fake,
        &catalog(""),
        "plan: [{approval: {message: ok?}}, {mcp: s, tool: write, writes: allow}]",
    );
    let _served = project.serve(&["--no-watch"]);
    let run = project.run(json!({})).waits("approval");
    project.write("pipeline.yml", pipeline(&fake, "catalog: {tools: {}}", "output: nothing"));
    project.answer(&run, "true").fails(2, "FORBIDDEN");
    assert_eq!(fake.count("write"), 0);
}

#[test]
fn a_server_for_one_job_leaves_the_runs_of_others_alone() {
    let project = Project::new(
        "jobs: [{name: a, output: 1}, {name: b, plan: [{approval: {message: ok?}}, {task: t, \
         env: [WHO], run: echo $WHO}]}]",
    );
    let mut served = project.spawn("serve", &["--stdio", "--job", "a"]);
    served.type_line(r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#);
    eventually("the server", || served.stdout().contains("jsonrpc").then_some(()));
    let project = project.env("WHO", "shell");
    let run = project.cli("run", &["--job", "b", "--json"]).waits("approval");
    assert_eq!(project.answer(&run, "true").result(), "shell");
}
