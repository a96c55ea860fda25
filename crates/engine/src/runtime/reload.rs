//! Changes to the file under a running server, made on disk or in the studio.

use super::Runtime;
use crate::pipeline::Version;
use parking_lot::Mutex;
use ratchetflow_plan::{Error, Result};
use std::sync::Arc;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct Reloader {
    /// Why the file, as it is on disk, is not the current version.
    pub(crate) refusal: Mutex<Option<Error>>,
    /// Keeps a save and a reload from overtaking each other.
    pub(crate) turn: tokio::sync::Mutex<()>,
}

impl Runtime {
    pub(crate) fn check_servable(&self, version: &Version) -> Result<()> {
        self.check_runnable(
            version.plan.jobs.iter().filter(|job| self.options.serves.includes(&job.name)),
        )
    }

    pub(super) fn keep_reloading(self: &Arc<Self>) {
        let runtime = self.clone();
        self.services.tasks.spawn(self.services.closing.clone().run_until_cancelled_owned(
            async move {
                let mut candidate = None;
                loop {
                    tokio::time::sleep(INTERVAL).await;
                    let refusal = runtime.reload(&mut candidate).await.err();
                    let earlier =
                        std::mem::replace(&mut *runtime.reloader.refusal.lock(), refusal.clone());
                    if let Some(error) = refusal.filter(|error| earlier.as_ref() != Some(error)) {
                        tracing::warn!("the last good version stays: {}", error.message);
                    }
                }
            },
        ));
    }

    /// A version must be read twice running, since half a file may be valid too.
    async fn reload(&self, candidate: &mut Option<String>) -> Result<()> {
        let _turn = self.reloader.turn.lock().await;
        let earlier = candidate.take();
        let file = self.file.clone();
        let current = self.versions.current().await?;
        let read = move || file.differs_from(&current.sources).then(|| file.read());
        let Ok(Some(version)) = tokio::task::spawn_blocking(read).await else { return Ok(()) };
        let version = version?;
        self.check_servable(&version)?;
        if earlier.as_ref() == Some(&version.id) {
            tracing::info!("{} is now at version {}", self.file.name, version.id);
            self.versions.deploy(version.into()).await?;
        } else {
            *candidate = Some(version.id);
        }
        Ok(())
    }
}
