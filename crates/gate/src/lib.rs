//! The one way to reach an MCP tool.
//!
//! A call is first *admitted*, which checks everything that can be checked and sends nothing,
//! and then *sent*. If it fails, the [`Fault`] tells whether it was not sent, answered, or is
//! unknown. This crate knows nothing of runs, jobs or the store.

mod call;
pub mod catalog;
mod connection;
mod environment;
mod fault;
mod files;
mod handler;
mod http;
mod limits;
mod lines;
pub mod oauth;
mod pool;
mod process_group;
mod provider;
mod reply;
mod secrets;
mod server;
mod stand_in;
mod stdio;
mod tools;

pub use call::{Admitted, Call, Identity, Repeat, Round, SessionUse, check_policy};
pub use environment::Environment;
pub use fault::{Fate, Fault, root_cause};
pub use files::{read_file, read_text, replace_file};
pub use handler::{Asker, Elicitation};
pub use http::{http_client, retry_after};
pub use process_group::ProcessGroup;
pub use provider::{
    CredentialProvider, CredentialScope, OAuthProvider, Operator, Provider, StorageFactory,
};
pub use reply::{Reply, TaskState, ToolResult, json_size};
pub use secrets::{Secrets, is_credential_name};
pub use server::Server;
pub use stand_in::StandIn;
pub use tools::{AdvertisedTool, Tool};

use oauth::LoginStore;
use parking_lot::Mutex;
use ratchetflow_plan::{self as plan, Result};
use std::{collections::HashMap, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The servers of one pipeline, in all its versions.
pub struct Gate {
    shared: Arc<Shared>,
    servers: Mutex<HashMap<String, Arc<Server>>>,
    /// Each caller's own copy of a server, with its own connections and credential.
    personal: Mutex<HashMap<(String, Identity), Arc<Server>>>,
}

/// What every server of a gate uses.
#[derive(Clone)]
struct Shared {
    environment: Arc<Environment>,
    logins: Arc<dyn LoginStore>,
    providers: HashMap<String, Provider>,
    stand_in: Option<Arc<dyn StandIn>>,
    closing: CancellationToken,
    /// Work that must finish before the process exits: ending children, saving tokens.
    tasks: TaskTracker,
}

impl Gate {
    pub fn new(
        environment: Arc<Environment>,
        logins: Arc<dyn LoginStore>,
        providers: HashMap<String, Provider>,
    ) -> Self {
        Self::of(Shared {
            environment,
            logins,
            providers,
            stand_in: None,
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Another gate, behind which `stand_in` plays some of the servers.
    pub fn with_stand_in(&self, stand_in: Arc<dyn StandIn>) -> Self {
        Self::of(Shared {
            stand_in: Some(stand_in),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
            ..Shared::clone(&self.shared)
        })
    }

    fn of(shared: Shared) -> Self {
        Self { shared: shared.into(), servers: Mutex::default(), personal: Mutex::default() }
    }

    pub fn environment(&self) -> &Arc<Environment> {
        &self.shared.environment
    }

    /// Fills in the declaration's variables, and connects to nothing yet.
    pub fn server(&self, declared: &Arc<plan::Server>) -> Result<Arc<Server>> {
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(&declared.digest) {
            return Ok(server.clone());
        }
        let server = Arc::new(Server::new(
            declared.clone(),
            self.shared.clone(),
            &self.shared.environment.directory,
            &Identity::default(),
        )?);
        servers.insert(declared.digest.clone(), server.clone());
        Ok(server)
    }

    /// The server as one caller reaches it. All callers share its limits, and nothing else.
    pub fn server_for(
        &self,
        declared: &Arc<plan::Server>,
        identity: &Identity,
    ) -> Result<Arc<Server>> {
        let common = self.server(declared)?;
        if *identity == Identity::default() {
            return Ok(common);
        }
        let mut personal = self.personal.lock();
        let key = (declared.digest.clone(), identity.clone());
        if let Some(server) = personal.get(&key) {
            return Ok(server.clone());
        }
        personal.retain(|_, server| Arc::strong_count(server) > 1 || !server.pool.is_empty());
        let own = Server::new(
            declared.clone(),
            self.shared.clone(),
            &self.shared.environment.directory,
            identity,
        )?;
        Ok(personal
            .entry(key)
            .or_insert(Arc::new(Server { limits: common.limits.clone(), ..own }))
            .clone())
    }

    /// A server of the caller's own, with its `cwd` under `workspace`. It ends when it is dropped.
    pub fn server_within(
        &self,
        declared: &Arc<plan::Server>,
        workspace: &std::path::Path,
    ) -> Result<Arc<Server>> {
        Server::new(declared.clone(), self.shared.clone(), workspace, &Identity::default())
            .map(Arc::new)
    }

    /// Ends every session and child process.
    pub async fn close(&self) {
        self.shared.closing.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.shared.closing.cancel();
    }
}
