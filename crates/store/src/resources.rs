//! Resources: the versions that each has had, and how its polling goes.

use crate::sql::{FromRow, Json, Now, Row, Tx};
use crate::{Millis, Store, Subject, marks, work};
use ratchetflow_plan::{Error, Result};
use serde_json::Value;
use std::collections::HashSet;

#[derive(Clone, Debug)]
pub struct ResourceState {
    pub name: String,
    pub due_at: Millis,
    pub succeeded_at: Option<Millis>,
    pub failed_at: Option<Millis>,
    pub error: Option<Error>,
    /// Polls that have failed in a row.
    pub failures: i64,
}

impl FromRow for ResourceState {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            name: row.next()?,
            due_at: row.next()?,
            succeeded_at: row.next()?,
            failed_at: row.next()?,
            error: row.json()?,
            failures: row.next()?,
        })
    }
}

/// A version in the history, as one job sees it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub digest: String,
    pub body: Value,
    pub is_taken: bool,
    /// It is older than a version that was seen before it.
    pub is_late: bool,
}

impl FromRow for Seen {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            digest: row.next()?,
            body: row.json()?,
            is_taken: row.next()?,
            is_late: row.next()?,
        })
    }
}

/// What a check has found.
pub struct Sighting {
    pub resource: String,
    /// Digests and versions, oldest first.
    pub versions: Vec<(String, Value)>,
    /// How many versions to keep whole; 0 is all.
    pub history_limit: u32,
    /// The jobs that must have taken a version before it is pruned.
    pub awaited_by: Vec<String>,
    pub poll: Option<Poll>,
}

/// Only a poll moves the cursor.
pub struct Poll {
    /// The jobs that it triggers. To one that it is the first for, all but the newest is backlog.
    pub jobs: Vec<String>,
}

impl Store {
    pub async fn resource_states(&self) -> Result<Vec<ResourceState>> {
        let sql = "SELECT name, due_at, succeeded_at, failed_at, error, failures
                   FROM resources WHERE pipeline = ?1";
        self.all(sql, &[]).await
    }

    /// The newest version that a poll has seen.
    pub async fn poll_cursor(&self, resource: &str) -> Result<Option<Value>> {
        let sql = "SELECT poll_cursor FROM resources WHERE pipeline = ?1 AND name = ?2";
        let cursor = self.first(sql, &[&resource]).await?;
        Ok(cursor.and_then(|Json(cursor)| cursor))
    }

    /// Moves the next poll, unless another process has since it was `due_at`.
    pub async fn claim_poll(&self, resource: &str, due_at: Millis, next: Millis) -> Result<bool> {
        let sql = "INSERT INTO resources (pipeline, name, due_at) VALUES (?1, ?2, ?4)
                   ON CONFLICT (pipeline, name) DO UPDATE SET due_at = ?4
                   WHERE resources.due_at = ?3";
        self.change(sql, &[&resource, &due_at, &next]).await
    }

    pub async fn request_poll(&self, resource: &str) -> Result<()> {
        let sql = "UPDATE resources SET due_at = 0 WHERE pipeline = ?1 AND name = ?2";
        self.change(sql, &[&resource]).await.map(drop)
    }

    /// `alerts` are stored if this makes `alert_at` failures in a row.
    pub async fn record_failed_poll(
        &self,
        resource: &str,
        error: Error,
        alert_at: i64,
        alerts: Vec<crate::Notice>,
    ) -> Result<()> {
        let name = resource.to_owned();
        let sql = "INSERT INTO resources (pipeline, name, failed_at, error, failures)
                   VALUES (?1, ?2, ?3, ?4, 1)
                   ON CONFLICT (pipeline, name) DO UPDATE
                   SET failed_at = ?3, error = ?4, failures = resources.failures + 1
                   RETURNING failures";
        self.write(work!(|tx| {
            if tx.first(sql, &[&name, &Now, &Json(error)]).await? == Some(alert_at) {
                for alert in &alerts {
                    crate::notices::insert(&mut tx, alert).await?;
                }
            }
            Ok(())
        }))
        .await
    }

    pub async fn record_sighting(&self, sighting: Sighting) -> Result<()> {
        self.write(work!(|tx| {
            let name = &sighting.resource;
            // This also holds the row, so that two checks cannot give out one position.
            let sql = "INSERT INTO resources (pipeline, name) VALUES (?1, ?2)
                       ON CONFLICT (pipeline, name) DO UPDATE SET name = ?2 RETURNING sightings";
            let before: i64 = tx.first(sql, &[name]).await?.unwrap_or(0);
            let last = add_versions(&mut tx, &sighting, before).await?;
            if let Some(poll) = &sighting.poll {
                record_poll(&mut tx, &sighting, poll, (before, last)).await?;
            }
            if last > before && sighting.history_limit > 0 {
                prune(&mut tx, &sighting, last).await?;
            }
            Ok(())
        }))
        .await
    }

