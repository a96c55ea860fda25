//! Runs as they are looked up, listed and cancelled. Their owners' writes are in `journal`.

use crate::sql::{FromRow, Row, Tx, named_enum};
use crate::{Millis, Store, Wait, WaitKind, waits, work};
use ratchetflow_plan::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

named_enum! {
    pub enum Status {
        Running,
        Waiting,
        Succeeded,
        /// The job ran, and its answer was no.
        Failed,
        /// The job could not run as written.
        Errored,
        Aborted,
    }
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

/// What is fixed when a run starts.
#[derive(Clone, Debug, Default)]
pub struct RunStart {
    pub id: String,
    pub job: String,
    pub version: String,
    pub source: String,
    /// The token that started it, which alone of all tokens may see it.
    pub token_id: Option<String>,
    pub started_at: Millis,
    pub max_in_flight: Option<i64>,
    /// It holds these from its start to its end.
    pub serial_groups: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub tool_calls: u64,
    pub model_requests: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub start: RunStart,
    pub status: Status,
    pub owner: Option<String>,
    pub wakeups: i64,
    pub cancelled: bool,
    pub ended_at: Option<Millis>,
    pub metrics: Metrics,
    pub error: Option<Error>,
    pub output: Value,
    /// It is running, but has not had its turn yet.
    pub queued: bool,
    /// The run that resumed it.
    pub successor: Option<String>,
    /// Every wait that it ever opened, oldest first.
    pub waits: Vec<Wait>,
}

macro_rules! select_runs {
    ($($rest:literal),+) => {
        concat!(
            "SELECT id, job, version, source, token_id, started_at, max_in_flight, serial_groups,
                    status, owner, wakeups, cancelled, ended_at, metrics, error, output, queued,
                    successor
             FROM runs WHERE ",
            $($rest),+ ) }; }

macro_rules! page_of_runs {
    ($indexed:literal) => {
        select_runs!(
            $indexed,
            " AND id < ?2 AND ?4 IN ('', job) AND ?5 IN ('', status) AND ?6 IN ('', source)
             AND ?7 IN ('', token_id) ORDER BY id DESC LIMIT ?3"
        )
    };
}

impl FromRow for Run {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            start: RunStart {
                id: row.next()?,
                job: row.next()?,
                version: row.next()?,
                source: row.next()?,
                token_id: row.next()?,
                started_at: row.next()?,
                max_in_flight: row.next()?,
                serial_groups: row.json::<Option<_>>()?.unwrap_or_default(),
            },
            status: row.next()?,
            owner: row.next()?,
            wakeups: row.next()?,
            cancelled: row.next()?,
            ended_at: row.next()?,
            metrics: row.json()?,
            error: row.json()?,
            output: row.json()?,
            queued: row.next()?,
            successor: row.next()?,
            waits: Vec::new(),
        })
    }
}

/// A page of history, newest first.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub job: Option<String>,
    pub status: Option<Status>,
    pub source: Option<String>,
    /// Only the runs that this token started.
    pub token_id: Option<String>,
    /// The last id of the page before.
    pub before: Option<String>,
    pub limit: u32,
}

impl Store {
    pub async fn run(&self, id: &str) -> Result<Option<Run>> {
        let id = id.to_owned();
        self.read(work!(|tx| load(&mut tx, &id).await)).await
    }

    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<Run>> {
        // Sorts after every id.
        let before = filter.before.unwrap_or_else(|| "g".to_owned());
        let limit = i64::from(filter.limit);
        self.read(work!(|tx| {
            let status = filter.status.map(|status| status.to_string());
            let [job, status, source, token] =
                [filter.job, status, filter.source, filter.token_id].map(Option::unwrap_or_default);
            // Each spells out what lets the planner use its index. A concatenation keeps it off one.
            let sql = match (job.as_str(), status.as_str(), source.as_str()) {
                ("", ..) => page_of_runs!("pipeline || '' = ?1"),
                (_, "" | "succeeded", "" | "API") => page_of_runs!("pipeline = ?1 AND job = ?4"),
                (_, "" | "succeeded", _) => {
                    page_of_runs!("pipeline = ?1 AND job = ?4 AND source <> 'API' AND source = ?6")
                }
                _ => page_of_runs!(
                    "pipeline = ?1 AND job = ?4 AND status <> 'succeeded' AND status = ?5"
                ),
            };
            let mut runs: Vec<Run> =
                tx.all(sql, &[&before, &limit, &job, &status, &source, &token]).await?;
            for run in &mut runs {
                run.waits = waits::of_run(&mut tx, &run.start.id).await?;
            }
            Ok(runs)
        }))
        .await
    }

    /// The running runs that are `owner`'s or nobody's, with their jobs and counts of wake-ups.
    pub async fn runs_to_tend(&self, owner: &str) -> Result<Vec<(String, String, i64)>> {
        let sql = "SELECT id, job, wakeups FROM runs
                   WHERE pipeline = ?1 AND status = 'running' AND queued = 0
                   AND (owner IS NULL OR owner = ?2) ORDER BY id";
        self.all(sql, &[&owner]).await
    }

    /// Marks the run cancelled, closes its waits of these kinds and wakes it. False if it has ended.
    pub async fn cancel(&self, id: &str, closing: &[WaitKind]) -> Result<bool> {
        let id = id.to_owned();
        let kinds = waits::kind_list(closing);
        self.write(work!(|tx| {
            if !wake(&mut tx, &id).await? {
                return Ok(false);
            }
            tx.execute(
                "UPDATE runs SET cancelled = 1, queued = 0 WHERE pipeline = ?1 AND id = ?2",
                &[&id],
            )
            .await?;
            let close = "UPDATE waits SET state = 'closed'
                WHERE pipeline = ?1 AND run_id = ?2 AND state = 'open'
                AND ?3 LIKE '% ' || kind || ' %'";
            tx.execute(close, &[&id, &kinds]).await?;
            Ok(true)
        }))
        .await
    }
}

pub(crate) async fn load(tx: &mut Tx<'_>, id: &String) -> Result<Option<Run>> {
    let run = tx.first::<Run>(select_runs!("pipeline = ?1 AND id = ?2"), &[id]).await?;
    let Some(run) = run else { return Ok(None) };
    Ok(Some(Run { waits: waits::of_run(tx, id).await?, ..run }))
}

/// Makes a parked run ready, or tells its owner not to park it. False if it has ended.
pub(crate) async fn wake(tx: &mut Tx<'_>, id: &String) -> Result<bool> {
    let sql = "UPDATE runs SET status = 'running', wakeups = wakeups + 1
               WHERE pipeline = ?1 AND id = ?2 AND status IN ('running', 'waiting')";
    tx.signal().await?;
    Ok(tx.execute(sql, &[id]).await? == 1)
}
