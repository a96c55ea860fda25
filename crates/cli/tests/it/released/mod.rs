//! The state that each release wrote still opens. Each folder here is one; none may ever change.

mod journals;

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};

/// Its hash is in each release's state, and nowhere else.
const TOKEN: &str = "wft_qo6qMFLXqpXV3p8apRGPo09IAgRQNf1lyhiCB20Z";

#[test]
fn a_waiting_run_finishes_with_its_token_answers_and_artifacts() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/released");
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_release = |path: &PathBuf| path.is_dir() && !path.ends_with(journals::FOLDER);
    let releases: Vec<_> = entries.filter(is_release).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let project = Project::new("").on_sqlite();
        let copy = ["-R", &format!("{}/.", release.display()), "."];
        project.spawn_program("cp", &copy).finish().exits(0);
        let project = project.env("RATCHETFLOW_STATE", "state");
        let run = project.await_run("waiting");
        let served = project.serve(&[]);
        project.answer(&run, "done");
        project.await_run("succeeded");
        let seen = served.client(TOKEN).call("get_run", json!({"run_id": id(&run)}));
        assert_eq!((&seen["status"], project.ledger()), (&json!("succeeded"), vec!["kept".into()]));
    }
}
