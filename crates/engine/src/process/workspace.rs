//! The folder that a step works in, and the way of artifacts into it and out of it.

use crate::walk::{Flow, Place, RecordKind, Request};
use crate::{Code, Error, Event, Result};
use ratchetflow_plan::{Mount, Scope, as_text, split_artifact_path};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use std::{fs, io};
use tokio_util::task::TaskTracker;

const FILE_LIMIT_BYTES: u64 = 16 << 20;
/// Stands for the artifacts of a step that a person declared done after a crash.
const LOST: &str = "lost";

/// Dropping it deletes the folder, unless workspaces are kept.
pub(crate) struct Workspace {
    /// Canonical, so that whatever is inside it starts with it.
    path: PathBuf,
    cleaners: Option<TaskTracker>,
}

impl Workspace {
    /// `inputs` are folders and the artifacts that fill them.
    pub(crate) async fn new(
        at: &Place<'_>,
        inputs: &[(String, String)],
        outputs: &[Mount],
    ) -> Result<Self> {
        let (engine, settings) = (&at.walk.engine, &at.walk.version.plan.settings);
        let root = settings
            .workspace_root
            .as_ref()
            .map_or_else(std::env::temp_dir, |root| engine.file.directory.join(root));
        let make = || {
            fs::create_dir_all(&root)?;
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            Ok(tempfile::Builder::new()
                .prefix("ratchetflow-")
                .permissions(private)
                .tempdir_in(root.canonicalize()?)?
                .keep())
        };
        let path = make()
            .map_err(|error| unusable(format_args!("a workspace in {}", root.display()), &error))?;
        let workspace = Self {
            path,
            cleaners: (!engine.options.keep_workspaces).then(|| engine.tasks.clone()),
        };
        if workspace.cleaners.is_none() {
            at.walk
                .emit(|| Event::Kept { step: at.step.clone(), workspace: workspace.path.clone() });
        }
        for (folder, artifact) in inputs {
            engine.store.artifacts.restore(artifact, &workspace.path.join(folder)).await?;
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
            .engine
            .store
            .artifacts
            .save(&path)
            .await
            .inspect(|id| at.walk.journal.keep_artifact(id))
    }

    /// The artifacts' ids, by folder.
    pub(crate) async fn save_outputs(&self, at: &Place<'_>, outputs: &[Mount]) -> Result<Value> {
        let mut saved = Map::new();
        for Mount { folder, .. } in outputs {
            saved.insert(folder.clone(), self.save(at, folder).await?.into());
        }
        Ok(saved.into())
    }

    /// The text of a file that is inside `folder` even when links are followed.
    fn read_within(&self, folder: &str, path: &str) -> io::Result<String> {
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
            cleaners.spawn_blocking(move || fs::remove_dir_all(path));
        }
    }
}

fn unusable(what: impl std::fmt::Display, error: &io::Error) -> Error {
    Error::new(Code::InvalidArtifact, format!("cannot use {what}: {error}"))
}

/// The folder and the artifact's id of each mount that is there.
pub(crate) fn mounted(scope: &Scope, mounts: &[Mount]) -> Result<Vec<(String, String)>> {
    let resolve = |mount: &Mount| {
        let why = match scope.artifact(&mount.artifact) {
            None if mount.optional => return None,
            None => "the step that makes it did not succeed",
            Some(LOST) => {
                "its files were lost in a crash; resume with `--from` the step that makes it"
            }
            Some(id) => return Some(Ok((mount.folder.clone(), id.to_owned()))),
        };
        Some(Err(Error::new(
            Code::InvalidArtifact,
            format!("its input `{}` is missing: {why}", mount.artifact),
        )))
    };
    mounts.iter().filter_map(resolve).collect()
}

/// Lets later steps see what [`Workspace::save_outputs`] has put in a step's fields.
pub(crate) fn publish_outputs(scope: &mut Scope, outputs: &[Mount], fields: &Value) {
    let id = |mount: &Mount| fields["outputs"][&mount.folder].as_str().unwrap_or(LOST).to_owned();
    scope.added.artifacts.extend(outputs.iter().map(|mount| (mount.artifact.clone(), id(mount))));
}

/// The text at `FOLDER/path`, where the folder is one of `inputs`, or else any artifact.
pub(crate) async fn read_artifact_file(
    at: &Place<'_>,
    scope: &Scope<'_>,
    inputs: Option<&[Mount]>,
    path: &str,
) -> Flow<String> {
    let refuse = |why| Error::new(Code::InvalidArtifact, why);
    let (folder, _) = split_artifact_path(path).map_err(refuse)?;
    if inputs.is_some_and(|inputs| inputs.iter().all(|mount| mount.folder != folder)) {
        return Err(refuse(format!("`{folder}` is not among its `inputs`")).into());
    }
    let source = mounted(
        scope,
        &[Mount { folder: folder.into(), artifact: folder.into(), optional: false }],
    )?;
    let read = async {
        let text = Workspace::new(at, &source, &[])
            .await?
            .read_within(folder, path)
            .map_err(|error| unusable(path, &error))?;
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        at.walk.engine.gate.environment().secrets.redact_text(&mut text);
        Ok(text.into())
    };
    Ok(as_text(
        &*at.read(Request::new(RecordKind::Files, json!({"file": path, "inputs": source})), read)
            .await?,
    ))
}
