//! Runs that release 0.1.0 left waiting or failed go on, and repeat nothing.
//!
//! The state has every kind of key and record that its binary writes. The pipeline beside it says
//! what each run had done. The servers and the ledger here start empty, so they show only what is
//! done afterwards.

use crate::support::*;
use std::path::Path;

pub const FOLDER: &str = "0.1.0-journals";
/// Its hash is in that state, and nowhere else.
const TOKEN: &str = "wft_MrLlWulHqifGpHzxP4R1fMwhjJc7YxkZaW9J1clq";
const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";
const YES: &str = r#"{"ok": true}"#;

/// A copy of the state, and the newest run of one job in it.
struct Left {
    project: Project,
    fake: Fake,
    model: Model,
    run: Value,
}

impl Left {
    fn by(job: &str) -> Self {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it");
        let fake = Fake::modern();
        let model = Model::replying([says("done")]);
        let project = Project::new("")
            .on_sqlite()
            .env("RATCHETFLOW_STATE", "state")
            .env("S", &fake.url)
            .env("M", &format!("{}/v1", model.web.origin))
            .env("STDIO_SERVER", tests.join("support/stdio_server.sh").to_str().unwrap());
        let folder = format!("{}/released/{FOLDER}/.", tests.display());
        project.spawn_program("cp", &["-R", &folder, "."]).finish().exits(0);
        project.write("fixed", "");
        postpone_deadlines(&project);
        let upsert = json!({
            "name": "upsert",
            "inputSchema": {"type": "object"},
            "annotations": {"idempotentHint": true},
        });
        fake.tools.lock().as_array_mut().unwrap().push(upsert);
        let run = project.cli("runs", &["--json", "--job", job]).exits(0).json()[0].take();
        Self { project, fake, model, run }
    }

    fn answer(&self, response: &str) -> Output {
        self.project.answer(&self.run, response)
    }

    fn resume(&self) -> Output {
        self.project.resume(&self.run, &[])
    }

    #[track_caller]
    fn edit(&self, old: &str, new: &str) {
        let pipeline = self.project.read("pipeline.yml");
        assert_eq!(pipeline.matches(old).count(), 1);
        self.project.write("pipeline.yml", pipeline.replace(old, new));
    }

    /// `calls` has the argument `n` of every tool call, reads too, and `commands` is the ledger.
    #[track_caller]
    fn did(&self, calls: Value, commands: &[&str]) {
        let received = self.fake.received("tools/call");
        let sent = Value::from_iter(received.iter().map(|call| call.arguments()["n"].clone()));
        assert_eq!(sent, calls);
        assert_eq!(self.project.ledger(), commands);
    }
}

/// A tool's form and a login last for a week, whatever the pipeline says, and no wait for ever.
fn postpone_deadlines(project: &Project) {
    let state = rusqlite::Connection::open(project.path("state/state.db")).unwrap();
    let postpone = "UPDATE waits SET expires_at = unixepoch('now', '+1 day') * 1000
                    WHERE state = 'open' AND expires_at IS NOT NULL";
    assert!(state.execute(postpone, []).unwrap() > 0);
}

/// For a job whose result is that of its last call.
#[track_caller]
fn after_a_yes(job: &str, calls: Value, commands: &[&str]) {
    let left = Left::by(job);
    let result = left.answer("true").result();
    assert_eq!(Some(&result["n"]), calls.as_array().unwrap().last());
    left.did(calls, commands);
    assert_eq!(left.model.requests().len(), 0);
}

#[test]
fn in_a_cell() {
    let left = Left::by("cell");
    let result = left.answer("true").result();
    left.did(json!(["second b", "first c", "second c"]), &[]);
    assert_eq!(result, json!([{"n": "second a"}, {"n": "second b"}, {"n": "second c"}]));
}

#[test]
fn in_nested_cells_with_outputs() {
    let left = Left::by("nested_cells");
    assert_eq!(left.answer("true").result(), json!(["a1 a2", "b1 b2"]));
    left.did(json!([]), &["b1 b2"]);
}

#[test]
fn in_a_later_visit() {
    after_a_yes("loop", json!(["last"]), &[]);
}

#[test]
fn a_further_visit_is_a_new_write() {
    let left = Left::by("loop");
    left.answer("false").waits("approval");
    assert_eq!(left.answer("true").result()["n"], "last");
    left.did(json!(["draft", "last"]), &["draft"]);
}

#[test]
fn in_a_second_attempt_that_has_sent_a_write_again() {
    after_a_yes("attempt_after_write", json!(["last"]), &[]);
}

#[test]
fn in_a_second_attempt_before_a_write_of_the_first() {
    after_a_yes("attempt_before_write", json!(["last"]), &[]);
}

#[test]
fn in_a_sub_job() {
    let left = Left::by("sub_job");
    assert_eq!(left.answer("true").result(), "second one, second two");
    left.did(json!(["second two"]), &[]);
}

