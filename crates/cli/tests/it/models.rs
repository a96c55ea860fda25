//! The wire to a model: its formats, its faults, and its fallbacks.

use crate::support::*;

const ASK: &str = "plan: [{agent: a, prompt: a-private-prompt}]";

#[test]
fn the_request_after_a_restart_equals_the_one_without() {
    let openai = json!({
        "choices": [
            {
                "finish_reason": "tool_calls",
                "message": {
                    "content": "hm",
                    "reasoning_details": [{"type": "reasoning.encrypted", "data": "OPAQUE"}],
                    "tool_calls": [
                        {
                            "id": "c",
                            "type": "function",
                            "function": {
                                "name": "s__write",
                                "arguments": "{\"b\":1,\"a\":18446744073709551615}",
                            },
                        },
                    ],
                },
            },
        ],
    });
    let anthropic = json!({
        "stop_reason": "tool_use",
        "content": [
            {"type": "thinking", "thinking": "hm", "signature": "OPAQUE"},
            {"type": "redacted_thinking", "data": "x"},
            {"type": "tool_use", "id": "c", "name": "s__write", "input": {"b": 1, "a": u64::MAX}},
        ],
    });
    let gemini = json!({
        "candidates": [
            {
                "finishReason": "STOP",
                "content": {
                    "role": "model",
                    "parts": [
                        {
                            "functionCall": {"name": "s__write", "args": {"b": 1, "a": u64::MAX}},
                            "thoughtSignature": "OPAQUE",
                        },
                    ],
                },
            },
        ],
    });
    for (prefix, first, path, header) in [
        ("openrouter", openai, "/v1/chat/completions", "authorization"),
        ("anthropic", anthropic, "/v1/messages", "x-api-key"),
        ("gemini", gemini, "/v1/models/x-medium:generateContent", "x-goog-api-key"),
    ] {
        let model = Model::start(move |request| {
            if request.text.contains("OPAQUE") {
                Reply::status(400, "")
            } else {
                Reply::json(first.clone())
            }
        });
        let project = model
            .project(
                &Fake::start(),
                "preflight: false\n\
                 tools: [{mcp: s, tool: write, writes: {approve: {when: {pointer: /payload/wait, \
                 equals: true}}}}]",
                ASK,
            )
            .env("KEY", "key-0123456789");
        project.write(
            "pipeline.yml",
            project.read("pipeline.yml").replace(
                "model: m",
                &format!(
                    "api_key_env: KEY, model: {prefix}/x{}",
                    if prefix == "openrouter" { "-medium" } else { "" }
                ),
            ),
        );
        project.run(json!({"wait": false})).exits(2);
        project.answer(&project.run(json!({"wait": true})).waits("write"), "true").exits(2);

        let [_, live, _, replayed] = model.web.requests().try_into().unwrap();
        assert_eq!(live.text, replayed.text);
        assert!(
            live.text.contains("18446744073709551615") && !live.text.contains("effort"),
            "{}",
            live.text
        );
        assert_eq!(live.path, path.replace("-medium", ""));
        assert!(live.header(header).ends_with("key-0123456789"));
        project.assert_never_saw("key-0123456789");
    }
}

#[test]
fn malformed_calls_get_an_error_and_are_never_run() {
    let fake = Fake::start();
    let call = |arguments: &str| json!({"function": {"name": "s__write", "arguments": arguments}});
    let model = Model::replying([
        completion(json!({"tool_calls": [call(""), call("{\"a\": "), call("[1]")]}), "tool_calls"),
        completion(json!({"tool_calls": [call("{\"cut\": 1}")]}), "length"),
        says("done"),
    ]);
    let run = model.project(&fake, "tools: [{mcp: s}]", ASK).run(json!({})).exits(0).json();
    assert_eq!(
        fake.received("write").iter().map(Request::arguments).collect::<Vec<_>>(),
        [&json!({})]
    );
    assert_eq!(
        model.results().iter().map(|result| result.contains("not run")).collect::<Vec<_>>(),
        [false, true, true, true]
    );
    assert_eq!(
        (&run["metrics"]["tokens_in"], &model.requests()[1]["messages"][2]["tool_call_id"]),
        (&json!(270), &json!("call_1_0"))
    );
}

