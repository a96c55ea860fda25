//! The current version, and the older ones that runs are still on.

use crate::pipeline::Version;
use crate::services::Services;
use parking_lot::{Mutex, RwLock};
use ratchetflow_plan::{Code, Error, Result};
use std::collections::VecDeque;
use std::sync::Arc;

const CACHED_VERSIONS: usize = 16;

pub(crate) struct Versions {
    services: Arc<Services>,
    pipeline: String,
    follows_deployments: bool,
    current: RwLock<Option<Arc<Version>>>,
    older: Mutex<VecDeque<Arc<Version>>>,
}

impl Versions {
    pub(super) fn new(services: Arc<Services>, pipeline: &str, follows_deployments: bool) -> Self {
        Self {
            services,
            pipeline: pipeline.to_owned(),
            follows_deployments,
            current: RwLock::default(),
            older: Mutex::default(),
        }
    }

    /// Saves a version, and makes it the one that new runs start on.
    pub(crate) async fn deploy(&self, version: Arc<Version>) -> Result<Arc<Version>> {
        self.services.store.save_version(&version.id, &version.sources).await?;
        self.adopt(&version);
        Ok(version)
    }

    pub(crate) fn adopt(&self, version: &Arc<Version>) {
        self.services.revocations.follow(version);
        *self.current.write() = Some(version.clone());
    }

    /// Takes up what another process has saved: its revocations always, and the version itself
    /// if it was deployed and `check_runnable` passes it.
    pub(super) async fn notice_latest(
        &self,
        check_runnable: impl Fn(&Version) -> Result<()>,
    ) -> Result<()> {
        let Some(id) = self.leading_version_id().await? else { return Ok(()) };
        let latest = self.get(&id).await?;
        let earlier = self.services.revocations.follow(&latest);
        if self.follows_deployments && earlier.is_none_or(|earlier| earlier.id != id) {
            match check_runnable(&latest) {
                Ok(()) => self.adopt(&latest),
                Err(error) => tracing::warn!(
                    "version {id} cannot run here, so the one before stays: {}",
                    error.message
                ),
            }
        }
        Ok(())
    }

    /// Any command saves the file that it is given, which must not change what deployed nodes do.
    async fn leading_version_id(&self) -> Result<Option<String>> {
        if !self.follows_deployments {
            return self.services.store.latest_version_id().await;
        }
        Ok(self
            .services
            .store
            .deployments()
            .await?
            .into_iter()
            .find(|(name, _)| *name == self.pipeline)
            .map(|(_, id)| id))
    }

    pub(crate) async fn current(&self) -> Result<Arc<Version>> {
        if let Some(current) = self.current.read().clone() {
            return Ok(current);
        }
        let Some(id) = self.leading_version_id().await? else {
            return Err(Error::configuration(format!(
                "no version of {} has been saved",
                self.pipeline
            )));
        };
        let latest = self.get(&id).await?;
        Ok(self.current.write().get_or_insert(latest).clone())
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Arc<Version>> {
        let cached = {
            let current = self.current.read();
            let older = self.older.lock();
            current.iter().chain(&*older).find(|version| version.id == id).cloned()
        };
        if let Some(version) = cached {
            return Ok(version);
        }
        let lost = || {
            Error::new(Code::StateUnavailable, format!("version {id} is missing from the state"))
        };
        let saved = self.services.store.version(id).await?.ok_or_else(lost)?;
        let version =
            Arc::new(Version { plan: saved.sources.plan()?, id: saved.id, sources: saved.sources });
        let mut older = self.older.lock();
        older.push_front(version.clone());
        older.truncate(CACHED_VERSIONS);
        Ok(version)
    }
}
