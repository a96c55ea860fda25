//! Group commit: whatever queued up during one sync shares the next.

use super::{run, unavailable};
use ratchetflow_plan::Result;
use rusqlite::Connection;
use std::{iter, sync::mpsc, thread};
use tokio::sync::oneshot;

const BATCH_LIMIT: usize = 512;

pub(super) struct Writer {
    /// As long as there are callers at most: each awaits its own write.
    queue: mpsc::Sender<Box<dyn Write>>,
}

impl Writer {
    pub(super) fn start(mut connection: Connection) -> Result<Self> {
        let (queue, writes) = mpsc::channel::<Box<dyn Write>>();
        let serve = move || {
            while let Ok(first) = writes.recv() {
                let mut batch = vec![first];
                let committed = commit(&mut connection, &mut batch, &writes);
                if !connection.is_autocommit() {
                    run(&connection, "ROLLBACK").ok();
                }
                batch.into_iter().for_each(|write| write.reply(&committed));
            }
        };
        thread::Builder::new().name("state-writer".into()).spawn(serve).map_err(unavailable)?;
        Ok(Self { queue })
    }

    /// Once first polled, the write happens even if the future is dropped.
    pub(super) async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        self.queue.send(Box::new(Pending { work: Some(work), result: None, reply })).ok();
        result.await.map_err(|_| unavailable("the state's writer has stopped"))?
    }
}

fn commit(
    connection: &mut Connection,
    batch: &mut Vec<Box<dyn Write>>,
    writes: &mpsc::Receiver<Box<dyn Write>>,
) -> Result<()> {
    let begun = run(connection, "BEGIN IMMEDIATE");
    batch.extend(iter::from_fn(|| writes.try_recv().ok()).take(BATCH_LIMIT));
    begun?;
    for write in batch {
        run(connection, "SAVEPOINT write")?;
        if let Err(error) = write.apply(connection) {
            // After a full disk or an I/O error SQLite has undone the whole transaction.
            run(connection, "ROLLBACK TO write").map_err(|_| error)?;
        }
        run(connection, "RELEASE write")?;
    }
    run(connection, "COMMIT")
}

trait Write: Send {
    fn apply(&mut self, connection: &mut Connection) -> Result<()>;

    /// Results are held back until the fate of the whole batch is known.
    fn reply(self: Box<Self>, committed: &Result<()>);
}

struct Pending<T, F> {
    work: Option<F>,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut Connection) -> Result<T> + Send> Write for Pending<T, F> {
    fn apply(&mut self, connection: &mut Connection) -> Result<()> {
        self.result = self.work.take().map(|work| work(connection));
        if let Some(Err(error)) = &self.result { Err(error.clone()) } else { Ok(()) }
    }

    fn reply(self: Box<Self>, committed: &Result<()>) {
        if let Some(result) = committed.clone().err().map(Err).or(self.result) {
            self.reply.send(result).ok();
        }
    }
}
