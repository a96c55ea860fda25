//! The readers, on damaged copies of the examples: each is read or refused, and none panics.
//! `FUZZ_ROUNDS` makes a longer search.

use crate::support::*;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use ratchetflow::{Code, Result};
use ratchetflow_plan::{PROJECT_ROOT, Plan, Sources, Vars, read_cases, read_plan};
use std::{fs, panic::AssertUnwindSafe, panic::catch_unwind, path::Path};

/// Separated by `¦`.
const PIECES: &str = "{{¦}}¦{{ .payload.x }}¦{{ if .payload.x }}¦{{ range .payload.x }}¦{{ else }}¦{{ end }}¦\
    ((x))¦((¦$X¦$(¦${¦$((¦`¦'¦\"¦\\¦(¦)¦[¦]¦{¦}¦<<EOF\n¦\nEOF\n¦<(¦ | ¦;¦;;¦ && ¦case x in ¦ esac¦#¦: ¦- ¦, ¦\
    &a ¦*a¦<<: ¦!!binary ¦? ¦|\n¦\n¦\r\n¦\t¦  ¦\n---\n¦\u{feff}¦\0¦é¦日本¦🙂¦~¦null¦-1¦0¦1e999¦.nan¦\
    99999999999999999999¦99999999999999999h¦../¦/~2¦{pointer: ''}¦{$ref: '#'}¦echo ";

fn piece(random: &mut StdRng) -> &'static str {
    PIECES.split('¦').collect::<Vec<_>>().choose(random).unwrap()
}

fn damage(text: &str, random: &mut StdRng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for _ in 0..random.random_range(1..=3) {
        let [at, other] = [(); 2].map(|()| random.random_range(0..lines.len()));
        let cut = lines[at].floor_char_boundary(random.random_range(0..=lines[at].len()));
        let value = lines[at].find(": ").map_or(cut, |colon| colon + 2);
        match random.random_range(0..7) {
            0 => lines[at].clear(),
            1 => lines[at].truncate(cut),
            2 => lines.swap(at, other),
            3 => lines.insert(at, lines[other].clone()),
            4 => lines[at].replace_range(value.., piece(random)),
            _ => lines[at].insert_str(cut, piece(random)),
        }
    }
    lines.join("\n")
}

fn fuzz<T>(make: impl Fn(&mut StdRng) -> String, read: impl Fn(&str) -> Result<T>) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..rounds {
        let text = make(&mut StdRng::seed_from_u64(seed));
        let outcome = catch_unwind(AssertUnwindSafe(|| read(&text)));
        match outcome.unwrap_or_else(|_| panic!("seed {seed} panics on:\n{text}")) {
            Ok(_) => accepted += 1,
            Err(error) => assert_eq!(error.code, Code::InvalidConfiguration, "{error}\n{text}"),
        }
    }
    assert!((1..rounds).contains(&accepted), "{accepted} of {rounds} were read");
}

fn example(path: &str) -> std::io::Result<String> {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(path))
}

/// Reads the example in `folder` as if its file `name` held `text`.
fn read_with(folder: &str, root: &str, name: &str, text: &str) -> Result<(Plan, Sources)> {
    read_plan(root, &Vars::new(), &|path| match path {
        PROJECT_ROOT => Ok("intake\n".to_owned()),
        _ if path == name => Ok(text.to_owned()),
        _ => example(&format!("{folder}/{path}")),
    })
}

fn fuzz_file(folder: &str, root: &str, name: &str) {
    let text = example(&format!("{folder}/{name}")).unwrap();
    fuzz(|random| damage(&text, random), |text| read_with(folder, root, name, text));
}

#[test]
fn pipelines() {
    for name in ["digest", "refund", "support", "triage"] {
        let file = format!("{name}.yml");
        fuzz_file(name, &file, &file);
    }
}

#[test]
fn projects() {
    for name in [
        "settings.yaml",
        "intake/workflow.yaml",
        "intake/sort/flow.yaml",
        "intake/sort/classify.step.md",
        "intake/look_up/balance.step.yaml",
    ] {
        fuzz_file("intake/config", PROJECT_ROOT, name);
    }
}

#[test]
fn cases() {
    let (plan, _) = read_with("support", "support.yml", "", "").unwrap();
    let text = example("support/cases.yaml").unwrap();
    fuzz(|random| damage(&text, random), |text| read_cases("cases.yaml", text, &plan));
}

#[test]
fn templates_in_commands() {
    let pipeline = |random: &mut StdRng| {
        let mut pieces: Vec<_> = (0..random.random_range(1..8)).map(|_| piece(random)).collect();
        pieces.insert(random.random_range(0..=pieces.len()), "{{ .payload.x }}");
        let task = json!({"task": "t", "run": format!("echo {}", pieces.concat())});
        json!({"jobs": [{"name": "j", "plan": [task]}]}).to_string()
    };
    fuzz(pipeline, |text| read_with("", "p.yml", "p.yml", text));
}
