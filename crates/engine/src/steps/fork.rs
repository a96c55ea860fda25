//! Branches side by side: the part that `in_parallel`, `race` and `across` share.

use super::Ended;
use crate::journal::{Class, Failure};
use crate::lineage::{Lane, Tracker, next_tick};
use crate::walk::{Flow, Place, Stop};
use futures::stream::{FuturesUnordered, StreamExt};
use ratchetflow_plan::{Additions, Scope, Step};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// How a branch ended, and what it leaves for the steps after the join.
pub(super) type Branch = (Ended, Additions);

pub(super) struct Fork<'f> {
    /// Where the branch that stopped the others is noted.
    pub(super) note: Place<'f>,
    pub(super) count: usize,
    /// A branch that waits for a person keeps its slot.
    pub(super) limit: usize,
    /// Whether this end stops the other branches. An abort always does.
    pub(super) decides: fn(&Ended) -> bool,
}

pub(super) struct Joined {
    /// In the order of their declaration.
    pub(super) branches: Vec<Branch>,
    pub(super) decider: Option<usize>,
    /// Of each branch, if the walk is tracked.
    trackers: Vec<Option<Tracker>>,
}

/// What sets one branch apart from its siblings.
pub(super) struct BranchContext {
    stop: Arc<CancellationToken>,
    tracker: Option<Tracker>,
}

impl BranchContext {
    pub(super) fn enter<'w>(self, context: &Place<'w>) -> Place<'w> {
        Place { stop: self.stop, tracker: self.tracker, ..context.clone() }
    }
}

impl Fork<'_> {
    /// Returns when every branch has ended, or none can move. `start` may be called again for a
    /// branch that was waiting, and then replays it.
    pub(super) async fn run<F: Future<Output = Branch>>(
        &self,
        start: impl Fn(usize, BranchContext) -> F,
    ) -> Flow<Joined> {
        let stop = Arc::new(self.note.stop.child_token());
        let fork = next_tick();
        let mut decider = self.note.decided();
        if decider.is_some() {
            stop.cancel();
        }
        let mut wakeups = self.note.walk.journal.wakeups.subscribe();
        // A waiting branch can move only once this has changed.
        let news = || (*self.note.walk.journal.wakeups.borrow(), stop.is_cancelled());
        let launch = |position: usize| {
            let tracker = self
                .note
                .tracker
                .as_ref()
                .map(|tracker| tracker.in_lane(Lane { fork, branch: position }));
            let known = news();
            let branch =
                start(position, BranchContext { stop: stop.clone(), tracker: tracker.clone() });
            async move { (position, known, tracker, branch.await) }
        };
        let mut ended: Vec<Option<Branch>> =
            std::iter::repeat_with(|| None).take(self.count).collect();
        let mut running = FuturesUnordered::new();
        let mut waiting = Vec::new();
        let mut unstarted = 0..self.count;
        let mut trackers = vec![None; self.count];
        let mut halt = None;
        let mut last_news = news();
        loop {
            // A rehearsal is to see every branch.
            if halt.is_none() || self.note.is_rehearsed() {
                if std::mem::replace(&mut last_news, news()) != last_news {
                    running.extend(waiting.drain(..).map(launch));
                }
                let room = self.limit.saturating_sub(running.len() + waiting.len());
                running.extend(unstarted.by_ref().take(room).map(launch));
            }
            let next = tokio::select! {
                biased;
                next = running.next() => next,
                _ = wakeups.changed() => continue,
                () = stop.cancelled(), if !last_news.1 && halt.is_none() => continue,
            };
            let Some((position, known, tracker, branch)) = next else { break };
            match branch.0 {
                Err(Stop::Waiting) if known != news() && halt.is_none() => {
                    running.push(launch(position))
                }
                Err(Stop::Waiting) => waiting.push(position),
                // The others are awaited even so: one may have a write in flight.
                Err(Stop::Released) => halt = halt.or(Some(Stop::Released)),
                Err(cause @ (Stop::Refused(_) | Stop::Diverged(_))) => {
                    // A new owner must go on from where a shutdown has left the other branches.
                    if halt.is_none()
                        || self.note.is_rehearsed() && matches!(halt, Some(Stop::Released))
                    {
                        halt = Some(cause);
                    }
                }
                _ => {
                    if decider.is_none() && self.is_decided_by(&branch.0, &stop) {
                        self.note.decide(position)?;
                        decider = Some(position);
                        stop.cancel();
                    }
                    ended[position] = Some(branch);
                    trackers[position] = tracker;
                }
            }
        }
        let branches =
            ended.into_iter().collect::<Option<_>>().ok_or(halt.unwrap_or(Stop::Waiting))?;
        Ok(Joined { branches, decider, trackers })
    }

    fn is_decided_by(&self, ended: &Ended, stop: &CancellationToken) -> bool {
        match ended {
            // Each branch has ended before, and is only to end in the same way again.
            Err(_) if self.note.is_settled() => false,
            Err(cause) if cause.class() == Some(Class::Aborted) => !stop.is_cancelled(),
            _ => (self.decides)(ended),
        }
    }
}

impl Joined {
    /// Makes what these branches have done come before all that follows the fork.
    pub(super) fn join(&self, counts: impl Fn(usize) -> bool) {
        for (position, tracker) in self.trackers.iter().enumerate() {
            if let Some(tracker) = tracker.as_ref().filter(|_| counts(position)) {
                tracker.join();
            }
        }
    }

    /// Whether the branch was cancelled only because another decided the fork.
    pub(super) fn was_cut_short(&self, position: usize) -> bool {
        self.decider.is_some_and(|decider| decider != position)
            && self.branches[position].0.as_ref().is_err_and(Stop::is_cancellation)
    }

    /// The failures that branches came to by themselves.
    pub(super) fn failures(&self) -> impl DoubleEndedIterator<Item = (usize, &Failure)> {
        self.branches.iter().enumerate().filter_map(|(position, branch)| match &branch.0 {
            Err(Stop::Failure(failure)) if !self.was_cut_short(position) => {
                Some((position, failure))
            }
            _ => None,
        })
    }

    /// The first failure of the gravest class, standing for them all: it ends any `attempts` around
    /// the fork if one of them does, and a resume goes on from each.
    pub(super) fn worst(&self) -> Option<Failure> {
        let (_, worst) = self.failures().rev().max_by_key(|(_, failure)| failure.class)?;
        let failed_steps = self.branches.iter().flat_map(|(ended, _)| match ended {
            Err(Stop::Failure(failure)) => failure.failed_steps.as_slice(),
            _ => &[],
        });
        Some(Failure {
            is_final: self.failures().any(|(_, failure)| failure.ends_attempts()),
            failed_steps: failed_steps.cloned().collect(),
            ..worst.clone()
        })
    }
}

/// Runs `step` on a scope of its own.
pub(super) async fn branch(context: Place<'_>, step: &Step, scope: &Scope<'_>) -> Branch {
    let mut own = scope.branch();
    (super::run_step(&context, step, &mut own).await, own.added)
}

pub(super) fn value_of(ended: &Ended) -> serde_json::Value {
    ended.iter().flatten().next().map(|fields| fields["result"].clone()).unwrap_or_default()
}
