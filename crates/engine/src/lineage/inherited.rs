//! The entries that one run or attempt has inherited, and which of them answers for a place.

use super::entry::{Entry, Presence, Target};
use crate::journal::{Key, Origin, Segment};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub(super) struct Inherited {
    entries: Vec<Entry>,
    /// These three hold positions in `entries`.
    by_id: HashMap<Origin, usize>,
    by_slot: BTreeMap<Key, Vec<usize>>,
    /// Only those that are free.
    by_identity: HashMap<String, BTreeSet<usize>>,
    uses: Vec<Use>,
    /// The free standing writes whose places are gone.
    orphans: BTreeSet<usize>,
    /// The ids of the cells that the walk has.
    live_cells: HashSet<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Free,
    /// It belongs to something that stands as a whole, and answers for no other place. A later
    /// attempt may still come to its own.
    Reserved,
    /// The walk has concluded something in its stead, so it is not handed on.
    Spent,
}

/// What a place is about to do.
pub(crate) struct Query<'q> {
    pub(crate) slot: &'q Key,
    pub(crate) identity: &'q str,
    /// Whether the identity alone says what it is, so that it can be recognised at another place.
    pub(crate) can_move: bool,
    /// Set if it may be a write.
    pub(crate) target: Option<&'q Target>,
    /// Whether a record of this run has taken an entry over, perhaps in an earlier process.
    pub(crate) is_taken: &'q dyn Fn(&Origin) -> bool,
}

