//! Artifacts as steps name them: their inputs, their outputs, and files in them.

use super::folder::{Workspace, unusable};
use crate::journal::FileAccess;
use crate::services::redacted;
use crate::walk::{Flow, Place, Request};
use ratchetflow_plan::{Code, Error, Mount, Result, Scope, split_artifact_path};
use std::collections::BTreeMap;

/// Stands for the artifacts of a step that a person declared done after a crash.
const LOST: &str = "lost";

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

/// Lets later steps see what [`Workspace::save_outputs`] has `saved`.
pub(crate) fn publish_outputs(
    scope: &mut Scope,
    outputs: &[Mount],
    saved: &BTreeMap<String, String>,
) {
    let id = |mount: &Mount| saved.get(&mount.folder).map_or(LOST, String::as_str).to_owned();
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
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Ok(redacted(at.walk.services.gate.environment(), text))
    };
    let access = FileAccess::Read { file: path.to_owned(), inputs: source.clone() };
    at.read_value(Request::of(access), read).await
}
