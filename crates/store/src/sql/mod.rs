//! The little that the subjects ask of a database: statements, parameters and rows.
//!
//! In every statement `?1` is the pipeline's name; the caller's parameters start at `?2`.

mod cells;

pub use cells::from_json;
pub(crate) use cells::{Json, Now, named_enum};

use crate::{postgres, sqlite};
use ratchetflow_plan::{Code, Error, Result};
use serde::de::DeserializeOwned;
use std::{borrow::Cow, fmt};

/// An open transaction.
pub(crate) struct Tx<'t> {
    pub(crate) link: Link<'t>,
    pub(crate) pipeline: &'t str,
}

pub(crate) enum Link<'l> {
    Sqlite(&'l mut rusqlite::Connection),
    Postgres(&'l postgres::Client),
}

pub(crate) type Params<'p> = &'p [&'p (dyn ToCell + Sync)];

impl Tx<'_> {
    /// Returns how many rows changed.
    pub(crate) async fn execute(&mut self, sql: &str, params: Params<'_>) -> Result<u64> {
        match &mut self.link {
            Link::Sqlite(connection) => sqlite::execute(connection, sql, self.pipeline, params),
            Link::Postgres(client) => {
                Box::pin(postgres::execute(client, sql, self.pipeline, params)).await
            }
        }
    }

    pub(crate) async fn all<T: FromRow>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<T>> {
        let rows = match &mut self.link {
            Link::Sqlite(connection) => sqlite::query(connection, sql, self.pipeline, params)?,
            Link::Postgres(client) => {
                Box::pin(postgres::query(client, sql, self.pipeline, params)).await?
            }
        };
        rows.into_iter().map(|cells| T::from_row(&mut Row(cells.into_iter()))).collect()
    }

    /// Keeps out every other transaction that asks for this name, until this one ends.
    /// SQLite's writers are alone anyway.
    pub(crate) async fn exclude(&mut self, name: &str) -> Result<()> {
        self.on_postgres(postgres::EXCLUDE, &[&name]).await
    }

    /// Has the other nodes look for work once this commits. On one machine they look often enough.
    pub(crate) async fn signal(&mut self) -> Result<()> {
        self.on_postgres(postgres::SIGNAL, &[]).await
    }

    async fn on_postgres(&mut self, sql: &str, params: Params<'_>) -> Result<()> {
        if matches!(self.link, Link::Postgres(_)) {
            self.execute(sql, params).await?;
        }
        Ok(())
    }

    pub(crate) async fn first<T: FromRow>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params).await?.into_iter().next())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cell<'c> {
    Null,
    /// A null that is sent as a number. PostgreSQL wants to know.
    NoInteger,
    Integer(i64),
    Text(Cow<'c, str>),
}

pub(crate) struct Row(pub(crate) std::vec::IntoIter<Cell<'static>>);

impl Row {
    /// The next column, in the order of the `SELECT`.
    pub(crate) fn next<T: FromCell>(&mut self) -> Result<T> {
        T::from_cell(self.0.next().ok_or_else(|| damaged("a row is short of columns"))?)
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next().map(|Json(value)| value)
    }
}

pub(crate) trait ToCell {
    fn to_cell(&self) -> Cell<'_>;

    /// For a statement that runs later, on another thread.
    fn to_owned_param(&self) -> Owned {
        Box::new(match self.to_cell() {
            Cell::Null => Cell::Null,
            Cell::NoInteger => Cell::NoInteger,
            Cell::Integer(number) => Cell::Integer(number),
            Cell::Text(text) => Cell::Text(text.into_owned().into()),
        })
    }
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell<'static>) -> Result<Self>;
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

pub(crate) fn damaged(why: impl fmt::Display) -> Error {
    let message = format!("the state database is damaged ({why}); restore it from a backup");
    Error::new(Code::StateUnavailable, message)
}

pub(crate) fn unavailable(why: impl fmt::Display) -> Error {
    Error::new(Code::StateUnavailable, why.to_string())
}

pub(crate) type Owned = Box<dyn ToCell + Send + Sync>;

pub(crate) fn to_owned_params(params: Params) -> Vec<Owned> {
    params.iter().map(|param| param.to_owned_param()).collect()
}

pub(crate) fn as_params(owned: &[Owned]) -> Vec<&(dyn ToCell + Sync)> {
    owned.iter().map(|param| &**param as _).collect()
}
