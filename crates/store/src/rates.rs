//! Limits on events a minute, which hold across processes and restarts.

use crate::sql::{Now, Tx};
use crate::{Millis, Store, work};
use ratchetflow_plan::Result;
use std::num::NonZeroU32;

impl Store {
    /// Counts one event, or returns how long it is until there is room for it.
    pub async fn count_event(&self, subject: String, limit: NonZeroU32) -> Result<Option<Millis>> {
        self.write(work!(|tx| {
            // This also holds the row, so that two events cannot take one slot.
            let sql = "INSERT INTO rates (subject, taken) VALUES (?2, 0)
                       ON CONFLICT (subject) DO UPDATE SET taken = rates.taken RETURNING taken";
            let slot =
                tx.first::<i64>(sql, &[&subject]).await?.unwrap_or(0) % i64::from(limit.get());
            let sql = "SELECT at + 60000 - ?4 FROM rate_events WHERE subject = ?2 AND slot = ?3";
            let wait: Option<Millis> = tx.first(sql, &[&subject, &slot, &Now]).await?;
            // More than a minute means that the clock was set back.
            if wait.is_some_and(|wait| (1..=60_000).contains(&wait)) {
                return Ok(wait);
            }
            let sql = "INSERT INTO rate_events (subject, slot, at) VALUES (?2, ?3, ?4)
                       ON CONFLICT (subject, slot) DO UPDATE SET at = ?4";
            tx.execute(sql, &[&subject, &slot, &Now]).await?;
            tx.execute("UPDATE rates SET taken = taken + 1 WHERE subject = ?2", &[&subject])
                .await?;
            Ok(None)
        }))
        .await
    }
}

pub(crate) async fn sweep(tx: &mut Tx<'_>) -> Result<()> {
    tx.execute("DELETE FROM rate_events WHERE at + 60000 < ?2", &[&Now]).await?;
    let sql = "DELETE FROM rates
               WHERE NOT EXISTS (SELECT 1 FROM rate_events WHERE subject = rates.subject)";
    tx.execute(sql, &[]).await.map(drop)
}
