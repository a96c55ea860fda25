//! Questions that runs put to people. A wait's row is its journal record.

use crate::sql::{FromRow, Json, Now, Row, Tx, named_enum};
use crate::{Millis, Store, runs, work};
use ratchetflow_plan::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

named_enum! {
    #[derive(strum::VariantArray)]
    pub enum WaitKind {
        Approval,
        Ask,
        /// A write whose exact arguments a person approves.
        Write,
        /// A write that may or may not have happened.
        Uncertain,
        Login,
    }
}

named_enum! {
    pub enum WaitState {
        Open,
        Answered,
        Expired,
        /// The run stopped needing an answer.
        Closed,
    }
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub id: String,
    pub run_id: String,
    /// Its place in the run, like a journal entry's key.
    pub key: String,
    pub kind: WaitKind,
    pub opened_at: Millis,
    pub expires_at: Option<Millis>,
    pub state: WaitState,
    pub question: Question,
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Question {
    pub step: String,
    pub prompt: String,
    pub schema: Option<Value>,
    pub draft: Option<Value>,
    /// What is being decided, for people only: a write's exact arguments.
    pub details: Option<Value>,
    pub approvers: Vec<String>,
    /// `false` declines a form, where otherwise only a value under `schema` would do.
    pub declinable: bool,
    /// The hash of what was asked, which a replay must ask again.
    pub request: String,
    /// How many journal entries came before it.
    pub position: i64,
    /// The run is not parked but holds a call open for the answer.
    pub holds_call: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub response: Value,
    pub by: String,
    /// Set if a token answered.
    pub token_id: Option<String>,
    pub at: Millis,
    pub comment: Option<String>,
}

macro_rules! select_waits {
    ($rest:literal) => {
        concat!(
            "SELECT id, run_id, key, kind, opened_at, expires_at, state, question, answer
             FROM waits WHERE ",
            $rest
        )
    };
}

impl FromRow for Wait {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.next()?,
            run_id: row.next()?,
            key: row.next()?,
            kind: row.next()?,
            opened_at: row.next()?,
            expires_at: row.next()?,
            state: row.next()?,
            question: row.json()?,
            answer: row.json()?,
        })
    }
}

impl Store {
    /// The waits of these kinds that can still be answered and whose approvers `admits`: those
    /// with no deadline, then the nearest first.
    pub async fn open_waits(
        &self,
        kinds: &[WaitKind],
        limit: u32,
        admits: impl Fn(&[String]) -> bool + Send + 'static,
    ) -> Result<Vec<Wait>> {
        let kinds = kind_list(kinds);
        let next_audience = "SELECT audience FROM waits
                             WHERE pipeline = ?1 AND state = 'open' AND audience > ?2
                             ORDER BY audience LIMIT 1";
        let lasting = select_waits!(
            "pipeline = ?1 AND state = 'open' AND audience = ?2 AND expires_at IS NULL
             AND ?4 LIKE '% ' || kind || ' %' LIMIT ?3"
        );
        let timed = select_waits!(
            "pipeline = ?1 AND state = 'open' AND audience = ?2 AND expires_at > ?5
             AND ?4 LIKE '% ' || kind || ' %' ORDER BY expires_at LIMIT ?3"
        );
        self.read(work!(|tx| {
            let mut waits = Vec::<Wait>::new();
            let mut audience = String::new();
            while let Some(next) = tx.first(next_audience, &[&audience]).await? {
                audience = next;
                if admits(&crate::from_json::<Vec<String>>(&audience)?) {
                    waits.extend(tx.all(lasting, &[&audience, &i64::from(limit), &kinds]).await?);
                    waits.extend(
                        tx.all(timed, &[&audience, &i64::from(limit), &kinds, &Now]).await?,
                    );
                }
            }
            waits.sort_by_key(|wait| wait.expires_at);
            waits.truncate(limit as usize);
            Ok(waits)
        }))
        .await
    }

    pub async fn open_login_waits(&self) -> Result<Vec<Wait>> {
        let sql = select_waits!("pipeline = ?1 AND state = 'open' AND kind = 'login' LIMIT 100");
        self.all(sql, &[]).await
    }

    /// Records the answer and wakes the run. False if another answer, the deadline or a cancel
    /// came first.
    pub async fn answer(&self, wait: &Wait, answer: Answer) -> Result<bool> {
        self.settle(wait, WaitState::Answered, Some(answer)).await
    }

    /// Ends a wait that no longer needs an answer. False if it had ended already.
    pub async fn close_wait(&self, wait: &Wait) -> Result<bool> {
        self.settle(wait, WaitState::Closed, None).await
    }

    async fn settle(&self, wait: &Wait, state: WaitState, answer: Option<Answer>) -> Result<bool> {
        let id = wait.id.clone();
        let run_id = wait.run_id.clone();
        self.write(work!(|tx| {
            let sql = "UPDATE waits SET state = ?3, answer = ?4 WHERE pipeline = ?1 AND id = ?2
                       AND state = 'open' AND (expires_at IS NULL OR expires_at > ?5)";
            hold_run(&mut tx, &run_id).await?;
            let won = tx.execute(sql, &[&id, &state, &Json(answer), &Now]).await? == 1;
            Ok(won && runs::wake(&mut tx, &run_id).await?)
        }))
        .await
    }

    /// Expires waits that are past their deadline, and wakes their runs.
    pub async fn expire_waits(&self) -> Result<()> {
        let due = "SELECT id, run_id FROM waits
                   WHERE pipeline = ?1 AND state = 'open' AND expires_at <= ?2 LIMIT 1000";
        let due: Vec<(String, String)> = self.all(due, &[&Now]).await?;
        let expire = |(id, run_id): (String, String)| {
            self.write(work!(|tx| {
                hold_run(&mut tx, &run_id).await?;
                let sql = "UPDATE waits SET state = 'expired'
                           WHERE pipeline = ?1 AND id = ?2 AND state = 'open'";
                Ok(tx.execute(sql, &[&id]).await? == 1 && runs::wake(&mut tx, &run_id).await?)
            }))
        };
        futures::future::try_join_all(due.into_iter().map(expire)).await.map(drop)
    }
}

/// A set of kinds as one parameter, which both databases can search with `LIKE`.
pub(crate) fn kind_list(kinds: &[WaitKind]) -> String {
    kinds.iter().map(|kind| format!(" {kind} ")).collect()
}

/// Everybody locks a run before its waits, so that nobody deadlocks.
async fn hold_run(tx: &mut Tx<'_>, run_id: &String) -> Result<()> {
    tx.execute("UPDATE runs SET wakeups = wakeups WHERE id = ?2", &[run_id]).await.map(drop)
}

pub(crate) async fn of_run(tx: &mut Tx<'_>, run_id: &String) -> Result<Vec<Wait>> {
    tx.all(select_waits!("run_id = ?2 ORDER BY id"), &[run_id]).await
}

pub(crate) async fn insert(tx: &mut Tx<'_>, wait: &Wait) -> Result<()> {
    let sql = "INSERT INTO waits (pipeline, id, run_id, key, kind, opened_at, expires_at, state,
                      question, audience)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT (id) DO NOTHING";
    let Wait { id, run_id, key, kind, opened_at, expires_at, state, question, answer: _ } = wait;
    tx.execute(
        sql,
        &[
            id,
            run_id,
            key,
            kind,
            opened_at,
            expires_at,
            state,
            &Json(question),
            &Json(&question.approvers),
        ],
    )
    .await?;
    Ok(())
}