#[test]
fn awkward_schemas_and_names_are_made_portable_and_checked_against_the_original() {
    let fake = Fake::start();
    let long = "n".repeat(70);
    let union = json!({
        "oneOf": [
            {"properties": {"a": {"$ref": "#/$defs/tree"}}, "required": ["a"]},
            {"properties": {"b": {"type": "array"}}, "required": ["b"]},
        ],
        "$defs": {"tree": {"type": "object", "properties": {"child": {"$ref": "#/$defs/tree"}}}},
    });
    *fake.tools.lock() =
        ["a.b", "a_b", &long].map(|name| json!({"name": name, "inputSchema": union})).into();
    let model = Model::start(|request| {
        let name = |tool: usize| request.json["tools"][tool]["function"]["name"].as_str().unwrap();
        if request.text.contains("tool_call_id") {
            says("done")
        } else {
            calls([
                (name(0), json!({"b": []})),
                (name(1), json!({"b": []})),
                (name(2), json!({"b": []})),
                (name(0), json!({})),
            ])
        }
    });
    model.project(&fake, "tools: [{mcp: s}]", ASK).run(json!({})).exits(0);
    assert_eq!(["a.b", "a_b", &long].map(|name| fake.count(name)), [1, 1, 1]);
    let portable = regex::Regex::new("^[A-Za-z][A-Za-z0-9_-]{0,63}$").unwrap();
    for tool in model.requests()[0]["tools"].as_array().unwrap() {
        assert!(portable.is_match(tool["function"]["name"].as_str().unwrap()));
        assert_eq!(
            tool["function"]["parameters"],
            json!({
                "type": "object",
                "properties": {
                    "a": {"type": "object", "properties": {"child": {}}},
                    "b": {"type": "array", "items": {}},
                },
            })
        );
    }
}

#[test]
fn passing_faults_are_retried_and_then_the_fallback_is_asked() {
    let busy = Model::replying([Reply::status(429, "").header("retry-after", 0), Reply::HangUp]);
    let spare = Model::replying([calls([("list_dir", json!({}))]), says("spare")]);
    let project = busy.project(
        &Fake::start(),
        &format!("attempts: 2\nfallback: [{{source: {}}}]", spare.source()),
        ASK,
    );
    assert_eq!(project.run(json!({})).result(), "spare");
    assert_eq!((busy.requests().len(), spare.requests().len()), (2, 2));
    assert_eq!(spare.web.requests()[0].header("authorization"), "");
}

#[test]
fn a_providers_error_names_its_cause_and_holds_neither_key_nor_prompt() {
    let quoting = |status, request: &Request| {
        Reply::status(
            status,
            json!({
                "error": {
                    "message": format!("bad {}", request.header("authorization")),
                    "param": request.json,
                },
            }),
        )
        .header("content-type", "application/json")
    };
    for (status, words) in
        [(401, "HTTP 401 Unauthorized: bad Bearer [redacted]"), (200, "no content: bad")]
    {
        let model = Model::start(move |request| quoting(status, request));
        let project =
            model.project(&Fake::start(), "attempts: 1", ASK).env("KEY", "key-0123456789");
        project.write(
            "pipeline.yml",
            project.read("pipeline.yml").replace("model: m", "model: m, api_key_env: KEY"),
        );
        let output = project.run(json!({})).fails(2, "PROVIDER_ERROR").says(words);
        assert!(!output.stdout.contains("a-private-prompt"));
        project.assert_never_saw("key-0123456789");
    }
    Model::replying([completion(json!({"content": "half an ans"}), "length")])
        .project(&Fake::start(), "", ASK)
        .run(json!({}))
        .fails(2, "INVALID_OUTPUT")
        .says("max_tokens");
}

#[test]
fn preflight_finds_a_dead_model_before_the_first_step() {
    let project = Project::new(&format!("
defaults: {{model: openai/x}}
agents: [{{name: a, source: {{model: m, endpoint: '{}'}}}}, {{name: b}}]
jobs: [{{name: j, plan: [{{task: t, run: echo x > ~/ledger}}, {{agent: a, prompt: go}}, {{agent: b, prompt: go}}]}}]", dead_origin()));
    project
        .run(json!({}))
        .exits(2)
        .says("agent `a`: model `m`: the request failed")
        .says("OPENAI_API_KEY");
    assert!(project.ledger().is_empty());
    project.cli("validate", &[]).exits(2).says("OPENAI_API_KEY");
}
