//! Tools that have been taken away since a run began.

use crate::pipeline::Version;
use parking_lot::RwLock;
use ratchetflow_plan::{Effect, Server};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Revocations {
    /// The latest version in the state, which another process may have saved.
    latest: RwLock<Option<Arc<Version>>>,
}

impl Revocations {
    /// Judges by this version from now on, and returns the one before.
    pub(crate) fn follow(&self, version: &Arc<Version>) -> Option<Arc<Version>> {
        self.latest.write().replace(version.clone())
    }

    /// Whether the latest version forbids a call that an older one allowed.
    pub(crate) fn forbid(&self, old: &Version, server: &Server, tool: &str) -> bool {
        let current = self.latest.read();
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
