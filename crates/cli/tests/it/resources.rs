//! `get` and `put`, over shell and MCP.

use crate::support::*;

/// Resources `a` and `b`, whose versions are the words in the files of those names.
pub const WORDS: &str = r#"
resource_types:
- name: words
  config:
    check: |
      list=$(cat {{ .source.file }}) || exit
      printf '['; for word in $list; do printf '%s{"v": "%s"}' "$comma" "$word"; comma=,; done; echo ']'
    in: echo fetch >> ~/fetches; echo {{ .version.v }} > v
resources:
- {name: a, type: words, source: {file: a}}
- {name: b, type: words, source: {file: b}}
"#;

pub fn with_words(rest: &str, a: &str, b: &str) -> Project {
    let project = Project::new(&format!("{WORDS}{rest}"));
    project.write("a", a);
    project.write("b", b);
    project
}

#[test]
fn every_gets_advance_together_and_a_version_is_built_once() {
    let project = with_words("
jobs:
- name: j
  plan:
  - {get: a, version: every}
  - {get: b, version: every}
  - {task: t, inputs: [a, b], run: 'echo $(cat a/v b/v) >> ~/ledger; [ $(cat a/v) != a2 -o -e ~/fixed ]'}", "a1 a2 a3", "b1 b2");
    let runs = project.run(json!({})).exits(1).json();
    assert_eq!(project.ledger(), ["a1 b1", "a2 b2", "a3 b2"]);
    project.cli("run", &[]).exits(0).says("no new version");
    project.write("fixed", "");
    project.write("b", "b1 b2 b3");
    project.resume(&runs[1], &[]).exits(0);
    project.cli("run", &[]).exits(0);
    assert_eq!(project.ledger()[3..], ["a2 b2", "a3 b3"]);
    project.cli("run", &["--force"]).exits(0);
    assert_eq!(project.ledger()[5..], ["a1 b1", "a2 b2", "a3 b3"]);
}

#[test]
fn latest_is_what_the_check_says_now_and_a_map_pins() {
    let project = with_words(
        "jobs: [{name: j, plan: [{get: a}, {get: old, resource: a, version: {v: 1}}], \
         output: [{pointer: /steps/a/result/v}, {pointer: /steps/old/result/v}], \
         assert: {execution: [a, a]}}]",
        "1 2",
        "",
    );
    assert_eq!(project.run(json!({})).result(), json!(["2", "1"]));
    project.write("a", "1");
    assert_eq!(project.run(json!({})).result(), json!(["1", "1"]));
    with_words("jobs: [{name: j, plan: [{get: b}]}]", "", "").run(json!({})).fails(2, "NO_VERSION");
}

#[test]
fn gated_resources_have_passed_in_the_same_run() {
    let project = with_words("
jobs:
- {name: up, plan: [{get: a}, {get: b}, {task: t, run: '[ ! -e ~/broken ]'}]}
- {name: down, plan: [{get: a, passed: [up]}, {get: b, passed: [up]}], output: '{{ .steps.a.result.v }} {{ .steps.b.result.v }}'}", "", "");
    let run = |job| project.cli("run", &["--json", "--job", job]);
    run("down").fails(2, "NO_VERSION").says("has passed up");
    for (a, b) in [("a1", "b1"), ("a1", "b2"), ("a2", "b1"), ("a3", "b3")] {
        project.write("a", a);
        project.write("b", b);
        if a == "a3" {
            project.write("broken", "");
        }
        run("up");
    }
    assert_eq!(run("down").result(), "a2 b1");
}

#[test]
fn a_fetch_is_reused_only_when_asked() {
    for (cache, fetches) in [("", 3), ("workspace: {cache: {resources: true}}\n", 2)] {
        let project = with_words(
            &format!(
                "{cache}jobs: [{{name: j, plan: [{{get: a}}, {{task: t, inputs: [a], \
                 run: cat a/v}}]}}]"
            ),
            "1",
            "",
        );
        for flags in [&["--json"][..], &["--json"], &["--json", "--force"]] {
            assert_eq!(project.cli("run", flags).result(), "1");
        }
        assert_eq!(project.read("fetches").lines().count(), fetches);
    }
}

#[test]
fn git_fetches_the_tip_of_a_branch() {
    let project = Project::new("
resources: [{name: repo, type: git, source: {uri: ./origin, branch: side}}]
jobs: [{name: j, plan: [{get: repo}, {task: t, inputs: [repo], run: 'cat repo/f; git -C repo log --format=%s'}]}]");
    let commit = |word| {
        format!(
            "echo {word} > f; git add f; git -c user.name=t -c user.email=t@t commit -qm {word}"
        )
    };
    let script = format!(
        "git init -q -b main origin; cd origin; {}; git checkout -qb side; {}; \
         git checkout -q main",
        commit("one"),
        commit("two")
    );
    project.spawn_program("sh", &["-ec", &script]).finish().exits(0);
    assert_eq!(project.run(json!({})).result(), "two\ntwo");
}

pub fn over_mcp(fake: &Fake, stages: &str, rest: &str) -> Project {
    Project::new(&format!(
        "
mcp_servers: [{{name: s, endpoint: '{}'}}]
resource_types: [{{name: t, config: {{mcp: {{server: s, {stages}}}}}}}]
resources: [{{name: r, type: t, source: {{team: core}}}}]
{rest}",
        fake.url
    ))
}

#[test]
fn an_mcp_get_writes_every_block_and_a_put_sends_a_files_text_as_data() {
    let fake = Fake::start();
    fake.on("read", |request| match request.arguments().get("id") {
        None => request.text(r#"[{"id": 1}, {"id": 18446744073709551615}]"#, false),
        Some(id) => request.result(json!({
            "structuredContent": {"got": id},
            "content": [
                {"type": "text", "text": "{{ .x }} $(id)\n"},
                {"type": "image", "mimeType": "image/png", "data": "aGk="},
                {"type": "resource_link", "name": "n", "uri": "x:y"},
            ],
        })),
    });
    let project = over_mcp(
        &fake,
        "check: {tool: read}, in: {tool: read, args: {id: {pointer: /version/id}}}, \
         out: {tool: write}",
        "
jobs:
- name: j
  plan:
  - get: r
  - {task: files, inputs: [r], run: 'cd r; echo *; cat version.json content-1.png'}
  - {put: r, name: sent, inputs: all, params: {file: top, deep: [{file: r/content-0.txt}]}}
  output: [{pointer: /steps/files/result}, {pointer: /steps/sent/result}]",
    );
    let files = "content-0.txt content-1.png content-2.json result.json version.json\n\
                 {\n  \"id\": 18446744073709551615\n}\nhi";
    assert_eq!(
        project.run(json!({})).result(),
        json!([files, {"file": "top", "deep": ["{{ .x }} $(id)"]}])
    );
    assert_eq!(fake.received("read")[0].arguments(), &json!({"team": "core"}));
}

#[test]
fn a_check_that_gives_no_list_of_versions_is_an_error() {
    for (keys, reply, words) in [
        ("", "# Results\nNothing much.", "its result is text"),
        ("", r#"{"results": []}"#, "point at it with `items`"),
        ("", "[1]", "item 0 is a number"),
        (", key: id", r#"[{"id": 1}, {"name": "x"}]"#, "item 1 has no `id`"),
        (", items: /results", r#"{"results": "prose"}"#, "a list is due"),
    ] {
        let fake = Fake::start();
        fake.on("read", move |request| request.text(reply, false));
        over_mcp(
            &fake,
            &format!("check: {{tool: read{keys}}}"),
            "jobs: [{name: j, plan: [{get: r}]}]",
        )
        .run(json!({}))
        .exits(2)
        .says("the check of resource `r`")
        .says(words);
    }
    let project = Project::new(
        "resource_types: [{name: t, config: {check: echo hello}}]\n\
         resources: [{name: r, type: t}]\njobs: [{name: j, plan: [{get: r}]}]",
    );
    project.run(json!({})).fails(2, "CHECK_FAILED").says("hello");
}

#[test]
fn preflight_says_which_argument_is_never_sent_and_nothing_is_polled() {
    let fake = Fake::start();
    fake.tools.lock()[0]["inputSchema"]["required"] = json!(["query"]);
    let project = over_mcp(
        &fake,
        "check: {tool: read}",
        "jobs: [{name: j, plan: [{get: r, trigger: true}]}]",
    );
    for (command, flags) in [
        ("run", &[][..]),
        ("poll", &[]),
        ("validate", &["--live"]),
        ("serve", &["--listen", "127.0.0.1:0"]),
    ] {
        project
            .cli(command, flags)
            .exits(2)
            .says("requires [query], which this call never sends (it sends: [team])")
            .says("mcp.check.args");
    }
    assert_eq!(fake.count("read"), 0);
}
