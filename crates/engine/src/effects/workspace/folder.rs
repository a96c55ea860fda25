//! The folder that a step works in, and the way of artifacts into it and out of it.

use crate::pipeline::Version;
use crate::services::{Progress, Services};
use crate::walk::Place;
use ratchetflow_plan::{Code, Error, Mount, Result};
use std::collections::BTreeMap;
use std::fs::{self, DirEntry, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio_util::task::TaskTracker;

/// The starts of the folders' names.
const PASSING: &str = "ratchetflow-step-";
const KEPT: &str = "ratchetflow-kept-";
/// A younger folder may be about to be locked.
const SETTLING_TIME: Duration = Duration::from_mins(1);
const FILE_LIMIT_BYTES: u64 = 16 << 20;
/// Dropping it deletes the folder, unless workspaces are kept.
pub(crate) struct Workspace {
    /// Canonical, so that whatever is inside it starts with it.
    path: PathBuf,
    cleaners: Option<TaskTracker>,
    /// Tells others that this process lives.
    _lock: File,
}

impl Workspace {
    /// `inputs` are folders and the artifacts that fill them.
    pub(crate) async fn new(
        at: &Place<'_>,
        inputs: &[(String, String)],
        outputs: &[Mount],
    ) -> Result<Self> {
        let services = &at.walk.services;
        let root = root(services, &at.walk.version);
        let is_kept = services.settings.keeps_workspaces;
        let make = || {
            fs::create_dir_all(&root)?;
            let folder = tempfile::Builder::new()
                .prefix(if is_kept { KEPT } else { PASSING })
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(root.canonicalize()?)?;
            let _lock = File::open(&folder)?;
            // Where folders cannot be locked, they cannot be found abandoned either.
            _lock.try_lock().ok();
            Ok(Self {
                path: folder.keep(),
                cleaners: (!is_kept).then(|| services.tasks.clone()),
                _lock,
            })
        };
        let workspace = make()
            .map_err(|error| unusable(format_args!("a workspace in {}", root.display()), &error))?;
        if is_kept {
            at.walk.emit(|| Progress::Kept {
                step: at.step.clone(),
                workspace: workspace.path.clone(),
            });
        }
        for (folder, artifact) in inputs {
            services.store.artifacts.restore(artifact, &workspace.path.join(folder)).await?;
        }
        for Mount { folder, .. } in outputs {
            fs::create_dir_all(workspace.path.join(folder))
                .map_err(|error| unusable(folder, &error))?;
        }
        Ok(workspace)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) async fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        tokio::fs::write(self.path.join(name), bytes).await.map_err(|error| unusable(name, &error))
    }

    /// The first of these paths that is not a file with something in it.
    pub(crate) fn first_missing<'p>(&self, paths: &'p [String]) -> Option<&'p String> {
        paths.iter().find(|path| {
            !self.path.join(path).metadata().is_ok_and(|about| about.is_file() && about.len() > 0)
        })
    }

    /// Makes an artifact of one folder, or with "" of all.
    pub(crate) async fn save(&self, at: &Place<'_>, folder: &str) -> Result<String> {
        let path = self.path.join(folder);
        if !path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            return Err(Error::new(
                Code::InvalidArtifact,
                format!("its output `{folder}` is no longer a folder"),
            ));
        }
        at.walk
            .services
            .store
            .artifacts
            .save(&path)
            .await
            .inspect(|id| at.walk.journal.keep_artifact(id))
    }

    /// The artifacts' ids, by folder.
    pub(crate) async fn save_outputs(
        &self,
        at: &Place<'_>,
        outputs: &[Mount],
    ) -> Result<BTreeMap<String, String>> {
        let mut saved = BTreeMap::new();
        for Mount { folder, .. } in outputs {
            saved.insert(folder.clone(), self.save(at, folder).await?);
        }
        Ok(saved)
    }

    /// The text of a file that is inside `folder` even when links are followed.
    pub(super) fn read_within(&self, folder: &str, path: &str) -> io::Result<String> {
        let file = self.path.join(path).canonicalize()?;
        if !file.starts_with(self.path.join(folder)) {
            return Err(io::Error::other("it leads out of its artifact"));
        }
        if file.metadata()?.len() > FILE_LIMIT_BYTES {
            return Err(io::Error::other("it is over the limit of 16 MiB"));
        }
        fs::read_to_string(file)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        // An empty folder is gone sooner than a thread could be woken for it.
        if let Some(cleaners) = self.cleaners.as_ref().filter(|_| fs::remove_dir(&path).is_err()) {
            cleaners.spawn_blocking(move || remove(&path));
        }
    }
}

/// A command may leave folders that are read-only, as Go's module cache is.
fn remove(folder: &Path) -> io::Result<()> {
    fn open_up(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.try_for_each(|entry| open_up(&entry.path()))
    }
    fs::remove_dir_all(folder)
        .or_else(|_| open_up(folder).and_then(|()| fs::remove_dir_all(folder)))
}

fn root(services: &Services, version: &Version) -> PathBuf {
    let root = version.plan.settings.workspace_root.as_ref();
    root.map_or_else(std::env::temp_dir, |root| services.settings.directory.join(root))
}

/// Deletes the workspaces of processes that were killed.
pub(crate) async fn sweep_workspaces(services: &Services, version: &Version) {
    let is_abandoned = |entry: &DirEntry| {
        let is_settled =
            entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > SETTLING_TIME);
        io::Result::Ok(
            is_settled
                && entry.file_type()?.is_dir()
                && File::open(entry.path())?.try_lock().is_ok(),
        )
    };
    let root = root(services, version);
    let sweep = move || {
        for entry in fs::read_dir(root).into_iter().flatten().flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(PASSING);
            if is_ours && is_abandoned(&entry).unwrap_or(false) {
                remove(&entry.path()).ok();
            }
        }
    };
    services.tasks.spawn_blocking(sweep).await.ok();
}

pub(super) fn unusable(what: impl std::fmt::Display, error: &io::Error) -> Error {
    Error::new(Code::InvalidArtifact, format!("cannot use {what}: {error}"))
}
