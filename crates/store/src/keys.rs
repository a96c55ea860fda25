//! Idempotency keys, each held by one run.

use crate::{Store, sql::Tx, work};
use ratchetflow_plan::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunKey {
    pub key: String,
    /// Of the run's input.
    pub fingerprint: String,
}

impl Store {
    /// The id of the run that holds the key, and its fingerprint.
    pub async fn key_holder(&self, key: &str) -> Result<Option<(String, String)>> {
        let sql = "SELECT run_id, fingerprint FROM run_keys WHERE pipeline = ?1 AND key = ?2";
        self.first(sql, &[&key]).await
    }

    /// Gives a run one more key, unless some run holds it.
    pub async fn add_key(&self, key: RunKey, run_id: String) -> Result<()> {
        self.write(work!(|tx| claim(&mut tx, &key, &run_id, &None).await.map(drop))).await
    }

    /// False if the run held none.
    pub async fn release_keys(&self, run_id: &str) -> Result<bool> {
        let id = run_id.to_owned();
        self.write(work!(|tx| release(&mut tx, &id).await)).await
    }
}

/// False if a run other than `predecessor` holds the key.
pub(crate) async fn claim(
    tx: &mut Tx<'_>,
    key: &RunKey,
    run_id: &String,
    predecessor: &Option<String>,
) -> Result<bool> {
    let sql = "INSERT INTO run_keys (pipeline, key, fingerprint, run_id) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (pipeline, key) DO UPDATE SET run_id = ?4 WHERE run_keys.run_id = ?5";
    Ok(tx.execute(sql, &[&key.key, &key.fingerprint, run_id, predecessor]).await? == 1)
}

pub(crate) async fn release(tx: &mut Tx<'_>, run_id: &String) -> Result<bool> {
    Ok(tx.execute("DELETE FROM run_keys WHERE run_id = ?2", &[run_id]).await? > 0)
}
