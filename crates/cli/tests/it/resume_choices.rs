//! What a person can choose at a resume: `--retry`, `--from` and `--dry-run`.

use crate::support::*;
use parking_lot::Mutex;

/// Fails until the file `fixed` is there.
const SHIP: &str = "{task: ship, run: test -e ~/fixed}";

fn pay(name: &str) -> String {
    format!("{{task: pay, run: echo {name} >> ~/ledger}}")
}

fn steps_in(preview: &Value, list: &str) -> Vec<String> {
    let items = preview[list].as_array().unwrap();
    items.iter().map(|item| item["step"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn retry_sends_the_failed_cells_of_a_batch_and_not_the_finished_ones() {
    let project = Project::job(
        "plan:
- try:
    task: pay
    across: [{var: n, values: [1, 2, 3]}]
    run: 'echo {{ .vars.n }} >> ~/ledger; test {{ .vars.n }} != 2 -o -e ~/fixed'
- {task: report, run: echo report >> ~/ledger}",
    );
    let succeeded = project.run(json!({})).exits(0).json();
    project.write("fixed", "");
    project.resume(&succeeded, &[]).fails(2, "RESUME_REFUSED").says("--retry").says("--from");
    project.resume(&succeeded, &["--retry", "pay"]).exits(0);
    assert_eq!(project.ledger(), ["1", "2", "3", "report", "2"]);
}

#[test]
fn from_takes_a_path_or_a_number_where_a_name_fits_several_steps() {
    for from in ["pay#2", "k/pay"] {
        let project = Project::new(&format!(
            "jobs: [{{name: j, plan: [{}, {{job: k}}], on_success: {{task: tell, run: echo told >> \
             ~/ledger}}}}, {{name: k, plan: [{}]}}]",
            pay("outer"),
            pay("inner")
        ));
        let run = project.cli("run", &["--job", "j", "--json"]).exits(0).json();
        project.resume(&run, &["--from", "pay"]).exits(2).says("pay#1").says("pay#2");
        project.resume(&run, &["--from", from]).exits(0);
        assert_eq!(project.ledger(), ["outer", "inner", "told", "inner", "told"], "{from}");
    }
}

#[test]
fn a_dry_run_shows_each_repeat_with_its_arguments_and_changes_nothing() {
    let fake = Fake::start();
    let job = format!(
        "plan: [{{mcp: s, tool: read}}, {{mcp: s, tool: write, arguments: {{amount: 5}}}}, {SHIP}]"
    );
    let project = Project::calling(&fake, "", &job);
    let failed = project.run(json!({})).exits(1).json();
    let requests = fake.web.requests().len();

    let plain = project.resume(&failed, &["--dry-run"]).exits(0).json();
    assert_eq!(steps_in(&plain, "stands"), ["read", "write"]);
    assert_eq!(steps_in(&plain, "runs"), ["ship"]);
    assert_eq!(plain["repeats"], json!([]));

    let again = project.resume(&failed, &["--dry-run", "--from", "write"]).exits(0).json();
    assert_eq!(steps_in(&again, "runs"), ["write", "ship"]);
    assert_eq!(steps_in(&again, "repeats"), ["write"]);
    assert_eq!(again["repeats"][0]["arguments"], json!({"amount": 5}));
    project
        .cli("run", &["--resume", id(&failed), "--dry-run", "--from", "write"])
        .says("\"amount\":5");
    assert_eq!((project.history().len(), fake.web.requests().len()), (1, requests));
}

#[test]
fn a_write_that_a_failure_hook_has_probably_undone_needs_a_choice() {
    let fake = Fake::start();
    let project = Project::calling(
        &fake,
        "",
        &format!(
            "plan: [{{mcp: s, tool: write, name: book, arguments: {{id: 7}}}}, {SHIP}]
on_failure: {{mcp: s, tool: write, name: cancel, arguments: {{cancel: {{pointer: /steps/book/result/id}}}}}}"
        ),
    );
    let failed = project.run(json!({})).exits(1).json();
    project.write("fixed", "");
    project.resume(&failed, &[]).fails(2, "RESUME_REFUSED").says("undone").says("--from book");
    project.resume(&failed, &["--from", "book"]).exits(0);
    assert_eq!(fake.count("write"), 3);
}

#[test]
fn a_command_that_we_stopped_is_sent_again_by_retry() {
    let project = Project::job(
        "plan: [{task: pay, timeout: 1s, run: echo paid >> ~/ledger; test -e ~/fixed || sleep 60}]",
    );
    let failed = project.run(json!({})).fails(1, "TIMEOUT").json();
    project.write("fixed", "");
    project.resume(&failed, &[]).fails(2, "RESUME_REFUSED").says("--retry pay");
    project.resume(&failed, &["--retry", "pay"]).exits(0);
    assert_eq!(project.ledger(), ["paid", "paid"]);
}

#[test]
fn a_write_called_done_is_given_its_result_at_the_resume() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let project = Project::calling(
        &fake,
        "",
        "plan: [{mcp: s, tool: write}, {task: tell, run: 'echo {{ .steps.write.result.id }}'}]",
    );
    let failed = project.answer(&project.run(json!({})).waits("uncertain"), "done").exits(2).json();
    let asked = project.resume(&failed, &[]).waits("uncertain");
    let told = project.answer(&asked, r#"{"decision": "done", "result": {"id": "r7"}}"#).result();
    assert_eq!((told, fake.count("write")), (json!("r7"), 1));
}

#[test]
fn each_parallel_branch_takes_a_from_of_its_own() {
    let branches =
        ["a", "b", "c"].map(|name| format!("{{task: {name}, run: echo {name}1 >> ~/ledger}}"));
    let project = Project::job(&format!(
        "plan: [{{in_parallel: {{limit: 1, steps: [{}]}}}}, {SHIP}]",
        branches.join(", ")
    ));
    let failed = project.run(json!({})).exits(1).json();
    project.write("fixed", "");
    project.write(
        "pipeline.yml",
        project.read("pipeline.yml").replace("a1", "a2").replace("c1", "c2"),
    );
    project.resume(&failed, &["--from", "a"]).fails(2, "RESUME_REFUSED").says("add `--from c`");
    let failed = project.history().remove(0);
    project.resume(&failed, &["--from", "a", "--from", "c"]).exits(0);
    assert_eq!(project.ledger(), ["a1", "b1", "c1", "a2", "c2"]);
}

#[test]
fn an_undone_write_is_sent_again_for_its_own_cell_and_no_other_choice_passes_it() {
    let fake = Fake::start();
    let declines = Mutex::new(true);
    fake.script(move |request| {
        let is_declined =
            request.arguments()["charge"] == "2" && std::mem::take(&mut *declines.lock());
        is_declined.then(|| request.text("no", true))
    });
    let project = Project::calling(
        &fake,
        "",
        "plan:
- try: {task: mail, run: 'false'}
- across: [{var: n, values: [1, 2]}]
  do:
  - {mcp: s, tool: write, name: reserve, arguments: {reserve: '{{ .vars.n }}'}}
  - mcp: s
    tool: write
    name: charge
    arguments: {charge: '{{ .vars.n }}'}
    on_failure: {mcp: s, tool: write, arguments: {release: {pointer: /steps/reserve/result/reserve}}}",
    );
    let failed = project.run(json!({})).exits(1).json();
    project
        .resume(&failed, &["--retry", "mail"])
        .fails(2, "RESUME_REFUSED")
        .says("--retry reserve");
    let sent_before = fake.count("write");
    project.resume(&failed, &["--retry", "reserve"]).exits(0);
    let sent = fake.received("write");
    let resent: Vec<_> = sent[sent_before..].iter().map(Request::arguments).collect();
    assert_eq!(resent, [&json!({"reserve": "2"}), &json!({"charge": "2"})]);
}

#[test]
fn an_approval_is_asked_again_after_a_retried_step_has_failed_anew() {
    let project = Project::job(&format!(
        "plan: [{{try: {{task: fraud, effect: read, run: 'false'}}}}, {{approval: {{message: ok?}}}}, {SHIP}]"
    ));
    let failed = project.answer(&project.run(json!({})).waits("approval"), "true").exits(1).json();
    let failed = project.resume(&failed, &[]).exits(1).json();
    project.resume(&failed, &["--retry", "fraud"]).waits("approval");
}
