//! A seeded property: whatever goes wrong, no write is repeated or sent past an approval unless a
//! person chose that, and the run can still be finished.
//!
//! `SEEDS=500` tries more seeds, and `SEED=17` only that one.

mod edits;
mod events;
mod history;
mod judge;
mod plans;
mod render;
mod world;

use history::History;
use parking_lot::Mutex;
use std::collections::BTreeSet;

const SEEDS: u64 = 32;

/// More than there are cores, since a history often sleeps between attempts.
const THREADS: usize = 4;

/// What the histories must contain between them, or the property would hold for want of trouble.
const EXPECTED: &[&str] = &[
    "a write: Performed",
    "a write: Declined",
    "a write: TurnedAway",
    "a write: LostBefore",
    "a write: LostAfter",
    "a write: KilledBefore",
    "a write: KilledAfter",
    "a write behind an approval step",
    "a write under `writes: approve`",
    "a write by an agent",
    "a write by a hook",
    "a write in a cell",
    "a write in a second visit",
    "a write in a sub-job",
    "a write under `attempts`",
    "a write with an earlier result",
    "a handled failure",
    "a broken conversation",
    "a yes",
    "a no",
    "an answer to an ask",
    "done",
    "done, with a result",
    "retry",
    "fail",
    "an edit: Rename",
    "an edit: Move",
    "an edit: Wrap",
    "an edit: Delete",
    "an edit: Arguments",
    "an edit: Reword",
    "a plain resume",
    "a resume with --from",
    "a resume with --retry",
    "a write listed under `repeats`",
    "a refusal that says what to choose",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

#[test]
fn no_write_is_repeated_or_sent_unapproved_unless_a_person_chose_it() {
    let seeds = match setting("SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("SEEDS").unwrap_or(SEEDS),
    };
    let is_full_set = seeds.end - seeds.start >= SEEDS;
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().next();
    let seen = Mutex::new(BTreeSet::new());
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let events = History::new(seed).play();
                    seen.lock().extend(events.iter().flat_map(events::Event::kinds));
                }
            });
        }
    });
    if is_full_set {
        let seen = seen.into_inner();
        let missing: Vec<_> = EXPECTED.iter().filter(|kind| !seen.contains(**kind)).collect();
        assert!(missing.is_empty(), "no history had {missing:#?}");
    }
}
