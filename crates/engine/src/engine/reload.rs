//! Changes to the file under a running server, made on disk or in the studio.

use super::{Core, Engine};
use crate::{Code, Error, Result, Version};
use parking_lot::Mutex;
use ratchetflow_plan::digest_bytes;
use std::{sync::Arc, time::Duration};

const INTERVAL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(super) struct Reload {
    refusal: Mutex<Option<Error>>,
    /// Keeps a save and a reload from overtaking each other.
    turn: tokio::sync::Mutex<()>,
}

impl Engine {
    /// Why the file, as it is on disk, is not the current version.
    pub fn reload_error(&self) -> Option<Error> {
        self.0.reload.refusal.lock().clone()
    }

    /// Replaces one file of the current version, if the result is valid and that file's text still
    /// has the digest `opened`.
    pub async fn edit(&self, path: &str, opened: &str, text: &str) -> Result<()> {
        let (file, _turn) = (self.file(), self.0.reload.turn.lock().await);
        let on_disk = self.source_on_disk(path).await?;
        if digest_bytes(on_disk.as_bytes()) != opened {
            return Err(Error::new(
                Code::EditConflict,
                format!(
                    "{path} has changed since you opened it, so nothing was saved; \
                     copy your text, and open it again"
                ),
            ));
        }
        let version = file.read_with(path, text)?;
        self.0.check_servable(&version)?;
        file.replace(path, text)
            .map_err(|error| Error::configuration(format!("cannot write {path}: {error}")))?;
        self.0.reload.refusal.lock().take();
        self.deploy(version).await.map(drop)
    }

    /// The text on disk of one file of the current version.
    pub async fn source_on_disk(&self, path: &str) -> Result<String> {
        let known = self.current().await?.sources.paths().any(|known| known == path);
        let text = known.then(|| self.file().load(path).ok()).flatten();
        text.ok_or_else(|| {
            Error::new(Code::NotFound, "the pipeline has no such file on this machine")
        })
    }
}

impl Core {
    fn check_servable(&self, version: &Version) -> Result<()> {
        self.check_runnable(
            version.plan.jobs.iter().filter(|job| self.options.serves.includes(&job.name)),
        )
    }

    pub(super) fn keep_reloading(self: &Arc<Self>) {
        let engine = Engine(self.clone());
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(async move {
            let mut candidate = None;
            loop {
                tokio::time::sleep(INTERVAL).await;
                let refusal = engine.reload(&mut candidate).await.err();
                let earlier =
                    std::mem::replace(&mut *engine.0.reload.refusal.lock(), refusal.clone());
                if let Some(error) = refusal.filter(|error| earlier.as_ref() != Some(error)) {
                    tracing::warn!("the last good version stays: {}", error.message);
                }
            }
        }));
    }
}

impl Engine {
    /// A version must be read twice running, since half a file may be valid too.
    async fn reload(&self, candidate: &mut Option<String>) -> Result<()> {
        let (_turn, earlier) = (self.0.reload.turn.lock().await, candidate.take());
        let (file, current) = (self.file().clone(), self.current().await?);
        let read = move || file.differs_from(&current.sources).then(|| file.read());
        let Ok(Some(version)) = tokio::task::spawn_blocking(read).await else { return Ok(()) };
        let version = version?;
        self.0.check_servable(&version)?;
        if earlier.as_ref() == Some(&version.id) {
            tracing::info!("{} is now at version {}", self.file().name, version.id);
            self.deploy(version).await?;
        } else {
            *candidate = Some(version.id);
        }
        Ok(())
    }
}
