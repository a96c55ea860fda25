//! `attempts` under the rule for writes: what happened stands, and all else runs afresh.

use crate::support::*;

#[test]
fn a_rejection_in_any_branch_ends_the_attempts() {
    for block in
        ["in_parallel: [FAILS, ASKS]", "in_parallel: [ASKS, FAILS]", "race: {steps: [FAILS, ASKS]}"]
    {
        let block = block
            .replace("FAILS", "{task: t, effect: read, run: echo try >> ~/ledger; false}")
            .replace("ASKS", "{approval: {message: ok?}}");
        let project = Project::job(&format!("plan: [{{attempts: 3, {block}}}]"));
        project.answer(&project.run(json!({})).waits("approval"), "false").exits(1);
        assert_eq!(project.ledger(), ["try"], "{block}");
    }
}

#[test]
fn a_task_that_cannot_be_asked_about_is_in_doubt() {
    let fake = Fake::modern();
    fake.on("write", |request| {
        request.result(json!({"resultType": "task", "taskId": "t", "status": "working"}))
    });
    fake.on("tasks/get", |request| request.error(-32029, "slow down"));
    Project::calling(&fake, "request_timeout: 1", "plan: [{mcp: s, tool: write, attempts: 3}]")
        .run(json!({}))
        .waits("uncertain");
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn a_write_whose_result_is_unusable_has_still_happened() {
    for step in [
        "{mcp: s, tool: write, items: /created, attempts: 3}",
        "{do: [{mcp: s, tool: write, items: /created}], attempts: 3}",
    ] {
        let fake = Fake::start();
        let project = Project::calling(&fake, "", &format!("plan: [{step}]"));
        let failed = project.run(json!({})).exits(2).json();
        let failed = project.resume(&failed, &[]).exits(2).json();
        assert_eq!(fake.count("write"), 1, "{step}");

        fake.on("write", |request| request.structured(json!({"created": [1]})));
        assert_eq!(project.resume(&failed, &["--retry", "write"]).result(), json!([1]));
    }
}

#[test]
fn a_write_that_a_person_called_done_has_happened() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let project =
        Project::calling(&fake, "", "plan: [{mcp: s, tool: write, items: /created, attempts: 3}]");
    project.answer(&project.run(json!({})).waits("uncertain"), "done").exits(2);
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn a_write_and_the_reads_before_it_stand_and_the_rest_runs_afresh() {
    let steps = "[{task: look, effect: read, run: echo look >> ~/ledger; wc -l < ~/ledger}, \
                 {task: pay, run: 'echo pay{{ .steps.look.result }} >> ~/ledger'}, \
                 {task: again, effect: read, run: echo again >> ~/ledger}, \
                 {task: check, run: test $(grep -c again ~/ledger) = 3}]";
    for jobs in [
        format!("[{{name: j, plan: [{{do: {steps}, attempts: 3}}]}}]"),
        format!("[{{name: j, plan: [{{job: k, attempts: 3}}]}}, {{name: k, plan: {steps}}}]"),
    ] {
        let project = Project::new(&format!("jobs: {jobs}"));
        project.cli("run", &["--job", "j"]).exits(0);
        assert_eq!(project.ledger(), ["look", "pay1", "again", "again", "again"], "{jobs}");
    }
}

#[test]
fn only_the_declined_cell_is_sent_again() {
    let project = Project::job(
        "plan:
- attempts: 2
  do:
  - task: pay
    across: [{var: n, values: [1, 2, 3]}]
    run: 'echo {{ .vars.n }} >> ~/ledger; test {{ .vars.n }} != 2 -o $(grep -c 2 ~/ledger) = 2'",
    );
    project.run(json!({})).exits(0);
    assert_eq!(project.ledger(), ["1", "2", "3", "2"]);
}

#[test]
fn a_decline_that_was_handled_is_not_what_the_attempts_recover_from() {
    let project = Project::job(
        "plan:
- attempts: 2
  do:
  - try: {task: card, run: echo card >> ~/ledger; false}
  - {task: check, effect: read, run: 'false'}",
    );
    project.run(json!({})).exits(1);
    assert_eq!(project.ledger(), ["card"]);
}

#[test]
fn what_a_handled_failure_wrote_stands_through_the_attempts_of_a_resumed_run() {
    let project = Project::new(
        "jobs:
- name: j
  plan:
  - {attempts: 2, do: [{try: {job: k}}, {task: check, effect: read, run: 'false'}]}
- name: k
  plan: [{task: pay, run: echo paid >> ~/ledger}, {task: card, run: echo card >> ~/ledger; false}]",
    );
    let failed = project.cli("run", &["--job", "j", "--json"]).exits(1).json();
    project.resume(&failed, &[]).exits(1);
    assert_eq!(project.ledger(), ["paid", "card"]);
}
