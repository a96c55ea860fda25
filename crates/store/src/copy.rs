//! A whole state, copied from one snapshot into an empty one in one transaction.

use crate::sql::{Cell, FromRow, Owned, Row, ToCell, Tx, as_params, unavailable};
use crate::{Database, Store, Work, postgres::Mode, work};
use ratchetflow_plan::{Error, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::sync::mpsc::{Receiver, Sender, channel};

const PAGE: usize = 100;

struct Table {
    name: String,
    /// Names, whether each is a number, and its place in the key, from 1.
    columns: Vec<(String, bool, i64)>,
}

struct Cells(Vec<Cell<'static>>);

/// A table's position, and some of its rows. None follows the last.
type Page = Option<(usize, Vec<Cells>)>;

impl FromRow for Cells {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self(row.0.by_ref().collect()))
    }
}

impl Store {
    /// Returns how many rows were copied. The source may be in use meanwhile.
    pub async fn copy_to(&self, target: &Self) -> Result<u64> {
        let tables = Arc::new(tables().await?);
        let (pages, received) = channel(4);
        let read_tables = tables.clone();
        let artifacts = (self.artifacts.clone(), target.artifacts.clone());
        let end = pages.clone();
        let reads_inline = !self.is_shared();
        let read = async move {
            let used = self
                .at_length(
                    false,
                    work!(|tx| read_all(&mut tx, &read_tables, &pages, reads_inline).await),
                )
                .await?;
            // Only once they are there may the rows that name them be committed.
            for id in used {
                let copied = artifacts.0.copy_to(&artifacts.1, &id).await;
                copied
                    .map_err(|error| error.within("check --from-artifacts and --to-artifacts"))?;
            }
            end.send(None).await.map_err(unavailable)
        };
        let writes_inline = !target.is_shared();
        let write = target.at_length(
            true,
            work!(|tx| write_all(&mut tx, &tables, received, writes_inline).await),
        );
        match tokio::join!(read, write) {
            (Err(cause), Err(error)) if error == cut_short() => Err(cause),
            (_, Ok(0)) => Err(Error::configuration("the source is empty")),
            (_, written) => written,
        }
    }

    async fn at_length<T: Send + 'static>(&self, writes: bool, work: impl Work<T>) -> Result<T> {
        match &self.database {
            Database::Postgres(database) => {
                database.transact(self.pipeline.clone(), Mode::Long, work).await
            }
            Database::Sqlite(_) if writes => self.write(work).await,
            Database::Sqlite(_) => self.read(work).await,
        }
    }
}

/// As this release's migrations make them. The owners stay behind, which frees their runs.
async fn tables() -> Result<Vec<Table>> {
    let names = "SELECT name FROM sqlite_schema
                 WHERE type = 'table' AND name NOT IN ('owners', 'refinery_schema_history')";
    let columns = "SELECT name, type = 'BIGINT', pk FROM pragma_table_info(?2)";
    let describe = work!(|tx| {
        let mut tables = Vec::new();
        for name in tx.all::<String>(names, &[]).await? {
            tables.push(Table { columns: tx.all(columns, &[&name]).await?, name });
        }
        Ok(tables)
    });
    Store::in_memory("")?.read(describe).await
}

/// Returns the artifacts that the rows name. SQLite's work is `inline`: it has a thread, and may not yield.
async fn read_all(
    tx: &mut Tx<'_>,
    tables: &[Table],
    pages: &Sender<Page>,
    inline: bool,
) -> Result<BTreeSet<String>> {
    for (position, table) in tables.iter().enumerate() {
        let mut key: Vec<_> =
            (0..table.columns.len()).filter(|column| table.columns[*column].2 > 0).collect();
        key.sort_by_key(|column| table.columns[*column].2);
        let all = table.names(0..table.columns.len());
        let order = table.names(key.iter().copied());
        let mut last = Vec::new();
        loop {
            let after = if last.is_empty() {
                String::new()
            } else {
                format!("WHERE ({order}) > {}", placeholders(2, key.len()))
            };
            let sql =
                format!("SELECT {all} FROM {} {after} ORDER BY {order} LIMIT {PAGE}", table.name);
            let rows: Vec<Cells> = tx.all(&sql, &as_params(&last)).await?;
            let Some(Cells(row)) = rows.last() else { break };
            last = key.iter().map(|column| row[*column].to_owned_param()).collect();
            let page = Some((position, rows));
            if inline { pages.blocking_send(page) } else { pages.send(page).await }
                .map_err(unavailable)?;
        }
    }
    let used = "SELECT artifact FROM artifact_uses UNION SELECT artifact FROM fetch_cache";
    Ok(tx.all(used, &[]).await?.into_iter().collect())
}

async fn write_all(
    tx: &mut Tx<'_>,
    tables: &[Table],
    mut pages: Receiver<Page>,
    inline: bool,
) -> Result<u64> {
    let anything = "SELECT id FROM versions UNION ALL SELECT name FROM users LIMIT 1";
    if tx.first::<String>(anything, &[]).await?.is_some() {
        return Err(Error::configuration("the target is not empty, so nothing was copied"));
    }
    let mut count = 0;
    while let Some((position, rows)) =
        if inline { pages.blocking_recv() } else { pages.recv().await }.ok_or_else(cut_short)?
    {
        let table = &tables[position];
        let width = tables[position].columns.len();
        let values: Vec<_> =
            (0..rows.len()).map(|row| placeholders(2 + row * width, width)).collect();
        let typed = |(cell, (_, is_number, _)): (Cell<'static>, &(String, bool, i64))| {
            let is_no_number = *is_number && matches!(cell, Cell::Null);
            Box::new(if is_no_number { Cell::NoInteger } else { cell }) as Owned
        };
        let cells: Vec<_> = rows
            .into_iter()
            .flat_map(|Cells(row)| row.into_iter().zip(&table.columns).map(typed))
            .collect();
        let name = &table.name;
        let columns = table.names(0..width);
        let sql = format!("INSERT INTO {name} ({columns}) VALUES {}", values.join(", "));
        count += tx.execute(&sql, &as_params(&cells)).await?;
    }
    Ok(count)
}

fn cut_short() -> Error {
    unavailable("the source failed, so nothing was copied")
}

impl Table {
    fn names(&self, columns: impl Iterator<Item = usize>) -> String {
        columns.map(|column| self.columns[column].0.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn placeholders(first: usize, count: usize) -> String {
    format!(
        "({})",
        (first..first + count).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", ")
    )
}
