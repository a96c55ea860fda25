//! Bindings, templates and conditions.

use crate::support::*;

fn output(binding: &str, input: Value) -> Output {
    Project::new(&format!("jobs:\n- name: j\n  output: {binding}")).run(input)
}

#[test]
fn a_tool_receives_exactly_what_was_bound() {
    let fake = Fake::start();
    let job = "plan:
- mcp: s
  tool: read
  arguments:
    whole: {pointer: /payload}
    escaped: {pointer: /payload/a~1b/1}
    absent: {pointer: /payload/none, optional: true}
    defaulted: {pointer: /payload/none, default: [1]}
    null_stays: {pointer: /payload/nothing, default: 1}
    text: '{{ .payload.id }}'
    untouched: {literal: {pointer: '{{ x }}'}}
    yaml: [no, on, 007, 1_000, 1.5, ~]";
    let payload =
        json!({"id": u64::MAX, "low": i64::MIN, "a/b": [0, "{{ .payload }} 名"], "nothing": null});
    let expected = json!({
        "whole": payload, "escaped": "{{ .payload }} 名", "defaulted": [1], "null_stays": null,
        "text": "18446744073709551615", "untouched": {"pointer": "{{ x }}"},
        "yaml": ["no", "on", "007", "1_000", 1.5, null],
    });
    assert_eq!(Project::calling(&fake, "", job).run(payload).result(), expected);
    assert_eq!(fake.received("read")[0].arguments(), &expected);
}

#[test]
fn templates() {
    let cases = [
        (
            "{{ .payload.n }} {{ .payload.big }} {{ .payload.list }} {{ .payload.map }}",
            r#"7 1234567.5 [1,"b"] {"a-b":true}"#,
        ),
        (
            r#"{{ index .payload.map "a-b" }} {{ index .payload "none" "deeper" | default "5" }}"#,
            "true 5",
        ),
        (
            "{{ range $i, $x := .payload.list }}{{ $i }}={{ . }}/{{ $.payload.n }} {{ end }}",
            "0=1/7 1=b/7 ",
        ),
        (
            "{{ with .payload.map }}{{ toJson . }}{{ end }} {{- if gt .payload.n 5 }} big{{ end }}",
            r#"{"a-b":true} big"#,
        ),
        (
            r#"{{ .payload.s | trim | upper | replace "É" "E" | trunc 3 }} {{ join "+" .payload.list }}"#,
            "ETE 1+b",
        ),
        (
            r#"{{ "a b&" | urlquery }} {{ (fromJson "{\"k\":2}").k }} {{ "hi" | b64enc | b64dec | title }}"#,
            "a+b%26 2 Hi",
        ),
        (
            r#"{{ printf "%03d" .payload.n }} {{ "a\nb" | indent 2 }} {{ .metadata.source }}"#,
            "007   a\n  b CLI",
        ),
    ];
    let payload =
        json!({"n": 7, "big": 1234567.5, "list": [1, "b"], "map": {"a-b": true}, "s": " été! "});
    let rendered = output(&json!(cases.map(|case| case.0)).to_string(), payload).result();
    assert_eq!(rendered, json!(cases.map(|case| case.1)));
}

#[test]
fn a_missing_value_is_an_error_that_says_what_is_there() {
    let input = || json!({"order": {"total": 1}, "nothing": null});
    output("{pointer: /payload/order/totl}", input())
        .fails(2, "MISSING_BINDING")
        .says("did you mean `total`?");
    output("'{{ .payload.order.totl }}'", input())
        .fails(2, "MISSING_BINDING")
        .says("did you mean `total`?");
    output("'{{ .payload.nothing }}'", input()).fails(2, "TEMPLATE_ERROR").says("null");
    output("'{{ range 999999 }}{{ range 999999 }}x{{ end }}{{ end }}'", input())
        .fails(2, "TEMPLATE_ERROR");
}

