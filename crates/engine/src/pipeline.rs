//! A pipeline on disk, and the versions that are read from it.

use ratchetflow_plan::{
    self as plan, Error, FILE_LIMIT_BYTES, PROJECT_ROOT, Plan, Result, Sources, Vars,
};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Debug)]
pub struct PipelineFile {
    /// Absolute. Catalogs, `.env`, child processes and the default state are relative to it.
    pub directory: PathBuf,
    /// The file's or the project's name, which tells it from other pipelines in the same state.
    pub name: String,
    /// The values of `((name))`.
    pub vars: Vars,
    /// It is a project directory, and `directory` its config folder.
    pub is_project: bool,
}

/// A checked plan and the text that it came from.
#[derive(Debug)]
pub struct Version {
    pub id: String,
    pub plan: Plan,
    pub sources: Sources,
}

impl PipelineFile {
    pub fn at(path: &Path) -> Result<Self> {
        if path.to_string_lossy().contains("://") {
            // It may hold a password, so it is not quoted.
            return Err(Error::configuration("a URL is no pipeline; name a state with `--state`"));
        }
        let unreadable = |error| Error::unreadable(path.display(), error);
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        let is_project = absolute.metadata().map_err(unreadable)?.is_dir();
        let (directory, named) = if is_project {
            let config = config_folder(absolute).map_err(unreadable)?;
            (config.clone(), project_folder(&config).to_owned())
        } else {
            (absolute.parent().unwrap_or(&absolute).to_owned(), absolute)
        };
        Ok(Self {
            directory,
            name: named.file_name().unwrap_or("project".as_ref()).to_string_lossy().into(),
            vars: Vars::new(),
            is_project,
        })
    }

    /// One that is known only from its versions in a state.
    pub(crate) fn deployed(directory: &Path, name: String) -> Self {
        Self { directory: directory.to_owned(), name, vars: Vars::new(), is_project: false }
    }

    /// The folder that its usual state is in.
    pub(crate) fn home(&self) -> &Path {
        if self.is_project { project_folder(&self.directory) } else { &self.directory }
    }

    fn root(&self) -> &str {
        if self.is_project { PROJECT_ROOT } else { &self.name }
    }

    /// Reads and checks the file, offline. The error lists every problem.
    pub fn read(&self) -> Result<Version> {
        let (plan, sources) = plan::read_plan(self.root(), &self.vars, &|path| self.load(path))?;
        Ok(Version::new(plan, sources))
    }

    /// Reads the servers, however the jobs stand and whether or not their catalogs exist yet.
    pub fn read_servers(&self) -> Result<Plan> {
        plan::read_servers(self.root(), &self.vars, &|path| self.load(path))
    }

    /// Like [`Self::read`], as if the file at `path` had this text.
    pub(crate) fn read_with(&self, path: &str, text: &str) -> Result<Version> {
        let load = |asked: &str| if asked == path { Ok(text.to_owned()) } else { self.load(asked) };
        plan::read_plan(self.root(), &self.vars, &load)
            .map(|(plan, sources)| Version::new(plan, sources))
    }

    pub(crate) fn differs_from(&self, sources: &Sources) -> bool {
        sources.files.iter().any(|(path, text)| self.load(path).ok().as_ref() != Some(text))
    }

    /// Atomically, through any link, and keeping the file's mode.
    pub(crate) fn replace(&self, path: &str, text: &str) -> io::Result<()> {
        let path = self.directory.join(path).canonicalize()?;
        ratchetflow_gate::replace_file(&path, text, path.metadata()?.permissions())
    }

    pub(crate) fn load(&self, path: &str) -> io::Result<String> {
        if path == PROJECT_ROOT {
            let folders = fs::read_dir(&self.directory)?.flatten().filter(|entry| {
                ["workflow.yaml", "workflow.yml"]
                    .iter()
                    .any(|name| entry.path().join(name).exists())
            });
            let names: std::collections::BTreeSet<_> =
                folders.map(|entry| format!("{}\n", entry.file_name().display())).collect();
            return Ok(names.into_iter().collect());
        }
        let path = self.directory.join(path);
        if self.is_project && !path.canonicalize()?.starts_with(&self.directory) {
            return Err(io::Error::other("it leads out of the project's config folder"));
        }
        let about = path.metadata()?;
        if !about.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if about.len() > FILE_LIMIT_BYTES as u64 {
            return Err(io::Error::other("it is over the limit of 4 MiB"));
        }
        ratchetflow_gate::read_file(&path)
    }
}

fn config_folder(project: PathBuf) -> io::Result<PathBuf> {
    let mut candidates = [project.join("config"), project].into_iter();
    let config = candidates.find(|folder| folder.join("settings.yaml").is_file());
    let why = "it is a folder with no config/settings.yaml; name a pipeline file or a project";
    config.ok_or_else(|| io::Error::other(why))?.canonicalize()
}

fn project_folder(config: &Path) -> &Path {
    config.parent().filter(|_| config.ends_with("config")).unwrap_or(config)
}

impl Version {
    pub fn new(plan: Plan, sources: Sources) -> Self {
        Self { id: plan::digest(&serde_json::json!(sources)), plan, sources }
    }
}