pub(super) enum Match<'e> {
    /// This very thing was done before.
    Same(&'e Entry),
    /// A write in its place sent something else.
    Changed(&'e Entry),
    /// It has no record, and a write to its target has lost its place.
    Orphan(&'e Entry),
}

impl Inherited {
    pub(super) fn new(entries: Vec<Entry>) -> Self {
        let mut inherited = Self {
            by_id: HashMap::new(),
            by_slot: BTreeMap::new(),
            by_identity: HashMap::new(),
            uses: vec![Use::Free; entries.len()],
            orphans: BTreeSet::new(),
            live_cells: HashSet::new(),
            entries,
        };
        for (position, entry) in inherited.entries.iter().enumerate() {
            inherited.by_id.extend(entry.id.clone().map(|id| (id, position)));
            inherited.by_slot.entry(entry.slot.clone()).or_default().push(position);
            inherited.by_identity.entry(entry.identity.clone()).or_default().insert(position);
            if entry.presence == Presence::Gone && entry.is_standing_write() {
                inherited.orphans.insert(position);
            }
        }
        inherited
    }

    pub(super) fn get(&self, id: &Origin) -> Option<&Entry> {
        self.by_id.get(id).map(|position| &self.entries[*position])
    }

    /// A thing is known by what it was, and among equals by its place.
    pub(super) fn find(&self, query: &Query) -> Option<Match<'_>> {
        let untaken = |position: &usize| {
            let entry = &self.entries[*position];
            let is_taken = entry.id.as_ref().is_some_and(query.is_taken);
            (self.uses[*position] != Use::Spent && !is_taken).then_some(entry)
        };
        let own: Vec<_> =
            self.by_slot.get(query.slot).into_iter().flatten().filter_map(untaken).collect();
        let same = own.iter().filter(|entry| entry.identity == query.identity);
        if let Some(entry) = same.max_by_key(|entry| entry.has_written()) {
            return Some(Match::Same(entry));
        }
        if query.can_move {
            // Steps without names of their own are told apart by counting, so an edit shifts them.
            let has_shifted = own.iter().any(|entry| entry.write().is_some());
            let mut equals =
                self.by_identity.get(query.identity).into_iter().flatten().filter_map(untaken);
            if let Some(entry) = equals.find(|entry| has_shifted || may_move_to(entry, query.slot))
            {
                return Some(Match::Same(entry));
            }
        }
        if let Some(entry) = own.iter().find(|entry| entry.has_written()) {
            return Some(Match::Changed(entry));
        }
        let target = query.target.filter(|_| own.is_empty())?;
        let mut orphans = self.orphans.iter().filter_map(untaken);
        orphans
            .find(|orphan| {
                may_share(orphan, target) && !self.is_of_another_cell(orphan, query.slot)
            })
            .map(Match::Orphan)
    }

    /// A cell that is still there will come to its own write, under whatever name.
    fn is_of_another_cell(&self, entry: &Entry, slot: &Key) -> bool {
        let mut cells = entry.slot.cells().map(|(_, id)| id);
        cells.any(|id| self.live_cells.contains(id) && slot.cells().all(|(_, own)| own != id))
    }

    /// Takes note that `new` has been concluded, perhaps by taking over the entry `taken`.
    pub(super) fn note_concluded(&mut self, new: &Entry, taken: Option<&Origin>) {
        if let Some(position) = taken.and_then(|id| self.by_id.get(id)) {
            self.set_use(*position, Use::Spent);
        }
        for position in self.by_slot.get(&new.slot).cloned().unwrap_or_default() {
            let old = &self.entries[position];
            let is_sent_anew = taken.is_none()
                && new.has_written()
                && (old.identity == new.identity || !old.is_standing_write());
            // A write that happened is forgotten only for a later sending of it.
            if is_sent_anew || taken.is_none() && !old.has_written() {
                self.set_use(position, Use::Spent);
            } else {
                self.lose_place(position);
            }
        }
        if taken.is_none() && new.has_written() {
            let mut equals = self.by_identity.get(&new.identity).into_iter().flatten().copied();
            let was_repeated = |position: &usize| {
                let old = &self.entries[*position];
                old.presence == Presence::Gone && old.has_written()
            };
            if let Some(position) = equals.find(was_repeated) {
                self.set_use(position, Use::Spent);
            }
        }
    }

    /// Takes note of the cells that `step` has in this context. Any others have lost their place.
    pub(super) fn note_cells(&mut self, context: &Key, step: &str, ids: &[Arc<str>]) {
        let own: HashSet<_> = ids.iter().collect();
        self.live_cells.extend(ids.iter().cloned());
        self.lose_places(context, |below| matches!(&below[0], Segment::Cell(of, id) if **of == *step && !own.contains(id)));
    }

    /// Takes note that the walk goes past the steps with these keys, in this context.
    pub(super) fn note_skipped(&mut self, context: &Key, steps: &HashSet<&str>) {
        self.lose_places(context, |below| {
            let mut path = below.iter().skip_while(|segment| matches!(segment, Segment::Cell(..)));
            matches!(path.next(), Some(Segment::Step(step)) if steps.contains(&**step))
        });
    }

    /// `is_lost` is given the segments that follow `context`.
    fn lose_places(&mut self, context: &Key, is_lost: impl Fn(&[Segment]) -> bool) {
        let depth = context.segments().len();
        let lost =
            context.inside(&self.by_slot).filter(|(slot, _)| is_lost(&slot.segments()[depth..]));
        for position in lost.flat_map(|(_, positions)| positions.clone()).collect::<Vec<_>>() {
            self.lose_place(position);
        }
    }

    fn lose_place(&mut self, position: usize) {
        let entry = &mut self.entries[position];
        entry.presence = Presence::Gone;
        if entry.is_standing_write() && self.uses[position] == Use::Free {
            self.orphans.insert(position);
        }
    }

    /// Keeps all at this slot and inside it from answering for any other place.
    pub(super) fn reserve(&mut self, slot: &Key) {
        let own = self.by_slot.get(slot).cloned().unwrap_or_default();
        for position in own.into_iter().chain(self.unspent_inside(slot)) {
            if self.uses[position] == Use::Free {
                self.set_use(position, Use::Reserved);
            }
        }
    }

    /// Forgets what lies inside this slot, but for writes that happened. Returns one of those that stands.
    pub(super) fn clear_inside(&mut self, slot: &Key) -> Option<&Entry> {
        let (written, rest): (Vec<_>, Vec<_>) = self
            .unspent_inside(slot)
            .into_iter()
            .partition(|position| self.entries[*position].has_written());
        for position in rest {
            self.set_use(position, Use::Spent);
        }
        written
            .into_iter()
            .map(|position| &self.entries[position])
            .find(|entry| entry.is_standing_write())
    }

    fn unspent_inside(&self, slot: &Key) -> Vec<usize> {
        let positions = slot.inside(&self.by_slot).flat_map(|(_, positions)| positions);
        positions.copied().filter(|position| self.uses[*position] != Use::Spent).collect()
    }

    fn set_use(&mut self, position: usize, new: Use) {
        self.uses[position] = new;
        self.orphans.remove(&position);
        if let Some(equals) = self.by_identity.get_mut(&self.entries[position].identity) {
            equals.remove(&position);
        }
    }

    /// Those in whose stead nothing has been concluded.
    pub(super) fn unspent(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .zip(&self.uses)
            .filter(|(_, used)| **used != Use::Spent)
            .map(|(entry, _)| entry)
    }
}

/// Whether an entry may answer for an equal request at another slot.
///
/// If its own step may never be reached, a write had better stand for the first that asks: should
/// both ask, the second is sent, so that the two are sent twice in all, as the plan says. A failure hook's
/// write was made for that failure, and answers for no other step while its own is in the plan.
fn may_move_to(entry: &Entry, slot: &Key) -> bool {
    let may_be_passed = entry.presence == Presence::Possible && !entry.follows_failure;
    entry.presence == Presence::Gone
        || may_be_passed && entry.has_written() && entry.slot.cells().eq(slot.cells())
}

/// A write whose target was not recorded may have had any.
fn may_share(entry: &Entry, target: &Target) -> bool {
    entry
        .write()
        .is_some_and(|write| write.target.as_ref().is_none_or(|own| own.is_same_as(target)))
}
