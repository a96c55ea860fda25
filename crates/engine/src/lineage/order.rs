//! Which of a walk's entries came before which.
//!
//! The clock cannot say: a replay takes the branches of a fork in another order than that in which
//! they finished. Here nothing in one branch comes before anything in its siblings.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// One branch of one fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    pub(crate) fork: u64,
    pub(crate) branch: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub(super) tick: u64,
    /// The branches that it lies in, outermost first.
    pub(super) lanes: Arc<[Lane]>,
    /// The names of the steps that it lies in, under which later ones can read its result.
    pub(super) within: Arc<[Arc<str>]>,
}

/// A number that is greater than any before it.
pub(crate) fn next_tick() -> u64 {
    static TICKS: AtomicU64 = AtomicU64::new(0);
    TICKS.fetch_add(1, Relaxed)
}

/// Some entries, arranged to say quickly what came before any of them.
#[derive(Default)]
pub(super) struct Milestones {
    /// For each branch: the tick of the last of them in it, and the fork inside it that holds that one.
    last: HashMap<Vec<Lane>, (u64, Option<u64>)>,
}

impl<'o> FromIterator<&'o Order> for Milestones {
    fn from_iter<I: IntoIterator<Item = &'o Order>>(orders: I) -> Self {
        let mut milestones = Self::default();
        for Order { tick, lanes, .. } in orders {
            for depth in 0..=lanes.len() {
                let this = (*tick, lanes.get(depth).map(|lane| lane.fork));
                let last = milestones.last.entry(lanes[..depth].to_vec()).or_insert(this);
                *last = this.max(*last);
            }
        }
        milestones
    }
}

impl Milestones {
    pub(super) fn any_comes_after(&self, Order { tick, lanes, .. }: &Order) -> bool {
        (0..=lanes.len()).any(|depth| {
            let Some((last_tick, last_fork)) = self.last.get(&lanes[..depth]) else { return false };
            let shares_fork = lanes.get(depth).is_some_and(|lane| Some(lane.fork) == *last_fork);
            last_tick > tick && !shares_fork
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(tick: u64, lanes: &[(u64, usize)]) -> Order {
        let lanes = lanes.iter().map(|&(fork, branch)| Lane { fork, branch }).collect();
        Order { tick, lanes, within: Arc::default() }
    }

    #[test]
    fn only_what_leads_to_an_entry_comes_before_it() {
        let write = order(5, &[(1, 1), (2, 0)]);
        let milestones = Milestones::from_iter([&write]);
        let others = [
            (order(0, &[]), true),
            (order(1, &[(0, 3)]), true),
            (order(2, &[(1, 0)]), false),
            (order(3, &[(1, 1)]), true),
            (order(4, &[(1, 1), (2, 1)]), false),
            (order(6, &[(1, 1), (2, 0)]), false),
            (order(7, &[]), false),
        ];
        for (other, is_before) in others {
            assert_eq!(milestones.any_comes_after(&other), is_before, "{other:?}");
        }
    }
}
