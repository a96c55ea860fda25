//! A state database that cannot be used starts nothing and loses nothing.

use crate::support::*;
use rusqlite::Connection;
use std::os::unix::fs::PermissionsExt;

fn with_one_run() -> (Fake, Project, Connection) {
    let fake = Fake::start();
    let project = Project::calling(&fake, "", "plan: [{mcp: s, tool: write}]").on_sqlite();
    project.run(json!({})).exits(0);
    let database = Connection::open(project.path(".ratchetflow/state.db")).unwrap();
    (fake, project, database)
}

#[test]
fn a_locked_database() {
    let (fake, project, database) = with_one_run();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.run(json!({})).fails(2, "STATE_UNAVAILABLE").says("locked");
    database.execute_batch("ROLLBACK").unwrap();
    assert_eq!((fake.count("write"), project.history().len()), (1, 1));
}

#[test]
fn a_server_sends_no_write_whose_intent_it_cannot_record() {
    let (fake, project, database) = with_one_run();
    let token = project.publish();
    let served = project.serve(&[]);
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    served.client(&token).refused("run_j", json!({}), "STATE_UNAVAILABLE");
    assert_eq!(fake.count("write"), 1);
    database.execute_batch("ROLLBACK").unwrap();
    assert_eq!(served.client(&token).call("run_j", json!({}))["status"], "succeeded");
}

#[test]
fn a_database_from_a_newer_release() {
    let (fake, project, database) = with_one_run();
    let newer = "INSERT INTO refinery_schema_history SELECT 999, 'later', applied_on, checksum
        FROM refinery_schema_history LIMIT 1";
    database.execute_batch(newer).unwrap();
    project.run(json!({})).fails(2, "STATE_UNAVAILABLE").says("newer release");
    database.execute_batch("DELETE FROM refinery_schema_history WHERE version = 999").unwrap();
    assert_eq!((fake.count("write"), project.history().len()), (1, 1));
}

#[test]
fn a_file_that_is_no_database() {
    let project = Project::new("jobs: [{name: j, output: 1}]").on_sqlite();
    let rubbish = "not a database\n".repeat(100);
    project.write(".ratchetflow/state.db", &rubbish);
    project.run(json!({})).fails(2, "STATE_UNAVAILABLE").says("damaged");
    assert_eq!(project.read(".ratchetflow/state.db"), rubbish);
}

#[test]
fn a_journal_that_contradicts_its_plan_halts_the_run() {
    let fake = Fake::start();
    let job = "plan: [{mcp: s, tool: read}, {approval: {message: ok?}}, {mcp: s, tool: write}]";
    let project = Project::calling(&fake, "", job).on_sqlite();
    let run = project.run(json!({})).waits("approval");
    let database = Connection::open(project.path(".ratchetflow/state.db")).unwrap();
    database
        .execute_batch("UPDATE journal SET record = json_set(record, '$.hash', 'other')")
        .unwrap();
    project.answer(&run, "true").fails(2, "REPLAY_DIVERGED");
    assert_eq!(fake.count("write"), 0);
}

#[test]
fn processes_that_start_together_share_one_private_state() {
    let project = Project::new("jobs: [{name: j, output: 1}]").on_sqlite();
    for running in [(); 6].map(|()| project.spawn("run", &[])) {
        running.finish().exits(0);
    }
    assert_eq!(project.history().len(), 6);
    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(".ratchetflow"), mode(".ratchetflow/state.db")), (0o700, 0o600));
    assert_eq!(project.cli("runs", &["--state", "elsewhere", "--json"]).json(), json!([]));
}

#[test]
fn a_mistyped_url_is_no_folder_and_is_logged_as_an_error() {
    let project = Project::new("jobs: [{name: j, output: 1}]").on_sqlite();
    for place in ["postgres:/me:hunter22@localhost/db", "host=localhost password=hunter22"] {
        let output = project.cli("run", &["--state", place, "--log-format=json"]).exits(2);
        output.says("a postgres:// URL").says(r#""level":"ERROR""#);
        assert!(!project.path(place).exists());
    }
    project.assert_never_saw("hunter22");
}

#[test]
fn a_url_in_the_wrong_place_is_not_echoed() {
    let project = Project::job("output: 1");
    let url = "postgres://u:hunter2@db/x";
    for args in [&["runs", "pipeline.yml", url][..], &["runs", url]] {
        let refusal = project.spawn_program("ratchetflow", args).finish().exits(2);
        assert!(!refusal.stderr.contains("hunter2"), "{}", refusal.stderr);
    }
}

#[test]
fn the_workspace_of_a_killed_process_is_swept_and_a_live_one_is_not() {
    let project = Project::new(
        "
workspace: {root: work}
jobs:
- {name: slow, plan: [{task: t, run: 'touch -t 202001010000 . && pwd > ~/where && sleep 60'}]}
- {name: quick, output: 1}",
    );
    let slow = project.spawn("run", &["--job", "slow"]);
    let workspace = std::path::PathBuf::from(project.await_file("where").trim());
    project.cli("run", &["--job", "quick"]).exits(0);
    assert!(workspace.exists());
    drop(slow);
    project.cli("run", &["--job", "quick"]).exits(0);
    assert!(!workspace.exists());
}
