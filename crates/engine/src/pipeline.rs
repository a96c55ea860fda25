//! A pipeline on disk, and the versions that are read from it.

use ratchetflow_plan::{self as plan, Error, FILE_LIMIT_BYTES, Plan, Result, Sources, Vars};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Debug)]
pub struct PipelineFile {
    /// Absolute. Catalogs, `.env`, child processes and the default state are relative to it.
    pub directory: PathBuf,
    /// The file's name, which tells it from other pipelines in the same state.
    pub name: String,
    /// The values of `((name))`.
    pub vars: Vars,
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
        let refuse = |why: &dyn ToString| {
            Error::configuration(format!("cannot read {}: {}", path.display(), why.to_string()))
        };
        let absolute = std::path::absolute(path).map_err(|error| refuse(&error))?;
        let is_folder = absolute.metadata().map_err(|error| refuse(&error))?.is_dir();
        match (absolute.parent(), absolute.file_name()) {
            (Some(directory), Some(name)) if !is_folder => Ok(Self {
                directory: directory.into(),
                name: name.to_string_lossy().into(),
                vars: Vars::new(),
            }),
            _ => Err(refuse(&"it is a folder; name the pipeline file")),
        }
    }

    /// Reads and checks the file, offline. The error lists every problem.
    pub fn read(&self) -> Result<Version> {
        let (plan, sources) = plan::read_plan(&self.name, &self.vars, &|path| self.load(path))?;
        Ok(Version::new(plan, sources))
    }

    /// Reads the servers, however the jobs stand and whether or not their catalogs exist yet.
    pub fn read_servers(&self) -> Result<Plan> {
        plan::read_servers(&self.name, &self.vars, &|path| self.load(path))
    }

    /// Like [`Self::read`], as if the file at `path` had this text.
    pub(crate) fn read_with(&self, path: &str, text: &str) -> Result<Version> {
        let load = |asked: &str| if asked == path { Ok(text.to_owned()) } else { self.load(asked) };
        plan::read_plan(&self.name, &self.vars, &load)
            .map(|(plan, sources)| Version::new(plan, sources))
    }

    pub(crate) fn differs_from(&self, sources: &Sources) -> bool {
        sources.files.iter().any(|(path, text)| self.load(path).ok().as_ref() != Some(text))
    }

    /// Atomically, through any link, and keeping the file's mode.
    pub(crate) fn replace(&self, path: &str, text: &str) -> io::Result<()> {
        let path = self.directory.join(path).canonicalize()?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.directory))?;
        io::Write::write_all(&mut draft, text.as_bytes())?;
        draft.as_file().set_permissions(path.metadata()?.permissions())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(path).map(drop)?)
    }

    pub(crate) fn load(&self, path: &str) -> io::Result<String> {
        let path = self.directory.join(path);
        let about = path.metadata()?;
        if !about.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if about.len() > FILE_LIMIT_BYTES as u64 {
            return Err(io::Error::other("it is over the limit of 4 MiB"));
        }
        fs::read_to_string(path)
    }
}

impl Version {
    pub fn new(plan: Plan, sources: Sources) -> Self {
        Self { id: plan::digest(&serde_json::json!(sources)), plan, sources }
    }
}