fn guard(condition: &str) -> Output {
    let project = Project::new(&format!(
        "jobs: [{{name: j, plan: [{{approval: {{message: m}}, when: {condition}}}]}}]"
    ));
    project.run(
        json!({"n": 9007199254740993u64, "one": 1, "s": "abc", "digits": "250", "nothing": null}),
    )
}

#[test]
fn conditions() {
    for (condition, holds) in [
        ("{pointer: /payload/n, gt: 9007199254740992}", true),
        ("{pointer: /payload/one, equals: 1.0}", true),
        ("{pointer: /payload/one, not_equals: {pointer: /payload/one}}", false),
        ("{pointer: /payload/one, lte: 0.5}", false),
        ("{pointer: /payload/s, in: [x, abc]}", true),
        ("{pointer: /payload/s, matches: '^b'}", false),
        ("{pointer: /payload/nothing, equals: null}", true),
        ("{not: {pointer: /payload/absent, present: true}}", true),
        (
            "{all: [{pointer: /payload/absent, present: true}, {pointer: /payload/absent, gt: 1}]}",
            false,
        ),
        ("{any: [{pointer: /payload/one, lt: 1}, {pointer: /payload/one, gte: 1}]}", true),
    ] {
        assert_eq!(guard(condition).code, Some(if holds { 3 } else { 0 }), "{condition}");
    }
}

#[test]
fn a_typo_or_a_wrong_type_never_skips_an_approval() {
    guard("{pointer: /payload/absent, gt: 100}").fails(2, "MISSING_BINDING");
    for condition in [
        "{pointer: /payload/digits, gt: 100}",
        "{pointer: /payload/digits, gt: '{{ .payload.one }}'}",
        "{pointer: /payload/nothing, equals: big}",
        "{pointer: /payload/one, in: ['1']}",
        "{not: {pointer: /payload/one, matches: x}}",
    ] {
        guard(condition).fails(2, "INVALID_CONDITION");
    }
}

#[test]
fn a_result_is_the_structured_content_else_json_text_else_text() {
    let fake = Fake::start();
    fake.on("read", |request| request.text(request.arguments()["say"].as_str().unwrap(), false));
    let project =
        Project::calling(&fake, "", "plan: [{mcp: s, tool: read, arguments: {pointer: /payload}}]");
    assert_eq!(project.run(json!({"say": "[1, 2]"})).result(), json!([1, 2]));
    assert_eq!(project.run(json!({"say": "42"})).result(), "42");
    fake.on("read", |request| request.text("no such order", true));
    project.run(json!({})).fails(1, "TOOL_ERROR").says("no such order");
}

#[test]
fn bad_input_starts_nothing() {
    let project = Project::new(
        "jobs:
- name: j
  input_schema: {type: object, required: [id], properties: {id: {type: string}, size: {default: 3}}}
  output: {pointer: /payload}",
    );
    project.write("huge.json", json!({"id": "x".repeat(1 << 20)}).to_string());
    for (input, code, cause) in [
        ("{}", "RUN_INPUT_INVALID", "\"id\" is a required property"),
        ("[]", "RUN_INPUT_INVALID", "object"),
        ("{id: 1}", "RUN_INPUT_INVALID", "line 1 column 2"),
        (r#"{"id": "a", "id": "b"}"#, "RUN_INPUT_INVALID", "stands twice"),
        (r#"{"id": "a", "n": 123456789012345678901}"#, "RUN_INPUT_INVALID", "64 bits"),
        ("@absent.json", "RUN_INPUT_INVALID", "absent.json"),
        ("@huge.json", "RUN_INPUT_TOO_LARGE", "1 MiB"),
    ] {
        project.cli("run", &["--json", "--input", input]).fails(2, code).says(cause);
    }
    assert_eq!(project.history().len(), 0);
    project.write("saved.json", "\u{feff}{\r\n  \"id\": \"é\"\r\n}\r\n");
    assert_eq!(
        project.cli("run", &["--json", "--input", "@saved.json"]).result(),
        json!({"id": "é", "size": 3})
    );
}
