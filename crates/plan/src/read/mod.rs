//! The pipeline file's reader.

mod catalog;
mod document;
mod item;
mod jobs;
mod mcp_step;
mod references;
mod servers;
mod steps;
mod values;
mod yaml;

use crate::{Error, Plan, Preflight, Result};
use document::{Document, Problem, refuse};
use item::Item;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, io, time::Duration};

pub const FILE_LIMIT_BYTES: usize = 4 << 20;

/// Keys of the pipeline format that this release refuses by name, by where they stand.
const UNSUPPORTED_KEYS: &[(&str, &[&str])] = &[
    ("the file", &["resources", "resource_types", "agents", "tasks", "assert", "workspace"]),
    ("`defaults`", &["model", "version_history", "run_history"]),
    ("a job", &["idempotency_key", "schedule", "notify", "assert", "timeout", "budget"]),
    ("a job", &["on_success", "on_failure", "on_error", "on_abort", "ensure"]),
    ("a job", &["max_in_flight", "serial", "serial_groups", "max_consecutive_failures"]),
    ("step", &["get", "put", "task", "agent", "job", "load_var"]),
    ("step", &["do", "try", "in_parallel", "race", "across", "to", "attempts", "assert"]),
    ("step", &["on_success", "on_failure", "on_error", "on_abort", "ensure", "timeout"]),
];

/// All the text that a plan was read from. Stored, it is a *version*.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    /// The pipeline file's name.
    pub root: String,
    /// By path relative to the pipeline's folder.
    pub files: BTreeMap<String, String>,
}

impl Sources {
    /// Reads the plan again, from the stored text alone.
    pub fn plan(&self) -> Result<Plan> {
        let load = |path: &str| self.files.get(path).cloned().ok_or(io::ErrorKind::NotFound.into());
        read_plan(&self.root, &load).map(|(plan, _)| plan)
    }
}

/// Gives the text of a path relative to the pipeline's folder.
type Load<'l> = &'l dyn Fn(&str) -> io::Result<String>;

/// Reads and checks the pipeline file `root`. The error lists every problem.
pub fn read_plan(root: &str, load: Load) -> Result<(Plan, Sources)> {
    read(root, load, Need::Everything)
}

/// Reads a file whose jobs may be broken and whose catalog files may not exist yet, for the
/// commands that help to write them. The plan has only what could be read of the jobs.
pub fn read_servers(root: &str, load: Load) -> Result<Plan> {
    read(root, load, Need::Servers).map(|(plan, _)| plan)
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Everything,
    Servers,
}

/// The files read so far, and the problems of all but the root.
struct Files<'l> {
    load: Load<'l>,
    need: Need,
    texts: BTreeMap<String, String>,
    problems: Vec<Problem>,
}

impl Files<'_> {
    fn open(&mut self, path: &str) -> io::Result<Document> {
        let text = (self.load)(path)?;
        if text.len() > FILE_LIMIT_BYTES {
            return Err(io::Error::other("it is over the limit of 4 MiB"));
        }
        let document = Document::parse(path, &text);
        self.texts.insert(path.to_owned(), text);
        Ok(document)
    }
}

fn read(root: &str, load: Load, need: Need) -> Result<(Plan, Sources)> {
    let mut files = Files { load, need, texts: BTreeMap::new(), problems: Vec::new() };
    let unreadable = |error| Error::configuration(format!("cannot read {root}: {error}"));
    let document = files.open(root).map_err(unreadable)?;
    let keys = ["jobs", "mcp_servers", "defaults"];
    let fields = document.root().and_then(|item| item.fields("the file", &keys));
    let get = |key| fields.and_then(|fields| fields.get(key));

    let servers = servers::read(get("mcp_servers"), &mut files);
    let preflight = preflight(get("defaults"));
    if need == Need::Servers {
        files.problems.extend(document.take_problems());
        refuse(root, &files.problems)?;
    }
    let jobs = get("jobs").map(|item| jobs::read(item, &servers)).unwrap_or_default();
    if need == Need::Everything {
        if get("mcp_servers").is_none() {
            fields.and_then(|fields| fields.need("jobs"));
        }
        let mut problems = document.take_problems();
        problems.append(&mut files.problems);
        refuse(root, &problems)?;
    }
    let servers = servers.into_iter().filter_map(|(_, server)| server).collect();
    Ok((Plan { servers, jobs, preflight }, Sources { root: root.to_owned(), files: files.texts }))
}

fn preflight(defaults: Option<Item>) -> Preflight {
    let fields = defaults
        .and_then(|item| item.fields("`defaults`", &["preflight"])?.get("preflight"))
        .and_then(|item| item.fields("`preflight`", &["disabled", "timeout", "cache"]));
    let get = |key| fields.and_then(|fields| fields.get(key));
    Preflight {
        disabled: get("disabled").and_then(Item::flag).unwrap_or(false),
        timeout: get("timeout")
            .and_then(Item::positive_duration)
            .unwrap_or(Duration::from_secs(30)),
        cache: get("cache").and_then(Item::duration).unwrap_or(Duration::from_mins(5)),
    }
}

/// `500ms`, `1h30m`, `7d`, or a bare number of seconds; at most ten years.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration
        .filter(|duration| *duration <= Duration::from_hours(10 * 366 * 24))
        .ok_or_else(|| format!("`{text}` is not a time like 500ms, 30s, 1h30m or 7d (10y at most)"))
}
