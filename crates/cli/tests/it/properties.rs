//! Seeded properties: a crash at any record changes nothing, and any value is data to a shell.

use crate::support::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ratchetflow::{Caller, Engine, Options, PipelineFile, Response, RunResult, Start, WaitKind};
use rusqlite::{Connection, params};
use std::collections::BTreeSet;

struct Planner {
    random: StdRng,
    steps: usize,
}

impl Planner {
    /// `tag` tells the cells apart, so that each write has arguments of its own.
    fn step(&mut self, depth: usize, tag: &str) -> String {
        self.steps += 1;
        let name = format!("s{}", self.steps);
        let call = |tool: &str, fails: bool| {
            format!(
                "name: {name}, mcp: s, tool: {tool}, arguments: {{id: '{name}{tag}', \
                 fails: {fails}}}"
            )
        };
        let keys = match self.random.random_range(0..if depth == 0 { 6 } else { 14 }) {
            0 => call("read", false),
            1 | 2 => call("write", false),
            3 => format!("try: {{{}}}", call("write", true)),
            4 => format!("name: {name}, approval: {{message: ok?}}"),
            5 => format!(
                "name: {name}, task: t, effect: read, inputs: [box], run: cat box/n, when: {}",
                self.pick(&["'true'", "'false'", "{pointer: /payload/n, gt: 0}"])
            ),
            6 | 7 => format!(
                "do: [{}, {}], timeout: 1h",
                self.step(depth - 1, tag),
                self.step(depth - 1, tag)
            ),
            8 | 9 => format!(
                "name: {name}, in_parallel: {{limit: {}, steps: [{}, {}]}}",
                self.pick(&["1", "2"]),
                self.step(depth - 1, tag),
                self.step(depth - 1, tag)
            ),
            10 | 11 => {
                let limit = self.pick(&["1", "2"]);
                let inner = self.step(depth - 1, &format!("{tag}-{{{{ .vars.{name} }}}}"));
                format!(
                    "name: {name}, across: [{{var: {name}, values: [1, 2]}}], \
                     max_in_flight: {limit}, do: [{inner}]"
                )
            }
            12 => format!(
                "race: {{steps: [{{task: loser, effect: read, run: sleep 60}}, {{do: [{}, \
                 {{{}}}]}}]}}",
                self.step(depth - 1, tag),
                call("read", false)
            ),
            _ => format!(
                "try: {{do: [{}, {{{}}}], on_failure: {}}}",
                self.step(depth - 1, tag),
                call("read", true),
                self.step(0, tag)
            ),
        };
        let hook = if depth > 0 && self.random.random_bool(0.2) {
            format!(", ensure: {}", self.step(0, tag))
        } else {
            String::new()
        };
        format!("{{{keys}{hook}}}")
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    fn job(&mut self) -> String {
        let first = self.step(2, "");
        let second = self.step(3, "");
        format!("
plan:
- {{task: pack, effect: read, outputs: [box], run: echo 7 > box/n}}
- {first}
- {{name: loop, mcp: s, tool: read, arguments: {{fails: {{pointer: /steps/again/result/fails, default: true}}}}, to: {{success: last, failure: next}}}}
- {{name: again, mcp: s, tool: read, arguments: {{fails: false}}, to: {{success: loop}}, max_visits: 2}}
- {{name: last, do: [{second}]}}
output: {{pointer: /steps}}")
    }
}

/// Answers as a person would who has looked into the ledger.
async fn finish(engine: &Engine, run_id: &str) -> RunResult {
    let caller = Caller::administrator("tester");
    loop {
        let run = engine.continue_run(run_id, Duration::from_millis(20), &caller).await.unwrap();
        if run.status.has_ended() {
            return run;
        }
        let Some(wait) = run.waiting else { continue };
        let arguments = wait.details.unwrap_or_default()["arguments"].take();
        let value = match wait.kind {
            WaitKind::Uncertain if arguments["fails"] == true => json!("retry"),
            WaitKind::Uncertain => json!({"decision": "done", "result": arguments}),
            _ => json!(true),
        };
        engine
            .answer(run_id, Response { value, wait_id: Some(wait.wait_id), comment: None }, &caller)
            .await
            .unwrap();
    }
}

/// Without what differs from one time to the next: who answered when, and the raw blocks.
fn essence(run: &RunResult) -> Value {
    let steps = run.final_state.as_object().unwrap_or_else(|| panic!("{run:?}"));
    steps
        .iter()
        .map(|(name, step)| (name.clone(), json!([step["status"], step["result"]])))
        .collect()
}

/// Copies the run as a crash would have left it, with `kept` records. Returns the writes begun.
fn crash(state: &Connection, run_id: &str, copy: &str, kept: i64) -> BTreeSet<String> {
    let copies = [
        "INSERT INTO runs (id, pipeline, job, version, source, started_at, format, status, metrics, queued)
         SELECT ?2, pipeline, job, version, source, started_at, format, 'running', metrics, 0 FROM runs WHERE id = ?1 AND ?3",
        "INSERT INTO journal SELECT ?2, key, position, \
         record FROM journal WHERE run_id = ?1 AND position < ?3",
        "INSERT INTO waits (id, pipeline, run_id, key, kind, opened_at, expires_at, state, question, answer, audience)
 SELECT id || ?2, pipeline, ?2, key, kind, opened_at, expires_at, state, question, answer, audience FROM waits
         WHERE run_id = ?1 AND question ->> 'position' < ?3",
    ];
    for sql in copies {
        state.execute(sql, params![run_id, copy, kept]).unwrap();
    }
    let sql = "SELECT record ->> '$.request.arguments.id' FROM journal WHERE run_id = ?1 AND key LIKE \
               '%#intent'";
    state
        .prepare(sql)
        .unwrap()
        .query_map([copy], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_crash_at_any_record_gives_the_same_result_and_repeats_no_write() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut crashes = 0;
    for seed in 0..std::env::var("SEEDS").map_or(8, |count| count.parse().unwrap()) {
        let fake = Fake::start();
        fake.script(|request| {
            (request.arguments()["fails"] == true).then(|| request.text("no", true))
        });
        let job = Planner { random: StdRng::seed_from_u64(seed), steps: 0 }.job();
        let project = Project::calling(&fake, "", &job);
        let file = PipelineFile::at(&project.path("pipeline.yml")).unwrap();
        let writes_since = |earlier| {
            let performed = fake
                .received("write")
                .into_iter()
                .skip(earlier)
                .filter(|request| request.arguments()["fails"] == false);
            performed
                .map(|request| request.arguments()["id"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        runtime.block_on(async {
            let engine = Engine::open(
                &file,
                Options { environment: std::env::vars().collect(), ..Options::default() },
            )
            .await
            .unwrap();
            engine
                .deploy(
                    file.read().unwrap_or_else(|error| panic!("{error}")),
                    &ratchetflow::Caller::administrator("test"),
                )
                .await
                .unwrap();
            let start = Start { job: "j", input: json!({"n": 1}), ..Start::default() };
            let run_id = engine
                .start(start, &Caller::administrator("tester"))
                .await
                .unwrap()
                .id()
                .await
                .unwrap()
                .to_owned();
            let expected = essence(&finish(&engine, &run_id).await);
            let all_writes = BTreeSet::from_iter(writes_since(0));

            let state = Connection::open(project.path(".ratchetflow/state.db")).unwrap();
            for kept in
                1..=state.query_one("SELECT COUNT(*) FROM journal", [], |row| row.get(0)).unwrap()
            {
                let copy = format!("00000000-0000-7000-8000-{kept:012}");
                let earlier = fake.count("write");
                let begun = crash(&state, &run_id, &copy, kept);
                assert_eq!(
                    essence(&finish(&engine, &copy).await),
                    expected,
                    "seed {seed}, {kept} records of {job}"
                );
                let mut sent = writes_since(earlier);
                sent.sort();
                assert_eq!(
                    sent,
                    Vec::from_iter(all_writes.difference(&begun).cloned()),
                    "seed {seed}, {kept} records of {job}"
                );
                crashes += 1;
            }
            engine.close().await;
        });
    }
    assert!(crashes > 100, "only {crashes} crashes were tried");
}

#[test]
fn any_value_reaches_a_command_unchanged_in_every_position() {
    let positions = [
        "printf %s [V]",
        "printf %s '[V]'",
        "printf %s \"[V]\"",
        "x=V; printf %s \"[$x]\"",
        "printf %s \"$(printf %s '[V]')\"",
        "printf %s \"`printf %s [V]`\"",
        "cat <<EOF\n[V]\nEOF\n",
        "cat <<EOF\n$(printf %s '[V]')\nEOF\n",
        "for x in V; do printf %s \"[$x]\"; done",
        "case V in V) printf %s [V];; esac",
        "f() { printf %s \"[$1]\"; }; if true; then (f V); fi | cat",
        "sh -c 'printf %s \"[$1]\"' sh V",
        "{{ range list .vars.v }}printf %s '[{{ . | shellquote }}]'{{ end }}",
    ];
    let pieces = [
        "'",
        "\"",
        "`",
        "$(touch ~/marker)",
        "`touch ~/marker`",
        "${HOME}",
        "\\",
        "\n",
        "\r",
        " ",
        "\t",
        "*",
        ";",
        "&",
        "|",
        "#",
        "EOF",
        "{{ .x }}",
        "((x))",
        "```",
        "é",
        "日本",
        "-n",
        "%s",
        "~",
        "!",
        ")",
        "a",
    ];
    let mut random = StdRng::seed_from_u64(4);
    let values: Vec<String> = (0..40)
        .map(|length| (0..length % 9).map(|_| *pieces.choose(&mut random).unwrap()).collect())
        .collect();
    let steps = positions.map(|position| {
        json!({
            "task": "t",
            "effect": "read",
            "run": position.replace('V', "{{ .vars.v }}"),
        })
    });
    let step = json!({
        "in_parallel": steps,
        "across": [{"var": "v", "from": {"pointer": "/payload/values"}}],
    });
    let project = Project::job(&format!("plan: [{step}]"));
    let expected: Vec<_> =
        values.iter().map(|value| vec![format!("[{value}]"); positions.len()]).collect();
    assert_eq!(project.run(json!({"values": values})).result(), json!(expected));
    assert!(!project.path("marker").exists());
}
