//! Forgetting finished runs, and the artifacts that only they used.

use crate::{Millis, Store, sql::Tx, work};
use ratchetflow_plan::Result;

/// Runs in one transaction, so that other writes get their turn.
const BATCH: usize = 500;

impl Store {
    /// Prunes the runs that ended before `cutoff`. Returns how many.
    pub async fn prune_older(&self, cutoff: Millis) -> Result<usize> {
        // An id starts with its time, and a run starts before it ends.
        let first_kept = format!("{:08x}-{:04x}", cutoff.max(0) >> 16, cutoff & 0xffff);
        let sql = "SELECT id FROM runs
                   WHERE pipeline || '' = ?1 AND id < ?2 AND pruned = 0 AND ended_at < ?3";
        self.prune(self.all(sql, &[&first_kept, &cutoff]).await?).await
    }

    /// Prunes all but the job's `kept` newest finished runs. Returns how many.
    pub async fn prune_beyond(&self, job: &str, kept: u32) -> Result<usize> {
        let sql = "SELECT id FROM runs
                   WHERE pipeline = ?1 AND job = ?2 AND pruned = 0 AND ended_at IS NOT NULL
                   ORDER BY id DESC LIMIT ?3 OFFSET ?4";
        self.prune(self.all(sql, &[&job, &i64::MAX, &i64::from(kept)]).await?).await
    }

    async fn prune(&self, ids: Vec<String>) -> Result<usize> {
        for batch in ids.chunks(BATCH).map(<[String]>::to_vec) {
            self.write(work!(|tx| {
                for id in &batch {
                    forget(&mut tx, id).await?;
                }
                Ok(())
            }))
            .await?;
        }
        Ok(ids.len())
    }

    /// Deletes ended sign-ins, old counts of events, and delivered notices that no run keeps.
    pub async fn sweep_leftovers(&self) -> Result<()> {
        self.write(work!(|tx| {
            tx.execute("DELETE FROM sessions WHERE expires_at < ?2", &[&crate::sql::Now]).await?;
            tx.execute("DELETE FROM notices WHERE run_id IS NULL AND due_at IS NULL", &[]).await?;
            crate::rates::sweep(&mut tx).await
        }))
        .await
    }

    /// Deletes the artifacts that no run or cache entry of any pipeline in this state uses.
    pub async fn sweep_artifacts(&self) -> Result<()> {
        for id in self.artifacts.settled().await? {
            let sql = "SELECT artifact FROM artifact_uses WHERE artifact = ?2
                       UNION ALL SELECT artifact FROM fetch_cache WHERE artifact = ?2 LIMIT 1";
            if self.first::<String>(sql, &[&id]).await?.is_none() {
                self.artifacts.delete_if_settled(&id).await?;
            }
        }
        Ok(())
    }
}

/// A run that someone answered, or that holds a key, keeps its result and its answers.
async fn forget(tx: &mut Tx<'_>, id: &String) -> Result<()> {
    for sql in [
        "DELETE FROM journal WHERE run_id = ?2",
        "DELETE FROM artifact_uses WHERE run_id = ?2",
        "DELETE FROM waits WHERE run_id = ?2 AND answer IS NULL",
        "DELETE FROM notices WHERE run_id = ?2 AND due_at IS NULL",
        "DELETE FROM runs WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM waits WHERE run_id = ?2)
         AND NOT EXISTS (SELECT 1 FROM run_keys WHERE run_id = ?2)",
        "UPDATE runs SET pruned = 1 WHERE id = ?2",
    ] {
        tx.execute(sql, &[id]).await?;
    }
    Ok(())
}
