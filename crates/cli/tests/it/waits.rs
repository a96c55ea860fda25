//! Approvals and questions, from the command line.

use crate::support::*;

fn gated(fake: &Fake, approval: &str) -> Project {
    Project::calling(fake, "", &format!("plan:\n- approval: {approval}\n- {{mcp: s, tool: write}}"))
}

#[test]
fn an_approval_parks_the_run_and_later_steps_see_who_answered() {
    let project = Project::new(
        "jobs:
- name: j
  plan: [{approval: {message: 'Pay {{ .payload.sum }}?', approvers: [finance]}}]
  output: {pointer: /steps/approval/answer}",
    );
    let run = project.run(json!({"sum": 120.5})).says("answer pipeline.yml").waits("approval");
    let inbox = project.cli("inbox", &["--json"]).json();
    assert_eq!((&inbox[0]["run_id"], &inbox[0]["prompt"]), (&run["run_id"], &json!("Pay 120.5?")));

    project.answer(&run, "perhaps").fails(2, "RUN_RESPONSE_INVALID");
    let answer = project.cli("answer", &[id(&run), "true", "--comment", "fine", "--json"]).result();
    assert_eq!((&answer["by"], &answer["comment"]), (&json!("cli:tester"), &json!("fine")));
    assert_eq!(project.cli("inbox", &["--json"]).json(), json!([]));
    project.answer(&run, "false").fails(2, "RUN_NOT_WAITING").says("was approved by cli:tester");
}

#[test]
fn a_rejection_fails_the_run_before_the_write() {
    let fake = Fake::start();
    let project = gated(&fake, "{message: ok?}");
    let run = project.run(json!({})).waits("approval");
    project.answer(&run, "false").fails(1, "REJECTED");
    assert_eq!(fake.count("write"), 0);
}

#[test]
fn a_deadline_that_passed_while_nothing_ran_refuses_the_answer_and_aborts() {
    let fake = Fake::start();
    let project = gated(&fake, "{message: ok?, timeout: 700ms}");
    let run = project.run(json!({})).waits("approval");
    std::thread::sleep(Duration::from_millis(800));
    project.answer(&run, "true").fails(2, "RUN_NOT_WAITING").says("has expired");
    let _served = project.serve(&[]);
    assert_eq!(project.await_run("aborted")["error"]["code"], "WAIT_EXPIRED");
    assert_eq!(fake.count("write"), 0);
}

#[test]
fn of_answers_and_a_cancel_from_several_processes_one_wins() {
    let fake = Fake::start();
    let project = gated(&fake, "{message: ok?}");
    for round in 0..4 {
        let before = fake.count("write");
        let run = project.run(json!({})).waits("approval");
        let cancel = (round % 2 == 1).then(|| project.spawn("cancel", &[id(&run)]));
        let answers = ["true", "false", "true"]
            .map(|response| project.spawn("answer", &[id(&run), response]));
        let outputs = answers.map(Running::finish);
        let cancelled = cancel.map(Running::finish).is_some();
        let winners =
            outputs.iter().filter(|output| !output.stderr.contains("RUN_NOT_WAITING")).count();
        assert!(winners == 1 || cancelled && winners == 0, "{outputs:#?}");
        let succeeded = project.history()[0]["status"] == "succeeded";
        assert_eq!(fake.count("write") - before, usize::from(succeeded));
    }
}

#[test]
fn a_question_takes_text_or_a_value_under_its_schema() {
    let project = Project::new(
        "jobs:
- name: j
  plan:
  - {name: note, ask: {message: Why?, default: 'draft {{ .payload.n }}'}}
  - name: count
    ask:
      message: How many?
      schema: {type: object, required: [n], properties: {n: {type: integer}, unit: {default: kg}}}
  output: [{pointer: /steps/note/result}, {pointer: /steps/count/result}]",
    );
    let run = project.run(json!({"n": 1})).waits("ask");
    assert_eq!(run["waiting"]["default"], "draft 1");
    project.answer(&run, "42").waits("ask");
    project.answer(&run, r#"{"n": "two"}"#).fails(2, "RUN_RESPONSE_INVALID").says("/n");
    let stale = run["waiting"]["wait_id"].as_str().unwrap();
    project
        .cli("answer", &[id(&run), r#"{"n": 9}"#, "--wait-id", stale, "--json"])
        .fails(2, "RUN_NOT_WAITING");
    assert_eq!(project.answer(&run, r#"{"n": 2}"#).result(), json!(["42", {"n": 2, "unit": "kg"}]));
}

#[test]
fn writes_approve_shows_the_exact_arguments_first() {
    let fake = Fake::start();
    let job = "plan:
- mcp: s
  tool: write
  arguments: {sum: {pointer: /payload/sum}}
  writes: {approve: {approvers: [finance], when: {pointer: /payload/sum, gt: 100}}}";
    let project = Project::calling(&fake, "", job);
    project.run(json!({"sum": 100})).exits(0);
    let run = project.run(json!({"sum": 101})).waits("write");
    assert_eq!(
        (&run["waiting"]["details"]["arguments"], fake.count("write")),
        (&json!({"sum": 101}), 1)
    );
    assert_eq!(project.answer(&run, "true").result(), json!({"sum": 101}));

    let project = Project::calling(&fake, "", "plan: [{mcp: s, tool: write, writes: approve}]");
    project.answer(&project.run(json!({})).waits("write"), "false").fails(1, "REJECTED");
    assert_eq!(fake.count("write"), 2);
}

#[test]
fn a_waiting_run_can_be_answered_while_the_file_is_broken() {
    let fake = Fake::start();
    let project = gated(&fake, "{message: ok?}");
    let run = project.run(json!({})).waits("approval");
    project.write("pipeline.yml", "jobs: [");
    project.cli("inbox", &[]).exits(0).says("ok?");
    project.answer(&run, "true").exits(0).says("last good version");
}

#[test]
fn an_answer_is_not_spent_in_a_shell_that_could_not_finish_the_run() {
    let fake = Fake::start();
    let job = "plan: [{approval: {message: ok?}}, {mcp: s, tool: write}]";
    let project = Project::calling(&fake, "auth: {type: bearer, api_key_env: SHOP_TOKEN}", job);
    let project = project.on_sqlite();
    project.write(".env", "SHOP_TOKEN=abcdef123456");
    let run = project.run(json!({})).waits("approval");
    let served = project.serve(&[]);
    project.write(".env", "");
    project.answer(&run, "true").exits(0);

    drop(served);
    project.write(".env", "SHOP_TOKEN=abcdef123456");
    let run = project.run(json!({})).waits("approval");
    project.write(".env", "");
    project.answer(&run, "true").fails(2, "INVALID_CONFIGURATION").says("SHOP_TOKEN");
    assert_eq!(project.history()[0]["status"], "waiting");
}

#[test]
fn a_prompt_cannot_redraw_the_terminal() {
    let project =
        Project::new("jobs: [{name: j, plan: [{approval: {message: '{{ .payload.text }}'}}]}]");
    let output = project.run(json!({"text": "9000\u{1b}[4D9\r\u{202e}"})).exits(3);
    assert!(output.stderr.contains(r"9000\u001b[4D9\u000d\u202e"), "{}", output.stderr);
}
