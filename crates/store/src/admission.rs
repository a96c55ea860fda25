//! What a run claims when it is created and when its turn comes, and gives back at its end.

use crate::sql::Tx;
use crate::{RunKey, RunStart, Store, Subject, keys, marks, work};
use ratchetflow_plan::{Code, Error, Result};

/// Held while runs are counted against their limits.
pub(crate) const LIMITS: &str = "limits";

/// One version of a resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Take {
    pub resource: String,
    pub digest: String,
}

/// What a new run must be the first to claim. If it is not, nothing is stored.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    pub takes: Vec<Take>,
    /// Marked as taken, whether or not they were.
    pub retakes: Vec<Take>,
    /// A mark that it raises.
    pub mark: Option<(Subject, i64)>,
    /// The ended run that it resumes.
    pub predecessor: Option<String>,
    pub keys: Vec<RunKey>,
}

pub(crate) async fn apply(tx: &mut Tx<'_>, run: &RunStart, admission: &Admission) -> Result<()> {
    let taken = || Error::new(Code::IdempotencyConflict, "another run has been started for this");
    for version in &admission.takes {
        if !take(tx, &run.job, version).await? {
            return Err(taken());
        }
    }
    for version in &admission.retakes {
        take(tx, &run.job, version).await?;
    }
    if let Some((subject, position)) = &admission.mark
        && !marks::raise(tx, &run.job, subject, *position).await?
    {
        return Err(taken());
    }
    for key in &admission.keys {
        if !keys::claim(tx, key, &run.id, &admission.predecessor).await? {
            return Err(Error::new(
                Code::IdempotencyConflict,
                "another run has its idempotency key now",
            ));
        }
    }
    if let Some(predecessor) = &admission.predecessor {
        let sql = "UPDATE runs SET successor = ?3
                   WHERE pipeline = ?1 AND id = ?2 AND successor IS NULL AND pruned = 0";
        if tx.execute(sql, &[predecessor, &run.id]).await? == 0 {
            return Err(Error::new(Code::ResumeRefused, "the run has just been resumed or pruned"));
        }
        let sql = "INSERT INTO artifact_uses (run_id, artifact)
                   SELECT ?3, artifact FROM artifact_uses WHERE run_id = ?2";
        tx.execute(sql, &[predecessor, &run.id]).await?;
    }
    Ok(())
}

async fn take(tx: &mut Tx<'_>, job: &String, version: &Take) -> Result<bool> {
    let sql = "INSERT INTO takes (pipeline, job, resource, digest) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql, &[job, &version.resource, &version.digest]).await? == 1)
}

pub(crate) async fn discharge(tx: &mut Tx<'_>, run: &RunStart, passed: &[Take]) -> Result<()> {
    if !run.serial_groups.is_empty() {
        tx.execute("DELETE FROM group_holds WHERE pipeline = ?1 AND run_id = ?2", &[&run.id])
            .await?;
    }
    for Take { resource, digest } in passed {
        let sql = "INSERT INTO passes (pipeline, job, resource, digest, run_id)
                   VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO NOTHING";
        tx.execute(sql, &[&run.job, resource, digest, &run.id]).await?;
    }
    Ok(())
}

impl Admission {
    pub fn is_contested(&self) -> bool {
        !self.takes.is_empty()
            || !self.keys.is_empty()
            || self.mark.is_some()
            || self.predecessor.is_some()
    }
}

impl Store {
    /// Marks versions that a run chose after it began.
    pub async fn mark_taken(&self, job: &str, versions: Vec<Take>) -> Result<()> {
        let job = job.to_owned();
        self.write(work!(|tx| {
            for version in &versions {
                take(&mut tx, &job, version).await?;
            }
            Ok(())
        }))
        .await
    }

    /// The jobs with queued runs and how many, longest waiting first.
    pub async fn queued_jobs(&self) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT job, COUNT(*) FROM runs WHERE pipeline = ?1 AND queued = 1
                   GROUP BY job ORDER BY MIN(id)";
        self.all(sql, &[]).await
    }

    /// The job's longest queued run, leaving out those from the sources in `held_back`.
    pub async fn next_in_queue(
        &self,
        job: &str,
        held_back: Option<[&str; 2]>,
    ) -> Result<Option<String>> {
        let sql = "SELECT id FROM runs WHERE pipeline = ?1 AND queued = 1 AND job = ?2
                   ORDER BY id LIMIT 1";
        let Some([one, other]) = held_back else { return self.first(sql, &[&job]).await };
        let sql = "SELECT id FROM runs
                   WHERE pipeline = ?1 AND queued = 1 AND job = ?2 AND source NOT IN (?3, ?4)
                   ORDER BY id LIMIT 1";
        self.first(sql, &[&job, &one, &other]).await
    }

    /// Makes a queued run ready and gives it all its serial groups, if its limits allow.
    pub async fn admit(&self, run: &RunStart) -> Result<bool> {
        let asked = run.clone();
        let run = run.clone();
        // Most tries are in vain, and should cost no write.
        if !self.read(work!(|tx| has_room(&mut tx, &asked).await)).await? {
            return Ok(false);
        }
        self.write(work!(|tx| {
            tx.exclude(LIMITS).await?;
            let sql = "UPDATE runs SET queued = 0 WHERE pipeline = ?1 AND id = ?2 AND queued = 1";
            if !has_room(&mut tx, &run).await? || tx.execute(sql, &[&run.id]).await? == 0 {
                return Ok(false);
            }
            for group in &run.serial_groups {
                let sql = "INSERT INTO group_holds (pipeline, name, run_id) VALUES (?1, ?2, ?3)";
                tx.execute(sql, &[group, &run.id]).await?;
            }
            Ok(true)
        }))
        .await
    }
}

async fn has_room(tx: &mut Tx<'_>, run: &RunStart) -> Result<bool> {
    let held: Vec<String> = tx.all("SELECT name FROM group_holds WHERE pipeline = ?1", &[]).await?;
    let sql = "SELECT COUNT(*) FROM runs
               WHERE pipeline = ?1 AND status = 'running' AND queued = 0 AND job || '' = ?2";
    let in_flight: Option<i64> = tx.first(sql, &[&run.job]).await?;
    Ok(run.serial_groups.iter().all(|group| !held.contains(group))
        && run.max_in_flight.is_none_or(|limit| in_flight < Some(limit)))
}
