//! What jobs say of each other, checked once all are read: `job` steps and `passed`.

use super::{Named, item::Item};
use crate::Job;
use std::collections::HashSet;

const CALL_DEPTH_LIMIT: usize = 16;

#[derive(Default)]
pub(super) struct Mentions<'d> {
    pub(super) calls: Vec<Item<'d>>,
    /// An entry of `passed`, and the resource that it gates.
    pub(super) gates: Vec<(Item<'d>, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Untouched,
    Open,
    /// With the depth of the calls below it.
    Done(usize),
}

/// Gives each job what its callees bring: their tools, their writes and their serial groups.
pub(super) fn resolve(read: Vec<(Job, Mentions)>, names: &Named<usize>) -> Vec<Job> {
    let (mut jobs, mentions): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    for (position, own) in mentions.iter().enumerate() {
        for (item, resource) in &own.gates {
            match names.find(*item) {
                Some(other) if other == position => item.error("a job cannot wait for itself"),
                Some(other)
                    if jobs[other].gets.iter().all(|(_, get)| get.resource.name != *resource) =>
                {
                    item.error(format!("that job never gets `{resource}`"))
                }
                _ => Some(()),
            };
        }
    }
    let mut links = Links {
        progress: vec![Progress::Untouched; jobs.len()],
        jobs: &mut jobs,
        mentions: &mentions,
        names,
    };
    for position in 0..mentions.len() {
        links.absorb_callees(position, 0);
    }
    jobs
}

struct Links<'l, 'd> {
    jobs: &'l mut [Job],
    mentions: &'l [Mentions<'d>],
    names: &'l Named<usize>,
    progress: Vec<Progress>,
}

impl Links<'_, '_> {
    fn absorb_callees(&mut self, caller: usize, above: usize) -> Option<usize> {
        if let Progress::Done(depth) = self.progress[caller] {
            return Some(depth);
        }
        self.progress[caller] = Progress::Open;
        let calls = &self.mentions[caller].calls;
        let depth =
            calls.iter().filter_map(|item| self.absorb(caller, *item, above)).max().unwrap_or(0);
        let mut seen = HashSet::new();
        self.jobs[caller].tool_uses.retain(|used| {
            seen.insert((
                used.server.name.clone(),
                used.tool.clone(),
                used.sends.clone(),
                used.user.clone(),
            ))
        });
        self.progress[caller] = Progress::Done(depth);
        Some(depth)
    }

    fn absorb(&mut self, caller: usize, item: Item, above: usize) -> Option<usize> {
        let callee = self.names.find(item)?;
        if self.progress[callee] == Progress::Open {
            return item.error("jobs cannot call each other in a circle");
        }
        let too_deep =
            || item.error(format!("jobs may call each other {CALL_DEPTH_LIMIT} deep at most"));
        let depth = if above < CALL_DEPTH_LIMIT {
            self.absorb_callees(callee, above + 1)? + 1
        } else {
            too_deep()?
        };
        let [caller, callee] = self.jobs.get_disjoint_mut([caller, callee]).ok()?;
        if callee.builds_every_version() {
            return item.error("a job with `version: every` is many runs, so it cannot be a step");
        }
        caller.absorb(callee);
        if depth > CALL_DEPTH_LIMIT { too_deep() } else { Some(depth) }
    }
}
