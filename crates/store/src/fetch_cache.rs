//! The artifacts that earlier gets made, by the hash of what they asked for.

use crate::{Store, sql::Now, work};
use ratchetflow_plan::Result;

impl Store {
    pub async fn cached_fetch(&self, hash: &str) -> Result<Option<String>> {
        let hash = hash.to_owned();
        let sql = "UPDATE fetch_cache SET used_at = ?3 WHERE pipeline = ?1 AND hash = ?2
                   RETURNING artifact";
        self.write(work!(|tx| tx.first(sql, &[&hash, &Now]).await)).await
    }

    /// Keeps the `limit` most recently used.
    pub async fn cache_fetch(&self, hash: &str, artifact: &str, limit: u32) -> Result<()> {
        let hash = hash.to_owned();
        let artifact = artifact.to_owned();
        self.write(work!(|tx| {
            let sql = "INSERT INTO fetch_cache (pipeline, hash, artifact, used_at)
                       VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT (pipeline, hash) DO UPDATE SET artifact = ?3, used_at = ?4";
            tx.execute(sql, &[&hash, &artifact, &Now]).await?;
            let sql = "DELETE FROM fetch_cache WHERE pipeline = ?1 AND ?2 > 0 AND hash NOT IN (
                       SELECT hash FROM fetch_cache WHERE pipeline = ?1
                       ORDER BY used_at DESC LIMIT ?2)";
            tx.execute(sql, &[&i64::from(limit)]).await.map(drop)
        }))
        .await
    }
}
