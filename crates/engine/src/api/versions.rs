//! The pipeline's versions, and edits of its files.

use super::engine::Engine;
use crate::access::{Action, Caller};
use crate::pipeline::Version;
use crate::words::timestamp;
use ratchetflow_plan::{Code, Error, Result, digest_bytes};
use std::sync::Arc;

impl Engine {
    /// Saves a version, and makes it the one that new runs start on.
    pub async fn deploy(
        &self,
        version: impl Into<Arc<Version>>,
        caller: &Caller,
    ) -> Result<Arc<Version>> {
        caller.check(Action::Administer)?;
        self.runtime.versions.deploy(version.into()).await
    }

    /// Makes the current version that of every engine that `follows_deployments`.
    pub async fn roll_out(&self, caller: &Caller) -> Result<()> {
        caller.check(Action::Administer)?;
        self.store().set_deployed(&self.current().await?.id).await
    }

    /// The version deployed here or, failing that, the latest saved.
    pub async fn current(&self) -> Result<Arc<Version>> {
        self.runtime.versions.current().await
    }

    /// The version that a run is on.
    pub async fn version_of_run(&self, run_id: &str, caller: &Caller) -> Result<Arc<Version>> {
        caller.check(Action::SeeSteps)?;
        let run = self.stored_run(run_id, caller).await?;
        self.runtime.versions.get(&run.start.version).await
    }

    pub async fn version(&self, id: &str, caller: &Caller) -> Result<Arc<Version>> {
        caller.check(Action::SeeSetup)?;
        self.runtime.versions.get(id).await
    }

    /// The ids of the latest versions, newest first, and when each was saved.
    pub async fn versions(&self, limit: u32, caller: &Caller) -> Result<Vec<(String, String)>> {
        caller.check(Action::SeeSetup)?;
        let versions = self.store().versions(limit).await?.into_iter();
        Ok(versions.map(|(id, at)| (id, timestamp(at))).collect())
    }

    /// Why the file, as it is on disk, is not the current version. Only staff are told.
    pub fn reload_error(&self, caller: &Caller) -> Option<Error> {
        self.runtime.reloader.refusal.lock().clone().filter(|_| caller.may(Action::SeeSetup))
    }

    /// Replaces one file of the current version, if the result is valid and that file's text still
    /// has the digest `opened`.
    pub async fn edit(&self, path: &str, opened: &str, text: &str, caller: &Caller) -> Result<()> {
        caller.check(Action::Administer)?;
        let reloader = &self.runtime.reloader;
        let _turn = reloader.turn.lock().await;
        let on_disk = self.source_on_disk(path, caller).await?;
        if digest_bytes(on_disk.as_bytes()) != opened {
            let message = format!(
                "{path} has changed since you opened it, so nothing was saved; \
                 copy your text, and open it again"
            );
            return Err(Error::new(Code::EditConflict, message));
        }
        let version = self.file().read_with(path, text)?;
        self.runtime.check_servable(&version)?;
        self.file()
            .replace(path, text)
            .map_err(|error| Error::configuration(format!("cannot write {path}: {error}")))?;
        reloader.refusal.lock().take();
        self.deploy(version, caller).await.map(drop)
    }

    /// The text on disk of one file of the current version.
    pub async fn source_on_disk(&self, path: &str, caller: &Caller) -> Result<String> {
        caller.check(Action::Administer)?;
        let is_known = self.current().await?.sources.paths().any(|known| known == path);
        let text = is_known.then(|| self.file().load(path).ok()).flatten();
        text.ok_or_else(|| {
            Error::new(Code::NotFound, "the pipeline has no such file on this machine")
        })
    }
}
