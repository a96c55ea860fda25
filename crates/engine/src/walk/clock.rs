//! Time limits that survive a replay, and leave out the time spent waiting for people.

use super::place::Place;
use super::stop::{Flow, Stop};
use crate::journal::Counter;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// A stint shorter than this is a replay, and not worth a record.
const SHORTEST_STINT: Duration = Duration::from_millis(20);

/// Adds up the stints of work at a place, between its waits.
pub(crate) struct Clock<'w> {
    next_stint: Place<'w>,
    began: Instant,
    pub(crate) deadline: Instant,
}

impl<'w> Clock<'w> {
    pub(crate) fn start(at: &Place<'w>, mut limit: Duration) -> Self {
        let mut stints = 0;
        loop {
            let stint = at.child(Counter::Stint.at(stints));
            let Some(spent) = stint.decided() else {
                let began = Instant::now();
                return Self { next_stint: stint, began, deadline: began + limit };
            };
            limit = limit.saturating_sub(Duration::from_millis(spent));
            stints += 1;
        }
    }

    /// Notes the stint, if the work will go on later.
    pub(crate) fn stop<T>(self, flow: Flow<T>) -> Flow<T> {
        let spent = self.began.elapsed();
        if matches!(flow, Err(Stop::Waiting | Stop::Released)) && spent >= SHORTEST_STINT {
            self.next_stint.decide(spent.as_millis() as u64)?;
        }
        flow
    }
}

impl Place<'_> {
    /// Cancels `stop` when `alarm` rings, and lets `work` wind down. That it rang is noted at
    /// this place first, so that a replay is stopped too.
    pub(crate) async fn cut_off<T>(
        &self,
        stop: &CancellationToken,
        alarm: impl Future<Output = ()>,
        work: impl Future<Output = Flow<T>>,
    ) -> Flow<T> {
        let mut work = std::pin::pin!(work);
        if !self.is_recorded() {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = alarm => self.decide(true)?,
            };
        }
        stop.cancel();
        work.await
    }
}
