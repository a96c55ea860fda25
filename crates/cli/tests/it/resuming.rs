//! `run --resume` on a run that has ended.

use crate::support::*;

fn job(amount: u32, last: &str) -> String {
    format!(
        "
plan:
- {{task: pack, outputs: [o], run: 'echo pack >> ~/ledger; echo 7 > o/n'}}
- approval: {{message: ok?}}
- {{mcp: s, tool: write, arguments: {{amount: {amount}, run: {{pointer: /metadata/run_id}}}}}}
- {{task: last, inputs: [o], run: '{last}', ensure: {{task: tidy, run: echo tidy >> ~/ledger}}}}"
    )
}

fn failed_run() -> (Fake, Project, Value) {
    let fake = Fake::start();
    let project = Project::calling(&fake, "", &job(1, "false"));
    let run = project
        .answer(&project.run(json!({})).waits("approval"), "true")
        .says("--resume")
        .exits(1)
        .json();
    (fake, project, run)
}

#[test]
fn what_was_completed_is_not_done_again_and_a_run_resumes_once() {
    let (fake, project, first) = failed_run();
    let second = project.resume(&first, &[]).exits(1).json();
    project.write("pipeline.yml", pipeline(&fake, "", &job(1, "cat o/n")));
    project.resume(&first, &[]).fails(2, "RESUME_REFUSED").says(id(&second));
    assert_eq!(project.resume(&second, &[]).result(), "7");
    assert_eq!((fake.count("write"), project.ledger().join(" ")), (1, "pack tidy".into()));
}

#[test]
fn a_changed_write_is_refused_until_from_names_it() {
    let (fake, project, run) = failed_run();
    project.write("pipeline.yml", pipeline(&fake, "", &job(2, "true")));
    let run = project.resume(&run, &[]).fails(2, "RESUME_REFUSED").says("--from").json();
    let run = project.resume(&run, &["--from", "last"]).fails(2, "RESUME_REFUSED").json();
    assert_eq!(fake.count("write"), 1);
    project.resume(&run, &["--from", "wrte"]).exits(2).says("did you mean `write`");
    project.resume(&run, &["--from", "write"]).exits(0);
    assert_eq!(fake.received("write")[1].arguments()["amount"], 2);
}

#[test]
fn an_approval_after_a_step_that_ran_again_is_asked_again() {
    let (fake, project, run) = failed_run();
    let edited = job(1, "true").replace("- approval", "- {mcp: s, tool: read}\n- approval");
    project.write("pipeline.yml", pipeline(&fake, "", &edited));
    let run = project.resume(&run, &[]).waits("approval");
    project.answer(&run, "true").exits(0);
    assert_eq!((fake.count("read"), fake.count("write")), (1, 1));
}

