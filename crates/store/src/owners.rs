//! The processes that walk runs. One run has one owner, and a dead owner's runs become ready.

use crate::{Store, new_id, sqlite::Presence, work};
use ratchetflow_plan::Result;

/// This process's right to own runs. Dropping it, or dying, gives them all up.
pub struct Owner {
    pub id: String,
    _presence: Option<Presence>,
}

impl Store {
    /// A `serving` owner promises to take up every run that becomes ready.
    pub async fn register_owner(&self, serving: bool) -> Result<Owner> {
        let id = new_id();
        let owner = Owner { _presence: self.database.announce(&id)?, id: id.clone() };
        let sql = "INSERT INTO owners (pipeline, id, serving) VALUES (?1, ?2, ?3)";
        self.write(work!(|tx| tx.execute(sql, &[&id, &serving]).await)).await?;
        Ok(owner)
    }

    /// Whether some live process takes up ready runs.
    pub async fn is_served(&self) -> Result<bool> {
        let owners = self.owners().await?;
        Ok(owners.iter().any(|(id, serving)| *serving && self.database.is_alive(id)))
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
                    WHERE pipeline = ?1 AND status = 'running' AND owner = ?2";
                tx.execute(release, &[&id]).await?;
                tx.execute("DELETE FROM owners WHERE pipeline = ?1 AND id = ?2", &[&id]).await
            }))
            .await?;
        }
        Ok(found)
    }

    async fn owners(&self) -> Result<Vec<(String, bool)>> {
        let sql = "SELECT id, serving FROM owners WHERE pipeline = ?1";
        self.read(work!(|tx| tx.all(sql, &[]).await)).await
    }
}
