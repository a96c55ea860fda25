//! PostgreSQL: a pool, one shared transaction for the journals of all runs, and leases.

mod connect;
mod lease;
mod statements;

pub(crate) use lease::{DEAD_OWNERS, keep_lease};
pub(crate) use statements::{execute, query};

use crate::sql::{Link, Tx, unavailable};
use crate::{Work, migrations};
use connect::Connector;
use deadpool_postgres::{ClientWrapper, Object, Pool};
use futures::future::{BoxFuture, join_all};
use ratchetflow_plan::{Error, Result};
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};

pub(crate) type Client = ClientWrapper;

pub(crate) const EXCLUDE: &str =
    "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ?1 || ?2, 0))";
pub(crate) const SIGNAL: &str = "SELECT pg_notify('ratchetflow', ?1)";
const BATCH_LIMIT: usize = 512;
/// For a whole transaction, in case the network swallows it.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Read,
    Write,
    /// With no time limit.
    Long,
}

pub(crate) struct Database {
    pool: Pool,
    connector: Connector,
    shared_writes: mpsc::UnboundedSender<SharedWrite>,
}

/// Does its statements, and returns what will tell its caller the fate of the batch.
type SharedWrite =
    Box<dyn for<'c> FnOnce(Result<&'c ClientWrapper>) -> BoxFuture<'c, (Result<()>, Reply)> + Send>;
type Reply = Box<dyn FnOnce(Result<()>) + Send>;

impl Database {
    pub(crate) async fn open(url: &str) -> Result<Self> {
        let connector = Connector::new(url)?;
        let pool = connector.pool()?;
        let (shared_writes, queue) = mpsc::unbounded_channel();
        let prepared =
            tokio::time::timeout(TIMEOUT * 30, prepare(&pool)).await.map_err(unavailable).flatten();
        prepared.map_err(|error| error.within("cannot open the state"))?;
        tokio::spawn(commit_in_groups(pool.clone(), queue));
        Ok(Self { pool, connector, shared_writes })
    }

    /// A task of its own, so that a caller that gives up leaves no transaction open.
    pub(crate) async fn transact<T: Send + 'static>(
        &self,
        pipeline: Arc<str>,
        mode: Mode,
        work: impl Work<T>,
    ) -> Result<T> {
        let pool = self.pool.clone();
        let transact = async move {
            let client = take(&pool).await?;
            let done = within(
                &client,
                mode,
                work(Tx { link: Link::Postgres(&client), pipeline: &pipeline }),
            )
            .await;
            give_back(client, done)
        };
        tokio::spawn(transact).await.map_err(unavailable)?
    }

    /// Shares a transaction with others, whose statements are pipelined among its own. So it must
    /// touch only its own run's rows, and fail only if the database does.
    pub(crate) async fn write_shared<T: Send + 'static>(
        &self,
        pipeline: Arc<str>,
        work: impl Work<T>,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let write: SharedWrite = Box::new(move |client| {
            Box::pin(async move {
                let done =
                    async { work(Tx { link: Link::Postgres(client?), pipeline: &pipeline }).await }
                        .await;
                let went = done.as_ref().map(drop).map_err(Error::clone);
                (went, Box::new(move |fate: Result<()>| drop(reply.send(fate.and(done)))) as Reply)
            })
        });
        self.shared_writes.send(write).ok();
        result.await.map_err(|_| late())?
    }
}

async fn prepare(pool: &Pool) -> Result<()> {
    // Closing this connection frees the lock.
    let mut client = Object::take(take(pool).await?);
    let lock = "SET lock_timeout = 0; SELECT pg_advisory_lock(hashtextextended(current_schema() ||
                ' migrations', 0))";
    client.batch_execute(lock).await.map_err(explain)?;
    // Ids must sort by their bytes, whatever the database's language.
    let runner = migrations::runner(|sql| {
        sql.replace("{clustered}", "").replace(" TEXT", " TEXT COLLATE \"C\"")
    })?;
    runner.run_async(&mut *client).await.map_err(|error| migrations::explain(&error, describe))?;
    lease::follow_clock(&client).await
}

/// Whatever queued up during one commit shares the next.
async fn commit_in_groups(pool: Pool, mut queue: mpsc::UnboundedReceiver<SharedWrite>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BATCH_LIMIT).await > 0 {
        let client = take(&pool).await;
        let mut replies = Vec::new();
        let writes = async {
            let done = join_all(
                batch.drain(..).map(|write| write(client.as_deref().map_err(Error::clone))),
            )
            .await;
            let went: Vec<_>;
            (went, replies) = done.into_iter().unzip();
            went.into_iter().collect()
        };
        let fate = match &client {
            Ok(client) => within(client, Mode::Write, writes).await,
            Err(_) => Some(writes.await),
        };
        let fate = client.and_then(|client| give_back(client, fate));
        replies.into_iter().for_each(|reply| reply(fate.clone()));
    }
}

/// None if it ran out of time.
async fn within<T>(
    client: &ClientWrapper,
    mode: Mode,
    work: impl Future<Output = Result<T>>,
) -> Option<Result<T>> {
    let (begin, limit) = match mode {
        Mode::Read => ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", TIMEOUT),
        Mode::Write => ("BEGIN ISOLATION LEVEL READ COMMITTED", TIMEOUT),
        Mode::Long => (
            "BEGIN ISOLATION LEVEL REPEATABLE READ; \
             SET LOCAL idle_in_transaction_session_timeout = 0",
            Duration::MAX,
        ),
    };
    let transaction = async {
        let (begun, done) = futures::join!(client.batch_execute(begin), work);
        let done = begun.map_err(explain).and(done);
        let ended = client.batch_execute(if done.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        done.and_then(|value| ended.map(|()| value).map_err(explain))
    };
    tokio::time::timeout(limit, transaction).await.ok()
}

async fn take(pool: &Pool) -> Result<Object> {
    pool.get().await.map_err(|error| match error {
        deadpool_postgres::PoolError::Backend(error) => explain(error),
        _ => late(),
    })
}

/// A connection that ran out of time may be in any state, and is closed.
fn give_back<T>(client: Object, done: Option<Result<T>>) -> Result<T> {
    done.unwrap_or_else(|| {
        drop(Object::take(client));
        Err(late())
    })
}

fn late() -> Error {
    unavailable("the state database did not answer in time; try again shortly")
}

fn explain(error: tokio_postgres::Error) -> Error {
    describe(&error)
}

/// The server's detail line is left out, since it quotes rows.
fn describe(error: &tokio_postgres::Error) -> Error {
    let cause = std::error::Error::source(error).map_or(error.to_string(), ToString::to_string);
    match error.as_db_error() {
        Some(refusal) => unavailable(format!("the state database failed: {}", refusal.message())),
        None if cause == "password missing" => {
            unavailable("the state database wants a password; put it in the URL")
        }
        None => unavailable(format!(
            "the state database cannot be reached ({cause}); try again shortly"
        )),
    }
}
