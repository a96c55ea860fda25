//! Group commit: whatever queued up during one sync shares the next.

use super::{run, unavailable};
use ratchetflow_plan::Result;
use rusqlite::Connection;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{iter, thread};
use tokio::sync::oneshot;

const BATCH_LIMIT: usize = 512;
/// A commit costs as much as many writes, so among many runs commits are spaced out to let their
/// batches fill. The gap is a fraction of the time that those runs need for one step each.
const GAP_PER_RUN: Duration = Duration::from_micros(15);
const LONGEST_GAP: Duration = Duration::from_millis(2);
const FEWEST_RUNS_FOR_A_GAP: u32 = 8;

pub(super) struct Writer {
    /// As long as there are callers at most: each awaits its own write.
    queue: mpsc::Sender<Box<dyn Write>>,
    pub(super) active_runs: Arc<AtomicU32>,
}

impl Writer {
    pub(super) fn start(mut connection: Connection) -> Result<Self> {
        let (queue, writes) = mpsc::channel::<Box<dyn Write>>();
        let active_runs = Arc::<AtomicU32>::default();
        let runs = active_runs.clone();
        let per_run = std::env::var("GAP")
            .map_or(GAP_PER_RUN, |gap| Duration::from_micros(gap.parse().unwrap_or(0)));
        let serve = move || {
            while let Ok(first) = writes.recv() {
                let began = Instant::now();
                let mut batch = vec![first];
                let committed = commit(&mut connection, &mut batch, &writes);
                if !connection.is_autocommit() {
                    run(&connection, "ROLLBACK").ok();
                }
                batch.into_iter().for_each(|write| write.reply(&committed));
                let runs = runs.load(Relaxed);
                if runs >= FEWEST_RUNS_FOR_A_GAP {
                    thread::sleep(
                        (per_run * runs).min(LONGEST_GAP).saturating_sub(began.elapsed()),
                    );
                }
            }
        };
        thread::Builder::new().name("state-writer".into()).spawn(serve).map_err(unavailable)?;
        Ok(Self { queue, active_runs })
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
