//! The current version, and the older ones that runs are still on.

use super::{Core, Engine};
use crate::{Code, Error, Result, Version};
use parking_lot::{Mutex, RwLock};
use ratchetflow_plan::{Effect, Server};
use std::{collections::VecDeque, sync::Arc};

const CACHED_VERSIONS: usize = 16;

#[derive(Default)]
pub(super) struct Versions {
    current: RwLock<Option<Arc<Version>>>,
    /// The latest in the state, which another process may have saved. It says what is revoked.
    latest: RwLock<Option<Arc<Version>>>,
    older: Mutex<VecDeque<Arc<Version>>>,
}

impl Engine {
    /// Saves a version, and makes it the one that new runs start on.
    pub async fn deploy(&self, version: impl Into<Arc<Version>>) -> Result<Arc<Version>> {
        let version = version.into();
        self.0.store.save_version(&version.id, &version.sources).await?;
        self.0.adopt(&version);
        Ok(version)
    }

    /// Makes the current version that of every engine that `follows_deployments`.
    pub async fn roll_out(&self) -> Result<()> {
        self.0.store.set_deployed(&self.current().await?.id).await
    }

    /// The version deployed here or, failing that, the latest saved.
    pub async fn current(&self) -> Result<Arc<Version>> {
        self.0.current().await
    }

    pub async fn version(&self, id: &str) -> Result<Arc<Version>> {
        self.0.version(id).await
    }

    /// The ids of the latest versions, newest first, and when each was saved.
    pub async fn versions(&self, limit: u32) -> Result<Vec<(String, String)>> {
        let versions = self.0.store.versions(limit).await?.into_iter();
        Ok(versions.map(|(id, at)| (id, crate::timestamp(at))).collect())
    }
}

impl Core {
    pub(crate) fn adopt(&self, version: &Arc<Version>) {
        *self.versions.latest.write() = Some(version.clone());
        *self.versions.current.write() = Some(version.clone());
    }

    pub(super) async fn notice_latest_version(&self) -> Result<()> {
        let Some(id) = self.leading_version_id().await? else { return Ok(()) };
        let latest = self.version(&id).await?;
        let earlier = self.versions.latest.write().replace(latest.clone());
        if self.options.follows_deployments && earlier.is_none_or(|earlier| earlier.id != id) {
            match self.check_runnable(&latest.plan.jobs) {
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
        if !self.options.follows_deployments {
            return self.store.latest_version_id().await;
        }
        Ok(self
            .store
            .deployments()
            .await?
            .into_iter()
            .find(|(name, _)| *name == self.file.name)
            .map(|(_, id)| id))
    }

    pub(crate) async fn current(&self) -> Result<Arc<Version>> {
        if let Some(current) = self.versions.current.read().clone() {
            return Ok(current);
        }
        let Some(id) = self.leading_version_id().await? else {
            return Err(Error::configuration(format!(
                "no version of {} has been saved",
                self.file.name
            )));
        };
        let latest = self.version(&id).await?;
        Ok(self.versions.current.write().get_or_insert(latest).clone())
    }

    pub(crate) async fn version(&self, id: &str) -> Result<Arc<Version>> {
        let cached = {
            let (current, older) = (self.versions.current.read(), self.versions.older.lock());
            current.iter().chain(&*older).find(|version| version.id == id).cloned()
        };
        if let Some(version) = cached {
            return Ok(version);
        }
        let lost = || {
            Error::new(Code::StateUnavailable, format!("version {id} is missing from the state"))
        };
        let saved = self.store.version(id).await?.ok_or_else(lost)?;
        let version =
            Arc::new(Version { plan: saved.sources.plan()?, id: saved.id, sources: saved.sources });
        let mut older = self.versions.older.lock();
        older.push_front(version.clone());
        older.truncate(CACHED_VERSIONS);
        Ok(version)
    }

    /// Whether the latest version forbids a call that an older one allowed.
    pub(crate) fn has_revoked(&self, old: &Version, server: &Server, tool: &str) -> bool {
        let current = self.versions.latest.read();
        let Some(current) = current.as_ref().filter(|current| current.id != old.id) else {
            return false;
        };
        let servers = || current.plan.servers.iter();
        let renamed = || servers().find(|other| other.transport == server.transport);
        match servers().find(|other| other.name == server.name).or_else(renamed) {
            None => server.catalog.is_some(),
            Some(now) if now.catalog.is_none() => false,
            // A tool that a reviewer has found to write must not go on being repeated freely.
            Some(now) => now.declared_tool(tool).is_none_or(|now| {
                server.declared_tool(tool).is_some_and(|then| {
                    then.effect == Effect::Read && now.effect == Effect::Write
                        || then.is_repeatable() && !now.is_repeatable()
                })
            }),
        }
    }
}
