//! What a host or the command may set.

use crate::services::Plugins;
use crate::state::State;
use crate::transcript::Observer;
use ratchetflow_store::Serves;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

/// Where a server is, unless it is told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:8088";

#[derive(Clone, Default)]
pub struct Options {
    pub state: State,
    /// A folder or `s3://BUCKET/PREFIX`; by default a folder with the state.
    pub artifacts: Option<String>,
    /// The PostgreSQL state whose OAuth logins to use, if it is not `state` itself.
    pub login_state: Option<State>,
    /// Whether new runs start on the version that was last deployed, by whichever process.
    pub follows_deployments: bool,
    /// Whether every run is traced, and not only those that bring a trace context.
    pub traces: bool,
    /// The values of `$NAME`, which win over those of `.env`.
    pub environment: HashMap<String, String>,
    /// The jobs whose runs to take up when they are ready: those of dead processes, those answered
    /// or expired elsewhere, and those whose turn has come.
    pub serves: Serves,
    /// How often to poll a trigger. None polls nothing and fires no schedule.
    pub poll_interval: Option<Duration>,
    /// How long finished runs are kept. None keeps them.
    pub keep_runs: Option<Duration>,
    pub keep_workspaces: bool,
    /// Fetches every version anew, although the file has a cache.
    pub bypass_cache: bool,
    pub skip_preflight: bool,
    /// The runs that one token may start in a minute.
    pub start_rate_limit: Option<NonZeroU32>,
    /// Whether a serving engine saves a new version when the file changes.
    pub reloads: bool,
    /// The base of the links in webhooks; by default [`DEFAULT_URL`].
    pub public_url: Option<String>,
    pub observer: Option<Observer>,
    pub plugins: Plugins,
}
