//! `test --cases`, and runs exported as cases.

use crate::support::*;

fn try_cases(project: &Project, cases: &str, args: &[&str]) -> Output {
    project.write("cases.yaml", cases);
    project.cli("test", &[&["--cases", "cases.yaml"], args].concat())
}

#[test]
fn the_examples_pass_their_cases_with_no_variable_set() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    for (file, folder, summary) in
        [("intake", "intake", "7 of 7"), ("support/support.yml", "support", "3 of 3")]
    {
        let args = [
            "test",
            &format!("{examples}/{file}"),
            "--cases",
            &format!("{examples}/{folder}/cases.yaml"),
        ];
        Project::new("").spawn_program("ratchetflow", &args).finish().exits(0).says(summary);
    }
}

#[test]
fn nothing_goes_out_and_a_missing_fake_fails_even_under_try() {
    let fake = Fake::start();
    let model = Model::replying([says("hi")]);
    let job = "notify: {url: $HOOK}\n\
               plan: [{try: {mcp: s, tool: write}}, {try: {task: t, run: touch ~/ran}}, \
               {try: {agent: a, prompt: x}}, {try: {handler: h}}]";
    let project = model.project(&fake, "", job).env("HOOK", &fake.url);
    try_cases(&project, "cases: [{name: a <b>}]", &["--junit", "report.xml"])
        .exits(1)
        .says("a call of s.write")
        .says("a command of step `t`")
        .says("a turn of step `a`")
        .says("handler h");
    assert!(
        fake.web.requests().is_empty()
            && model.web.requests().is_empty()
            && !project.path("ran").exists()
            && !project.path(".ratchetflow").exists()
    );
    assert!(
        project.read("report.xml").contains(r#"<testcase name="a &lt;b&gt;""#)
            && project.read("report.xml").contains("<failure")
    );
}

#[test]
fn a_failing_case_shows_expected_beside_actual() {
    let project = Project::job("output: {total: 2}");
    try_cases(&project, "cases: [{name: sum, expect: {values: {/final_state/total: 3}}}]", &[])
        .exits(1)
        .says("/final_state/total\n    expected: 3\n    actual:   2");
    try_cases(
        &project,
        "cases: [{name: unasked, answers: [{step: approval, response: true}]}]",
        &[],
    )
    .exits(1)
    .says("a wait");
    try_cases(&project, "cases: [{name: typo, expect: {eror: TIMEOUT}}]", &[])
        .exits(2)
        .says("did you mean `error`?");
    try_cases(&project, "cases: []", &[]).exits(2).says("no case");
}

#[test]
fn an_exported_run_passes_offline_until_the_job_changes() {
    let fake = Fake::start();
    let model = Model::replying([calls([("s__read", json!({"q": "007"}))]), says("no")]);
    let job = "plan:
- {mcp: s, tool: read, across: [{var: n, values: [1, 2]}], max_in_flight: 2, arguments: {n: {pointer: /vars/n}}}
- {agent: a, prompt: go}
- {task: t, run: echo 1.10, when: 'true'}
- approval: {message: ok?}
- {mcp: s, tool: write, arguments: {run: {pointer: /metadata/run_id}, said: {pointer: /steps/a/result}, n: {pointer: /steps/t/result}}}";
    let project = model.project(&fake, "tools: [{mcp: s, tool: read}]", job);
    fake.next("write", [Reply::HangUp]);
    let run = project
        .answer(&project.run(json!({"big": u64::MAX})).waits("approval"), "true")
        .waits("uncertain");
    project.answer(&run, "retry").exits(0);
    let case = project.cli("runs", &[id(&run), "--export-case"]).exits(0).stdout;
    let requests = fake.web.requests().len();
    try_cases(&project, &case, &[]).exits(0);
    assert_eq!(fake.web.requests().len(), requests);
    let original = project.read("pipeline.yml");
    for (from, to) in [
        ("said:", "told:"),
        ("approval: {message: ok?}", "{task: t, run: x, when: {pointer: /payload/big, lt: 0}}"),
    ] {
        project.write("pipeline.yml", original.replace(from, to));
        try_cases(&project, &case, &[]).exits(1);
    }
}

#[test]
fn live_cases_ask_the_real_model_and_keep_their_fakes() {
    let fake = Fake::start();
    let model = Model::replying([says("yes"), says("no"), says("yes")]);
    let project = model.project(&fake, "", "plan: [{mcp: s, tool: write}, {agent: a, prompt: go}]");
    let cases = "cases: [{name: c, tools: {s: {write: {text: ok}}}, turns: {a: [{text: 'yes'}]}, \
                 expect: {values: {/final_state: 'yes'}}}]";
    let report = try_cases(&project, cases, &["--live", "--repeat", "4", "--json"]).exits(1).json();
    assert_eq!(
        (&report[0]["pass_rate"], &report[0]["tokens_in"], fake.count("write")),
        (&json!(0.75), &json!(90), 0)
    );
}

#[test]
fn a_removed_or_changed_command_fails_its_exported_case_and_a_typo_lets_nothing_out() {
    let plan =
        |steps: &str| format!("jobs: [{{name: j, plan: [{steps}{{task: last, run: 'true'}}]}}]");
    let project = Project::new(&plan("{task: deploy, run: echo x >> ~/ledger}, "));
    let case = project.cli("runs", &[id(&project.run(json!({})).json()), "--export-case"]).stdout;
    try_cases(&project, &case.replace("deploy:", "deplyo:"), &["--live"]).exits(1);
    assert_eq!(project.ledger().len(), 1);
    for steps in ["", "{task: deploy, run: echo y}, "] {
        project.write("pipeline.yml", plan(steps));
        try_cases(&project, &case, &[]).exits(1).says("deploy");
    }
}

#[test]
fn numbers_are_compared_by_value() {
    let project = Project::job("output: 40.0");
    let expecting =
        |sum| format!("cases: [{{name: a, expect: {{values: {{/final_state: {sum}}}}}}}]");
    try_cases(&project, &expecting(40), &[]).exits(0);
    try_cases(&project, &expecting(41), &[]).exits(1);
}
