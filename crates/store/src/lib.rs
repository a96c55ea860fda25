//! Durable state: versions, runs, journals, waits, triggers, artifacts and tokens,
//! with one file of SQL a subject.
//!
//! A write returns only once it is synced. Every race is settled by a unique constraint or a
//! conditional update, never by reading first, so the rules hold on a database with concurrent
//! writers too. This crate knows nothing of step kinds or MCP.

mod admission;
mod artifacts;
mod clock;
mod copy;
mod fetch_cache;
mod journal;
mod keys;
mod logins;
mod marks;
mod migrations;
mod notices;
mod owners;
#[cfg_attr(not(feature = "postgres"), path = "postgres/absent.rs")]
mod postgres;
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
pub use clock::{Millis, now};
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
use postgres::Mode;
use ratchetflow_plan::Result;
use sql::{FromRow, Params, Tx, as_params, to_owned_params};
use std::{path::Path, sync::Arc};
use tokio::sync::Notify;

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
    database: Database,
    pipeline: Arc<str>,
    pub artifacts: Arc<Artifacts>,
    /// Rings when another node has made work.
    pub signals: Arc<Notify>,
}

#[derive(Clone)]
enum Database {
    Sqlite(Arc<sqlite::Database>),
    Postgres(Arc<postgres::Database>),
}

impl Store {
    /// Opens the state in `directory`, creating and migrating it as needed.
    pub fn open(directory: &Path, pipeline: &str, artifacts: Artifacts) -> Result<Self> {
        Ok(Self::new(
            Database::Sqlite(sqlite::Database::open(directory)?.into()),
            pipeline,
            artifacts,
        ))
    }

    /// Opens the state in a PostgreSQL database, creating and migrating its tables as needed.
    /// Without the feature `postgres`, it is a configuration error.
    pub async fn connect(url: &str, pipeline: &str, artifacts: Artifacts) -> Result<Self> {
        Ok(Self::new(
            Database::Postgres(postgres::Database::open(url).await?.into()),
            pipeline,
            artifacts,
        ))
    }

    /// A state that ends with the process.
    pub fn in_memory(pipeline: &str) -> Result<Self> {
        Ok(Self::new(
            Database::Sqlite(sqlite::Database::in_memory()?.into()),
            pipeline,
            Artifacts::temporary(),
        ))
    }

    fn new(database: Database, pipeline: &str, artifacts: Artifacts) -> Self {
        Self {
            database,
            pipeline: pipeline.into(),
            artifacts: artifacts.into(),
            signals: Arc::default(),
        }
    }

    /// Another pipeline's part of the same database.
    pub fn for_pipeline(&self, pipeline: &str) -> Self {
        Self { pipeline: pipeline.into(), signals: Arc::default(), ..self.clone() }
    }

    /// If it is, no crash can leave a part of it behind, so the order of its writes is free.
    pub fn is_in_memory(&self) -> bool {
        matches!(&self.database, Database::Sqlite(database) if database.is_in_memory())
    }

    /// Whether other machines may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.database, Database::Postgres(_))
    }

    /// Runs `work` atomically. Once first polled, it happens even if the future is dropped.
    async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        match &self.database {
            Database::Sqlite(database) => database.write(self.pipeline.clone(), work).await,
            Database::Postgres(database) => {
                Box::pin(database.transact(self.pipeline.clone(), Mode::Write, work)).await
            }
        }
    }

    /// A write of one statement. False if it changed no row.
    async fn change(&self, sql: &'static str, params: Params<'_>) -> Result<bool> {
        let params = to_owned_params(params);
        self.write(work!(|tx| Ok(tx.execute(sql, &as_params(&params)).await? > 0))).await
    }

    /// A read of one statement.
    async fn all<T: FromRow + Send + 'static>(
        &self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Vec<T>> {
        let params = to_owned_params(params);
        self.read(work!(|tx| tx.all(sql, &as_params(&params)).await)).await
    }

    async fn first<T: FromRow + Send + 'static>(
        &self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params).await?.into_iter().next())
    }

    /// Like [`Self::write`], for work on one's own run that no other can make fail.
    async fn write_uncontested<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        match &self.database {
            Database::Sqlite(database) => database.write(self.pipeline.clone(), work).await,
            Database::Postgres(database) => {
                database.write_shared(self.pipeline.clone(), work).await
            }
        }
    }

    /// Runs `work` on one snapshot of what is synced.
    async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        match &self.database {
            Database::Sqlite(database) => database.read(self.pipeline.clone(), work).await,
            Database::Postgres(database) => {
                Box::pin(database.transact(self.pipeline.clone(), Mode::Read, work)).await
            }
        }
    }
}

/// Statements that belong together.
trait Work<T>: for<'t> FnOnce(Tx<'t>) -> Done<'t, T> + Send + 'static {}
impl<T, F: for<'t> FnOnce(Tx<'t>) -> Done<'t, T> + Send + 'static> Work<T> for F {}

type Done<'t, T> = BoxFuture<'t, Result<T>>;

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
fn as_work<T, F: for<'t> FnOnce(Tx<'t>) -> Done<'t, T>>(closure: F) -> F {
    closure
}
