//! Hooks, routes, blocks and cells.

use crate::support::*;

#[test]
fn the_execution_log_shows_what_ran() {
    let ok = |name: &str| format!("{{task: {name}, run: 'true'}}");
    let bad = |name: &str| format!("{{task: {name}, run: 'false'}}");
    let slow = "{task: slow, run: sleep 60}";
    let hooks = format!(
        "on_success: {}, on_failure: {}, on_error: {}, ensure: {}",
        ok("s"),
        ok("f"),
        ok("e"),
        ok("z")
    );
    let cases = [
        (format!("{{task: a, run: 'true', {hooks}}}"), "a, s, z", "succeeded"),
        (format!("{{task: a, run: 'false', {hooks}}}, {}", ok("b")), "a, f, z", "failed"),
        (format!("{{task: a, run: 'echo {{{{ .payload.x }}}}', {hooks}}}"), "a, e, z", "failed"),
        (
            format!("{{task: a, run: 'true', when: 'false', {hooks}}}, {}", ok("b")),
            "b",
            "succeeded",
        ),
        (format!("{{task: a, run: 'true', ensure: {}}}, {}", bad("z"), ok("b")), "a, z", "failed"),
        (
            format!("{{do: [{}, {}, {}], {hooks}}}", ok("a"), bad("b"), ok("c")),
            "a, b, f, z",
            "failed",
        ),
        (format!("{{try: {}, {hooks}}}, {}", bad("a"), ok("b")), "a, f, z, b", "succeeded"),
        (
            format!("{{task: a, run: 'false', to: {{failure: c}}}}, {}, {}", ok("b"), ok("c")),
            "a, c",
            "succeeded",
        ),
        (
            format!("{}, {{task: b, run: 'false', to: {{failure: a}}, max_visits: 2}}", ok("a")),
            "a, b, a, b",
            "failed",
        ),
        (
            format!("{{in_parallel: [{{task: a, run: sleep 0.2}}, {}, {}]}}", bad("b"), ok("c")),
            "a, b, c",
            "failed",
        ),
        (
            format!(
                "{{in_parallel: {{limit: 2, fail_fast: true, steps: [{slow}, {}, {}]}}}}",
                bad("b"),
                ok("c")
            ),
            "slow, b",
            "failed",
        ),
        (format!("{{race: {{steps: [{slow}, {}]}}}}, {}", ok("b"), ok("c")), "b, c", "succeeded"),
        (format!("{{race: {{steps: [{}, {}]}}}}", bad("a"), bad("b")), "a, b", "failed"),
        (
            "{task: a, run: '[ {{ .vars.y }} = 2 ]', across: [{var: y, values: [1, 2]}, {var: x, \
             values: [p, q]}]}"
                .into(),
            "'a [x=p y=1]', 'a [x=q y=1]', 'a [x=p y=2]', 'a [x=q y=2]'",
            "failed",
        ),
        (
            "{task: 'a-{{ .vars.x }}', run: 'true', across: [{var: x, values: [1, 2]}], \
             max_in_flight: 2}"
                .into(),
            "a-1, a-2",
            "succeeded",
        ),
        (format!("{{do: [{slow}, {}], timeout: 100ms, {hooks}}}", ok("b")), "slow, f, z", "failed"),
    ];
    let job = |(number, (plan, log, outcome)): (usize, &(String, &str, &str))| {
        format!(
            "- {{name: j{number}, plan: [{plan}], assert: {{execution: [{log}], \
             outcome: {outcome}}}}}\n"
        )
    };
    let project =
        Project::new(&format!("jobs:\n{}", cases.iter().enumerate().map(job).collect::<String>()));
    assert_eq!(project.cli("test", &[]).exits(0).stdout.matches("PASS").count(), cases.len());
    assert!(!project.path(".ratchetflow").exists());
}

