//! A job's webhooks.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

fn events(hook: &Web, count: usize) -> Vec<Request> {
    eventually("the webhooks", || Some(hook.requests()).filter(|all| all.len() >= count))
}

#[test]
fn a_wait_and_an_end_are_each_told_once_and_as_text() {
    let hook = Web::start(|_| Reply::status(204, ""));
    let project = Project::job(
        "notify: {url: $HOOK, secret_env: HOOK_SECRET}\n\
         plan: [{approval: {message: 'Pay <!channel>?'}}]",
    )
    .env("HOOK", &hook.origin)
    .env("HOOK_SECRET", "hush-hush")
    .env("RATCHETFLOW_PUBLIC_URL", "https://example.com/flows/");
    let run = project.run(json!({})).waits("approval");
    project.resume(&run, &[]).exits(3);
    project.answer(&run, "false").exits(1);
    let [waiting, failed] = &hook.requests()[..] else { panic!("{:?}", hook.requests()) };
    let link = format!("https://example.com/flows/runs/{}", id(&run));
    assert_eq!(waiting.json["text"], format!("j is waiting: Pay &lt;!channel&gt;? {link}"));
    assert_eq!(
        (&waiting.json["link"], &waiting.json["run"]["waiting"]),
        (&json!(link), &run["waiting"])
    );
    assert_eq!(
        (&failed.json["event"], &failed.json["run"]["error"]["code"]),
        (&json!("failed"), &json!("REJECTED"))
    );
    assert_ne!(waiting.header("webhook-id"), failed.header("webhook-id"));
    assert!(failed.header("webhook-signature").starts_with("v1,"));
    project.assert_never_saw("hush-hush");
}

#[test]
fn a_failed_delivery_is_made_good_by_the_next_process() {
    let is_up = AtomicBool::new(false);
    let hook =
        Web::start(move |_| Reply::status(if is_up.swap(true, SeqCst) { 200 } else { 503 }, ""));
    let project = Project::job("notify: {url: $HOOK, on: [ended]}\noutput: done")
        .env("HOOK", &format!("{}/private-path", hook.origin));
    project.run(json!({})).exits(0).says("HTTP 503");
    let _served = project.serve(&[]);
    let tries = events(&hook, 2);
    assert_eq!(tries[0].header("webhook-id"), tries[1].header("webhook-id"));
    assert_eq!(tries[1].json["run"]["final_state"], "done");
    project.assert_never_saw("private-path");
}

#[test]
fn a_missing_address_refuses_the_start() {
    let project = Project::job("notify: {url: $HOOK}\noutput: done");
    project.run(json!({})).fails(2, "INVALID_CONFIGURATION").says("HOOK");
    assert_eq!(project.history().len(), 0);
}

#[test]
fn each_wait_is_told_while_another_branch_still_runs() {
    let hook = Web::start(|_| Reply::status(200, ""));
    let project = Project::job(
        "notify: {url: $HOOK}\n\
         plan: [{in_parallel: [{approval: {message: a}}, {approval: {message: b}}, {task: t, \
         run: sleep 600}]}]",
    )
    .env("HOOK", &hook.origin);
    let token = project.token(&[]);
    let served = project.serve(&[]);
    served.api(&token, "POST", "/jobs/j/runs", json!({"mode": "async"}));
    let prompts: std::collections::BTreeSet<_> = events(&hook, 2)
        .iter()
        .map(|event| event.json["run"]["waiting"]["prompt"].to_string())
        .collect();
    assert_eq!(prompts.len(), 2);
}
