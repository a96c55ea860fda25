//! Commands, their workspaces and their artifacts.

use crate::support::*;
use rustix::process::Signal;

#[test]
fn only_outputs_survive_and_inputs_are_copies() {
    let project = Project::job("
plan:
- {task: a, outputs: [box], run: 'echo 1 > box/n; printf \"#!/bin/sh\\necho hi\" > box/x; chmod +x box/x; ln -s n box/link; touch stray'}
- {task: spoil, inputs: [box], run: echo 2 > box/n}
- {task: grow, inputs: [in], outputs: [in], input_mapping: {in: box}, output_mapping: {in: grown}, run: echo 3 >> in/n}
- {task: look, inputs: [box, grown], run: 'echo $(ls) $(cat box/link grown/n) $(box/x) $(pwd | tee ~/where >/dev/null)'}");
    assert_eq!(project.run(json!({})).result(), "box grown 1 1 3 hi");
    assert!(!std::path::Path::new(project.read("where").trim()).exists());
}

#[test]
fn a_command_gets_only_the_variables_that_it_names_and_leaks_no_secret() {
    let project = Project::job(
        "plan: [{task: a, env: [MY_TOKEN, UNSET], \
         run: 'echo $MY_TOKEN ${OTHER-none} ${UNSET-unset}; echo $MY_TOKEN >&2'}]",
    )
    .env("MY_TOKEN", "tok-0123456789")
    .env("OTHER", "x");
    assert_eq!(
        project.run(json!({})).says("a │ [redacted] none").result(),
        "[redacted] none unset"
    );
    project.assert_never_saw("tok-0123456789");
}

#[test]
fn secrets_are_known_by_any_usual_name_and_inside_urls() {
    let project = Project::job(
        "plan: [{task: a, env: [PGPASSWORD, apiKey, DATABASE_URL, MAX_TOKENS], \
         run: echo $PGPASSWORD $apiKey $DATABASE_URL $MAX_TOKENS}]",
    )
    .env("PGPASSWORD", "first-secret")
    .env("apiKey", "second-secret")
    .env("DATABASE_URL", "postgres://me:third-secret@db/x")
    .env("MAX_TOKENS", "10000000");
    assert_eq!(
        project.run(json!({})).result(),
        "[redacted] [redacted] postgres://me:[redacted]@db/x 10000000"
    );
}

#[test]
fn stdin_and_an_output_schema_carry_large_typed_values() {
    let project = Project::job(
        "plan: [{task: a, stdin: {pointer: /payload}, run: cat, output_schema: {type: object}}]",
    );
    let input = json!({"id": u64::MAX, "text": "é".repeat(300_000)});
    project.write("input.json", input.to_string());
    assert_eq!(project.cli("run", &["--json", "--input", "@input.json"]).result(), input);
    project.write(
        "pipeline.yml",
        "jobs: [{name: j, plan: [{task: a, run: 'echo {{ .payload.text }}'}]}]",
    );
    project.cli("run", &["--input", "@input.json"]).exits(2).says("through `stdin`");
}

#[test]
fn each_way_of_going_wrong_is_named() {
    for (step, exit, code, words) in [
        ("run: 'echo oops >&2; exit 3'", 1, "COMMAND_FAILED", "exited with 3"),
        ("run: 'kill -9 $$', effect: read", 1, "COMMAND_FAILED", "exited with 137"),
        ("run: echo a, assert: {stdout: b}", 1, "ASSERTION_FAILED", "did not print"),
        ("run: 'true', assert: {code: 2}", 1, "ASSERTION_FAILED", "not 2"),
        (
            "run: touch o/f, outputs: [o], assert: {files: [o/f]}",
            1,
            "ASSERTION_FAILED",
            "o/f is missing or empty",
        ),
        ("run: echo prose, output_schema: {type: object}", 2, "INVALID_OUTPUT", "output_schema"),
        ("run: 'rmdir o; ln -s /etc o', outputs: [o]", 2, "INVALID_ARTIFACT", "no longer a folder"),
        ("run: mkfifo o/pipe, outputs: [o]", 2, "INVALID_ARTIFACT", "pipe is not a file"),
        ("run: 'echo {{ .payload.nope }}'", 2, "MISSING_BINDING", "nope"),
        ("run: 'yes \"$(printf %9999s)\"'", 2, "COMMAND_OUTPUT_LIMIT_EXCEEDED", "16 MiB"),
        ("run: 'true', when: exit 7", 2, "COMMAND_FAILED", "its `when`"),
        ("run: sleep 60, timeout: 100ms, attempts: 3", 1, "TIMEOUT", "100ms"),
    ] {
        Project::job(&format!("plan: [{{task: a, {step}}}]"))
            .run(json!({}))
            .fails(exit, code)
            .says(words)
            .says("step `a`");
    }
}

#[test]
fn no_child_outlives_its_step() {
    for (tail, keys) in [("", ""), ("; wait", ", timeout: 300ms")] {
        let project = Project::job(&format!(
            "plan: [{{task: a, run: '(trap \"\" TERM; sleep 60) & echo $! > ~/pid{tail}'{keys}}}]"
        ));
        project.run(json!({}));
        eventually("the child to end", || (!is_running(&project.read("pid"))).then_some(()));
    }
}

#[test]
fn output_is_shown_while_the_command_runs_and_ctrl_c_runs_the_hooks() {
    let project = Project::job("
plan: [{task: a, run: 'echo early; sleep 60', on_abort: {task: b, run: echo step >> ~/ledger}}, {task: never, run: echo never >> ~/ledger, ensure: {task: c, run: echo never >> ~/ledger}}]
ensure: {task: d, run: echo job >> ~/ledger}");
    let running = project.spawn("run", &["--json"]);
    running.await_word("early");
    running.signal(Signal::INT);
    running.finish().fails(130, "CANCELLED");
    assert_eq!(project.ledger(), ["step", "job"]);
}

#[test]
fn a_crash_makes_a_writing_command_uncertain_and_repeats_a_reading_one() {
    for effect in ["write", "read"] {
        let project = Project::job(&format!(
            "plan: [{{task: a, effect: {effect}, run: 'echo x >> ~/ledger; \
             [ -e ~/go ] || sleep 60'}}]"
        ));
        let project = project.on_sqlite();
        let running = project.spawn("run", &[]);
        project.await_file("ledger");
        // A read does not wait for its run to be stored.
        let run = &project.await_run("running");
        drop(running);
        project.write("go", "");
        project.cli("inbox", &[]).says("no process is working on run");
        let resumed = project.resume(run, &[]);
        if effect == "write" {
            resumed.waits("uncertain");
        } else {
            resumed.exits(0);
        }
        assert_eq!(project.ledger().len(), if effect == "write" { 1 } else { 2 });
    }
}

#[test]
fn attempts_keep_their_folder() {
    let project = Project::job(
        "plan: [{task: a, attempts: 3, run: 'echo x >> tries; wc -l < tries; \
         [ $(wc -l < tries) = 2 ]'}]\nassert: {execution: [a]}",
    );
    assert_eq!(project.run(json!({})).result(), "2");
}

#[test]
fn a_path_cannot_lead_out_of_its_artifact() {
    for (path, words) in [
        ("o/link", "leads out"),
        ("o/../../etc/passwd", "stay inside"),
        ("/etc/passwd", "must be relative"),
        ("o/absent", "No such file"),
    ] {
        let project = Project::job(
            "plan: [{task: a, outputs: [o], run: ln -s /etc/passwd o/link}, {load_var: v, \
             inputs: [o], file: '{{ .payload.path }}'}]",
        );
        project.run(json!({"path": path})).fails(2, "INVALID_ARTIFACT").says(words);
    }
}

#[test]
fn vars_are_data_and_keep_their_types() {
    let project = Project::job(
        "
plan:
- {task: a, outputs: [o], attempts: ((tries)), run: \"printf '%s\\\\n' ((word)) > o/f\"}
- {load_var: loaded, inputs: [o], file: o/f}
- {task: b, run: 'echo \"((loaded))\" $((1+1))'}
output: [{pointer: /steps/b/result}, ((list))]",
    );
    project.write("vars.yml", "\u{feff}tries: 2\r\nlist: [1, '{{ x }}']\r\nword: unused\r\n");
    let result = project
        .cli(
            "run",
            &["--json", "--vars-file", "vars.yml", "--var", "word=$(touch ~/marker) {{ x }}"],
        )
        .result();
    assert_eq!(result, json!(["$(touch ~/marker) {{ x }} 2", [1, "{{ x }}"]]));
    assert!(!project.path("marker").exists());
    project.cli("validate", &[]).exits(2).says("the var `word` is not set");
}

#[test]
fn a_value_where_it_would_be_code_is_refused_with_the_safe_spelling() {
    for (command, words) in [
        ("eval {{ .payload.x }}", "`eval`"),
        ("sh -c 'echo {{ .payload.x }}'", "\"$1\""),
        ("echo $(( {{ .payload.x }} + 1 ))", "expr"),
        ("jq '.a == \"{{ .payload.x }}\"'", "jq --arg"),
        ("python3 -c 'print({{ .payload.x }})'", "sys.argv"),
        ("cat <<'EOF'\n{{ .payload.x }}\nEOF\n", "without quotes"),
        ("{{ .payload.x }} -l", "name of a command"),
        ("echo {{ .payload.x }} | sh", "would run as code"),
    ] {
        Project::job(&format!("plan: [{{task: a, run: {}}}]", json!(command)))
            .cli("validate", &[])
            .exits(2)
            .says(words);
    }
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    for (file, name) in [
        (
            "jobs: [{name: j, plan: [{task: a, run: ls, image: alpine}]}]",
            "`image` is not supported",
        ),
        ("jobs: [{name: j, plan: [{task: a, run: ls, fix: x}]}]", "`fix` is not supported"),
        ("jobs: [{name: j, plan: [{ensemble: {}}]}]", "`ensemble` is not supported"),
        ("jobs: []\nworkspace: {strategy: btrfs}", "`btrfs` is not supported"),
        ("jobs: []\nresource_types: [{name: t, config: {expr: {}}}]", "`expr` is not supported"),
        ("jobs: []\nresources: [{name: r, type: slack-mentions}]", "Slack types are not supported"),
    ] {
        Project::new(file).cli("validate", &[]).exits(2).says(name);
    }
}

#[test]
fn a_timeout_holds_while_nothing_reads_the_progress() {
    let project = Project::job(
        "plan:
- in_parallel:
  - {task: loud, run: seq 30000}
  - {task: slow, timeout: 1s, run: sleep 60, on_failure: {task: t, run: touch ~/stopped}}",
    );
    let pager = "until [ -e stopped ]; do sleep 0.05; done; tail -n 5";
    let paged = format!("ratchetflow run pipeline.yml 2>&1 | ({pager})");
    project.spawn_program("sh", &["-c", &paged]).finish().says("TIMEOUT");
}
