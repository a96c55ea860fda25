//! Our statements and cells, in PostgreSQL's terms.

use super::explain;
use crate::sql::{Cell, Params};
use deadpool_postgres::ClientWrapper;
use ratchetflow_plan::Result;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Row, Statement};

pub(crate) async fn execute(
    client: &ClientWrapper,
    sql: &str,
    pipeline: &str,
    params: Params<'_>,
) -> Result<u64> {
    let (statement, cells) = prepare(client, sql, pipeline, params).await?;
    client.execute_raw(&statement, cells.iter().map(value)).await.map_err(explain)
}

pub(crate) async fn query(
    client: &ClientWrapper,
    sql: &str,
    pipeline: &str,
    params: Params<'_>,
) -> Result<Vec<Vec<Cell<'static>>>> {
    let (statement, cells) = prepare(client, sql, pipeline, params).await?;
    let rows = client
        .query(&statement, &cells.iter().map(value).collect::<Vec<_>>())
        .await
        .map_err(explain)?;
    rows.iter()
        .map(|row| (0..row.len()).map(|column| cell(row, column).map_err(explain)).collect())
        .collect()
}

async fn prepare<'p>(
    client: &ClientWrapper,
    sql: &str,
    pipeline: &'p str,
    params: Params<'p>,
) -> Result<(Statement, Vec<Cell<'p>>)> {
    let cells: Vec<_> = [Cell::Text(pipeline.into())]
        .into_iter()
        .chain(params.iter().map(|param| param.to_cell()))
        .collect();
    let types: Vec<_> = cells
        .iter()
        .map(|cell| {
            if matches!(cell, Cell::Integer(_) | Cell::NoInteger) { Type::INT8 } else { Type::TEXT }
        })
        .collect();
    Ok((client.prepare_typed_cached(&sql.replace('?', "$"), &types).await.map_err(explain)?, cells))
}

fn value<'c>(cell: &'c Cell) -> &'c (dyn ToSql + Sync) {
    match cell {
        Cell::Null => &None::<&str>,
        Cell::NoInteger => &None::<i64>,
        Cell::Integer(number) => number,
        Cell::Text(text) => text,
    }
}

fn cell(row: &Row, column: usize) -> Result<Cell<'static>, tokio_postgres::Error> {
    let cell = match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.map(Cell::Integer),
        Type::INT4 => {
            row.try_get::<_, Option<i32>>(column)?.map(|number| Cell::Integer(number.into()))
        }
        _ => row.try_get::<_, Option<String>>(column)?.map(|text| Cell::Text(text.into())),
    };
    Ok(cell.unwrap_or(Cell::Null))
}
