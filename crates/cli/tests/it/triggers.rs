//! Polls, schedules and queues: nothing is missed, and nothing repeats.

use crate::resources::{over_mcp, with_words};
use crate::support::*;
use parking_lot::Mutex;
use std::sync::Arc;

const EACH: &str = "
jobs:
- name: j
  plan:
  - {get: r, trigger: true, version: every}
  - {mcp: s, tool: write, arguments: {id: {pointer: /steps/r/result/id}}}";

/// A tracker that lists its items newest first, in pages, with a field that changes on each call.
fn tracker(
    page_size: usize,
    ids: impl IntoIterator<Item = u64>,
) -> (Fake, Arc<Mutex<Vec<u64>>>, Project) {
    let fake = Fake::start();
    let items = Arc::new(Mutex::new(Vec::from_iter(ids)));
    let listed = items.clone();
    fake.on("read", move |request| {
        let start = request.arguments()["after"].as_u64().unwrap_or(0) as usize;
        let ids = listed.lock();
        let page: Vec<_> = ids
            .iter()
            .rev()
            .skip(start)
            .take(page_size)
            .map(|id| json!({"id": id, "views": request.json["id"]}))
            .collect();
        request.structured(json!({
            "items": page,
            "next": Some(start + page_size).filter(|next| *next < ids.len()),
        }))
    });
    let project = over_mcp(
        &fake,
        "check: {tool: read, items: /items, key: id, order: newest_first, page: {next: /next, \
         argument: after}}",
        EACH,
    );
    (fake, items, project)
}

fn written(fake: &Fake) -> Vec<u64> {
    let mut ids: Vec<_> = fake
        .received("write")
        .iter()
        .map(|request| request.arguments()["id"].as_u64().unwrap())
        .collect();
    ids.sort_unstable();
    ids
}

#[test]
fn a_burst_over_two_pages_with_a_kill_in_the_middle_gives_one_run_each() {
    let (fake, items, project) = tracker(20, [100]);
    project.cli("poll", &[]).exits(0);
    // One arrives late, and stands before the version that was seen last.
    items.lock().extend(101..130);
    items.lock().insert(0, 99);
    fake.script(|request| {
        (request.is("write") && request.arguments()["id"] == 110).then_some(Reply::Stall)
    });
    let served = project.serve(&["--interval", "50ms"]);
    eventually("the stalled write", || written(&fake).contains(&110).then_some(()));
    drop(served);

    let _restarted =
        [project.serve(&["--interval", "50ms"]), project.serve(&["--interval", "50ms"])];
    let polls = fake.count("read");
    fake.await_count("read", polls + 8);
    let runs = eventually("all runs to stop", || {
        Some(project.history()).filter(|runs| runs.iter().all(|run| run["status"] != "running"))
    });
    assert_eq!(runs.len(), 1 + 30);
    // A write whose intent was synced just before the kill is uncertain, and may never have left.
    let uncertain =
        runs.iter().filter_map(|run| run["waiting"]["details"]["arguments"]["id"].as_u64());
    let mut handled = written(&fake);
    assert!(handled.is_sorted_by(|a, b| a < b), "{handled:?}");
    handled.extend(uncertain);
    assert_eq!(std::collections::BTreeSet::from_iter(handled), (99..130).collect());
}

#[test]
fn a_backlog_gives_one_run_and_pruning_makes_nothing_new() {
    let (fake, items, project) = tracker(2500, 1..=5000);
    for _ in 0..3 {
        project.cli("poll", &[]).exits(0);
    }
    assert_eq!(written(&fake), [5000]);
    items.lock().push(5001);
    project.cli("poll", &[]).exits(0);
    assert_eq!(written(&fake), [5000, 5001]);
}

#[test]
fn a_burst_larger_than_the_history_is_built_whole() {
    let project = with_words(
        "defaults: {version_history: 2}\n\
         jobs: [{name: j, serial: true, plan: [{get: a, trigger: true, version: every}, \
         {task: t, inputs: [a], run: cat a/v >> ~/ledger}]}]",
        "",
        "",
    );
    project.cli("poll", &[]).exits(0).says("nothing new");
    project.write("a", "1 2 3 4 5");
    project.cli("poll", &[]).exits(0);
    assert_eq!(project.ledger(), ["1", "2", "3", "4", "5"]);
}

