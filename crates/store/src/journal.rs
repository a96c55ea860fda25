//! What an owner does to its run: claim it, append to its journal, and park or end it.

use crate::sql::{FromRow, Json, Params, Row, ToCell, Tx};
use crate::{
    Admission, Metrics, Millis, Notice, Run, RunStart, Status, Store, Take, Wait, admission, keys,
    notices, runs, waits, work,
};
use ratchetflow_plan::{Error, Result};
use serde_json::Value;
use std::sync::{Arc, LazyLock};

/// Raised when records change so that an earlier release could not replay them. A claim takes a run
/// of any earlier format and raises it, so that a node of an earlier release leaves it alone.
const JOURNAL_FORMAT: i64 = 2;

/// Statements for one to eight entries.
static INSERT_ENTRIES: LazyLock<[String; 8]> = LazyLock::new(|| {
    std::array::from_fn(|more| {
        let rows: Vec<_> = (1..=more + 1)
            .map(|row| format!("(?2, ?{}, ?{}, ?{})", 3 * row, 3 * row + 1, 3 * row + 2))
            .collect();
        format!(
            "INSERT INTO journal (run_id, key, position, record) VALUES {} ON CONFLICT DO NOTHING",
            rows.join(", ")
        )
    })
});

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
        let id = run_id.to_owned();
        let owner = owner.to_owned();
        let sql = "UPDATE runs SET owner = ?3, format = ?4 WHERE pipeline = ?1 AND id = ?2
            AND status = 'running' AND (owner IS NULL OR owner = ?3) AND format <= ?4 AND queued = 0
                     AND (max_in_flight IS NULL OR max_in_flight > (
                       SELECT COUNT(*) FROM runs AS other
                       WHERE other.pipeline = ?1 AND other.status = 'running' AND other.queued = 0
                         AND other.job || '' = runs.job AND other.id <> ?2
                         AND other.owner IS NOT NULL))";
        let claim = work!(|tx| {
            let limited = "SELECT job FROM runs WHERE id = ?2 AND max_in_flight IS NOT NULL";
            if tx.first::<String>(limited, &[&id]).await?.is_some() {
                tx.exclude(admission::LIMITS).await?;
            }
            tx.execute(sql, &[&id, &owner, &JOURNAL_FORMAT]).await
        });
        // The journal may be long, so it is read beside the writer rather than in it.
        if self.write(claim).await? == 1 { self.run_with_journal(run_id).await } else { Ok(None) }
    }

    pub async fn run_with_journal(&self, run_id: &str) -> Result<Option<Claim>> {
        let id = run_id.to_owned();
        self.read(work!(|tx| {
            let Some(run) = runs::load(&mut tx, &id).await? else { return Ok(None) };
            let sql =
                "SELECT key, position, record FROM journal WHERE run_id = ?2 ORDER BY position";
            let journal = tx.all(sql, &[&id]).await?;
            Ok(Some(Claim { run, journal }))
        }))
        .await
    }

    /// Trying it again after an error stores nothing twice.
    pub async fn commit(&self, commit: Arc<Commit>) -> Result<Committed> {
        let is_contested = commit
            .admission
            .as_ref()
            .is_some_and(|admission| admission.is_contested() || !admission.retakes.is_empty());
        let work = work!(|tx| {
            if !write_run(&mut tx, &commit).await? {
                return Ok(Committed::Fenced);
            }
            let id = &commit.run.id;
            if let Some(admission) = &commit.admission {
                admission::apply(&mut tx, &commit.run, admission).await?;
            }
            for artifact in &commit.artifacts {
                let sql = "INSERT INTO artifact_uses (run_id, artifact) VALUES (?2, ?3)
                           ON CONFLICT DO NOTHING";
                tx.execute(sql, &[id, artifact]).await?;
            }
            if let Transition::End { passed, releases_keys, .. } = &commit.transition {
                if *releases_keys {
                    keys::release(&mut tx, id).await?;
                }
                admission::discharge(&mut tx, &commit.run, passed).await?;
            }
            for entries in commit.entries.chunks(INSERT_ENTRIES.len()) {
                let mut params: Vec<&(dyn ToCell + Sync)> = vec![id];
                entries.iter().for_each(|entry| {
                    params.extend([
                        &entry.key as &(dyn ToCell + Sync),
                        &entry.position,
                        &entry.record,
                    ])
                });
                tx.execute(&INSERT_ENTRIES[entries.len() - 1], &params).await?;
            }
            for notice in &commit.notices {
                notices::insert(&mut tx, notice).await?;
            }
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

            if matches!(commit.transition, Transition::Queue | Transition::Release) {
                tx.signal().await?;
            }
            Ok(Committed::Done)
        });
        if is_contested { self.write(work).await } else { self.write_uncontested(work).await }
    }
}

/// The fence: changes the run's row only while the run is this owner's, and holds that row
/// until the transaction ends.
async fn write_run(tx: &mut Tx<'_>, commit: &Commit) -> Result<bool> {
    let run = &commit.run;
    let holder = Some(commit.owner.clone());
    let (status, owner, ended_at, output, error) = match &commit.transition {
        Transition::Continue | Transition::Park { .. } => {
            (Status::Running, holder, None, None, None)
        }
        Transition::Release | Transition::Queue => (Status::Running, None, None, None, None),
        Transition::End { status, at, output, error, .. } => {
            (*status, None, Some(*at), Some(output), error.as_ref())
        }
    };
    let metrics = Json(commit.metrics);
    let output = Json(output);
    let error = Json(error);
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