#[test]
fn in_and_after_blocks_that_fail_fast() {
    let left = Left::by("fail_fast");
    assert_eq!(left.answer("true").result(), json!([{"n": "first"}, {"n": "last"}]));
    left.did(json!(["last"]), &[]);
}

#[test]
fn in_and_after_a_race() {
    after_a_yes("race", json!(["w"]), &[]);
}

#[test]
fn after_a_hook_that_outlasted_its_grace() {
    after_a_yes("grace", json!(["last"]), &[]);
}

#[test]
fn in_a_failure_hook() {
    let left = Left::by("failure_hook");
    left.answer("true").fails(1, "COMMAND_FAILED");
    left.did(json!(["last"]), &["always"]);
}

#[test]
fn in_ensure() {
    let left = Left::by("ensure");
    assert_eq!(left.answer("true").result(), "work");
    left.did(json!(["last"]), &[]);
}

#[test]
fn after_a_timeout_in_a_try() {
    after_a_yes("timeout_in_try", json!(["TIMEOUT"]), &[]);
}

#[test]
fn under_a_jobs_timeout() {
    after_a_yes("job_timeout", json!(["last"]), &[]);
}

#[test]
fn after_guards() {
    after_a_yes("guards", json!(["last"]), &[]);
}

#[test]
fn after_gets() {
    let left = Left::by("get");
    let fetched = r#"fetched fetched { "id": 3 }"#;
    assert_eq!(left.answer("true").result(), fetched);
    left.did(json!([]), &[fetched]);
}

#[test]
fn after_puts() {
    after_a_yes("put", json!(["packed"]), &["put after 2"]);
}

#[test]
fn after_load_var_and_an_answer() {
    let left = Left::by("load_var");
    assert_eq!(left.answer("7").result()["n"], "packed yes 7");
    left.did(json!(["packed yes 7"]), &[]);
}

#[test]
fn after_pages() {
    after_a_yes("pages", json!([[1, 2, 3]]), &[]);
}

#[test]
fn after_retried_calls() {
    after_a_yes("retried", json!(["last"]), &[]);
}

#[test]
fn at_a_tools_second_form() {
    let left = Left::by("form");
    assert_eq!(left.answer(YES).result()["n"], "form");
    left.did(json!(["form"]), &[]);
    let params = &left.fake.received("write")[0].json["params"];
    assert_eq!(params["requestState"], "second");
    assert_eq!(params["inputResponses"]["second"]["content"], json!({"ok": true}));
}

#[test]
fn after_a_form_that_held_its_call() {
    after_a_yes("held_form", json!(["last"]), &[]);
}

#[test]
fn at_the_second_form_of_a_tools_task() {
    let left = Left::by("tool_task");
    left.fake.on("tasks/update", |request| request.result(json!({"resultType": "complete"})));
    left.fake.on("tasks/get", |request| {
        request.result(json!({
            "resultType": "complete", "taskId": "t1", "ttlMs": null, "status": "completed",
            "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z",
            "result": {"content": [], "structuredContent": {"n": "finished"}},
        }))
    });
    assert_eq!(left.answer(YES).result()["n"], "finished");
    left.did(json!([]), &[]);
    let [update] = &left.fake.received("tasks/update")[..] else { panic!("one update is due") };
    assert_eq!(update.json["params"]["taskId"], "t1");
    assert_eq!(update.json["params"]["inputResponses"]["q1"]["content"], json!({"ok": true}));
}

