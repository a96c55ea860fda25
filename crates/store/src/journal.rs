//! What an owner does to its run: claim it, append to its journal, and park or end it.

use crate::sql::{FromRow, Json, Params, Row, Tx};
use crate::{
    Admission, Metrics, Millis, Notice, Run, RunStart, Status, Store, Take, Wait, admission, keys,
    notices, runs, waits, work,
};
use ratchetflow_plan::{Error, Result};
use serde_json::Value;
use std::sync::Arc;

/// Raised when records change so that an earlier release could not replay them.
const JOURNAL_FORMAT: i64 = 1;

#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// Unique within the run.
    pub key: String,
    pub position: i64,
    /// JSON that only the engine reads.
    pub record: String,
}

impl FromRow for JournalEntry {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { key: row.next()?, position: row.next()?, record: row.next()? })
    }
}

pub struct Claim {
    pub run: Run,
    pub journal: Vec<JournalEntry>,
}

/// One atomic step forward for a run.
pub struct Commit {
    pub run: Arc<RunStart>,
    /// Set if this commit creates the run.
    pub admission: Option<Admission>,
    pub owner: String,
    pub entries: Vec<JournalEntry>,
    pub opened_waits: Vec<Wait>,
    /// Those that the entries name, to be kept for as long as the run is.
    pub artifacts: Vec<String>,
    pub metrics: Metrics,
    pub transition: Transition,
    pub notices: Vec<Notice>,
}

pub enum Transition {
    Continue,
    /// Leaves a new run to wait for its turn.
    Queue,
    /// Leaves the run ready for whoever claims it next.
    Release,
    /// Gives the run up until something wakes it, unless something has since `wakeups`.
    Park {
        wakeups: i64,
    },
    End {
        status: Status,
        at: Millis,
        output: Value,
        error: Option<Error>,
        /// The versions that have passed the job with this run.
        passed: Vec<Take>,
        /// It did nothing that another run with its idempotency keys would repeat.
        releases_keys: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Committed {
    Done,
    /// All was stored, but the run was woken and is still the owner's to walk.
    NotParked,
    /// Nothing was stored: the run is no longer this owner's.
    Fenced,
}

impl Store {
    /// Takes a ready run, or one that `owner` holds already but is not walking, unless its job
    /// has all the runs in flight that it may.
    pub async fn claim(&self, run_id: &str, owner: &str) -> Result<Option<Claim>> {
        let (id, owner) = (run_id.to_owned(), owner.to_owned());
        let sql = "UPDATE runs SET owner = ?3 WHERE pipeline = ?1 AND id = ?2
            AND status = 'running' AND (owner IS NULL OR owner = ?3) AND format = ?4 AND queued = 0
                     AND (max_in_flight IS NULL OR max_in_flight > (
                       SELECT COUNT(*) FROM runs AS other
                       WHERE other.pipeline = ?1 AND other.status = 'running' AND other.queued = 0
                         AND other.job || '' = runs.job AND other.id <> ?2 AND other.owner IS NOT NULL))";
        let claim = work!(|tx| tx.execute(sql, &[&id, &owner, &JOURNAL_FORMAT]).await);
        // The journal may be long, so it is read beside the writer rather than in it.
        if self.write(claim).await? == 1 { self.run_with_journal(run_id).await } else { Ok(None) }
    }

    pub async fn run_with_journal(&self, run_id: &str) -> Result<Option<Claim>> {
        let id = run_id.to_owned();
        self.read(work!(|tx| {
            let Some(run) = runs::load(&mut tx, &id).await? else { return Ok(None) };
            let sql = "SELECT key, position, record FROM journal WHERE run_id = ?2";
            let mut journal: Vec<JournalEntry> = tx.all(sql, &[&id]).await?;
            journal.sort_unstable_by_key(|entry| entry.position);
            Ok(Some(Claim { run, journal }))
        }))
        .await
    }

    pub async fn commit(&self, commit: Arc<Commit>) -> Result<Committed> {
        self.write(work!(|tx| {
            if !write_run(&mut tx, &commit).await? {
                return Ok(Committed::Fenced);
            }
            let id = &commit.run.id;
if let Some(admission) = &commit.admission { admission::apply(&mut tx, &commit.run, admission).await?; }
for artifact in &commit.artifacts {
    let sql = "INSERT INTO artifact_uses (run_id, artifact) VALUES (?2, ?3) ON CONFLICT DO NOTHING";
    tx.execute(sql, &[id, artifact]).await?;
}
if let Transition::End { passed, releases_keys, .. } = &commit.transition {
 if *releases_keys { keys::release(&mut tx, id).await?; } admission::discharge(&mut tx, &commit.run, passed).await?; }
            for entry in &commit.entries {
                let sql =
                    "INSERT INTO journal (run_id, key, position, record) VALUES (?2, ?3, ?4, ?5)";
                tx.execute(sql, &[id, &entry.key, &entry.position, &entry.record]).await?;
            }
            for notice in &commit.notices { notices::insert(&mut tx, notice).await?; }
for wait in &commit.opened_waits {
                waits::insert(&mut tx, wait).await?;
            }
            if let Transition::Park { wakeups } = &commit.transition {
                let sql = "UPDATE runs SET status = 'waiting', owner = NULL
                    WHERE pipeline = ?1 AND id = ?2 AND wakeups = ?3";
                if tx.execute(sql, &[id, wakeups]).await? == 0 {
                    return Ok(Committed::NotParked);
                }
            }
            
Ok(Committed::Done)
        }))
        .await
    }
}

/// The fence: changes the run's row only while the run is this owner's, and holds that row
/// until the transaction ends.
async fn write_run(tx: &mut Tx<'_>, commit: &Commit) -> Result<bool> {
    let (run, holder) = (&commit.run, Some(commit.owner.clone()));
    let (status, owner, ended_at, output, error) = match &commit.transition {
        Transition::Continue | Transition::Park { .. } => {
            (Status::Running, holder, None, None, None)
        }
        Transition::Release | Transition::Queue => (Status::Running, None, None, None, None),
        Transition::End { status, at, output, error, .. } => {
            (*status, None, Some(*at), Some(output), error.as_ref())
        }
    };
    let (metrics, output, error) = (Json(commit.metrics), Json(output), Json(error));
    let changed = if commit.admission.is_some() {
        let sql = "INSERT INTO runs (pipeline, id, status, owner, ended_at, metrics, output, error,
                job, version, source, token_id, started_at, format,
                                     queued, max_in_flight, serial_groups)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)";
        let RunStart {
            id,
            job,
            version,
            source,
            token_id,
            started_at,
            max_in_flight,
            serial_groups,
        } = &**run;
        let queued = matches!(commit.transition, Transition::Queue);
        let groups = Json(Some(serial_groups).filter(|groups| !groups.is_empty()));
        let params: Params = &[
            id,
            &status,
            &owner,
            &ended_at,
            &metrics,
            &output,
            &error,
            job,
            version,
            source,
            token_id,
            started_at,
            &JOURNAL_FORMAT,
            &queued,
            max_in_flight,
            &groups,
        ];
        tx.execute(sql, params).await?
    } else {
        let sql = "UPDATE runs
            SET status = ?3, owner = ?4, ended_at = ?5, metrics = ?6, output = ?7, error = ?8
            WHERE pipeline = ?1 AND id = ?2 AND owner = ?9";
        tx.execute(
            sql,
            &[&run.id, &status, &owner, &ended_at, &metrics, &output, &error, &commit.owner],
        )
        .await?
    };
    Ok(changed == 1)
}
