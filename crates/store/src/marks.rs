//! Where a job's triggers stand: numbers that only rise.

use crate::sql::{Cell, ToCell, Tx};
use crate::{Millis, Status, Store, work};
use ratchetflow_plan::Result;

#[derive(Clone, Debug)]
pub enum Subject {
    /// The position in this resource's history up to which versions count as taken.
    Backlog(String),
    /// The time up to which this schedule has fired.
    Schedule(String),
    /// The time before which failures no longer count.
    Unpaused,
}

impl ToCell for Subject {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(match self {
            Self::Backlog(resource) => format!("backlog {resource}").into(),
            Self::Schedule(text) => format!("schedule {text}").into(),
            Self::Unpaused => "pardon".into(),
        })
    }
}

impl Store {
    pub async fn mark(&self, job: &str, subject: Subject) -> Result<Option<i64>> {
        let job = job.to_owned();
        self.read(work!(|tx| read(&mut tx, &job, &subject).await)).await
    }

    pub async fn raise_mark(&self, job: &str, subject: Subject, position: i64) -> Result<()> {
        let job = job.to_owned();
        self.write(work!(|tx| raise(&mut tx, &job, &subject, position).await.map(drop))).await
    }

    /// Whether the job's last `count` runs since its pardon have all failed or errored.
    pub async fn keeps_failing(&self, job: &str, count: u32) -> Result<bool> {
        let job = job.to_owned();
        self.read(work!(|tx| {
            let since: Millis = read(&mut tx, &job, &Subject::Unpaused).await?.unwrap_or(0);
            let sql = "SELECT status, ended_at FROM runs
                       WHERE pipeline = ?1 AND job = ?2
                       AND status IN ('succeeded', 'failed', 'errored')
                       ORDER BY id DESC LIMIT ?3";
            let mut last: Vec<(Status, Millis)> = tx.all(sql, &[&job, &i64::from(count)]).await?;
            last.retain(|(status, at)| *status != Status::Succeeded && *at > since);
            Ok(last.len() == count as usize)
        }))
        .await
    }
}

pub(crate) async fn read(tx: &mut Tx<'_>, job: &String, subject: &Subject) -> Result<Option<i64>> {
    tx.first(
        "SELECT position FROM marks WHERE pipeline = ?1 AND job = ?2 AND subject = ?3",
        &[job, subject],
    )
    .await
}

/// False if it stood there or higher already.
pub(crate) async fn raise(
    tx: &mut Tx<'_>,
    job: &String,
    subject: &Subject,
    position: i64,
) -> Result<bool> {
    let sql = "INSERT INTO marks (pipeline, job, subject, position) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (pipeline, job, subject) DO UPDATE SET position = ?4
               WHERE marks.position < ?4";
    Ok(tx.execute(sql, &[job, subject, &position]).await? == 1)
}