#[test]
fn beside_a_wait_for_a_login() {
    let left = Left::by("login");
    let waits = left.run["waits"].as_array().unwrap();
    assert!(waits.iter().any(|wait| wait["kind"] == "login"));
    let approval = waits.iter().find(|wait| wait["kind"] == "approval").unwrap();
    let wait_id = approval["wait_id"].as_str().unwrap();
    let answer = [id(&left.run), "true", "--json", "--wait-id", wait_id];
    assert_eq!(left.project.cli("answer", &answer).result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn at_a_writes_approval() {
    after_a_yes("approve", json!(["last"]), &[]);
}

#[test]
fn an_uncertain_write_is_sent_only_for_a_retry() {
    for job in ["uncertain", "uncertain_again"] {
        for (response, calls) in [("done", json!(["last"])), ("retry", json!(["lost", "last"]))] {
            let left = Left::by(job);
            assert_eq!(left.answer(response).result()["n"], "last");
            left.did(calls, &[]);
        }
    }
}

#[test]
fn a_write_that_a_kill_cut_off_is_uncertain() {
    let left = Left::by("killed");
    left.resume().waits("uncertain");
    assert_eq!(left.answer("done").result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn in_an_agent() {
    let left = Left::by("agent");
    assert_eq!(left.answer("true").result(), "drafted shelled late");
    left.did(json!(["approved"]), &["drafted shelled late"]);
    assert_eq!(left.model.requests().len(), 1);
    let told = left.model.results();
    let due = ["packed", "look", "error", "", "exit_code", "exit_code", "written", "", "approved"];
    assert_eq!(told.len(), due.len(), "{told:#?}");
    assert!(told.iter().zip(due).all(|(result, word)| result.contains(word)), "{told:#?}");
}

#[test]
fn after_agents() {
    let left = Left::by("finished_agents");
    let shown = r#"["written",null] packed"#;
    assert_eq!(left.answer("true").result(), shown);
    left.did(json!([]), &[shown]);
    assert_eq!(left.model.requests().len(), 0);
}

#[test]
fn within_its_callers_trace() {
    let left = Left::by("traced");
    assert_eq!(left.answer("true").result()["n"], "last");
    left.did(json!(["last"]), &[]);
    let meta = &left.fake.received("write")[0].json["params"]["_meta"];
    assert!(meta["traceparent"].as_str().is_some_and(|parent| parent.contains(TRACE_ID)), "{meta}");
}

#[test]
fn resumed_and_before_inherited_writes() {
    after_a_yes("resumed_before", json!(["last"]), &[]);
}

#[test]
fn resumed_and_between_inherited_writes() {
    after_a_yes("resumed_between", json!(["last"]), &[]);
}

#[test]
fn resumed_and_after_inherited_writes() {
    after_a_yes("resumed_after", json!(["last"]), &[]);
}

#[test]
fn resumed_and_before_the_write_that_from_named() {
    after_a_yes("resumed_from", json!(["second", "last"]), &[]);
}

#[test]
fn resumed_and_at_the_approval_of_an_inherited_write() {
    after_a_yes("resumed_approve", json!(["last"]), &[]);
}

#[test]
fn resumed_and_between_inherited_races_and_loops() {
    after_a_yes("resumed_race_and_loop", json!(["w1 2 w2 2"]), &[]);
}

#[test]
fn resumed_and_between_inherited_agents() {
    after_a_yes("resumed_agent", json!(["written written"]), &[]);
}

#[test]
fn a_resume_repeats_no_write() {
    let left = Left::by("failed_after_write");
    assert_eq!(left.resume().result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn a_resume_repeats_no_write_that_was_renamed() {
    let left = Left::by("failed_after_write");
    left.edit("name: charge,", "name: bill,");
    assert_eq!(left.resume().result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn a_resume_leaves_a_declined_write_that_a_route_handled() {
    let left = Left::by("failed_after_route");
    assert_eq!(left.resume().result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn a_resume_is_refused_a_command_that_a_cancel_stopped() {
    let left = Left::by("cancelled");
    left.resume().fails(2, "RESUME_REFUSED");
    left.did(json!([]), &[]);
}

#[test]
fn a_resume_repeats_no_write_that_was_only_inherited() {
    let left = Left::by("failed_before_inherited_write");
    assert_eq!(left.resume().result()["n"], "last");
    left.did(json!(["last"]), &[]);
}

#[test]
fn a_resume_is_refused_what_may_be_an_inherited_write_in_another_form() {
    let left = Left::by("failed_before_inherited_write");
    left.edit("name: refund, arguments: { n: refund }", "name: repay, arguments: { n: repay }");
    left.resume().fails(2, "RESUME_REFUSED");
    left.did(json!([]), &[]);
}

#[test]
fn every_transcript_prints_and_a_token_sees_no_cells_values() {
    let waiting = Left::by("private_wait");
    let project = &waiting.project;
    let runs = project.history();
    assert_eq!(runs.len(), 51);
    for run in &runs {
        project.cli("runs", &[id(run)]).exits(0).says(id(run));
        let printed = project.cli("runs", &[id(run), "--json"]).exits(0).json();
        let entries = printed["transcript"].as_array().unwrap();
        assert!(!entries.is_empty(), "{printed}");
        assert!(entries.iter().all(|entry| entry["kind"].is_string()), "{printed}");
        assert!(entries.iter().any(|entry| entry["step"].is_string()), "{printed}");
    }

    let served = project.serve(&[]);
    let hides_values = |run: &Value, status: &str| {
        project.cli("runs", &[id(run)]).exits(0).says("secret-");
        let seen = served.client(TOKEN).call("get_run", json!({"run_id": id(run)}));
        assert_eq!(seen["status"], status, "{seen}");
        assert!(!seen.to_string().contains("secret-"), "{seen}");
    };
    hides_values(runs.iter().find(|run| run["job"] == "private_error").unwrap(), "failed");
    hides_values(&waiting.run, "waiting");
    // The run's error is now made from the failure that its journal held.
    waiting.answer("true").fails(1, "COMMAND_FAILED").says("secret-three");
    hides_values(&waiting.run, "failed");
}
