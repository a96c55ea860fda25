//! Project directories.

use crate::support::*;

const LLM: &str =
    "type: llm\ninput: {q: {pointer: /payload/q}}\ninstructions: 'Keep {{ this }}.'\n";

fn project(fake: &Fake, model: &Model, profile: &str, step: &str) -> Project {
    let project = Project::new("").env("URL", &fake.url).env("NAME", "small");
    let tools = "{read: {effect: read, input_schema: {type: object}}, write: {effect: write, \
                 input_schema: {type: object}}}";
    project.write(
        "config/settings.yaml",
        format!(
            "mcp:
  s:
    transport: {{type: streamable_http, endpoint: $URL, allow_insecure_http: true}}
    catalog: {{tools: {tools}}}
models:
  m: {{provider: openai_compatible, base_url: '{}', model: $NAME, {profile}}}
execution: {{tool_calls_per_step: 3}}",
            model.web.origin
        ),
    );
    project.write(
        "config/w/workflow.yaml",
        "defaults: {model: m}\n\
         flows: {f: {input: {q: {pointer: /payload/q}}, transition: {outcome: completed}}}\n\
         output: {pointer: /flows/f/result}",
    );
    project.write("config/w/f/flow.yaml", "steps: [a]\noutput: {pointer: /steps/a/result}");
    project.write("config/w/f/a.step.yaml", step);
    project
}

fn in_folder(project: &Project, args: &[&str]) -> Output {
    project.spawn_program("ratchetflow", args).finish()
}

fn run(project: &Project) -> Output {
    in_folder(project, &["run", "--json", "--input", r#"{"q": ["{{ .x }}", null]}"#])
}

#[test]
fn a_tool_is_forced_until_it_succeeds_and_the_prompt_stays_text() {
    let fake = Fake::start();
    let model = Model::replying([
        calls([("s__read", json!({}))]),
        calls([("s__read", json!({}))]),
        says(r#"{"n": 1}"#),
    ]);
    fake.next("read", [Reply::status(500, "")]);
    let project = project(
        &fake,
        &model,
        "",
        &format!(
            "{LLM}prompt: '{{{{ q }}}} and {{{{ end'\noutput: {{schema: ../n.json}}\n\
             tools: {{server: s, allow: [read], choice: {{name: read}}}}"
        ),
    );
    project.write("config/w/n.json", r#"{"type": "object"}"#);
    assert_eq!(run(&project).result(), json!({"n": 1}));
    let requests = model.requests();
    assert_eq!(
        requests.iter().map(|request| request["tool_choice"].is_object()).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(
        (&requests[0]["model"], &requests[0]["messages"][1]["content"]),
        (&json!("small"), &json!(r#"["{{ .x }}",null] and {{ end"#))
    );
    assert_eq!(requests[2]["response_format"]["json_schema"]["schema"], json!({"type": "object"}));
    assert_eq!(in_folder(&project, &["runs", "config", "--json"]).json()[0]["job"], "w");
}

#[test]
fn a_result_can_come_through_a_tool_and_limits_hold() {
    let fake = Fake::start();
    let answering = Model::replying(
        [1.into(), json!([1])].map(|result| calls([("final_result", json!({"result": result}))])),
    );
    assert_eq!(
        run(&project(
            &fake,
            &answering,
            "output_mode: tool",
            &format!("{LLM}output: {{schema: {{type: array}}}}")
        ))
        .result(),
        json!([1])
    );
    for (turns, sent) in [(2, 2), (8, 5)] {
        let endless = Model::replying([calls([("s__read", json!({}))])]);
        let step = format!(
            "{LLM}output: text\nmax_iterations: {turns}\ntools: {{server: s, allow: [read]}}"
        );
        run(&project(&fake, &endless, "", &step)).fails(2, "BUDGET_EXHAUSTED");
        assert_eq!(fake.count("read"), sent);
    }
}

#[test]
fn each_mistake_is_named_at_its_place() {
    let fake = Fake::start();
    let model = Model::replying([says("")]);
    let step = "w/f/a.step.yaml";
    let workflow = "w/workflow.yaml";
    for (path, text, problem) in [
        (step, "type: decision", "not supported yet"),
        (step, "{type: mcp, server: s, tool: write}", "a project can only read"),
        (step, "{type: mcp, server: s, tool: read, arguments: {a: 1}}", "a binding is"),
        (
            step,
            "{type: handler, handler: h, input: {a: {pointer: /flows/f}}}",
            "unknown root `flows`",
        ),
        (step, &format!("{LLM}output: {{schema: ../../../n.json}}"), "no path may leave"),
        (step, &format!("{LLM}output: text\nprompt: '{{{{ qq }}}}'"), "unknown input `qq`"),
        ("w/f/a/step.md", "---\ntype: llm\n---\n", "in both"),
        (workflow, "flows: {f: {transition: {flow: f}}}", "in a circle"),
        (
            workflow,
            "start: f\nflows: {f: &end {transition: {outcome: completed}}, g: *end}",
            "no transition leads",
        ),
        (
            workflow,
            "flows: {f: {input: {a: {pointer: /flows/f/result}}, \
             transition: {outcome: completed}}}",
            "no flow `f` runs before",
        ),
        (
            "settings.yaml",
            "mcp: {s: {transport: {type: streamable_http, endpoint: 'http://localhost/'}}}",
            "plain HTTP needs",
        ),
        (
            "settings.yaml",
            "mcp: {s: {transport: {type: stdio, command: x, cwd: here}, catalog: {tools: {}}}}",
            "absolute",
        ),
    ] {
        let project = project(&fake, &model, "", "{type: mcp, server: s, tool: read}");
        project.write(&format!("config/{path}"), text);
        in_folder(&project, &["validate"]).exits(2).says(problem).says(" --> ");
    }
}

#[test]
fn markdown_as_windows_saves_it_reads_the_same_and_a_handler_needs_a_host() {
    let fake = Fake::start();
    let model = Model::replying([says("fine")]);
    let project = project(&fake, &model, "", "{type: handler, handler: score}");
    in_folder(&project, &["validate"]).exits(0);
    run(&project).fails(2, "INVALID_CONFIGURATION").says("handler `score`");
    std::fs::remove_file(project.path("config/w/f/a.step.yaml")).unwrap();
    project.write(
        "config/w/f/a.step.md",
        "\u{feff}---\r\ntype: llm\r\noutput: text\r\n---\r\nOne.\r\n---\r\nTwo.\r\n",
    );
    assert_eq!(run(&project).result(), "fine");
    assert_eq!(model.requests()[0]["messages"][0]["content"], "One.\n---\nTwo.");
}