    /// The versions that are kept whole, in the order in which they were first seen.
    pub async fn history(&self, resource: &str, job: &str) -> Result<Vec<Seen>> {
        let name = resource.to_owned();
        let job = job.to_owned();
        self.read(work!(|tx| {
            let backlog = backlog(&mut tx, &job, &name).await?;
            let sql = "SELECT seen.digest, body,
                              CASE WHEN position <= ?4 OR takes.job IS NOT NULL THEN 1 ELSE 0 END,
                              is_late
                       FROM resource_versions AS seen LEFT JOIN takes
                         ON takes.pipeline = ?1 AND job = ?3 AND takes.resource = ?2
                         AND takes.digest = seen.digest
                       WHERE seen.pipeline = ?1 AND seen.resource = ?2 AND body IS NOT NULL
                       ORDER BY position";
            tx.all(sql, &[&name, &job, &backlog]).await
        }))
        .await
    }

    /// For each successful run that fetched a version of this resource: digest, job and run.
    pub async fn passes(&self, resource: &str) -> Result<Vec<(String, String, String)>> {
        let sql = "SELECT digest, job, run_id FROM passes WHERE pipeline = ?1 AND resource = ?2";
        self.all(sql, &[&resource]).await
    }
}

/// Gives the new versions the positions after `before`, and returns the last.
async fn add_versions(tx: &mut Tx<'_>, sighting: &Sighting, before: i64) -> Result<i64> {
    let name = &sighting.resource;
    let mut listed = HashSet::new();
    let mut last = before;
    let mut last_late = before;
    // Pages may overlap.
    for (digest, body) in &sighting.versions {
        if !listed.insert(digest) {
            continue;
        }
        let sql = "INSERT INTO resource_versions (pipeline, resource, digest, position, body)
                   VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        match tx.execute(sql, &[name, digest, &(last + 1), &Json(body)]).await? {
            0 => last_late = last,
            _ => last += 1,
        }
    }
    let sql = "UPDATE resource_versions SET is_late = 1 WHERE pipeline = ?1 AND resource = ?2
               AND body IS NOT NULL AND position > ?3 AND position <= ?4";
    tx.execute(sql, &[name, &before, &last_late]).await?;
    let sql = "UPDATE resources SET sightings = ?3 WHERE pipeline = ?1 AND name = ?2";
    tx.execute(sql, &[name, &last]).await.map(|_| last)
}

async fn backlog(tx: &mut Tx<'_>, job: &String, resource: &str) -> Result<i64> {
    Ok(marks::read(tx, job, &Subject::Backlog(resource.to_owned())).await?.unwrap_or(0))
}

async fn record_poll(
    tx: &mut Tx<'_>,
    sighting: &Sighting,
    poll: &Poll,
    (before, last): (i64, i64),
) -> Result<()> {
    let newest = Json(sighting.versions.last().map(|(_, body)| body));
    let sql = "UPDATE resources SET poll_cursor = COALESCE(?3, poll_cursor), succeeded_at = ?4,
               failures = 0
               WHERE pipeline = ?1 AND name = ?2";
    tx.execute(sql, &[&sighting.resource, &newest, &Now]).await?;
    let subject = Subject::Backlog(sighting.resource.clone());
    for job in &poll.jobs {
        if marks::read(tx, job, &subject).await?.is_none() {
            // To a job that has been run by hand, what has come since is news.
            let sql = "SELECT digest FROM takes
                       WHERE pipeline = ?1 AND job = ?2 AND resource = ?3 LIMIT 1";
            let has_run = tx.first::<String>(sql, &[job, &sighting.resource]).await?.is_some();
            marks::raise(tx, job, &subject, if has_run { before.min(last - 1) } else { last - 1 })
                .await?;
        }
    }
    Ok(())
}

async fn prune(tx: &mut Tx<'_>, sighting: &Sighting, last: i64) -> Result<()> {
    let name = &sighting.resource;
    let mut through = last - i64::from(sighting.history_limit);
    for job in &sighting.awaited_by {
        let backlog = backlog(tx, job, name).await?;
        let sql = "SELECT position FROM resource_versions AS seen
                   WHERE pipeline = ?1 AND resource = ?2 AND body IS NOT NULL AND position > ?4
                   AND NOT EXISTS (
                     SELECT 1 FROM takes
                     WHERE pipeline = ?1 AND job = ?3 AND resource = ?2 AND digest = seen.digest)
                   ORDER BY position LIMIT 1";
        let oldest_untaken: Option<i64> = tx.first(sql, &[name, job, &backlog]).await?;
        through = through.min(oldest_untaken.map_or(last, |position| position - 1));
    }
    let sql = "DELETE FROM passes WHERE pipeline = ?1 AND resource = ?2 AND digest IN (
               SELECT digest FROM resource_versions
               WHERE pipeline = ?1 AND resource = ?2 AND body IS NOT NULL AND position <= ?3)";
    tx.execute(sql, &[name, &through]).await?;
    let sql = "UPDATE resource_versions SET body = NULL
               WHERE pipeline = ?1 AND resource = ?2 AND body IS NOT NULL AND position <= ?3";
    tx.execute(sql, &[name, &through]).await.map(drop)
}
