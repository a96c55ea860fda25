//! Among machines an owner lives for as long as it renews its lease, by the database's clock.

use super::{Database, explain, take};
use crate::{Store, owners::Registration};
use deadpool_postgres::ClientWrapper;
use ratchetflow_plan::Result;
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const RENEWAL: Duration = Duration::from_secs(2);
/// A lease lasts 10 s. Nobody could renew one while the database was down.
pub(crate) const DEAD_OWNERS: &str = "SELECT id FROM owners WHERE pipeline = ?1
                                      AND GREATEST(to_timestamp(seen_at / 1000.0),
                                      pg_postmaster_start_time()) < now() - interval '10 s'";

/// Renews the lease, also after it has been lost, and listens for signals. Never returns.
pub(crate) async fn keep_lease(database: Arc<Database>, store: Store, registration: Registration) {
    let renew = async {
        loop {
            sleep(RENEWAL).await;
            timeout(RENEWAL, async { follow_clock(&*take(&database.pool).await?).await })
                .await
                .ok();
            store.save_owner(registration.clone()).await.ok();
        }
    };
    let listen = async {
        loop {
            database.connector.listen(&store.pipeline, &store.signals).await.ok();
            sleep(RENEWAL).await;
        }
    };
    tokio::join!(renew, listen);
}

pub(super) async fn follow_clock(client: &ClientWrapper) -> Result<()> {
    let earliest = crate::now();
    let row = client
        .query_typed_one("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT", &[])
        .await
        .map_err(explain)?;
    let theirs: i64 = row.try_get(0).map_err(explain)?;
    // Only what the round trip cannot explain is our clock's error.
    crate::clock::shift(theirs - theirs.min(crate::now() + 1).max(earliest));
    Ok(())
}
