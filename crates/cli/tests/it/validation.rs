//! Broken files: every problem at once, each at its place.

use crate::support::*;

/// Each problem as `line:column message (help)`.
pub fn problems(pipeline: &str) -> Vec<String> {
    let output = Project::new(pipeline)
        .cli("validate", &["--json", "--syntax-only"])
        .fails(2, "INVALID_CONFIGURATION");
    let describe = |problem: &Value| {
        let help = problem["help"].as_str().map_or_default(|help| format!(" ({help})"));
        format!(
            "{}:{} {}{help}",
            problem["line"],
            problem["column"],
            problem["message"].as_str().unwrap()
        )
    };
    output.json()["error"]["details"]["problems"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
pub fn assert_refused(pipeline: &str, expected: &str) {
    let found = problems(pipeline);
    assert!(found.len() == 1 && found[0].contains(expected), "{expected:?} in {found:#?}");
}

const MANY_MISTAKES: &str = r#"mcp_servers:
- name: shop
  endpoint: https://shop.example/mcp
  concurency: 2
  catalog:
    tools:
      get_order:
        effect: read
        input_schema: {type: object, properties: {id: {type: string}}, required: [id], additionalProperties: false}
        output_schema: {type: object, properties: {total: {type: number}}, additionalProperties: false}
      refund: {effect: write, input_schema: {type: object}}
jobs:
- name: j
  plan:
  - {mcp: shop, tool: get_order, name: order, arguments: {id: 1.10}}
  - aproval: {message: ok?}
  - approval: {message: "é {{ .steps.order.result.totl }} {{ .steps.later.result }}"}
    when: {pointer: /steps/order/result/total, gt: "100"}
  - {mcp: shop, tool: refund, name: later}
  - {mcp: shopp, tool: x, arguments: {a: {pointer: /paylod/a}}}
  - {mcp: shop, tool: get_ordr}
  - {mcp: shop, tool: get_order}
"#;

#[test]
fn every_problem_is_reported_in_one_pass() {
    let expected = [
        "4:3 unknown key `concurency` in an MCP server (did you mean `concurrency`?)",
        "15:63 invalid argument of `get_order`: /id: value is not of type \"string\" but a \
         number; quote it",
        "16:5 unknown key `aproval` in a step (did you mean `approval`?)",
        "17:51 `result` has no `totl` (did you mean `total`?)",
        "17:69 no step `later` runs before this (choose from order)",
        "18:52 `gt` on /steps/order/result/total: cannot compare a number with text",
        "19:23 `refund` writes, and that is not allowed here (add `writes: allow`, \
         or `writes: approve` to show a person the arguments first)",
        "20:11 unknown MCP server `shopp` (did you mean `shop`?)",
        "20:53 unknown root `paylod` (did you mean `payload`?)",
        "21:23 the server's catalog has no tool `get_ordr` (did you mean `get_order`?)",
        "22:23 `get_order` needs the argument `id`",
    ];
    assert_eq!(problems(MANY_MISTAKES), expected);
    assert_eq!(problems(&format!("\u{feff}{}", MANY_MISTAKES.replace('\n', "\r\n"))), expected);
}

#[test]
fn a_broken_file_shows_a_snippet_and_starts_nothing() {
    let project = Project::new(MANY_MISTAKES);
    project
        .cli("run", &[])
        .exits(2)
        .says("--> pipeline.yml:4:3")
        .says("4 |   concurency: 2\n  |   ^^^^^^^^^^");
    assert!(!project.path(".ratchetflow").exists());
}

#[test]
fn mistakes_in_a_job() {
    for (job, expected) in [
        ("output: {{ .payload.x }}", "quote a value that starts with a template"),
        ("output: 1, output: 2", "duplicate"),
        ("output: '{{ .steps.a-b }}'", "needs `index`"),
        ("output: '{{ uper .payload.x }}'", "did you mean `upper`?"),
        ("output: '{{ $x }}'", "unknown variable `$x`"),
        ("output: {pointer: payload.x}", "did you mean `/payload/x`?"),
        ("output: {pointer: /payload/x, defualt: 1}", "did you mean `default`?"),
        ("output: 123456789012345678901234567890", "64 bits"),
        ("output: 1, input_schema: {type: array}", "a job's input is a map"),
        ("output: 1, input_schema: {type: object, properties: {a b: {}}}", "input named `a b`"),
        (
            "output: 1, input_schema: {type: object, $ref: 'http://127.0.0.1:9/x'}",
            "invalid JSON Schema",
        ),
        ("plan: []", "needs a step or an `output`"),
        ("plan: [{approval: {message: a, timeout: soon}}]", "`soon` is not a time"),
        ("plan: [{approval: {message: a, approvers: []}}]", "at least one approver"),
        ("plan: [{approval: {message: a}, tool: x}]", "unknown key `tool` in an `approval` step"),
        ("plan: [{approval: {message: a}, ask: {message: a}}]", "cannot be both"),
        ("plan: [{approval: {message: a}, when: {pointer: /payload/a}}]", "has no test"),
        (
            "plan: [{approval: {message: a}, when: {pointer: /payload/a, gt: 1, lt: 5}}]",
            "cannot stand beside",
        ),
        ("plan: [{approval: {message: a}, when: {pointer: /payload/a, matches: '('}}]", "regex"),
        ("output: 1}, {name: J, output: 1", "is served as `run_j` too"),
    ] {
        assert_refused(&format!("jobs: [{{name: j, {job}}}]"), expected);
    }
}

#[test]
fn mistakes_in_a_server() {
    for (server, expected) in [
        ("concurrency: 1", "needs `endpoint` or `command`"),
        ("endpoint: 'http://shop.example/mcp'", "allow_insecure_http"),
        ("endpoint: 'https://me:pw@shop.example'", "user name or password"),
        ("command: x, auth: {type: oauth}", "`auth` cannot stand beside `command`"),
        ("command: x, catalog: absent.yaml", "mcp pin"),
        ("command: '${X}'", "write `$X`"),
        ("endpoint: $U, auth: {type: bearer}", "needs `api_key_env`"),
        ("endpoint: $U, auth: {type: bearer, api_key_env: K, scopes: [a]}", "unknown key `scopes`"),
        ("endpoint: $U, headers: {Authorization: Bearer $TOKEN}", "only as a whole value"),
    ] {
        assert_refused(&format!("mcp_servers: [{{name: s, {server}}}]"), expected);
    }
}

#[test]
fn files_past_a_limit_or_not_text_are_refused() {
    let steps = "  - approval: {message: a}\n".repeat(10_001);
    let aliases: String = (1..12)
        .map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (content, expected) in [
        (format!("jobs:\n- name: j\n  plan:\n{steps}").into_bytes(), "10,000 steps"),
        (format!("jobs: {}{}", "[".repeat(100), "]".repeat(100)).into_bytes(), "invalid YAML"),
        (format!("k0: &a0 [x]\n{aliases}").into_bytes(), "invalid YAML"),
        (vec![b' '; (4 << 20) + 1], "4 MiB"),
        (b"jobs: \xff".to_vec(), "UTF-8"),
        (Vec::new(), "expected a map"),
    ] {
        let project = Project::new("");
        project.write("pipeline.yml", content);
        project.cli("validate", &[]).exits(2).says(expected);
    }
}

#[test]
fn validate_checks_variables_and_commands_and_only_live_goes_out() {
    let fake = Fake::start();
    fake.tools.lock()[0]["inputSchema"]["required"] = json!(["query"]);
    let job = "plan: [{mcp: s, tool: raed}, {mcp: s, tool: read, arguments: {to: me}}]";
    let project = Project::calling(&fake, "auth: {type: bearer, api_key_env: SHOP_TOKEN}", job);
    project.cli("validate", &["--syntax-only"]).exits(0);
    project.cli("validate", &[]).exits(2).says("\"SHOP_TOKEN\" (api_key_env) is not set");
    project.write(".env", "\u{feff}# keys\r\n\r\nSHOP_TOKEN='a$b c-1234'\r\n");
    project.cli("validate", &[]).exits(0);
    assert_eq!(fake.web.requests().len(), 0);

    for (command, args) in [("validate", &["--live"][..]), ("run", &[])] {
        let output = project.cli(command, args).exits(2).says("did you mean `read`?");
        output.says("requires [query], which this call never sends (it sends: [to])");
    }
    assert_eq!(fake.received("tools/list")[0].header("authorization"), "Bearer a$b c-1234");
    assert_eq!((fake.count("tools/call"), project.history().len()), (0, 0));

    let project = Project::new(
        "mcp_servers: [{name: s, command: no-such-program}]\n\
         jobs: [{name: j, plan: [{mcp: s, tool: t}]}]",
    );
    project.cli("validate", &[]).exits(2).says("`no-such-program` is not on PATH");
}

#[test]
fn a_broken_env_file_is_refused_without_being_quoted() {
    let project = Project::new("jobs: [{name: j, output: 1}]");
    project.write(".env", "A=1\nAPI_KEY=very secret words\n");
    project.cli("run", &[]).exits(2).says(".env: line 2");
    project.assert_never_saw("secret words");
}
