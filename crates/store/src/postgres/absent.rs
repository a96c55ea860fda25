//! Stands in for this folder in a build without the feature `postgres`, so that no caller needs a
//! `cfg`. There can be no client, so only `Database::open` is ever called.

use crate::sql::{Cell, Link, Params, Tx};
use crate::{Store, Work, owners::Registration};
use ratchetflow_plan::{Error, Result};
use std::sync::Arc;

pub(crate) const DEAD_OWNERS: &str = "";
pub(crate) const EXCLUDE: &str = "";
pub(crate) const SIGNAL: &str = "";

pub(crate) enum Client {}

pub(crate) enum Mode {
    Read,
    Write,
    Long,
}

pub(crate) struct Database(Client);

impl Database {
    pub(crate) async fn open(_: &str) -> Result<Self> {
        Err(Error::configuration(
            "cannot open the state: \
             this program was built without ratchetflow's Cargo feature `postgres`",
        ))
    }

    pub(crate) async fn transact<T>(
        &self,
        pipeline: Arc<str>,
        _: Mode,
        work: impl Work<T>,
    ) -> Result<T> {
        work(Tx { link: Link::Postgres(&self.0), pipeline: &pipeline }).await
    }

    pub(crate) async fn write_shared<T>(&self, _: Arc<str>, _: impl Work<T>) -> Result<T> {
        match self.0 {}
    }
}

pub(crate) async fn execute(client: &Client, _: &str, _: &str, _: Params<'_>) -> Result<u64> {
    match *client {}
}

pub(crate) async fn query(
    client: &Client,
    _: &str,
    _: &str,
    _: Params<'_>,
) -> Result<Vec<Vec<Cell<'static>>>> {
    match *client {}
}

pub(crate) async fn keep_lease(database: Arc<Database>, _: Store, _: Registration) {
    match database.0 {}
}
