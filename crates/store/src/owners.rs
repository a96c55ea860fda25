//! The processes that walk runs. One run has one owner, and a dead owner's runs become ready.

use crate::sql::{Json, Now};
use crate::{Database, Store, new_id, postgres, work};
use ratchetflow_plan::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

/// This process's right to own runs. Dropping it, or dying, gives them all up.
pub struct Owner {
    pub id: String,
    _presence: Box<dyn Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct Registration {
    id: String,
    serves: Serves,
    artifacts: String,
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
        let artifacts = if self.is_shared() { self.artifacts.place().await } else { String::new() };
        let registration = Registration { id: new_id(), serves, artifacts };
        let presence: Box<dyn Send + Sync> = match &self.database {
            Database::Sqlite(database) => Box::new(database.announce(&registration.id)?),
            Database::Postgres(database) => Box::new(AbortOnDropHandle::new(tokio::spawn(
                postgres::keep_lease(database.clone(), self.clone(), registration.clone()),
            ))),
        };
        let owner = Owner { id: registration.id.clone(), _presence: presence };
        self.save_owner(registration).await.map(|()| owner)
    }

    pub(crate) async fn save_owner(
        &self,
        Registration { id, serves, artifacts }: Registration,
    ) -> Result<()> {
        let sql = "INSERT INTO owners (pipeline, id, serves, artifacts, seen_at)
                          VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (id) DO UPDATE SET seen_at = ?5";
        self.change(sql, &[&id, &Json(serves), &artifacts, &Now]).await.map(drop)
    }

    /// Spares other nodes the wait for the lease to lapse.
    pub async fn retire(&self, owner: &str) -> Result<()> {
        self.change("DELETE FROM owners WHERE id = ?2", &[&owner]).await.map(drop)
    }

    /// Whether some live process takes up this job's ready runs.
    pub async fn is_served(&self, job: &str) -> Result<bool> {
        Ok(self.owners().await?.0.iter().any(|owner| owner.serves.includes(job)))
    }

    /// Refuses if a live node that serves this job could not read our artifacts.
    pub async fn check_artifacts_are_shared(&self, job: &str) -> Result<()> {
        let ours = self.artifacts.place().await;
        let (living, _) = self.owners().await?;
        if living.iter().any(|owner| owner.serves.includes(job) && owner.artifacts != ours) {
            return Err(Error::configuration(format!(
                "job `{job}` makes artifacts, and another node keeps them elsewhere; \
                 give every node the same `--artifacts s3://…`"
            )));
        }
        Ok(())
    }

    /// Makes the runs of dead owners ready. False if there were none.
    pub async fn release_dead_owners(&self) -> Result<bool> {
        for dead in self.owners().await?.1 {
            self.retire(&dead.id).await?;
        }
        macro_rules! orphans {
            ($verb:literal) => {
                concat!(
                    $verb,
                    " WHERE pipeline = ?1 AND status = 'running' AND queued = 0
                     AND owner IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = runs.owner)"
                )
            };
        }
        if self.first::<String>(orphans!("SELECT id FROM runs"), &[]).await?.is_none() {
            return Ok(false);
        }
        self.change(orphans!("UPDATE runs SET owner = NULL"), &[]).await
    }

    /// The living and the dead.
    async fn owners(&self) -> Result<(Vec<Registration>, Vec<Registration>)> {
        let sql = "SELECT id, serves, artifacts FROM owners WHERE pipeline = ?1";
        let has_leases = self.is_shared();
        let (owners, lapsed): (Vec<_>, Vec<String>) = self
            .read(work!(|tx| {
                Ok((
                    tx.all(sql, &[]).await?,
                    if has_leases { tx.all(postgres::DEAD_OWNERS, &[]).await? } else { Vec::new() },
                ))
            }))
            .await?;
        let owners = owners.into_iter().map(|(id, Json(serves), artifacts)| Registration {
            id,
            serves,
            artifacts,
        });
        Ok(owners.partition(|owner| match &self.database {
            Database::Sqlite(database) => database.is_alive(&owner.id),
            Database::Postgres(_) => !lapsed.contains(&owner.id),
        }))
    }
}
