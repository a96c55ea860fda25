//! Branches side by side: the part that `in_parallel`, `race` and `across` share.

use super::Ended;
use crate::journal::{Class, Failure};
use crate::walk::{Flow, Place, Stop};
use futures::stream::{FuturesUnordered, StreamExt};
use ratchetflow_plan::{Additions, Scope, Step};
use serde::Deserialize;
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
}

impl Fork<'_> {
    /// Returns when every branch has ended, or none can move. `start` may be called again for a
    /// branch that was waiting, and then replays it.
    pub(super) async fn run<F: Future<Output = Branch>>(
        &self,
        start: impl Fn(usize, CancellationToken) -> F,
    ) -> Flow<Joined> {
        let stop = self.note.stop.child_token();
        let mut decider = self.note.decided().and_then(|noted| usize::deserialize(&*noted).ok());
        if decider.is_some() {
            stop.cancel();
        }
        let mut wakeups = self.note.walk.journal.wakeups.subscribe();
        // A waiting branch can move only once this has changed.
        let news = || (*self.note.walk.journal.wakeups.borrow(), stop.is_cancelled());
        let launch = |position: usize| {
            let (known, branch) = (news(), start(position, stop.clone()));
            async move { (position, known, branch.await) }
        };
        let mut ended: Vec<Option<Branch>> =
            std::iter::repeat_with(|| None).take(self.count).collect();
        let mut running = FuturesUnordered::new();
        let mut waiting = Vec::new();
        let mut unstarted = 0..self.count;
        let (mut halt, mut last_news) = (None, news());
        loop {
            if halt.is_none() {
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
            let Some((position, known, branch)) = next else { break };
            match branch.0 {
                Err(Stop::Waiting) if known != news() && halt.is_none() => {
                    running.push(launch(position))
                }
                Err(Stop::Waiting) => waiting.push(position),
                // The others are awaited even so: one may have a write in flight.
                Err(cause @ (Stop::Released | Stop::Diverged(_))) => halt = halt.or(Some(cause)),
                _ => {
                    if decider.is_none() && self.is_decided_by(&branch.0, &stop) {
                        self.note.decide(position)?;
                        decider = Some(position);
                        stop.cancel();
                    }
                    ended[position] = Some(branch);
                }
            }
        }
        let branches =
            ended.into_iter().collect::<Option<_>>().ok_or(halt.unwrap_or(Stop::Waiting))?;
        Ok(Joined { branches, decider })
    }

    fn is_decided_by(&self, ended: &Ended, stop: &CancellationToken) -> bool {
        match ended {
            Err(cause) if cause.class() == Some(Class::Aborted) => !stop.is_cancelled(),
            _ => (self.decides)(ended),
        }
    }
}

impl Joined {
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

    /// The first failure of the gravest class. It lasts if any does, so that no `attempts`
    /// around the fork repeats a write.
    pub(super) fn worst(&self) -> Option<Failure> {
        let (_, worst) = self.failures().rev().max_by_key(|(_, failure)| failure.class)?;
        Some(Failure {
            performed: self.failures().any(|(_, failure)| failure.performed),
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