#[test]
fn two_triggers_make_one_run_and_a_success_lets_the_next_job_start() {
    let project = with_words("
jobs:
- {name: up, plan: [{get: a, trigger: true}, {get: b, trigger: true}, {task: t, inputs: [a, b], run: echo $(cat a/v b/v) >> ~/ledger}]}
- {name: down, plan: [{get: a, trigger: true, passed: [up]}, {task: t, inputs: [a], run: echo down $(cat a/v) >> ~/ledger}]}", "a1 a2", "b1");
    project.cli("test", &[]).exits(0);
    project.write("ledger", "");
    for (file, words) in [("a", "a1 a2"), ("a", "a1 a2"), ("b", "b1 b2 b3"), ("a", "a3")] {
        project.write(file, words);
        project.cli("poll", &[]).exits(0);
    }
    assert_eq!(project.ledger(), ["a2 b1", "down a2", "a2 b3", "a3 b3", "down a3"]);
}

#[test]
fn only_a_poll_moves_the_cursor() {
    let project = Project::new(
        r#"
resource_types: [{name: t, config: {check: 'n={{ index .version "n" | default 0 }}; echo $n >> ledger; echo "[{\"n\": $((n + 1))}]"'}}]
resources: [{name: r, type: t}]
jobs: [{name: j, plan: [{get: r, trigger: true}]}]"#,
    );
    for command in ["run", "poll", "poll", "run", "poll"] {
        project.cli(command, &[]).exits(0);
    }
    assert_eq!(project.ledger(), ["0", "0", "1", "2", "2"]);
    // What a run by hand has handled, no poll starts again.
    assert_eq!(project.history().len(), 3);
}

#[test]
fn a_dead_trigger_is_visible_and_holds_up_no_other() {
    let project = Project::new(
        r#"
resource_types: [{name: t, config: {check: 'sleep {{ .source.seconds }}; echo [{}]'}}]
resources: [{name: hung, type: t, source: {seconds: 60}, check_timeout: 300ms}, {name: fine, type: t, source: {seconds: 0}}]
jobs: [{name: a, plan: [{get: hung, trigger: true}]}, {name: b, plan: [{get: fine, trigger: true}]}]"#,
    );
    let _served = project.serve(&["--interval", "50ms"]);
    assert_eq!(project.await_run("succeeded")["job"], "b");
    let report = eventually("failures", || {
        Some(project.cli("triggers", &["--json"]).json())
            .filter(|report| report[0]["resources"][0]["failures"].as_u64() > Some(1))
    });
    assert!(report[1]["resources"][0]["last_success_at"].is_string());
    project.cli("triggers", &[]).says("ran over its `check_timeout`");
}

#[test]
fn runs_stay_queued_while_their_server_is_away() {
    let fake = Fake::start();
    let is_away = Arc::new(Mutex::new(true));
    let flag = is_away.clone();
    fake.script(move |_| flag.lock().then(|| Reply::status(503, "")));
    let project = with_words(
        &format!(
            "mcp_servers: [{{name: s, endpoint: '{}'}}]\n\
             jobs: [{{name: j, plan: [{{get: a, trigger: true}}, {{mcp: s, tool: write}}]}}]",
            fake.url
        ),
        "1",
        "",
    );
    project.cli("poll", &[]).says("1 queued");
    project.cli("runs", &[]).says("queued");
    *is_away.lock() = false;
    project.cli("poll", &[]).exits(0);
    assert_eq!(fake.count("write"), 1);
}

#[test]
fn failures_in_a_row_pause_a_job_until_it_is_resumed() {
    let project = with_words(
        "jobs: [{name: j, max_consecutive_failures: 2, plan: [{get: a, trigger: true}, {task: t, \
         run: 'false'}]}]",
        "",
        "",
    );
    for (version, exit) in [("1", 1), ("2", 1), ("3", 0)] {
        project.write("a", version);
        project.cli("poll", &[]).exits(exit);
    }
    project.cli("triggers", &[]).says("j (paused)");
    project.cli("triggers", &["--resume", "j"]).exits(0);
    project.cli("poll", &[]).exits(1);
    assert_eq!(project.history().len(), 3);
}

#[test]
fn the_webhook_needs_its_token_and_polls_at_once() {
    let project = with_words("jobs: [{name: j, plan: [{get: a, trigger: true}]}]", "1", "")
        .env("HOOK", "hook-token");
    project.write(
        "pipeline.yml",
        project.read("pipeline.yml").replace("{name: a,", "{name: a, webhook_token_env: HOOK,"),
    );
    let served = project.serve(&["--interval", "1h"]);
    project.await_run("succeeded");
    project.write("a", "1 2");
    let post = |name, token| {
        fetch("POST", &format!("{}/check/{name}", served.origin), &[("authorization", token)], "")
            .status
    };
    assert_eq!(
        [
            post("a", "Bearer wrong"),
            post("b", "Bearer hook-token"),
            post("b", "Bearer "),
            post("a", "Bearer hook-token")
        ],
        [401, 401, 401, 202]
    );
    eventually("a second run", || (project.history().len() == 2).then_some(()));
}

#[test]
fn after_downtime_a_schedule_makes_up_for_one_firing() {
    let project = Project::job(
        "schedule: {cron: '0 8 * * *', timezone: Asia/Kolkata, payload: {n: 1}}\n\
         output: [{pointer: /payload/n}, {pointer: /metadata/scheduled_for}]",
    );
    let project = project.on_sqlite();
    project.cli("poll", &[]).says("nothing new");
    let state = rusqlite::Connection::open(project.path(".ratchetflow/state.db")).unwrap();
    state.execute("UPDATE marks SET position = position - 5 * 86400000", []).unwrap();
    for _ in 0..2 {
        project.cli("poll", &[]).exits(0);
    }
    let [run] = &project.history()[..] else { panic!("{:?}", project.history()) };
    assert_eq!((&run["source"], &run["final_state"][0]), (&json!("schedule"), &json!(1)));
    assert!(run["final_state"][1].as_str().unwrap().ends_with("T02:30:00.000Z"), "{run}");
}

#[test]
fn a_server_fires_a_schedule_once_a_moment() {
    let project =
        Project::job("schedule: {cron: '* * * * * *'}\noutput: {pointer: /metadata/scheduled_for}");
    let _servers = [project.serve(&[]), project.serve(&[])];
    let runs = eventually("three runs", || {
        Some(project.history())
            .filter(|runs| runs.len() >= 3 && runs.iter().all(|run| run["status"] == "succeeded"))
    });
    assert_eq!(
        std::collections::HashSet::<&Value>::from_iter(runs.iter().map(|run| &run["final_state"]))
            .len(),
        runs.len()
    );
}

#[test]
fn a_parked_run_keeps_its_serial_group_and_frees_its_place_in_flight() {
    for (limit, second) in [("serial_groups: [g]", "running"), ("max_in_flight: 1", "waiting")] {
        let project = Project::job(&format!("{limit}\nplan: [{{approval: {{message: ok?}}}}]"));
        let token = project.publish();
        let served = project.serve(&["--sync-wait-max", "1"]);
        let client = served.client(&token);
        let first = client.call("run_j", json!({}));
        project.await_run("waiting");
        let next = client.call("run_j", json!({}));
        assert_eq!(project.await_run(second)["queued"], second == "running");
        project.answer(&first, "true").exits(0);
        assert_eq!(id(&project.await_run("waiting")), id(&next));
    }
}

#[test]
fn max_in_flight_holds_across_processes() {
    let project = Project::job(
        "max_in_flight: 1\n\
         plan: [{task: t, run: 'echo in >> ~/ledger; sleep 0.2; echo out >> ~/ledger'}]",
    );
    for running in [(); 3].map(|()| project.spawn("run", &[])) {
        running.finish().exits(0);
    }
    assert_eq!(project.ledger().join(" "), "in out in out in out");
}

#[test]
fn a_shutdown_lets_a_command_finish_unless_its_job_is_interruptible() {
    for (is_interruptible, seconds, status) in [(false, 1, "succeeded"), (true, 60, "aborted")] {
        let project = with_words(
            &format!(
                "jobs: [{{name: j, interruptible: {is_interruptible}, plan: [{{get: a, \
                 trigger: true}}, {{task: t, run: 'echo > ~/began; sleep {seconds}'}}]}}]"
            ),
            "1",
            "",
        );
        let served = project.serve(&[]);
        project.await_file("began");
        served.process.signal(rustix::process::Signal::TERM);
        served.process.finish().exits(0);
        assert_eq!(project.history()[0]["status"], status);
    }
}

#[test]
fn an_old_version_that_turns_up_late_is_not_the_latest() {
    let project = Project::new(
        "
resource_types: [{name: listed, config: {check: cat ~/versions.json}}]
resources: [{name: r, type: listed}]
jobs:
- name: j
  plan: [{get: r, trigger: true}, {task: t, run: 'echo {{ .steps.r.result.n }} >> ~/ledger'}]
- {name: test, plan: [{get: r, trigger: true, version: every}]}
- name: deploy
  plan:
  - {get: r, trigger: true, passed: [test]}
  - {task: t, run: 'echo {{ .steps.r.result.n }} >> ~/deployed'}",
    );
    for listed in [&[2][..], &[1, 2], &[1, 2, 3, 3]] {
        let versions = Value::from_iter(listed.iter().map(|n| json!({"n": n})));
        project.write("versions.json", versions.to_string());
        project.cli("poll", &[]).exits(0);
    }
    assert_eq!(project.ledger(), ["2", "3"]);
    assert_eq!(project.read("deployed"), "2\n3\n");
}
