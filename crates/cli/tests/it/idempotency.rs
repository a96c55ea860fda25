//! Asking twice makes one run.

use crate::support::*;

const KEYED: &str = "idempotency_key: '{{ .payload.order }}'
plan:
- {mcp: s, tool: read}
- {approval: {message: ok?}, when: {pointer: /payload/big, present: true}}
- {mcp: s, tool: write}";

#[test]
fn equal_starts_on_two_servers_make_one_run() {
    let fake = Fake::start();
    let project = Project::calling(&fake, "", KEYED);
    let token = project.publish();
    let other = project.token(&[]);
    let servers = [project.serve(&[]), project.serve(&[])];
    let runs: Vec<_> = std::thread::scope(|threads| {
        let start = |n: usize| {
            let client = servers[n % 2].client(&token);
            threads.spawn(move || client.call("run_j", json!({"order": "A"})))
        };
        Vec::from_iter((0..8).map(start)).into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert!(
        runs.iter().all(|run| run["status"] == "succeeded" && id(run) == id(&runs[0])),
        "{runs:?}"
    );
    assert_eq!((fake.count("write"), project.history().len()), (1, 1));

    let changed = servers[0].client(&token).refused(
        "run_j",
        json!({"order": "A", "sum": 2}),
        "IDEMPOTENCY_CONFLICT",
    );
    let foreign =
        servers[0].client(&other).refused("run_j", json!({"order": "A"}), "IDEMPOTENCY_CONFLICT");
    assert!(changed == foreign && !foreign.contains(id(&runs[0])));
    for keyless in [json!({}), json!({"order": " "})] {
        servers[0].client(&token).refused("run_j", keyless, "RUN_INPUT_INVALID");
    }
}

#[test]
fn the_header_is_scoped_to_its_token() {
    let project = Project::job("output: {pointer: /payload}");
    let token = project.publish();
    let other = project.token(&[]);
    let served = project.serve(&[]);
    let keyed = |token: &str| served.client(token).with("idempotency-key", "k");
    let run = keyed(&token).call("run_j", json!({"a": 1, "b": 2}));
    assert_eq!(id(&keyed(&token).call("run_j", json!({"b": 2, "a": 1}))), id(&run));
    keyed(&token).refused("run_j", json!({"a": 2}), "IDEMPOTENCY_CONFLICT");
    assert_ne!(id(&keyed(&other).call("run_j", json!({"a": 1, "b": 2}))), id(&run));
}

#[test]
fn a_key_is_freed_only_by_a_failure_without_consequences() {
    let fake = Fake::start();
    let project = Project::calling(&fake, "", KEYED);
    let order = |name: &str| project.run(json!({"order": name}));
    fake.next("read", [Reply::status(500, "")]);
    let harmless = order("A").exits(2).json();
    order("A").exits(0);
    project.resume(&harmless, &[]).fails(2, "IDEMPOTENCY_CONFLICT");
    assert_eq!(fake.count("write"), 1);

    let big = json!({"order": "B", "big": true});
    let rejected =
        project.answer(&project.run(big.clone()).waits("approval"), "false").exits(1).json();
    assert_eq!(id(&project.run(big.clone()).fails(1, "REJECTED").json()), id(&rejected));
    project.cli("runs", &[id(&rejected), "--release-key"]).exits(0);
    let waiting = project.run(big).waits("approval");
    project.cli("runs", &[id(&waiting), "--release-key"]).exits(2).says("cancel it first");

    fake.on("write", |request| request.text("declined", true));
    let written = order("C").exits(1).json();
    assert_eq!(id(&order("C").exits(1).json()), id(&written));
    fake.on("write", |request| request.structured(json!({})));
    let successor = project.resume(&written, &[]).exits(0).json();
    assert_eq!(id(&order("C").exits(0).json()), id(&successor));
}

#[test]
fn pruning_keeps_a_keyed_result() {
    let project =
        Project::job("idempotency_key: '{{ .payload.n }}'\noutput: {pointer: /metadata/run_id}");
    let run = |n: &str| {
        project
            .cli("run", &["--json", "--keep-runs", "1ms", "--input", &format!("{{\"n\": {n}}}")])
            .result()
    };
    let first = run("1");
    assert_ne!(run("2"), first);
    assert_eq!(run("1"), first);
}

#[test]
fn a_repeat_finds_its_run_after_the_schema_has_gained_a_default() {
    let job = |properties| {
        let schema = json!({"type": "object", "properties": properties});
        let job = json!({
            "name": "j",
            "idempotency_key": "{{ .payload.id }}",
            "input_schema": schema,
            "output": "done",
        });
        json!({"jobs": [job]}).to_string()
    };
    let project = Project::new(&job(json!({})));
    let first = project.run(json!({"id": "A"})).exits(0).json();
    project.write("pipeline.yml", job(json!({"sum": {"default": 1}})));
    assert_eq!(id(&project.run(json!({"id": "A"})).exits(0).json()), id(&first));
    project.run(json!({"id": "A", "sum": 2})).fails(2, "IDEMPOTENCY_CONFLICT");
}
