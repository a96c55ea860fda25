//! Every text that a pipeline has had, so that a run finishes on the one it started with.

use crate::sql::{FromRow, Json, Now, Row};
use crate::{Millis, Store, work};
use ratchetflow_plan::{Result, Sources};

pub struct SavedVersion {
    pub id: String,
    pub sources: Sources,
    pub saved_at: Millis,
}

impl FromRow for SavedVersion {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { id: row.next()?, sources: row.json()?, saved_at: row.next()? })
    }
}

impl Store {
    /// Makes this version the latest, storing it if it is new.
    pub async fn save_version(&self, id: &str, sources: &Sources) -> Result<()> {
        if self.latest_version_id().await?.as_deref() == Some(id) {
            return Ok(());
        }
        let id = id.to_owned();
        let sources = Json(sources.clone());
        let sql = "INSERT INTO versions (pipeline, id, sources, saved_at, position)
            SELECT ?1, ?2, ?3, ?4, COALESCE(MAX(position), 0) + 1 FROM versions WHERE pipeline = ?1
            ON CONFLICT (pipeline, id)
            DO UPDATE SET position = excluded.position, saved_at = excluded.saved_at";
        self.write(work!(|tx| {
            tx.exclude("versions").await?;
            tx.execute(sql, &[&id, &sources, &Now]).await.map(drop)
        }))
        .await
    }

    pub async fn set_deployed(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        let sql = "INSERT INTO deployments (pipeline, version) VALUES (?1, ?2)
                   ON CONFLICT (pipeline) DO UPDATE SET version = ?2";
        self.write(work!(|tx| {
            tx.execute(sql, &[&id]).await?;
            tx.signal().await
        }))
        .await
    }

    /// Each pipeline of the state that has been deployed, with its version.
    pub async fn deployments(&self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT pipeline, version FROM deployments ORDER BY pipeline";
        self.all(sql, &[]).await
    }

    pub async fn latest_version_id(&self) -> Result<Option<String>> {
        let sql = "SELECT id FROM versions WHERE pipeline = ?1 ORDER BY position DESC LIMIT 1";
        self.first(sql, &[]).await
    }

    /// The ids of the latest versions, newest first, and when each was saved.
    pub async fn versions(&self, limit: u32) -> Result<Vec<(String, Millis)>> {
        let sql =
            "SELECT id, saved_at FROM versions WHERE pipeline = ?1 ORDER BY position DESC LIMIT ?2";
        self.all(sql, &[&i64::from(limit)]).await
    }

    pub async fn version(&self, id: &str) -> Result<Option<SavedVersion>> {
        let sql = "SELECT id, sources, saved_at FROM versions WHERE pipeline = ?1 AND id = ?2";
        self.first(sql, &[&id]).await
    }
}
