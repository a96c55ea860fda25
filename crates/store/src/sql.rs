//! The little that the subjects ask of a database: statements, parameters and rows.
//!
//! In every statement `?1` is the pipeline's name; the caller's parameters start at `?2`.

use crate::{postgres, sqlite};
use ratchetflow_plan::{Code, Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::{borrow::Cow, fmt};

/// An open transaction.
pub(crate) struct Tx<'t> {
    pub(crate) link: Link<'t>,
    pub(crate) pipeline: &'t str,
}

pub(crate) enum Link<'l> {
    Sqlite(&'l mut rusqlite::Connection),
    Postgres(&'l deadpool_postgres::ClientWrapper),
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
        self.on_postgres(postgres::EXCLUDE, &[&name.to_owned()]).await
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

/// The time at which the statement runs.
pub(crate) struct Now;

impl ToCell for Now {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer(crate::now())
    }
}

/// A column of JSON text.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> ToCell for Json<T> {
    fn to_cell(&self) -> Cell<'_> {
        match serde_json::to_string(&self.0).expect("stored types have only text keys") {
            null if null == "null" => Cell::Null,
            text => Cell::Text(text.into()),
        }
    }
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let text = Option::<String>::from_cell(cell)?;
        from_json(text.as_deref().unwrap_or("null")).map(Json)
    }
}

/// Reads what we wrote ourselves. Wrapping a value for storage nests it a little deeper than the
/// limit that it was parsed under, and whatever was stored must open.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(damaged)
}

impl ToCell for i64 {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer(*self)
    }
}

impl FromCell for i64 {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let Cell::Integer(number) = cell else { return Err(damaged("a number is missing")) };
        Ok(number)
    }
}

impl ToCell for bool {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer((*self).into())
    }
}

impl FromCell for bool {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        i64::from_cell(cell).map(|number| number != 0)
    }
}

impl ToCell for String {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(self.into())
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let Cell::Text(text) = cell else { return Err(damaged("a text is missing")) };
        Ok(text.into_owned())
    }
}

impl ToCell for Option<String> {
    fn to_cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, ToCell::to_cell)
    }
}

impl ToCell for Option<i64> {
    fn to_cell(&self) -> Cell<'_> {
        self.map_or(Cell::NoInteger, Cell::Integer)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        if matches!(cell, Cell::Null) { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}

impl<T: FromCell> FromRow for T {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.next()
    }
}

macro_rules! tuple_rows {
    ($(($($column:ident),+))*) => {$(
        impl<$($column: FromCell),+> FromRow for ($($column,)+) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($(row.next::<$column>()?,)+))
            }
        }
    )*};
}
tuple_rows!((A, B)(A, B, C));

/// Declares an enum that is stored, serialized and displayed by its snake-case names.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name $variants

        impl $crate::sql::ToCell for $name {
            fn to_cell(&self) -> $crate::sql::Cell<'_> {
                $crate::sql::Cell::Text(<&str>::from(self).into())
            }
        }

        impl $crate::sql::FromCell for $name {
            fn from_cell(cell: $crate::sql::Cell<'static>) -> ratchetflow_plan::Result<Self> {
                <String as $crate::sql::FromCell>::from_cell(cell)?.parse().map_err($crate::sql::damaged)
            }
        }
    };
}
pub(crate) use named_enum;
