//! The pipeline file's reader.

mod cases;
mod catalog;
mod document;
mod item;
mod jobs;
mod links;
mod models;
mod project;
mod references;
mod resources;
mod servers;
mod settings;
mod steps;
mod values;
mod yaml;

use crate::{Error, Plan, Result, Vars, format};
pub use cases::read_cases;
use document::{Document, Problem, refuse};
use item::Item;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::{collections::BTreeMap, io, time::Duration};

/// The root that stands for a project directory. Loading it gives the names of the folders that
/// have a `workflow.yaml`, one a line.
pub const PROJECT_ROOT: &str = "./";
pub const FILE_LIMIT_BYTES: usize = 4 << 20;

/// All the text that a plan was read from. Stored, it is a *version*.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    /// The pipeline file's name, or [`PROJECT_ROOT`].
    pub root: String,
    /// By path relative to the pipeline's folder.
    pub files: BTreeMap<String, String>,
    pub vars: Vars,
}

impl Sources {
    /// The files that people wrote, the main one first.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let main = if self.root == PROJECT_ROOT { project::SETTINGS } else { &self.root };
        [main].into_iter().chain(
            self.files
                .keys()
                .map(String::as_str)
                .filter(move |path| *path != main && *path != PROJECT_ROOT),
        )
    }

    /// Reads the plan again, from the stored text alone.
    pub fn plan(&self) -> Result<Plan> {
        let load = |path: &str| self.files.get(path).cloned().ok_or(io::ErrorKind::NotFound.into());
        read_plan(&self.root, &self.vars, &load).map(|(plan, _)| plan)
    }
}

/// Gives the text of a path relative to the pipeline's folder.
type Load<'l> = &'l dyn Fn(&str) -> io::Result<String>;

/// Reads and checks the pipeline file `root`. The error lists every problem.
pub fn read_plan(root: &str, vars: &Vars, load: Load) -> Result<(Plan, Sources)> {
    read(root, vars, load, Need::Everything)
}

/// Reads a file whose jobs may be broken and whose catalog files may not exist yet, for the
/// commands that help to write them. The plan has only what could be read of the jobs.
pub fn read_servers(root: &str, vars: &Vars, load: Load) -> Result<Plan> {
    read(root, vars, load, Need::Servers).map(|(plan, _)| plan)
}

/// Reads a YAML map of vars.
pub fn read_vars(name: &str, text: &str) -> Result<Vars> {
    let document = Document::parse(name, text, None);
    let entries = document
        .root()
        .filter(|root| !root.is_null())
        .and_then(|root| root.map(|item| Some(item.json())));
    refuse(name, &document.take_problems())?;
    Ok(entries.into_iter().flatten().collect())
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
    texts: RefCell<BTreeMap<String, String>>,
    problems: RefCell<Vec<Problem>>,
}

impl Files<'_> {
    fn text(&self, path: &str) -> io::Result<String> {
        let text = (self.load)(path)?;
        if text.len() > FILE_LIMIT_BYTES {
            return Err(io::Error::other("it is over the limit of 4 MiB"));
        }
        self.texts.borrow_mut().insert(path.to_owned(), text.clone());
        Ok(text)
    }

    /// The text of the file that `item` names, with line ends as YAML would give them.
    fn included(&self, item: Item) -> Option<String> {
        let path = item.text()?;
        match self.text(path).map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        {
            Ok(text) if text.trim().is_empty() => item.error(format!("{path} is empty")),
            Ok(text) => Some(text),
            Err(error) => item.error(format!("cannot read {path}: {error}")),
        }
    }
}

/// Entries of a top-level list, in file order. An invalid one keeps its name, so that what
/// refers to it reports nothing more.
struct Named<T> {
    noun: &'static str,
    entries: Vec<Option<T>>,
    positions: BTreeMap<String, usize>,
}

impl<T: Clone> Named<T> {
    fn read<'d>(
        noun: &'static str,
        list: Option<Item<'d>>,
        shape: &'static format::Shape,
        mut read: impl FnMut(String, item::Fields<'d>) -> Option<T>,
    ) -> Self {
        let mut named = Self { noun, entries: Vec::new(), positions: BTreeMap::new() };
        for fields in
            list.and_then(Item::items).into_iter().flatten().filter_map(|item| item.fields(shape))
        {
            let name = fields.need("name").and_then(|item| match item.name()? {
                name if named.positions.contains_key(&name) => {
                    item.error(format!("two {noun}s are named `{name}`"))
                }
                name => Some(name),
            });
            let entry = read(name.clone().unwrap_or_default(), fields);
            if let Some(name) = name {
                named.positions.insert(name, named.entries.len());
                named.entries.push(entry);
            }
        }
        named
    }

    fn has(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    /// The entry that `item` names.
    fn find(&self, item: Item) -> Option<T> {
        let name = item.text()?;
        match self.positions.get(name) {
            Some(position) => self.entries[*position].clone(),
            None => item.unknown(self.noun, name, self.positions.keys().map(String::as_str)),
        }
    }

    fn valid(&self) -> Vec<T> {
        self.entries.iter().flatten().cloned().collect()
    }
}

/// What a job's steps may use.
struct Declared<'d> {
    files: &'d Files<'d>,
    servers: servers::Servers,
    resources: resources::Resources,
    tasks: Named<item::Fields<'d>>,
    agents: Named<item::Fields<'d>>,
    default_model: Option<Item<'d>>,
    step_count: Cell<usize>,
}

fn read(root: &str, vars: &Vars, load: Load, need: Need) -> Result<(Plan, Sources)> {
    let files = Files { load, need, texts: RefCell::default(), problems: RefCell::default() };
    if root == PROJECT_ROOT {
        let plan = project::read(&files)?;
        return Ok((
            plan,
            Sources { root: root.to_owned(), files: files.texts.take(), vars: Vars::new() },
        ));
    }
    let unreadable = |error| Error::unreadable(root, error);
    let document = Document::parse(root, &files.text(root).map_err(unreadable)?, Some(vars));
    let fields = document.root().and_then(|item| item.fields(&format::FILE));
    let get = |key| fields.and_then(|fields| fields.get(key));
    let refuse_so_far = || {
        refuse(
            root,
            &[document.take_problems(), files.problems.take()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>(),
        )
    };

    let servers = servers::read(get("mcp_servers"), &files);
    let settings = settings::read(get("defaults"), get("workspace"));
    if need == Need::Servers {
        refuse_so_far()?;
    }
    let declared = Declared {
        files: &files,
        resources: resources::read(get("resource_types"), get("resources"), &servers),
        servers,
        tasks: Named::read("task", get("tasks"), &format::TASK_ENTRY, |_, fields| Some(fields)),
        agents: Named::read("agent", get("agents"), &format::AGENT, |_, fields| Some(fields)),
        default_model: get("defaults").and_then(|item| item.as_fields()?.get("model")),
        step_count: Cell::new(0),
    };
    let jobs = jobs::read(get("jobs"), &declared);
    let expected_jobs = get("assert")
        .and_then(|item| item.fields(&format::FILE_ASSERT)?.need("execution")?.list(Item::string));
    if need == Need::Everything {
        if get("mcp_servers").is_none() {
            fields.and_then(|fields| fields.need("jobs"));
        }
        refuse_so_far()?;
    }
    let plan = Plan {
        servers: declared.servers.valid(),
        resources: declared.resources.valid(),
        jobs,
        settings,
        expected_jobs,
    };
    Ok((plan, Sources { root: root.to_owned(), files: files.texts.take(), vars: vars.clone() }))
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
