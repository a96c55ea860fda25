//! A server's open connections: made once however many calls wait, and closed when idle.

use crate::{Fate, Fault, Server, connection::Connection};
use futures::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use ratchetflow_plan::Code;
use std::sync::{Arc, Weak};
use std::{collections::HashMap, time::Duration};
use tokio::time::Instant;

const IDLE_LIMIT: Duration = Duration::from_mins(5);

/// Work that goes on by itself, whose result any number of callers may await.
pub(crate) type Flight<T> = Shared<BoxFuture<'static, Result<T, Fault>>>;

pub(crate) fn launch<T: Clone + Send + Sync + 'static>(
    work: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> Flight<T> {
    let flight = work.boxed().shared();
    tokio::spawn(flight.clone().map(drop));
    flight
}

#[derive(Default)]
pub(crate) struct Pool {
    /// By the run that has the session to itself, or by "" for the shared one.
    slots: Mutex<HashMap<String, Slot>>,
}

impl Pool {
    pub(crate) fn is_empty(&self) -> bool {
        self.slots.lock().is_empty()
    }
}

struct Slot {
    connection: Flight<Arc<Connection>>,
    last_used: Instant,
}

impl Server {
    /// With `must_exist`, a session that has ended is an error rather than a reason to reconnect.
    pub(crate) async fn connection(
        self: &Arc<Self>,
        key: &str,
        must_exist: bool,
    ) -> Result<Arc<Connection>, Fault> {
        let connecting = {
            let mut slots = self.pool.slots.lock();
            let usable = slots.get_mut(key).filter(|slot| match slot.connection.peek() {
                Some(opened) => opened.as_ref().is_ok_and(|connection| connection.is_usable()),
                None => true,
            });
            match usable {
                Some(slot) => {
                    slot.last_used = Instant::now();
                    if let Some(opened) = slot.connection.peek() {
                        return opened.clone();
                    }
                    slot.connection.clone()
                }
                None if must_exist => {
                    let message =
                        "this run's session has ended, and its state with it; start a new run";
                    return Err(Fault::new(Fate::NotSent, Code::SessionLost, message));
                }
                None => {
                    let connection = launch(self.clone().open_connection());
                    let slot = Slot { connection: connection.clone(), last_used: Instant::now() };
                    if slots.insert(key.to_owned(), slot).is_none() && key.is_empty() {
                        tokio::spawn(close_when_idle(Arc::downgrade(self)));
                    }
                    connection
                }
            }
        };
        connecting.await
    }

    async fn open_connection(self: Arc<Self>) -> Result<Arc<Connection>, Fault> {
        let opened = self.shared.closing.run_until_cancelled(Connection::open(&self));
        let opened = self.shared.tasks.track_future(opened).await;
        opened
            .unwrap_or_else(|| Err(Fault::broken(Fate::NotSent, "we are shutting down")))
            .map(Arc::new)
    }

    /// Ends the session that a run had to itself.
    pub fn end_session(&self, run_id: &str) {
        self.pool.slots.lock().remove(run_id);
    }
}

/// Calls still in flight keep their connection until they end.
async fn close_when_idle(server: Weak<Server>) {
    let mut deadline = Instant::now() + IDLE_LIMIT;
    loop {
        tokio::time::sleep_until(deadline).await;
        let Some(server) = server.upgrade() else { return };
        let mut slots = server.pool.slots.lock();
        match slots.get("").map(|slot| slot.last_used + IDLE_LIMIT) {
            Some(later) if later > Instant::now() => deadline = later,
            _ => return drop(slots.remove("")),
        }
    }
}
