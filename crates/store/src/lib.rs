//! Durable state: versions, runs, journals, waits, triggers, artifacts and tokens,
//! with one file of SQL a subject.
//!
//! A write returns only once it is synced. Every race is settled by a unique constraint or a
//! conditional update, never by reading first, so the rules hold on a database with concurrent
//! writers too. This crate knows nothing of step kinds or MCP.

mod admission;
mod artifacts;
mod fetch_cache;
mod journal;
mod keys;
mod marks;
mod notices;
mod owners;
mod pruning;
mod rates;
mod resources;
mod runs;
mod sql;
mod sqlite;
mod tokens;
mod users;
mod versions;
mod waits;

pub use admission::{Admission, Take};
pub use artifacts::Artifacts;
pub use journal::{Claim, Commit, Committed, JournalEntry, Transition};
pub use keys::RunKey;
pub use marks::Subject;
pub use notices::Notice;
pub use owners::{Owner, Serves};
pub use resources::{Poll, ResourceState, Seen, Sighting};
pub use runs::{Metrics, Run, RunFilter, RunStart, Status};
pub use sql::from_json;
pub use tokens::Token;
pub use users::{Role, SessionKind, User};
pub use versions::SavedVersion;
pub use waits::{Answer, Question, Wait, WaitKind, WaitState};

use futures::future::BoxFuture;
use ratchetflow_plan::Result;
use sql::Tx;
use std::{path::Path, sync::Arc, time::SystemTime};

/// Milliseconds since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}

/// A new id. Ids sort by time, which keeps inserts at the end of their tables.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

pub fn is_id(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}

/// One pipeline's part of a database. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    database: Arc<sqlite::Database>,
    pipeline: Arc<str>,
    pub artifacts: Arc<Artifacts>,
}

impl Store {
    /// Opens the state in `directory`, creating and migrating it as needed.
    pub fn open(directory: &Path, pipeline: &str) -> Result<Self> {
        Ok(Self {
            database: sqlite::Database::open(directory)?.into(),
            pipeline: pipeline.into(),
            artifacts: Artifacts::in_directory(directory.join("artifacts")).into(),
        })
    }

    /// A state that ends with the process.
    pub fn in_memory(pipeline: &str) -> Result<Self> {
        Ok(Self {
            database: sqlite::Database::in_memory()?.into(),
            pipeline: pipeline.into(),
            artifacts: Artifacts::temporary().into(),
        })
    }

    /// Another pipeline's part of the same database.
    pub fn for_pipeline(&self, pipeline: &str) -> Self {
        Self { pipeline: pipeline.into(), ..self.clone() }
    }

    /// If it is, no crash can leave a part of it behind, so the order of its writes is free.
    pub fn is_in_memory(&self) -> bool {
        self.database.is_in_memory()
    }

    /// Runs `work` atomically, grouped with other writes into one sync.
    async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.database.write(self.pipeline.clone(), work).await
    }

    /// Runs `work` on one snapshot of what is synced.
    async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.database.read(self.pipeline.clone(), work).await
    }
}

/// Statements that belong together.
trait Work<T>: for<'t> FnOnce(Tx<'t>) -> BoxFuture<'t, Result<T>> + Send + 'static {}

impl<T, F> Work<T> for F where F: for<'t> FnOnce(Tx<'t>) -> BoxFuture<'t, Result<T>> + Send + 'static
{}

/// `work!(|tx| body)` is a [`Work`] whose body may await.
macro_rules! work {
    (|$tx:ident| $body:expr) => {
        $crate::as_work(move |mut $tx| {
            Box::pin(async move {
                #[allow(unused_braces)]
                let result = $body;
                result
            })
        })
    };
}
use work;

/// Tells the compiler the closure's signature, which it does not infer from [`Work`].
fn as_work<T, F: for<'t> FnOnce(Tx<'t>) -> BoxFuture<'t, Result<T>>>(closure: F) -> F {
    closure
}
