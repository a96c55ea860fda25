//! A file that changes under a running server.

use crate::support::*;

#[test]
fn a_valid_change_becomes_the_version_and_an_invalid_one_does_not() {
    let text = |output: &str| {
        format!("jobs:\n- name: j\n  plan: [{{approval: {{message: ok?}}}}]\n  output: {output}\n")
    };
    let project = Project::new(&text("old"));
    let token = project.publish();
    let served = project.serve(&["--trigger-rate-limit", "0"]);
    let client = served.client(&token);
    let finish = |run: Value| {
        client.call("resume_run", json!({"run_id": id(&run), "response": true}))["final_state"]
            .take()
    };
    let parked = client.call("run_j", json!({}));

    project.write("pipeline.yml", text("new"));
    eventually("the new version", || {
        (finish(client.call("run_j", json!({}))) == "new").then_some(())
    });
    project.write("pipeline.yml", text("{pointer: /nowhere}"));
    eventually("the warning", || {
        served.process.stderr().contains("unknown root `nowhere`").then_some(())
    });
    assert_eq!(finish(client.call("run_j", json!({}))), "new");
    assert_eq!(finish(parked), "old");
}
