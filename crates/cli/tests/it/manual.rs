//! The manual's examples run, and its generated pages are current.
//!
//! On each page, a `yaml file=NAME` block is written to a fresh folder and a `console` block is
//! run there. In expected output `…` stands for anything, and `<name>` for one word that later
//! commands may use. Any other `yaml` block that is a whole file must validate.

use crate::support::*;
use ratchetflow::Code;
use regex::Regex;
use std::path::{Path, PathBuf};
use std::{collections::HashMap, fs};
use strum::{EnumMessage, IntoEnumIterator};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn every_example_works() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let examples: usize = std::thread::scope(|threads| {
        let checks: Vec<_> = pages
            .chain([root().join("README.md")])
            .map(|page| threads.spawn(move || check_page(&page)))
            .collect();
        checks.into_iter().map(|check| check.join().unwrap()).sum()
    });
    assert!(examples >= 8, "only {examples} examples were found");
}

fn check_page(page: &Path) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let project = Project::new("").on_sqlite();
    let mut words = HashMap::new();
    let mut examples = 0;
    for block in
        Regex::new(r"(?ms)^```(\w+)(?: file=(\S+))?\n(.*?)^```$").unwrap().captures_iter(&text)
    {
        let body = &block[3];
        let is_whole_file = body.lines().any(|line| line == "jobs:" || line == "mcp_servers:");
        match (&block[1], block.get(2)) {
            (_, Some(name)) => {
                project.write(name.as_str(), body);
                if is_whole_file {
                    assert_fits_schema(body);
                }
            }
            ("yaml", None) if is_whole_file => {
                project.write("pipeline.yml", body);
                project.cli("validate", &["--syntax-only"]).exits(0);
                assert_fits_schema(body);
            }
            ("console", None) => {
                for exchange in format!("\n{body}").split("\n$ ").skip(1) {
                    let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    run_example(&project, command, expected, &mut words, page);
                }
            }
            _ => continue,
        }
        examples += 1;
    }
    examples
}

/// What `validate` accepts, an editor must not mark.
fn assert_fits_schema(yaml: &str) {
    let schema =
        ratchetflow_plan::Schema::compile(ratchetflow_plan::format::json_schema()).unwrap();
    assert_eq!(
        schema.check(
            &serde_saphyr::from_str_with_options(
                yaml,
                serde_saphyr::options! { strict_booleans: true }
            )
            .unwrap()
        ),
        Ok(()),
        "{yaml}"
    );
}

fn run_example(
    project: &Project,
    command: &str,
    expected: &str,
    words: &mut HashMap<String, String>,
    page: &Path,
) {
    let command = words
        .iter()
        .fold(command.to_owned(), |line, (name, word)| line.replace(&format!("<{name}>"), word));
    let printed =
        project.spawn_program("sh", &["-c", &format!("exec 2>&1; {command}")]).finish().stdout;
    let placeholder = Regex::new(r"<(\w+)>").unwrap();
    let pattern =
        regex::escape(expected.trim()).replace("…\n", "(?s:.*?)").replace('…', "(?s:.*?)");
    let pattern = format!("^{}$", placeholder.replace_all(&pattern, r"(\S+)"));
    let found = Regex::new(&pattern).unwrap().captures(printed.trim());
    let found = found.unwrap_or_else(|| {
        panic!("{}: `{command}` printed\n{printed}\nand not\n{expected}", page.display())
    });
    for (name, word) in placeholder.captures_iter(expected).zip(found.iter().skip(1).flatten()) {
        words.insert(name[1].to_owned(), word.as_str().to_owned());
    }
}

/// `UPDATE_MANUAL=1 cargo test --workspace manual` rewrites the page instead.
#[track_caller]
pub fn assert_generated(page: &str, text: &str) {
    let path = root().join("docs").join(page);
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == text,
        "docs/{page} is out of date; set UPDATE_MANUAL=1 and test again"
    );
}

#[test]
fn the_page_of_error_codes_is_current() {
    let row = |code: Code| {
        format!("| `{code}` | {} |\n", code.get_documentation().unwrap().replace('\n', " ").trim())
    };
    let intro = "# Error codes\n\nEvery interface reports an error as `{code, message, details?}`. Token holders do not get\n\
                 `details`. This page is generated from the source.\n\n| Code | Meaning |\n|---|---|\n";
    assert_generated(
        "errors.md",
        &Code::iter().map(row).fold(intro.to_owned(), |page, row| page + &row),
    );
}

#[test]
fn the_page_of_keys_is_current() {
    use ratchetflow_plan::format::{HOOKS, Key, MODIFIERS, SHAPES, cases, project};
    let table = |title: &str, keys: Vec<&Key>| {
        let row = |(name, kind, meaning): &Key| {
            format!(
                "| `{name}` | {} | {meaning} |\n",
                kind.replace(['#', '\''], "").replace(" | ", " or ")
            )
        };
        format!(
            "\n## {title}\n\n| Key | Type | Meaning |\n|---|---|---|\n{}",
            keys.into_iter().map(row).collect::<String>()
        )
    };
    let is_shared = |key: &&Key| MODIFIERS.contains(key) || HOOKS.contains(key);
    let mut page = "# Keys\n\nThis page is generated from the source. `[x]` is a list of x, \
                    and `{x}` a map of them.\n"
        .to_owned();
    page += &table("Modifiers, on any step but `get`", MODIFIERS.iter().collect());
    page += &table("Hooks, on steps and jobs", HOOKS.iter().collect());
    page.extend(
        SHAPES
            .iter()
            .map(|shape| table(shape.id, shape.keys().filter(|key| !is_shared(key)).collect())),
    );
    assert_generated("keys.md", &page);
    for (name, title, shapes) in [
        ("project-keys.md", "a project directory", project::SHAPES),
        ("case-keys.md", "test cases", cases::SHAPES),
    ] {
        let tables: String =
            shapes.iter().map(|shape| table(shape.id, shape.keys().collect())).collect();
        assert_generated(
            name,
            &format!("# Keys of {title}\n\nThis page is generated from the source.\n{tables}"),
        );
    }
}

#[test]
fn the_page_of_commands_is_current() {
    fn describe(project: &Project, words: &[&str], page: &mut String) {
        let help = project
            .spawn_program("ratchetflow", &[words, &["-h"]].concat())
            .finish()
            .exits(0)
            .stdout;
        // The first page shows the options that every command has.
        let own =
            if words.is_empty() { &help } else { help.split("\nGlobal options:").next().unwrap() };
        *page += &format!(
            "\n## {}\n\n```text\n{}\n```\n",
            [&["ratchetflow"], words].concat().join(" "),
            own.trim_end()
        );
        let listed = help
            .split_once("Commands:\n")
            .map_or_default(|(_, rest)| rest)
            .lines()
            .take_while(|line| !line.is_empty());
        for name in listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next())
        {
            if name != "help" {
                describe(project, &[words, &[name]].concat(), page);
            }
        }
    }
    let mut page =
        "# Commands\n\nThis page is generated from `--help`. A bare number of time is seconds.\n"
            .to_owned();
    describe(&Project::new(""), &[], &mut page);
    assert_generated("commands.md", &page);
}
