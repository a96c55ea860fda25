//! The built-in tool `search_files`.

use super::files::{Files, capped, read_whole};
use globset::Glob;
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use std::io;
use std::path::Path;
use walkdir::WalkDir;

pub(crate) const SEARCH_MODES: [&str; 3] = ["files_with_matches", "content", "count"];

pub(super) fn search(files: &Files, start: &Path, arguments: &Value) -> io::Result<Value> {
    let ignores_case = arguments["case_insensitive"] == true;
    let compile = |pattern| RegexBuilder::new(pattern).case_insensitive(ignores_case).build();
    let pattern =
        arguments["pattern"].as_str().map(compile).transpose().map_err(io::Error::other)?;
    let glob = arguments["glob"].as_str().map(Glob::new).transpose().map_err(io::Error::other)?;
    let glob = glob.map(|glob| glob.compile_matcher());
    if pattern.is_none() && glob.is_none() {
        return Err(io::Error::other("give a pattern, a glob or both"));
    }
    let limit = arguments["head_limit"].as_u64().unwrap_or(50).min(200) as usize;
    let base = files.locate("")?;
    let mut found = Vec::new();
    let entries = WalkDir::new(start).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != ".git").flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let path = entry.path();
        let name = path.strip_prefix(&base).or(path.strip_prefix(&files.root)).unwrap_or(path);
        let spellings =
            [name, path.strip_prefix(start).unwrap_or(name), entry.file_name().as_ref()];
        if glob.as_ref().is_some_and(|glob| !spellings.iter().any(|name| glob.is_match(name))) {
            continue;
        }
        let name = name.display().to_string();
        match &pattern {
            Some(pattern) => {
                let text = read_whole(path).unwrap_or_default();
                found.extend(matches(
                    name,
                    &text,
                    pattern,
                    arguments["output_mode"].as_str(),
                    limit,
                ));
            }
            None => found.push(name),
        }
        if found.len() > limit {
            break;
        }
    }
    Ok(capped("matches", found, limit))
}

fn matches(
    name: String,
    text: &str,
    pattern: &Regex,
    mode: Option<&str>,
    limit: usize,
) -> Vec<String> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line)).peekable();
    let show = |(number, line)| format!("{name}:{number}:{line:.400}");
    match mode {
        _ if lines.peek().is_none() => Vec::new(),
        Some("content") => lines.take(limit + 1).map(show).collect(),
        Some("count") => vec![format!("{name}:{}", lines.count())],
        _ => vec![name],
    }
}
