//! The outbox: webhooks that are still to be delivered.

use crate::sql::{FromRow, Json, Now, Row, Tx};
use crate::{Millis, Store};
use ratchetflow_plan::Result;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Notice {
    /// A second notice with the same id is dropped.
    pub id: String,
    pub run_id: Option<String>,
    pub job: String,
    pub version: String,
    pub attempts: i64,
    pub body: Value,
}

impl FromRow for Notice {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.next()?,
            run_id: row.next()?,
            job: row.next()?,
            version: row.next()?,
            attempts: row.next()?,
            body: row.json()?,
        })
    }
}

impl Store {
    pub async fn due_notices(&self) -> Result<Vec<Notice>> {
        let sql = "SELECT id, run_id, job, version, attempts, body FROM notices
                   WHERE pipeline = ?1 AND due_at <= ?2 ORDER BY due_at LIMIT 32";
        self.all(sql, &[&Now]).await
    }

    /// Counts an attempt and puts the next off by `delay`. False if another process has.
    pub async fn claim_notice(&self, notice: &Notice, delay: Millis) -> Result<bool> {
        let sql = "UPDATE notices SET attempts = attempts + 1, due_at = ?4 + ?5
                   WHERE id = ?2 AND attempts = ?3 AND due_at IS NOT NULL";
        self.change(sql, &[&notice.id, &notice.attempts, &Now, &delay]).await
    }

    /// Makes the notice due after `delay`, or with none, never again.
    pub async fn reschedule_notice(&self, id: &str, delay: Option<Millis>) -> Result<()> {
        let sql =
            "UPDATE notices SET due_at = ?3 + ?4, body = CASE WHEN ?4 IS NOT NULL THEN body END
             WHERE id = ?2 AND due_at IS NOT NULL";
        self.change(sql, &[&id, &Now, &delay]).await.map(drop)
    }
}

pub(crate) async fn insert(tx: &mut Tx<'_>, notice: &Notice) -> Result<()> {
    let sql = "INSERT INTO notices (pipeline, id, run_id, job, version, due_at, body)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
    let Notice { id, run_id, job, version, body, attempts: _ } = notice;
    tx.execute(sql, &[id, run_id, job, version, &Now, &Json(body)]).await.map(drop)
}