#[test]
fn an_assert_that_does_not_hold_fails_run_and_test() {
    let project = Project::job("plan: [{task: a, run: 'true'}]\nassert: {execution: [a, b]}");
    project.run(json!({})).fails(1, "JOB_ASSERTION_FAILED");
    project.cli("test", &[]).exits(1).says(
        "FAIL j: the job's `assert` does not hold: `execution` is [a, b], but what ran is [a]",
    );
    let project = Project::job("plan: [{task: a, run: 'false'}]\nassert: {outcome: failed}");
    project.run(json!({})).fails(1, "COMMAND_FAILED");
    project.cli("test", &[]).exits(0);
    Project::job("plan: [{task: a, run: 'true'}]\nassert: {outcome: failed}")
        .cli("test", &[])
        .exits(1);
    Project::job("plan: [{approval: {message: ok?}}]\nassert: {outcome: failed}")
        .cli("test", &[])
        .exits(1)
        .says("waits for a person");
}

#[test]
fn failed_cells_do_not_discard_the_others() {
    let project = Project::job("
plan:
- try: {task: half, outputs: [o], across: [{var: n, from: {pointer: /payload/ns}}], max_in_flight: 3, output_schema: {type: integer},
        run: '[ {{ .vars.n }} != 3 ] && expr {{ .vars.n }} / 2 | tee o/half'}
- {task: files, inputs: [o], run: echo o/*/half}
output: [{pointer: /steps/half/result}, {pointer: /steps/half/failures/0/vars}, {pointer: /steps/half/status}, {pointer: /steps/files/result}]");
    assert_eq!(
        project.run(json!({"ns": [8, 3, 4]})).result(),
        json!([[4, null, 2], {"n": 3}, "failed", "o/4/half o/8/half"])
    );
    project.run(json!({"ns": ["../x"]})).exits(2).says("cannot name a folder");
}

#[test]
fn a_wait_inside_a_loop_a_fork_and_a_matrix_keeps_its_files_and_repeats_nothing() {
    let project = Project::job("
plan:
- {task: count, outputs: [o], run: 'echo count >> ~/ledger; grep -c count ~/ledger > o/n; echo [1, 2] > o/list'}
- in_parallel:
  - {task: beside, run: echo beside >> ~/ledger}
  - across: [{var: x, from_file: o/list}]
    do:
    - approval: {message: 'cell {{ .vars.x }}?'}
    - {task: act, inputs: [o], run: 'echo act $(cat o/n) {{ .vars.x }} >> ~/ledger'}
- {task: enough, inputs: [o], run: '[ $(cat o/n) = 2 ]', to: {failure: count}, max_visits: 2}");
    let mut output = project.run(json!({}));
    for cell in [1, 2, 1, 2] {
        let run = output.waits("approval");
        assert_eq!(run["waiting"]["prompt"], format!("cell {cell}?"));
        output = project.answer(&run, "true");
    }
    output.exits(0);
    assert_eq!(
        project.ledger(),
        ["count", "beside", "act 1 1", "act 1 2", "count", "beside", "act 2 1", "act 2 2"]
    );
}

#[test]
fn an_answer_moves_its_branch_while_another_is_still_working() {
    let project = Project::job(
        "
plan:
- in_parallel:
  - {task: slow, run: 'until [ -e ~/go ]; do sleep 0.05; done'}
  - do: [{approval: {message: ok?}}, {task: release, run: touch ~/go}]",
    );
    let running = project.spawn("run", &[]);
    let wait = eventually("the wait", || project.cli("inbox", &["--json"]).json().get(0).cloned());
    project.answer(&wait, "true").exits(0);
    running.finish().exits(0);
}

#[test]
fn a_race_closes_the_losers_wait_and_settles_its_write() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let project = Project::calling(
        &fake,
        "",
        "plan: [{race: {steps: [{approval: {message: ok?}}, {mcp: s, tool: write}, {task: a, \
         run: 'sleep 0.3; echo won'}]}}]",
    );
    let run = project.run(json!({})).waits("uncertain");
    assert_eq!(run.get("waits"), None);
    assert_eq!(project.answer(&run, "done").result(), "won");
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn no_attempt_hook_or_try_comes_before_an_uncertain_write_is_settled() {
    let fake = Fake::start();
    fake.on("write", |_| Reply::status(502, ""));
    let project = Project::calling(
        &fake,
        "",
        "plan: [{try: {mcp: s, tool: write, attempts: 3, ensure: {mcp: s, tool: read}}}]",
    );
    let run = project.run(json!({})).waits("uncertain");
    assert_eq!((fake.count("write"), fake.count("read")), (1, 0));
    project.answer(&run, "fail").exits(0);
    assert_eq!((fake.count("write"), fake.count("read")), (1, 1));
}

#[test]
fn time_limits_count_work_and_not_waiting() {
    let project = Project::job(
        "timeout: 3s\nplan: [{timeout: 3s, do: [{approval: {message: ok?}}, {task: a, \
         run: echo done}]}]",
    );
    let run = project.run(json!({})).waits("approval");
    std::thread::sleep(Duration::from_millis(3100));
    assert_eq!(project.answer(&run, "true").result(), "done");

    let project = Project::job(
        "timeout: 1s\nplan: [{task: a, run: 'sleep 1.1; echo a >> ~/ledger'}, {task: b, \
         run: echo b >> ~/ledger}]\nensure: {task: c, run: echo c >> ~/ledger}",
    );
    project.run(json!({})).fails(1, "TIMEOUT");
    assert_eq!(project.ledger(), ["a", "c"]);
}

#[test]
fn a_job_step_has_its_own_scope_and_waits_in_the_callers_run() {
    let project = Project::new(
        "
jobs:
- {name: outer, plan: [{job: inner, arguments: {n: {pointer: /payload/m}}}]}
- name: inner
  input_schema: {type: object, properties: {n: {type: integer}, unit: {default: kg}}}
  plan: [{approval: {message: '{{ .payload.n }}?'}}]
  output: '{{ .payload.n }} {{ .payload.unit }}'",
    );
    let run = project
        .cli("run", &["--job", "outer", "--json", "--input", r#"{"m": 2}"#])
        .waits("approval");
    assert_eq!(project.answer(&run, "true").result(), "2 kg");
    project
        .cli("run", &["--job", "outer", "--input", r#"{"m": "x"}"#])
        .exits(2)
        .says("invalid input for job `inner`");
}

#[test]
fn mistakes_in_control_flow_are_found_before_anything_runs() {
    for (plan, words) in [
        ("{task: a, run: ls, inputs: [nope]}", "no earlier step produces `nope`"),
        ("{task: a, run: ls, to: {failure: a}}", "max_visits"),
        ("{task: a, run: ls, to: {success: nowhere}}", "unknown step `nowhere`"),
        (
            "{in_parallel: [{task: a, run: ls, outputs: [o]}, {task: b, run: ls, inputs: [o]}]}",
            "no earlier step produces `o`",
        ),
        (
            "{race: {steps: [{task: a, run: ls, outputs: [o]}, {task: b, run: ls}]}}",
            "same `outputs`",
        ),
        ("{try: {task: a, run: ls, assert: {code: 1}}}", "inside `try`"),
        ("{task: a, run: 'echo {{ .vars.y }}', across: [{var: x, values: [1]}]}", "has a var `y`"),
        ("{job: j}", "in a circle"),
        (
            "{approval: {message: x}, when: {pointer: /payload/a, equals: }}",
            "nothing to compare with",
        ),
        ("{approval: {message: x}, when: {pointer: /payload/a, in: []}}", "empty list"),
    ] {
        Project::job(&format!("plan: [{plan}]")).cli("validate", &[]).exits(2).says(words);
    }
}

#[test]
fn the_deepest_plan_that_a_file_may_hold_runs() {
    let nested = |inner: &str| {
        (0..55)
            .fold(inner.to_owned(), |step, _| format!("{{try: {step}, attempts: 2, timeout: 1m}}"))
    };
    let jobs = (0..16).map(|depth| {
        format!("- {{name: j{depth}, plan: [{}]}}\n", nested(&format!("{{job: j{}}}", depth + 1)))
    });
    let project =
        Project::new(&format!("jobs:\n{}- {{name: j16, output: deep}}", jobs.collect::<String>()));
    assert_eq!(project.cli("run", &["--job", "j0", "--json"]).result(), "deep");
}
