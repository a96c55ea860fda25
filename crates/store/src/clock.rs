//! The time, which on PostgreSQL is the database's.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

/// Milliseconds since 1970.
pub type Millis = i64;

static OFFSET: AtomicI64 = AtomicI64::new(0);

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or_default(|since| since.as_millis() as Millis)
        + OFFSET.load(Relaxed)
}

#[cfg(feature = "postgres")]
pub(crate) fn shift(by: Millis) {
    OFFSET.fetch_add(by, Relaxed);
}
