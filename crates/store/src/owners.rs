//! The processes that walk runs. One run has one owner, and a dead owner's runs become ready.

use crate::{Store, new_id, sql::Json, sqlite::Presence, work};
use ratchetflow_plan::Result;

/// This process's right to own runs. Dropping it, or dying, gives them all up.
pub struct Owner {
    pub id: String,
    _presence: Option<Presence>,
}

/// The jobs whose runs a process promises to take up when they become ready.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum Serves {
    All,
    Only(Vec<String>),
}

impl Default for Serves {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Serves {
    pub fn includes(&self, job: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(jobs) => jobs.iter().any(|served| served == job),
        }
    }

    pub fn any(&self) -> bool {
        !matches!(self, Self::Only(jobs) if jobs.is_empty())
    }
}

impl Store {
    pub async fn register_owner(&self, serves: Serves) -> Result<Owner> {
        let id = new_id();
        let owner = Owner { _presence: self.database.announce(&id)?, id: id.clone() };
        let sql = "INSERT INTO owners (pipeline, id, serves) VALUES (?1, ?2, ?3)";
        self.write(work!(|tx| tx.execute(sql, &[&id, &Json(serves)]).await)).await?;
        Ok(owner)
    }

    /// Whether some live process takes up this job's ready runs.
    pub async fn is_served(&self, job: &str) -> Result<bool> {
        let owners = self.owners().await?;
        Ok(owners
            .iter()
            .any(|(id, Json(serves))| serves.includes(job) && self.database.is_alive(id)))
    }

    /// Makes the runs of dead owners ready. False if all are alive.
    pub async fn release_dead_owners(&self) -> Result<bool> {
        let mut found = false;
        for (id, _) in self.owners().await? {
            if self.database.is_alive(&id) {
                continue;
            }
            found = true;
            self.write(work!(|tx| {
                let release = "UPDATE runs SET owner = NULL
                    WHERE pipeline = ?1 AND status = 'running' AND queued = 0 AND owner = ?2";
                tx.execute(release, &[&id]).await?;
                tx.execute("DELETE FROM owners WHERE pipeline = ?1 AND id = ?2", &[&id]).await
            }))
            .await?;
        }
        Ok(found)
    }

    async fn owners(&self) -> Result<Vec<(String, Json<Serves>)>> {
        let sql = "SELECT id, serves FROM owners WHERE pipeline = ?1";
        self.read(work!(|tx| tx.all(sql, &[]).await)).await
    }
}
