//! SQLite: one writer thread, a few readers, and file locks that tell which owners live.

mod liveness;
mod writer;

use crate::sql::{Cell, Link, Params, Tx, damaged, unavailable};
use crate::{Work, migrations};
use futures::FutureExt;
use parking_lot::Mutex;
use ratchetflow_plan::{Error, Result};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{sync::Arc, thread, time::Duration};
use tokio::sync::Semaphore;

const STATEMENT_CACHE: usize = 128;
const READERS: usize = 4;
const LOCK_WAIT_MS: i32 = 5000;

pub(crate) struct Database {
    /// None if the database is in memory, where the writer's connection is the only one.
    directory: Option<PathBuf>,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Semaphore,
    writer: writer::Writer,
}

impl Database {
    pub(crate) fn open(directory: &Path) -> Result<Self> {
        let place = format!("cannot open the state in {}", directory.display());
        let connection = prepare(directory).map_err(|error| error.within(place))?;
        Self::new(connection, Some(directory.to_owned()))
    }

    pub(crate) fn in_memory() -> Result<Self> {
        let mut connection = Connection::open_in_memory().map_err(explain)?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
        migrate(&mut connection)?;
        Self::new(connection, None)
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.directory.is_none()
    }

    fn new(connection: Connection, directory: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            directory,
            idle_readers: Mutex::default(),
            reader_slots: Semaphore::new(READERS),
            writer: writer::Writer::start(connection)?,
        })
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        pipeline: Arc<str>,
        work: impl Work<T>,
    ) -> Result<T> {
        self.writer.submit(move |connection| perform(connection, &pipeline, work)).await
    }

    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        pipeline: Arc<str>,
        work: impl Work<T>,
    ) -> Result<T> {
        let Some(directory) = self.directory.clone() else {
            return self.write(pipeline, work).await;
        };
        let _slot = self.reader_slots.acquire().await.map_err(unavailable)?;
        let database = self.clone();
        let read = move || {
            let idle = database.idle_readers.lock().pop();
            let mut connection = idle.map_or_else(|| connect(&directory), Ok)?;
            run(&connection, "BEGIN")?;
            let result = perform(&mut connection, &pipeline, work);
            run(&connection, "COMMIT")?;
            database.idle_readers.lock().push(connection);
            result
        };
        tokio::task::spawn_blocking(read).await.map_err(unavailable)?
    }
}

fn perform<T>(connection: &mut Connection, pipeline: &str, work: impl Work<T>) -> Result<T> {
    let work = work(Tx { link: Link::Sqlite(connection), pipeline });
    work.now_or_never().expect("work awaits only statements, and SQLite's finish at once")
}

/// Makes the directory and the database, and brings its tables up to date.
fn prepare(directory: &Path) -> Result<Connection> {
    if !directory.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(unavailable)?;
        fs::write(directory.join(".gitignore"), "*\n").map_err(unavailable)?;
    }
    // Neither the switch to WAL nor the migrations are safe against a second process.
    let lock = File::create(directory.join("open.lock")).map_err(unavailable)?;
    lock.lock().map_err(unavailable)?;
    // SQLite gives its side files the mode of this one.
    let path = directory.join("state.db");
    if !path.exists() {
        File::options().write(true).create_new(true).mode(0o600).open(path).map_err(unavailable)?;
    }
    let mut connection = connect(directory)?;
    connection.execute_batch("PRAGMA journal_mode = WAL").map_err(explain)?;
    migrate(&mut connection)?;
    Ok(connection)
}

fn connect(directory: &Path) -> Result<Connection> {
    let mut connection = Connection::open(directory.join("state.db")).map_err(explain)?;
    // A busy writer leaves only short gaps, which SQLite's own growing sleeps would miss.
    let wait = |tries| {
        thread::sleep(Duration::from_millis(1));
        tries < LOCK_WAIT_MS
    };
    connection.busy_handler(Some(wait)).map_err(explain)?;
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
    // A large transaction keeps up to 64 MiB of pages, which it would otherwise write many times.
    let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
        PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;
        PRAGMA cache_spill = 16384";
    connection.execute_batch(settings).map_err(explain)?;
    Ok(connection)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let runner = migrations::runner(|sql| sql.replace("{clustered}", "WITHOUT ROWID"))?;
    runner.run(connection).map(drop).map_err(|error| migrations::explain(&error, describe))
}

fn run(connection: &Connection, sql: &str) -> Result<()> {
    connection.prepare_cached(sql).and_then(|mut sql| sql.raw_execute()).map(drop).map_err(explain)
}

pub(crate) fn execute(
    connection: &Connection,
    sql: &str,
    pipeline: &str,
    params: Params,
) -> Result<u64> {
    let changed = bind(connection, sql, pipeline, params).and_then(|mut sql| sql.raw_execute());
    changed.map(|rows| rows as u64).map_err(explain)
}

pub(crate) fn query(
    connection: &Connection,
    sql: &str,
    pipeline: &str,
    params: Params,
) -> Result<Vec<Vec<Cell<'static>>>> {
    let mut statement = bind(connection, sql, pipeline, params).map_err(explain)?;
    let columns = statement.column_count();
    let cell = |value: ValueRef| match value {
        ValueRef::Null => Ok(Cell::Null),
        ValueRef::Integer(number) => Ok(Cell::Integer(number)),
        text => Ok(Cell::Text(text.as_str()?.to_owned().into())),
    };
    let row = |row: &rusqlite::Row| (0..columns).map(|index| cell(row.get_ref(index)?)).collect();
    statement.raw_query().mapped(row).collect::<Result<_, _>>().map_err(explain)
}

fn bind<'c>(
    connection: &'c Connection,
    sql: &str,
    pipeline: &str,
    params: Params,
) -> rusqlite::Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(sql)?;
    if statement.parameter_count() > 0 {
        statement.raw_bind_parameter(1, pipeline)?;
    }
    for (position, param) in (2..).zip(params) {
        let cell = param.to_cell();
        let value = match &cell {
            Cell::Null | Cell::NoInteger => ValueRef::Null,
            Cell::Integer(number) => ValueRef::Integer(*number),
            Cell::Text(text) => ValueRef::Text(text.as_bytes()),
        };
        statement.raw_bind_parameter(position, ToSqlOutput::Borrowed(value))?;
    }
    Ok(statement)
}

fn explain(error: rusqlite::Error) -> Error {
    describe(&error)
}

fn describe(error: &rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            unavailable("another program has kept the state database locked for 5 s; close it")
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => damaged(error),
        Some(ErrorCode::DiskFull) => unavailable("the disk of the state database is full"),
        _ => unavailable(format!("the state database failed: {error}")),
    }
}
