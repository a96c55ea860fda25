//! The tables' history, in either dialect.

use crate::sql::unavailable;
use ratchetflow_plan::{Error, Result};
use refinery::{Migration, Runner, error::Kind};

/// A released one is never edited: its checksum is in users' databases.
const MIGRATIONS: &[(&str, &str)] =
    &[("V1__initial", include_str!("../migrations/V1__initial.sql"))];

pub(crate) fn runner(dialect: fn(&str) -> String) -> Result<Runner> {
    let migrations = MIGRATIONS.iter().map(|(name, sql)| Migration::unapplied(name, &dialect(sql)));
    Ok(Runner::new(&migrations.collect::<Result<Vec<_>, _>>().map_err(unavailable)?)
        .set_grouped(true))
}

pub(crate) fn explain<E: std::error::Error + 'static>(
    error: &refinery::Error,
    of_database: fn(&E) -> Error,
) -> Error {
    match error.kind() {
        Kind::MissingVersion(newer) | Kind::DivergentVersion(newer, _) => unavailable(format!(
            "a newer release wrote it (format {}), and it was left untouched; upgrade ratchetflow",
            newer.version()
        )),
        Kind::Connection(_, cause) if let Some(cause) = cause.downcast_ref() => of_database(cause),
        _ => unavailable(error),
    }
}