#[test]
fn only_the_failed_cells_and_no_loser_of_a_race_run_again() {
    let project = Project::job("
plan:
- race: {steps: [{task: loser, run: 'echo loser >> ~/ledger; sleep 60'}, {task: winner, run: 'until [ -s ~/ledger ]; do sleep 0.02; done'}]}
- {task: cell, across: [{var: n, values: [1, 2, 3]}], run: 'echo {{ .vars.n }} >> ~/ledger; [ {{ .vars.n }} != 2 -o -e ~/fixed ]'}");
    let run = project.run(json!({})).exits(1).json();
    let run = project.resume(&run, &[]).exits(1).json();
    project.write("fixed", "");
    project.resume(&run, &[]).exits(0);
    assert_eq!(project.ledger(), ["loser", "1", "2", "3", "2", "2"]);
}

#[test]
fn a_write_that_was_given_up_on_is_asked_about_and_not_sent() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let project = Project::calling(&fake, "", "plan: [{mcp: s, tool: write}]");
    let run = project.answer(&project.run(json!({})).waits("uncertain"), "fail").exits(1).json();
    project.resume(&run, &[]).waits("uncertain");
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn pruning_keeps_waiting_runs_and_answers() {
    let project = Project::new(
        "defaults: {run_history: 1}\n\
         jobs: [{name: j, plan: [{approval: {message: ok?}, when: {pointer: /payload/ask, \
         present: true}}]}]",
    );
    let [answered, waiting] = [(); 2].map(|()| project.run(json!({"ask": 1})).waits("approval"));
    project.answer(&answered, "false").exits(1);
    let plain = [(); 2].map(|()| project.run(json!({})).exits(0).json());
    assert_eq!(
        project.history().iter().map(id).collect::<Vec<_>>(),
        [&plain[1], &waiting, &answered].map(id)
    );
    project.cli("runs", &[id(&answered)]).says("cli:tester");
    project.resume(&answered, &[]).fails(2, "RESUME_REFUSED").says("pruned");
}

#[test]
fn a_loop_is_not_wound_back_and_a_hook_does_not_write_again() {
    let fake = Fake::start();
    let project = Project::calling(
        &fake,
        "",
        "plan:
- try: {task: flaky, run: 'false', on_failure: {mcp: s, tool: write}}
- {task: create, run: echo x >> ~/made; wc -l < ~/made}
- {task: healthy, run: test $(wc -l < ~/made) = 2, to: {failure: create}, max_visits: 3}
- {task: ship, run: 'test -e ~/fixed && echo {{ .steps.create.result }}'}",
    );
    let failed = project.run(json!({})).exits(1).json();
    project.write("fixed", "");
    assert_eq!((project.resume(&failed, &[]).result(), fake.count("write")), (json!("2"), 1));
}

#[test]
fn a_write_that_was_stopped_half_way_is_not_repeated_unasked() {
    let project = Project::job("plan: [{task: pay, run: echo paid >> ~/ledger; sleep 60}]");
    let running = project.spawn("run", &["--json"]);
    project.await_file("ledger");
    running.signal(rustix::process::Signal::INT);
    project.resume(&running.finish().exits(130).json(), &[]).fails(2, "RESUME_REFUSED");
    assert_eq!(project.ledger(), ["paid"]);
}

#[test]
fn an_approval_does_not_stand_for_other_approvers() {
    let project = Project::job("plan: [{approval: {message: ok?}}, {task: t, run: 'false'}]");
    let failed = project.answer(&project.run(json!({})).waits("approval"), "true").exits(1).json();
    project.write(
        "pipeline.yml",
        project.read("pipeline.yml").replace("ok?", "ok?, approvers: [finance]"),
    );
    project.resume(&failed, &[]).waits("approval");
}

#[test]
fn a_killed_command_is_in_doubt() {
    let project =
        Project::job("plan: [{task: pay, attempts: 2, run: echo paid >> ~/ledger; kill -9 $$}]");
    let failed = project.answer(&project.run(json!({})).waits("uncertain"), "fail").exits(1).json();
    project.answer(&project.resume(&failed, &[]).waits("uncertain"), "done").exits(0);
    assert_eq!(project.ledger(), ["paid"]);
}

#[test]
fn a_failure_that_was_handled_stands() {
    let card = "task: card, run: echo card >> ~/ledger; test -e ~/fixed";
    for handled in [
        format!("{{{card}, to: {{success: ship, failure: bank}}}}"),
        format!("{{try: {{{card}}}}}"),
    ] {
        let project = Project::job(&format!(
            "plan: [{handled}, {{task: bank, run: echo bank >> ~/ledger}}, \
             {{task: ship, run: test -e ~/fixed}}]"
        ));
        let failed = project.run(json!({})).exits(1).json();
        project.write("fixed", "");
        let succeeded = project.resume(&failed, &[]).exits(0).json();
        project.resume(&succeeded, &[]).fails(2, "RESUME_REFUSED");
        assert_eq!(project.ledger(), ["card", "bank"], "{handled}");
    }
}

#[test]
fn a_loop_stands_at_any_depth() {
    let pay = "task: pay, run: echo pay >> ~/ledger; test $(wc -l < ~/ledger) != 1";
    let looping = format!("{{{pay}, to: {{failure: pay}}, max_visits: 3}}");
    for first in [
        &format!("{{name: b, do: [{{{pay}}}], to: {{failure: b}}, max_visits: 3}}"),
        "{job: k}",
        "{in_parallel: [{job: k}], across: [{var: n, values: [1]}]}",
    ] {
        let project = Project::new(&format!(
            "jobs: [{{name: j, plan: [{first}, {{task: ship, run: test -e ~/fixed}}]}}, \
             {{name: k, plan: [{looping}]}}]"
        ));
        let failed = project.cli("run", &["--job", "j", "--json"]).exits(1).json();
        project.write("fixed", "");
        project.resume(&failed, &[]).exits(0);
        assert_eq!(project.ledger(), ["pay", "pay"], "{first}");
    }
}

#[test]
fn an_approval_is_asked_again_after_a_new_answer() {
    let project = Project::job(
        "plan:
- {ask: {message: Amount?}, name: amount}
- approval: {message: Pay it?}
- {task: pay, run: 'test {{ .steps.amount.result }} != 10 && echo paid >> ~/ledger'}",
    );
    let asked = project.answer(&project.run(json!({})).waits("ask"), "10").waits("approval");
    let failed = project.answer(&asked, "true").exits(1).json();
    project.write("pipeline.yml", project.read("pipeline.yml").replace("Amount?", "Cents?"));
    project.answer(&project.resume(&failed, &[]).waits("ask"), "99999").waits("approval");
    assert!(project.ledger().is_empty());
}

#[test]
fn the_answer_retry_sends_a_write_in_a_resumed_run() {
    let fake = Fake::start();
    fake.next("write", [Reply::HangUp]);
    let project = Project::calling(&fake, "", "plan: [{mcp: s, tool: write}]");
    let run = project.answer(&project.run(json!({})).waits("uncertain"), "fail").exits(1).json();
    project.answer(&project.resume(&run, &[]).waits("uncertain"), "retry").exits(0);
    assert_eq!(fake.count("write"), 2);
}

#[test]
fn a_write_is_known_by_what_it_was_and_answers_for_one_step() {
    let write =
        |name: &str, n: u8| format!("{{mcp: s, tool: write, name: {name}, arguments: {{n: {n}}}}}");
    let a = write("a", 1);
    let b = write("b", 2);
    for (edited, sent) in [
        (format!("{}, {}", write("x", 1), write("y", 2)), Some(2)),
        (format!("{b}, {{do: [{a}]}}"), Some(2)),
        (b.clone(), Some(2)),
        (format!("{a}, {b}, {}", write("c", 1)), Some(3)),
        (format!("{}, {b}", write("a", 9)), None),
        (format!("{}, {b}", write("renamed", 9)), None),
    ] {
        let fake = Fake::start();
        let project =
            Project::calling(&fake, "", &format!("plan: [{a}, {b}, {{task: t, run: 'false'}}]"));
        let failed = project.run(json!({})).exits(1).json();
        project.write("pipeline.yml", pipeline(&fake, "", &format!("plan: [{edited}]")));
        let resumed = project.resume(&failed, &[]);
        match sent {
            Some(_) => resumed.exits(0),
            None => resumed.fails(2, "RESUME_REFUSED").says("--from"),
        };
        assert_eq!(fake.count("write"), sent.unwrap_or(2), "{edited}");
    }
}

#[test]
fn a_later_visit_of_an_agent_stands_when_a_block_is_put_around_it() {
    let fake = Fake::start();
    let turns = [1, 2].map(|n| [calls([("s__write", json!({"n": n}))]), says("done")]);
    let model = Model::replying(turns.into_iter().flatten());
    let agent = "{agent: a, prompt: go}";
    let project = model.project(
        &fake,
        "tools: [{mcp: s, tool: write}]",
        &format!(
            "plan:
- {{task: top, run: echo >> ~/visits}}
- {agent}
- {{task: enough, run: test $(wc -l < ~/visits) = 2, to: {{failure: top}}, max_visits: 2}}
- {{task: ship, run: test -e ~/fixed}}"
        ),
    );
    let failed = project.run(json!({})).exits(1).json();
    project.write("fixed", "");
    project.write(
        "pipeline.yml",
        project.read("pipeline.yml").replace(agent, &format!("{{do: [{agent}]}}")),
    );
    project.resume(&failed, &[]).exits(0);
    assert_eq!((model.requests().len(), fake.count("write")), (4, 2));
}

#[test]
fn a_write_is_not_repeated_when_another_step_takes_over_its_name() {
    let mail = "{mcp: s, tool: write, arguments: {mail: 1}}";
    for (refund, is_refused) in [
        ("{mcp: s, tool: write, name: first, arguments: {refund: 1}}", false),
        ("{mcp: s, tool: write, name: first, arguments: {refund: 2}}", true),
    ] {
        let fake = Fake::start();
        fake.script(|request| request.arguments().get("mail").map(|_| request.text("no", true)));
        let job = format!("plan: [{{mcp: s, tool: write, arguments: {{refund: 1}}}}, {mail}]");
        let project = Project::calling(&fake, "", &job);
        let failed = project.run(json!({})).exits(1).json();
        project.write("pipeline.yml", pipeline(&fake, "", &format!("plan: [{refund}, {mail}]")));
        match is_refused {
            true => project.resume(&failed, &[]).fails(2, "RESUME_REFUSED"),
            false => project.resume(&failed, &[]).fails(1, "TOOL_ERROR"),
        };
        let sent = fake.received("write");
        assert_eq!(sent.iter().filter(|call| call.arguments().get("refund").is_some()).count(), 1);
    }
}

#[test]
fn a_failure_hooks_write_answers_for_no_other_step() {
    let restart = "run: echo restart >> ~/ledger";
    let steps = format!(
        "[{{task: healthy, effect: read, run: test -s ~/ledger, on_failure: {{task: kick, {restart}}}}}, \
         {{task: deploy, run: echo deploy >> ~/ledger}}, {{task: restart, {restart}}}]"
    );
    let resumed = Project::job(&format!("plan: {steps}"));
    resumed.resume(&resumed.run(json!({})).exits(1).json(), &[]).exits(0);
    let attempted = Project::job(&format!("plan: [{{attempts: 2, do: {steps}}}]"));
    attempted.run(json!({})).exits(0);
    for project in [resumed, attempted] {
        assert_eq!(project.ledger(), ["restart", "deploy", "restart"]);
    }
}

#[test]
fn a_hook_that_only_reads_runs_after_each_failure_and_a_changed_write_is_reported() {
    let project = Project::job(
        "plan:
- task: check
  effect: read
  run: exit $(cat ~/status)
  on_failure: {task: page, run: 'echo {{ .steps.check.error.message }} >> ~/pages'}
  ensure: {task: tidy, effect: read, run: echo tidy >> ~/ledger}",
    );
    project.write("status", "1");
    let failed = project.run(json!({})).exits(1).json();
    project.write("status", "2");
    let failed = project.resume(&failed, &[]).fails(1, "COMMAND_FAILED").json();
    assert!(failed["error"]["details"]["hook_not_sent"].as_str().unwrap().contains("--from page"));
    assert_eq!(project.read("pages").lines().count(), 1);
    assert_eq!(project.ledger(), ["tidy", "tidy"]);
}

#[test]
fn a_write_with_an_unusable_result_can_be_passed_without_sending_it_again() {
    let project = Project::job(
        "plan:
- {task: pay, run: echo paid >> ~/ledger, assert: {stdout: typo}}
- {task: ship, run: echo shipped >> ~/ledger}",
    );
    let failed = project.run(json!({})).fails(1, "ASSERTION_FAILED").json();
    let asked = project.resume(&failed, &[]).says("has happened").waits("uncertain");
    project.answer(&asked, "done").exits(0);
    assert_eq!(project.ledger(), ["paid", "shipped"]);
}
